//! Who pays whom. All of a transfer but its signature follows from its index, so millions take little memory.

use std::ops::Range;
use std::thread;

use sherd_client::Call;
use sherd_primitives::{AccountKey, Address, Amount, EthereumPrice, Form, Hash, ZilliqaTransfer};

use crate::Progress;
use crate::contract::Function;

/// How many transfers are signed between two lines of progress.
const SIGNING_STEP: usize = 250_000;

/// What every transfer of a workload signs alike.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) form: Form,
    /// The id that `form` signs.
    pub(crate) chain_id: u64,
    pub(crate) price: Amount,
}

impl Terms {
    /// The most that a transaction pays: a call of `function`, or without one a plain transfer.
    pub(crate) fn max_fee(&self, function: Option<Function>) -> u128 {
        self.price.0 * u128::from(function.map_or(self.form.gas(), Function::gas_limit))
    }
}

/// What a workload calls.
#[derive(Clone, Copy)]
pub(crate) struct Calls {
    pub(crate) contract: Address,
    pub(crate) function: Function,
}

/// Accounts that are paid in turn.
pub(crate) enum Payees {
    Listed(Vec<Address>),
    /// Nobody holds the keys to these.
    Derived {
        seed: u64,
        count: usize,
    },
}

impl Payees {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Listed(addresses) => addresses.len(),
            Self::Derived { count, .. } => *count,
        }
    }

    /// Whom the transfer with this index pays.
    pub(crate) fn of(&self, index: usize) -> Address {
        match self {
            Self::Listed(addresses) => addresses[index % addresses.len()],
            Self::Derived { seed, count } => {
                let digest = Hash::of("sherd/bench-payee", &(seed, index % count));
                Address(*digest.0.first_chunk().expect("a hash is longer than an address"))
            }
        }
    }
}

/// How many of `count` turns fall to the one at `place` in a ring of `size`.
pub(crate) fn round_robin_share(count: usize, size: usize, place: usize) -> u64 {
    (count / size + usize::from(place < count % size)) as u64
}

/// Equal transfers from senders that take turns, all starting at the same nonce.
pub(crate) struct Workload {
    pub(crate) terms: Terms,
    pub(crate) keys: Vec<AccountKey>,
    /// The accounts of `keys`.
    pub(crate) senders: Vec<Address>,
    pub(crate) first_nonce: u64,
    pub(crate) payees: Payees,
    /// A whole number of Qa.
    pub(crate) amount: Amount,
    pub(crate) count: usize,
    /// With these, payees get tokens at most.
    pub(crate) calls: Option<Calls>,
}

impl Workload {
    /// `count` calls from `senders` new accounts, which are yet to be funded.
    pub(crate) fn of_calls(terms: Terms, calls: Calls, senders: usize, count: usize) -> Self {
        let keys: Vec<_> = (0..senders.min(count)).map(|_| AccountKey::random()).collect();
        let (senders, payees) =
            (keys.iter().map(AccountKey::ethereum_address).collect(), Payees::Listed(vec![calls.contract]));
        Self { terms, keys, senders, first_nonce: 0, payees, amount: Amount::ZERO, count, calls: Some(calls) }
    }

    pub(crate) fn max_fee(&self) -> u128 {
        self.terms.max_fee(self.calls.map(|calls| calls.function))
    }

    /// What the sender with the most to send must hold.
    pub(crate) fn cost_each(&self) -> u128 {
        self.count.div_ceil(self.senders.len()) as u128 * (self.amount.0 + self.max_fee())
    }

    pub(crate) fn sender(&self, index: usize) -> Address {
        self.senders[index % self.senders.len()]
    }

    pub(crate) fn nonce(&self, index: usize) -> u64 {
        self.first_nonce + (index / self.senders.len()) as u64
    }

    /// How many transfers the sender at `place` makes.
    pub(crate) fn sent_by(&self, place: usize) -> u64 {
        round_robin_share(self.count, self.senders.len(), place)
    }

