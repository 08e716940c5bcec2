//! Ethereum's form. A signature (r, s) by key P over digest z holds when R = (z·G + r·P) / s has r for its x and
//! the signed parity for its y, and s is in the lower half of its range.
//!
//! The body of its hinted encoding is the raw transaction.

use alloy_consensus::transaction::{RlpEcdsaDecodableTx, RlpEcdsaEncodableTx};
use alloy_consensus::{SignableTransaction, TxEip1559, TxEip2930, TxLegacy};
use alloy_eips::eip2930::{AccessList, AccessListItem};
use alloy_primitives::{Signature, TxKind, U256, keccak256};
use k256::elliptic_curve::scalar::IsHigh;
use k256::{Scalar, SecretKey};
use secp256k1::Message;
use secp256k1::ecdsa::RecoverableSignature;

use super::batch::Equation;
use super::call::{access_list_gas, call_bytes, intrinsic_gas};
use super::point::{Point, scalar_in_range, scalar_of_digest};
use super::recovery::Recovery;
use super::rules::{Offer, Shape, Terms};
use super::{Finish, Hinted, Transfer};
use crate::{Address, Amount, Call, Form, Hash, Refusal, TransferRules};

/// How a transfer that we sign prices a unit of gas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EthereumPrice {
    /// Exactly this.
    Legacy(Amount),
    /// The base fee and a tip.
    Eip1559 {
        /// The most that both come to.
        max_fee: Amount,
        /// What it adds to the base fee.
        tip: Amount,
    },
}

pub(crate) fn sign(
    secret: &SecretKey,
    to: Address,
    amount: Amount,
    nonce: u64,
    price: EthereumPrice,
    chain_id: u64,
) -> Vec<u8> {
    let (to, value, gas_limit) = (TxKind::Call(to.0.into()), U256::from(amount.0), Form::Ethereum.gas());
    match price {
        EthereumPrice::Legacy(Amount(gas_price)) => {
            let chain_id = Some(chain_id);
            seal(secret, &TxLegacy { chain_id, nonce, gas_price, gas_limit, to, value, ..Default::default() })
        }
        EthereumPrice::Eip1559 { max_fee: Amount(max_fee_per_gas), tip: Amount(max_priority_fee_per_gas) } => {
            let fees = TxEip1559 { max_fee_per_gas, max_priority_fee_per_gas, ..Default::default() };
            seal(secret, &TxEip1559 { chain_id, nonce, gas_limit, to, value, ..fees })
        }
    }
}

/// Signs a legacy transaction, or with an access list one of EIP-2930.
pub(crate) fn sign_call(secret: &SecretKey, call: &Call, chain_id: u64) -> Vec<u8> {
    let &Call { nonce, gas_limit, gas_price: Amount(gas_price), .. } = call;
    let to = call.to.map_or(TxKind::Create, |to| TxKind::Call(to.0.into()));
    let (value, input) = (U256::from(call.value.0), call.data.clone().into());
    if call.access_list.is_empty() {
        return seal(secret, &TxLegacy { chain_id: Some(chain_id), nonce, gas_price, gas_limit, to, value, input });
    }
    let access_list = call.alloy_access_list();
    seal(secret, &TxEip2930 { chain_id, nonce, gas_price, gas_limit, to, value, access_list, input })
}

impl Call {
    /// Its access list, as Ethereum's libraries take it.
    pub fn alloy_access_list(&self) -> AccessList {
        let entry = |(address, keys): &(Address, Vec<Hash>)| AccessListItem {
            address: address.0.into(),
            storage_keys: keys.iter().map(|key| key.0.into()).collect(),
        };
        AccessList(self.access_list.iter().map(entry).collect())
    }
}

fn seal(secret: &SecretKey, transaction: &(impl SignableTransaction<Signature> + RlpEcdsaEncodableTx)) -> Vec<u8> {
    let secret =
        secp256k1::SecretKey::from_secret_bytes(secret.to_bytes().into()).expect("the libraries share a curve");
    let digest = Message::from_digest(transaction.signature_hash().0);
    let (recovery, signature) = RecoverableSignature::sign_ecdsa_recoverable(digest, &secret).serialize_compact();
    let mut raw = Vec::with_capacity(128);
    transaction.eip2718_encode(&Signature::from_bytes_and_parity(&signature, recovery.to_u8() == 1), &mut raw);
    raw
}

/// The entry node's check, before and after the recovery of the sender's key.
pub(super) fn check<'a>(raw: &'a [u8], rules: &TransferRules) -> Result<(Recovery, Finish<'a>), Refusal> {
    Hinted::check_size(Hinted::HEADER_BYTES + raw.len())?;
    let body = Body::decode(raw)?;
    let (terms, id) = (body.terms(rules)?, body.id());
    let (r, s) = body.scalars()?;
    let finish = move |(nonce_point, key): (Point, Point)| {
        let hinted = Hinted { form: Form::Ethereum, key, nonce_y: nonce_point.y, body: raw };
        Ok(Transfer::new(hinted.encode(), id, key.address(Form::Ethereum), terms))
    };
    let z = scalar_of_digest(body.transaction.signature_hash().0);
    Ok((Recovery { r, odd: body.signature.v(), s, z }, Box::new(finish)))
}

