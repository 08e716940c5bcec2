//! A large chain to time the product's code on. Every transfer has its own sender and its own recipient, which is the
//! worst case for signatures, deltas and the state tree.

use std::ops::Range;
use std::sync::Arc;

use sherd_consensus::{Certificate, LeaderSchedule, Origin};
use sherd_directory::{
    Allocation, DirectorySeat, EndorsementPolicy, FinalHeader, Ledger, Roster, Seated, ShardTip, StateTree, Term,
};
use sherd_primitives::{
    Account, AccountKey, Address, Amount, Bitmap, BlsKey, BlsSignature, Crypto, Form, Hash, Identity, Member,
    MultiSignature, PeerId, RealCrypto, Transfer,
};
use sherd_shard::{Credit, Debit, Delta, MicroHeader, Microblock, Selection};

use super::{SEATS, SHARDS};
use crate::NetworkConfig;
use crate::wallets::RULES;

/// About what each owner seals at a time, at the rate aimed for.
pub(super) const BATCH: usize = 16;
const COINS: u64 = 1_000;

fn draw<const N: usize>(domain: &'static str, index: usize) -> [u8; N] {
    let hash = Hash::of(domain, &index);
    std::array::from_fn(|at| hash.0[at % 32])
}

fn address(index: usize) -> Address {
    Address(draw("scale/account", index))
}

pub(super) fn member(key: BlsKey) -> Member {
    Member {
        identity: Identity { key, peer_id: PeerId(Hash::of("scale/peer", &key).0), reward_to: address(0) },
        seats: 1,
    }
}

/// A header that applies this many transfers, from small batches.
pub(super) fn header(shard: u16, transfers: usize) -> MicroHeader {
    let selection = |index| Selection { batch: Hash(draw("scale/batch", index)), applied: Bitmap::of(BATCH, 0..BATCH) };
    let (origin, selections) = (Origin::default(), (0..transfers / BATCH).map(selection).collect());
    MicroHeader {
        epoch: 0,
        shard,
        term: 0,
        height: 1,
        parent: Hash::ZERO,
        base: 0,
        origin,
        selections,
        delta: Hash::ZERO,
    }
}

/// Signed transfers of shard 0, half in each form.
pub(super) fn transfers(count: usize) -> Vec<Transfer> {
    let mut keys = (0..).filter_map(|index| AccountKey::from_bytes(draw("scale/wallet", index)).ok());
    let pay = |index: usize| {
        let form = [Form::Zilliqa, Form::Ethereum][index % 2];
        let key = keys.find(|key| key.address(form).shard(SHARDS) == 0).expect("keys never run out");
        key.pay(form, address(index), Amount::coins(1), 0, &RULES).expect("the terms are valid")
    };
    (0..count).map(pay).collect()
}

/// A ledger with full committees, in which `accounts` accounts and the senders of `transfers` have coins.
///
/// Its voting keys are only bytes: nothing that is timed on it checks a certificate.
pub(super) fn ledger(accounts: usize, transfers: &[Transfer]) -> Ledger {
    let account = Account { balance: Amount::coins(COINS), nonce: 0 };
    let holders = (0..accounts).map(address).chain(transfers.iter().map(Transfer::sender));
    let state = StateTree::from_accounts(holders.map(|address| (address, account)).collect());

    let crypto: Arc<dyn Crypto> = Arc::new(RealCrypto::default());
    let mut genesis =
        NetworkConfig { endorsement: EndorsementPolicy::Shard, ..NetworkConfig::local(1, 0, 4) }.genesis(&crypto);
    genesis.accounts = vec![Allocation { address: address(0), balance: Amount::coins(COINS * state.len() as u64) }];
    let founded = Ledger::found(Arc::new(genesis), crypto.clone()).ledger;

    let seats = |group: usize| (group * SEATS..(group + 1) * SEATS).map(|at| member(BlsKey(draw("scale/key", at))));
    let roster = Roster {
        epoch: 0,
        directory: seats(SHARDS)
            .map(|seat| DirectorySeat { identity: seat.identity, since: 0, permanent: false })
            .collect(),
        shards: (0..SHARDS).map(|shard| seats(shard).collect()).collect(),
    };
    let (mut epoch_state, directory) = (founded.epoch_state().clone(), roster.directory_members());
    epoch_state.roster = Arc::new(roster);
    epoch_state.directory = LeaderSchedule::of_size(SEATS, 1);
    epoch_state.shards =
        vec![ShardTip { schedule: LeaderSchedule::of_size(SEATS, 1), merged_at: 0, transfers: 0 }; SHARDS];
    epoch_state.terms = vec![Term::new(0, Seated::Drawn, SEATS, 0, 0); 1 + SHARDS];
    let header = FinalHeader {
        state_root: state.root(),
        epoch_state: epoch_state.hash(),
        next_directory: FinalHeader::directory_hash(&directory),
        ..founded.header().clone()
    };
    Ledger::restore(founded.genesis().clone(), crypto, header, epoch_state, state).expect("the parts fit together")
}

/// Makes microblocks among the accounts of [`ledger`]. No account sends twice.
pub(super) struct Microblocks {
    /// For each shard, the accounts yet to be tried as senders.
    senders: [Range<usize>; SHARDS],
    recipients: Range<usize>,
}

impl Microblocks {
    pub(super) fn among(accounts: usize) -> Self {
        Self { senders: std::array::from_fn(|_| 0..accounts / 2), recipients: accounts / 2..accounts }
    }

    /// A valid but uncertified next microblock for a shard.
    pub(super) fn next(&mut self, ledger: &Ledger, shard: u16, transfers: usize) -> Arc<Microblock> {
        let untried = self.senders[usize::from(shard)].by_ref().map(address);
        let mut senders: Vec<_> = untried.filter(|sender| sender.shard(SHARDS) == shard).take(transfers).collect();
        let mut recipients: Vec<_> = self.recipients.by_ref().map(address).take(transfers).collect();
        assert_eq!([senders.len(), recipients.len()], [transfers; 2], "the ledger has too few accounts");
        senders.sort_unstable();
        recipients.sort_unstable();
        let amount = Amount::coins(1);
        let delta = Delta {
            calls: Vec::new(),
            debits: senders.into_iter().map(|address| Debit { address, old_nonce: 0, new_nonce: 1, amount }).collect(),
            credits: recipients.into_iter().map(|address| Credit { address, amount }).collect(),
            fees: Amount::ZERO,
        };
        let (height, parent) = ledger.next_microblock(shard).expect("the shard exists");
        let header = MicroHeader { height, parent, delta: delta.hash(), ..header(shard, transfers) };
        let votes = MultiSignature { signers: Bitmap::new(SEATS), signature: BlsSignature([0; 48]) };
        Arc::new(Microblock { header, certificate: Certificate { view: 0, votes }, delta })
    }
}