    /// Signs everything, on all cores, in requests of `batch` transfers.
    pub(crate) fn sign(&self, batch: usize, progress: Progress) -> Signed<'_> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let ranges: Vec<_> = (0..self.count).step_by(batch).map(|at| at..self.count.min(at + batch)).collect();
        let mut requests = Vec::with_capacity(ranges.len());
        for step in ranges.chunks(SIGNING_STEP.div_ceil(batch)) {
            progress(format_args!("Signing: {} of {} done", step[0].start, self.count));
            thread::scope(|scope| {
                let sign = |share: &[Range<usize>]| share.iter().map(|range| self.pack(range)).collect::<Vec<_>>();
                let shares = step.chunks(step.len().div_ceil(cores));
                let signers: Vec<_> = shares.map(|share| scope.spawn(move || sign(share))).collect();
                requests.extend(signers.into_iter().flat_map(|signer| signer.join().expect("signing cannot fail")));
            });
        }
        Signed { workload: self, requests }
    }

    fn pack(&self, indices: &Range<usize>) -> Request {
        let Terms { form, chain_id, price } = self.terms;
        let mut packed = Vec::new();
        for index in indices.clone() {
            let (key, to, nonce) = (&self.keys[index % self.keys.len()], self.payees.of(index), self.nonce(index));
            let bytes = match (self.calls, form) {
                (Some(calls), _) => key.sign_call(&self.call(calls, index), chain_id),
                (None, Form::Ethereum) => {
                    key.sign_ethereum(to, self.amount, nonce, EthereumPrice::Legacy(price), chain_id)
                }
                (None, Form::Zilliqa) => {
                    let signed = key.sign_zilliqa(to, self.amount, nonce, price, chain_id as u16);
                    let signed = signed.expect("the amount is whole Qa and the nonce is small");
                    [&signed.public_key[..], &signed.signature].concat()
                }
            };
            packed.extend(u16::try_from(bytes.len()).expect("inputs are short").to_be_bytes());
            packed.extend(bytes);
        }
        Request { indices: indices.clone(), packed: packed.as_slice().into() }
    }

    fn call(&self, Calls { contract, function }: Calls, index: usize) -> sherd_primitives::Call {
        sherd_primitives::Call {
            sender: self.sender(index),
            nonce: self.nonce(index),
            to: (function != Function::Deploy).then_some(contract),
            value: self.amount,
            gas_limit: function.gas_limit(),
            gas_price: self.terms.price,
            data: function.input(index, self.payees.of(index)).into(),
            access_list: Vec::new(),
        }
    }

    fn unpack(&self, index: usize, bytes: &[u8]) -> Call {
        if self.terms.form == Form::Ethereum {
            return Call::ethereum(bytes);
        }
        Call::zilliqa(&ZilliqaTransfer {
            version: ZilliqaTransfer::version_for(self.terms.chain_id as u16),
            nonce: self.nonce(index) + 1,
            to: self.payees.of(index),
            amount_qa: self.amount.to_qa(),
            gas_price_qa: self.terms.price.to_qa_ceil(),
            gas_limit: Form::Zilliqa.gas(),
            code: String::new(),
            data: String::new(),
            public_key: *bytes.first_chunk().expect("it was packed first"),
            signature: *bytes.last_chunk().expect("it was packed last"),
        })
    }
}

/// Transfers that are sent together.
pub(crate) struct Request {
    pub(crate) indices: Range<usize>,
    /// For each, two bytes of length and then 100 or so: a raw Ethereum transaction, or Zilliqa's key and signature.
    packed: Box<[u8]>,
}

/// A workload that is ready to send.
pub(crate) struct Signed<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) requests: Vec<Request>,
}

impl Signed<'_> {
    /// One call for each of the request's indices.
    pub(crate) fn calls(&self, request: &Request) -> Vec<Call> {
        let mut rest = &request.packed[..];
        let call = |index| {
            let bytes;
            (bytes, rest) = rest[2..].split_at(u16::from_be_bytes([rest[0], rest[1]]).into());
            self.workload.unpack(index, bytes)
        };
        request.indices.clone().map(call).collect()
    }
}

#[cfg(test)]
mod tests {
    use sherd_primitives::TransferRules;

    use super::*;

    #[test]
    fn packed_transfers_come_back_as_their_senders_signed_them() {
        let rules = TransferRules::new(7);
        for (form, chain_id) in [(Form::Zilliqa, 7), (Form::Ethereum, rules.eth_chain_id())] {
            let keys: Vec<_> = (1..4).map(|byte| AccountKey::from_bytes([byte; 32]).unwrap()).collect();
            let workload = Workload {
                terms: Terms { form, chain_id, price: rules.min_price(form) },
                senders: keys.iter().map(|key| key.address(form)).collect(),
                keys: keys.clone(),
                first_nonce: 126,
                payees: Payees::Derived { seed: 1, count: 5 },
                amount: Amount::coins(2),
                count: 11,
                calls: None,
            };
            let signed = workload.sign(4, &|_| {});
            let sent = signed.requests.iter().flat_map(|request| signed.calls(request)).map(|call| call.encode());
            let expected = (0..11).map(|at| {
                let transfer =
                    keys[at % 3].pay(form, workload.payees.of(at), workload.amount, 126 + at as u64 / 3, &rules);
                Call::submit(&transfer.unwrap()).encode()
            });
            assert!(sent.eq(expected));
            assert_eq!([0, 1, 2].map(|place| workload.sent_by(place)), [4, 4, 3]);
        }
    }
}