/// A decoded raw transaction.
pub(super) struct Body<'a> {
    raw: &'a [u8],
    pub(super) transaction: Box<dyn SignableTransaction<Signature>>,
    pub(super) signature: Signature,
}

impl<'a> Body<'a> {
    /// Alloy takes minimal RLP only, so nobody but the sender can give a transfer a second id.
    pub(super) fn decode(raw: &'a [u8]) -> Result<Self, Refusal> {
        match raw {
            [0xc0..=0xff, ..] => Self::decode_as::<TxLegacy>(raw, raw),
            [1, list @ ..] => Self::decode_as::<TxEip2930>(raw, list),
            [2, list @ ..] => Self::decode_as::<TxEip1559>(raw, list),
            [kind @ 0..=0x7f, ..] => Err(Refusal::UnsupportedType(*kind)),
            _ => Err(Refusal::Malformed),
        }
    }

    fn decode_as<T>(raw: &'a [u8], mut list: &[u8]) -> Result<Self, Refusal>
    where
        T: RlpEcdsaDecodableTx + SignableTransaction<Signature>,
    {
        let (transaction, signature) = T::rlp_decode_with_signature(&mut list).map_err(|_| Refusal::Malformed)?;
        if !list.is_empty() {
            return Err(Refusal::Malformed);
        }
        Ok(Self { raw, transaction: Box::new(transaction), signature })
    }

    pub(super) fn id(&self) -> Hash {
        Hash(keccak256(self.raw).0)
    }

    /// The number of storage keys in each entry of its access list.
    fn listed_keys(&self) -> impl Iterator<Item = usize> {
        self.transaction.access_list().into_iter().flat_map(|list| list.iter()).map(|entry| entry.storage_keys.len())
    }

    pub(super) fn access_list(&self) -> Option<Vec<(Address, Vec<Hash>)>> {
        let entry = |entry: &AccessListItem| {
            (Address(entry.address.into_array()), entry.storage_keys.iter().map(|key| Hash(key.0)).collect())
        };
        Some(self.transaction.access_list()?.iter().map(entry).collect())
    }

    pub(super) fn plain_gas(&self) -> u64 {
        Form::Ethereum.gas() + access_list_gas(self.listed_keys())
    }

    pub(super) fn terms(&self, rules: &TransferRules) -> Result<Terms, Refusal> {
        let transaction = &self.transaction;
        let signed = transaction.chain_id().ok_or(Refusal::Unprotected)?;
        if signed != rules.eth_chain_id() {
            return Err(Refusal::WrongChain { signed, expected: rules.eth_chain_id() });
        }
        let (recipient, data, plain_gas) = (transaction.to(), transaction.input(), self.plain_gas());
        if recipient.is_none() && data.len() > Call::MAX_INIT_CODE {
            return Err(Refusal::InitCodeTooLarge { size: data.len() });
        }
        let shape = match recipient.is_some() && data.is_empty() {
            true if transaction.gas_limit() == plain_gas => Shape::Bare,
            true => Shape::SpareGas,
            false => Shape::WithData,
        };
        let max_price = Amount(transaction.max_fee_per_gas());
        let price = match transaction.max_priority_fee_per_gas().map(Amount) {
            Some(tip) if tip > max_price => return Err(Refusal::TipAboveMaxFee),
            Some(tip) => max_price.min(rules.min_ethereum_price.saturating_add(tip)),
            None => max_price,
        };
        let offer = Offer {
            form: Form::Ethereum,
            shape,
            recipient: recipient.map(|to| Address(to.into_array())),
            amount: Amount(transaction.value().try_into().map_err(|_| Refusal::Overflow)?),
            nonce: transaction.nonce(),
            gas_limit: transaction.gas_limit(),
            plain_gas,
            intrinsic_gas: intrinsic_gas(plain_gas, data, recipient.is_none()),
            max_price,
            price,
            call_bytes: call_bytes(data.len(), self.listed_keys()),
        };
        offer.admit(rules)
    }

    /// r and s. A high s would give the same transfer a second id (EIP-2).
    fn scalars(&self) -> Result<(Scalar, Scalar), Refusal> {
        let r = scalar_in_range(self.signature.r().to_be_bytes())?;
        let s = scalar_in_range(self.signature.s().to_be_bytes())?;
        if s.is_high().into() { Err(Refusal::BadSignature) } else { Ok((r, s)) }
    }

    pub(super) fn equation(&self, nonce_y: [u8; 32]) -> Result<Equation, Refusal> {
        let (r, s) = self.scalars()?;
        let nonce_point = Point { x: r.to_bytes().into(), y: nonce_y };
        if nonce_point.is_odd() != self.signature.v() {
            return Err(Refusal::BadHints);
        }
        let z = scalar_of_digest(self.transaction.signature_hash().0);
        Ok(Equation { nonce_point: nonce_point.on_curve()?, generator: z, key: r, divisor: Some(s) })
    }
}
