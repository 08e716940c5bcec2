//! Signed transfers. A [`Transfer`] exists only once its signature and the chain's rules have been checked.
//!
//! The entry node checks each by itself, which yields two curve points: the sender's key and the signature's nonce
//! point. They travel with the transfer as *hints*, and let everyone else check thousands at once for a fraction of
//! the work. Both checks accept exactly the same transfers (S5).

mod batch;
mod call;
mod details;
pub(crate) mod ethereum;
mod multiply;
mod point;
mod recovery;
mod request;
mod rules;
#[cfg(target_arch = "x86_64")]
mod simd;
pub(crate) mod zilliqa;

use std::sync::Arc;

use bytes::Bytes;

use crate::{Address, Amount, Hash};
use batch::Equation;
pub use call::{Call, NoRoute, Route, access_list_gas};
pub use details::{Details, EthereumTransfer, Gas, Signed};
pub use ethereum::EthereumPrice;
pub(crate) use point::Point;
use recovery::Recovery;
use rules::Terms;
pub use rules::{Form, Refusal, TransferRules};
pub use zilliqa::ZilliqaTransfer;

/// A transfer as its sender wrote it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unchecked {
    /// The parameter of `CreateTransaction`.
    Zilliqa(Box<ZilliqaTransfer>),
    /// A raw transaction.
    Ethereum(Vec<u8>),
}

/// The rest of an entry node's check, given the points of its [`Recovery`].
type Finish<'a> = Box<dyn FnOnce((Point, Point)) -> Result<Transfer, Refusal> + 'a>;

/// A checked transfer of either form. Clones share one copy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transfer(Arc<Checked>);

#[derive(Debug, PartialEq, Eq)]
struct Checked {
    id: Hash,
    sender: Address,
    recipient: Address,
    terms: Terms,
    bytes: Bytes,
}

impl Transfer {
    /// The longest hinted encoding. Only data or an access list takes one past 300 bytes.
    pub const MAX_BYTES: usize = u16::MAX as usize;

    fn new(bytes: Bytes, id: Hash, sender: Address, terms: Terms) -> Self {
        let recipient = terms.recipient.unwrap_or_else(|| sender.created_with(terms.nonce));
        Self(Arc::new(Checked { id, sender, recipient, terms, bytes }))
    }

    /// The entry node's check of Zilliqa's form.
    pub fn from_zilliqa(transfer: &ZilliqaTransfer, rules: &TransferRules) -> Result<Self, Refusal> {
        Self::check_each([&Unchecked::Zilliqa(transfer.clone().into())], rules).remove(0)
    }

    /// The entry node's check of a raw Ethereum transaction.
    pub fn from_ethereum(raw: &[u8], rules: &TransferRules) -> Result<Self, Refusal> {
        Self::check_each([&Unchecked::Ethereum(raw.into())], rules).remove(0)
    }

    /// The entry node's check of several, which is faster than one at a time. Each gets its own verdict.
    pub fn check_each<'a>(
        transfers: impl IntoIterator<Item = &'a Unchecked>,
        rules: &TransferRules,
    ) -> Vec<Result<Self, Refusal>> {
        let begin = |transfer: &'a Unchecked| match transfer {
            Unchecked::Zilliqa(transfer) => zilliqa::check(transfer, rules),
            Unchecked::Ethereum(raw) => ethereum::check(raw, rules),
        };
        let begun: Vec<_> = transfers.into_iter().map(begin).collect();
        let recoveries: Vec<_> = begun.iter().flatten().map(|(recovery, _)| *recovery).collect();
        let mut points = Recovery::run_all(&recoveries).into_iter();
        let mut finish = |(_, finish): (_, Finish)| finish(points.next().expect("each recovery has an outcome")?);
        begun.into_iter().map(|begun| begun.and_then(&mut finish)).collect()
    }

    /// Checks hinted transfers together. A refusal condemns the list, and does not say which of them is at fault.
    pub fn check_all(encoded: &[Bytes], rules: &TransferRules) -> Result<Vec<Self>, Refusal> {
        batch::check(encoded, rules)
    }

    /// Decodes bytes that were checked before, such as those on our own disk. It does **not** check the signature.
    pub fn read(bytes: Bytes, rules: &TransferRules) -> Result<Self, Refusal> {
        let hinted = Hinted::decode(&bytes)?;
        let body = Body::decode(&hinted)?;
        let (terms, id, sender) = (body.terms(rules)?, body.id(), hinted.key.address(hinted.form));
        drop(body);
        Ok(Self::new(bytes, id, sender, terms))
    }

    /// The id that its form gives it. Zilliqa's does not cover the signature.
    #[inline]
    pub fn id(&self) -> Hash {
        self.0.id
    }

    /// How it was signed.
    pub fn form(&self) -> Form {
        self.0.terms.form
    }

    /// The account that pays.
    #[inline]
    pub fn sender(&self) -> Address {
        self.0.sender
    }

    /// The account that is paid or called, or the contract that it creates.
    #[inline]
    pub fn recipient(&self) -> Address {
        self.0.recipient
    }

    /// What the recipient gets.
    #[inline]
    pub fn amount(&self) -> Amount {
        self.0.terms.amount
    }

    /// What it pays for a unit of its form's gas.
    pub fn price(&self) -> Amount {
        self.0.terms.price
    }

    /// Its fee as a plain transfer. Pools rank calls by it too, and so by their price.
    #[inline]
    pub fn fee(&self) -> Amount {
        self.0.terms.fee
    }

    /// The fee that a raw Ethereum transaction offers, without the cost of checking its signature.
    pub fn unchecked_ethereum_fee(raw: &[u8], rules: &TransferRules) -> Result<Amount, Refusal> {
        Ok(ethereum::Body::decode(raw)?.terms(rules)?.fee)
    }

    /// The most that the sender can lose, which is what a plain transfer costs. Never more than [`Transfer::upfront`].
    #[inline]
    pub fn cost(&self) -> Amount {
        self.0.terms.cost
    }

    /// What the sender must hold: the amount, and the whole gas limit at the highest price offered.
    #[inline]
    pub fn upfront(&self) -> Amount {
        self.0.terms.upfront
    }

    /// The sender's nonce before this applies, which is 0 for a first transfer of either form. Never `u64::MAX`.
    #[inline]
    pub fn nonce(&self) -> u64 {
        self.0.terms.nonce
    }

    /// The hinted encoding, which travels in batches.
    #[inline]
    pub fn bytes(&self) -> &Bytes {
        &self.0.bytes
    }

    /// Decodes the rest.
    pub fn details(&self) -> Details {
        Details::of(self)
    }
}

