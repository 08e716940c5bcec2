//! Zilliqa's form. A signature (r, s) by key P over message m holds when r = H(Q, P, m) for Q = s·G + r·P.
//!
//! The body of its hinted encoding is Q's x, then s, then the signed numbers at fixed widths. It leaves out r, which
//! every reader computes from Q, so a wrong r shows as a failed equation.

use bytes::{Buf, BufMut};
use k256::elliptic_curve::ops::Reduce;
use k256::{ProjectivePoint, Scalar, SecretKey, WideBytes};
use prost::Message;
use sha2::{Digest, Sha256};

use super::batch::Equation;
use super::point::{Point, scalar_in_range, scalar_of_digest};
use super::recovery::Recovery;
use super::rules::{Offer, Shape, Terms};
use super::{Finish, Hinted, Transfer};
use crate::{Address, Amount, Form, Hash, Refusal, TransferRules};

const BODY_BYTES: usize = 32 + 32 + 4 + 8 + 20 + 16 + 16 + 8;

/// The parameter of `CreateTransaction`, unchecked. Serde gives it the JSON form that clients send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ZilliqaTransfer {
    /// The chain id in the high half, and 1 in the low.
    pub version: u32,
    /// One more than the ledger's nonce.
    pub nonce: u64,
    /// The recipient.
    pub to: Address,
    /// What the recipient gets.
    pub amount_qa: u128,
    /// The price of a unit of gas.
    pub gas_price_qa: u128,
    /// The gas that the balance must cover.
    pub gas_limit: u64,
    /// A contract to create. Empty in a plain transfer.
    pub code: String,
    /// A contract call. Empty in a plain transfer.
    pub data: String,
    /// The sender's key, compressed.
    pub public_key: [u8; 33],
    /// r, then s.
    pub signature: [u8; 64],
}

/// Zilliqa's `ProtoTransactionCoreInfo`. Numbers are `required` because clients write them even when zero.
#[derive(Message)]
struct CoreInfo {
    #[prost(uint32, required, tag = 1)]
    version: u32,
    #[prost(uint64, required, tag = 2)]
    nonce: u64,
    #[prost(bytes, tag = 3)]
    to: Vec<u8>,
    #[prost(message, required, tag = 4)]
    public_key: Vec<u8>,
    #[prost(message, required, tag = 5)]
    amount: Vec<u8>,
    #[prost(message, required, tag = 6)]
    gas_price: Vec<u8>,
    #[prost(uint64, required, tag = 7)]
    gas_limit: u64,
    #[prost(string, tag = 8)]
    code: String,
    #[prost(string, tag = 9)]
    data: String,
}

impl ZilliqaTransfer {
    /// The `version` of transfers for a chain.
    pub const fn version_for(chain_id: u16) -> u32 {
        (chain_id as u32) << 16 | 1
    }

    /// The message that the signature covers.
    pub fn signed_bytes(&self) -> Vec<u8> {
        CoreInfo {
            version: self.version,
            nonce: self.nonce,
            to: self.to.0.into(),
            public_key: self.public_key.into(),
            amount: self.amount_qa.to_be_bytes().into(),
            gas_price: self.gas_price_qa.to_be_bytes().into(),
            gas_limit: self.gas_limit,
            code: self.code.clone(),
            data: self.data.clone(),
        }
        .encode_to_vec()
    }

    /// The id, which does not cover the signature.
    pub fn id(&self) -> Hash {
        id_of(&self.signed_bytes())
    }

    fn r_and_s(&self) -> ([u8; 32], [u8; 32]) {
        let (halves, _) = self.signature.as_chunks();
        (halves[0], halves[1])
    }

    fn terms(&self, rules: &TransferRules) -> Result<Terms, Refusal> {
        let (chain_id, format) = ((self.version >> 16) as u16, self.version as u16);
        if chain_id != rules.chain_id {
            return Err(Refusal::WrongChain { signed: chain_id.into(), expected: rules.chain_id.into() });
        }
        if format != 1 {
            return Err(Refusal::UnsupportedVersion(format));
        }
        if !self.code.is_empty() {
            return Err(Refusal::ContractCreation);
        }
        if !self.data.is_empty() {
            return Err(Refusal::ContractCall);
        }
        let price = Amount::from_qa(self.gas_price_qa).ok_or(Refusal::Overflow)?;
        let offer = Offer {
            form: Form::Zilliqa,
            shape: Shape::Bare,
            recipient: Some(self.to),
            amount: Amount::from_qa(self.amount_qa).ok_or(Refusal::Overflow)?,
            nonce: self.nonce.checked_sub(1).ok_or(Refusal::ZeroNonce)?,
            gas_limit: self.gas_limit,
            plain_gas: Form::Zilliqa.gas(),
            intrinsic_gas: Form::Zilliqa.gas(),
            max_price: price,
            price,
            call_bytes: 0,
        };
        offer.admit(rules)
    }
}

fn id_of(message: &[u8]) -> Hash {
    Hash(Sha256::digest(message).into())
}

fn challenge(nonce_point: &Point, key: &[u8; 33], message: &[u8]) -> Scalar {
    let digest = Sha256::new().chain_update(nonce_point.compressed()).chain_update(key).chain_update(message);
    scalar_of_digest(digest.finalize().into())
}