/// The hinted encoding: a tag, the key's x and y, the nonce point's y, and a body that holds the nonce point's x.
///
/// The tag names the form and versions the layout.
struct Hinted<'a> {
    form: Form,
    key: Point,
    nonce_y: [u8; 32],
    body: &'a [u8],
}

impl<'a> Hinted<'a> {
    const HEADER_BYTES: usize = 1 + 3 * 32;
    const ZILLIQA_TAG: u8 = 1;
    const ETHEREUM_TAG: u8 = 2;

    fn check_size(size: usize) -> Result<(), Refusal> {
        if size > Transfer::MAX_BYTES { Err(Refusal::TooLarge { size }) } else { Ok(()) }
    }

    fn encode(&self) -> Bytes {
        let tag = match self.form {
            Form::Zilliqa => Self::ZILLIQA_TAG,
            Form::Ethereum => Self::ETHEREUM_TAG,
        };
        [&[tag][..], &self.key.x, &self.key.y, &self.nonce_y, self.body].concat().into()
    }

    fn decode(bytes: &'a [u8]) -> Result<Self, Refusal> {
        Self::check_size(bytes.len())?;
        let (header, body) = bytes.split_at_checked(Self::HEADER_BYTES).ok_or(Refusal::Malformed)?;
        let form = match header[0] {
            Self::ZILLIQA_TAG => Form::Zilliqa,
            Self::ETHEREUM_TAG => Form::Ethereum,
            _ => return Err(Refusal::Malformed),
        };
        let (hints, _) = header[1..].as_chunks();
        Ok(Self { form, key: Point { x: hints[0], y: hints[1] }, nonce_y: hints[2], body })
    }
}

/// The decoded body of either form.
#[expect(clippy::large_enum_variant, reason = "one lives on the stack at a time")]
enum Body<'a> {
    Zilliqa(zilliqa::Body),
    Ethereum(ethereum::Body<'a>),
}

impl<'a> Body<'a> {
    fn decode(hinted: &Hinted<'a>) -> Result<Self, Refusal> {
        match hinted.form {
            Form::Zilliqa => zilliqa::Body::decode(hinted).map(Self::Zilliqa),
            Form::Ethereum => ethereum::Body::decode(hinted.body).map(Self::Ethereum),
        }
    }

    fn id(&self) -> Hash {
        match self {
            Self::Zilliqa(body) => body.id(),
            Self::Ethereum(body) => body.id(),
        }
    }

    fn terms(&self, rules: &TransferRules) -> Result<Terms, Refusal> {
        match self {
            Self::Zilliqa(body) => body.terms(rules),
            Self::Ethereum(body) => body.terms(rules),
        }
    }

    /// Checks the signature's cheap conditions, and gives the equation that remains.
    fn equation(&self, nonce_y: [u8; 32]) -> Result<Equation, Refusal> {
        match self {
            Self::Zilliqa(body) => body.equation(),
            Self::Ethereum(body) => body.equation(nonce_y),
        }
    }
}