/// Signs with a nonce derived from the secret and the message, so no two messages share one.
pub(crate) fn sign(secret: &SecretKey, transfer: &ZilliqaTransfer) -> [u8; 64] {
    let message = transfer.signed_bytes();
    let mut wide = WideBytes::default();
    let mut hasher = blake3::Hasher::new_derive_key("sherd schnorr nonce v1");
    hasher.update(&secret.to_bytes()).update(&message).finalize_xof().fill(&mut wide);
    let nonce = Scalar::reduce(&wide);
    let nonce_point = Point::from(&ProjectivePoint::mul_by_generator(&nonce).to_affine());
    let r = challenge(&nonce_point, &transfer.public_key, &message);
    join(r, (nonce - r * *secret.to_nonzero_scalar()).to_bytes().into())
}

fn join(r: Scalar, s: [u8; 32]) -> [u8; 64] {
    [r.to_bytes().into(), s].as_flattened().try_into().expect("two scalars make a signature")
}

/// The entry node's check, before and after the recovery of the nonce point.
pub(super) fn check<'a>(
    transfer: &'a ZilliqaTransfer,
    rules: &TransferRules,
) -> Result<(Recovery, Finish<'a>), Refusal> {
    let terms = transfer.terms(rules)?;
    let [prefix @ (2 | 3), x @ ..] = transfer.public_key else { return Err(Refusal::BadSignature) };
    let (r, s) = transfer.r_and_s();
    let (r, s, x) = (scalar_in_range(r)?, scalar_in_range(s)?, scalar_in_range(x)?);
    let finish = move |(key, nonce_point): (Point, Point)| {
        let message = transfer.signed_bytes();
        if challenge(&nonce_point, &transfer.public_key, &message) != r {
            return Err(Refusal::BadSignature);
        }
        let hinted =
            Hinted { form: Form::Zilliqa, key, nonce_y: nonce_point.y, body: &body_of(transfer, &nonce_point) };
        Ok(Transfer::new(hinted.encode(), id_of(&message), key.address(Form::Zilliqa), terms))
    };
    // ECDSA's recovery is the only fast double multiplication that libsecp256k1 exposes. With the key in the place of its
    // R, it gives (r·x·P + s·x·G) / x, which is Q.
    Ok((Recovery { r: x, odd: prefix == 3, s: r * x, z: -s * x }, Box::new(finish)))
}

fn body_of(transfer: &ZilliqaTransfer, nonce_point: &Point) -> Vec<u8> {
    let mut body = Vec::with_capacity(BODY_BYTES);
    body.put_slice(&nonce_point.x);
    body.put_slice(&transfer.r_and_s().1);
    body.put_u32(transfer.version);
    body.put_u64(transfer.nonce);
    body.put_slice(&transfer.to.0);
    body.put_u128(transfer.amount_qa);
    body.put_u128(transfer.gas_price_qa);
    body.put_u64(transfer.gas_limit);
    body
}

/// A decoded body.
pub(super) struct Body {
    /// All but the signature.
    fields: ZilliqaTransfer,
    message: Vec<u8>,
    key: Point,
    nonce_point: Point,
    s: [u8; 32],
}

impl Body {
    pub(super) fn decode(hinted: &Hinted) -> Result<Self, Refusal> {
        fn take<const N: usize>(body: &mut &[u8]) -> [u8; N] {
            let mut bytes = [0; N];
            body.copy_to_slice(&mut bytes);
            bytes
        }
        let mut body = hinted.body;
        if body.len() != BODY_BYTES {
            return Err(Refusal::Malformed);
        }
        let nonce_point = Point { x: take(&mut body), y: hinted.nonce_y };
        let s = take(&mut body);
        let fields = ZilliqaTransfer {
            version: body.get_u32(),
            nonce: body.get_u64(),
            to: Address(take(&mut body)),
            amount_qa: body.get_u128(),
            gas_price_qa: body.get_u128(),
            gas_limit: body.get_u64(),
            code: String::new(),
            data: String::new(),
            public_key: hinted.key.compressed(),
            signature: [0; 64],
        };
        Ok(Self { message: fields.signed_bytes(), fields, key: hinted.key, nonce_point, s })
    }

    pub(super) fn id(&self) -> Hash {
        id_of(&self.message)
    }

    pub(super) fn terms(&self, rules: &TransferRules) -> Result<Terms, Refusal> {
        self.fields.terms(rules)
    }

    fn r(&self) -> Scalar {
        challenge(&self.nonce_point, &self.fields.public_key, &self.message)
    }

    pub(super) fn equation(&self) -> Result<Equation, Refusal> {
        // The single check cannot take a key whose x is past the group's order. One key in 2^128 is, so nobody holds
        // one, but the two checks must agree even there.
        scalar_in_range(self.key.x)?;
        Ok(Equation {
            nonce_point: self.nonce_point.on_curve()?,
            generator: scalar_in_range(self.s)?,
            key: scalar_in_range(self.r().to_bytes().into())?,
            divisor: None,
        })
    }

    /// The transfer as its sender submitted it.
    pub(super) fn into_signed(self) -> ZilliqaTransfer {
        ZilliqaTransfer { signature: join(self.r(), self.s), ..self.fields }
    }
}
