//! F2: a shard whose every key is stolen can certify anything, and must still take nothing that is not in its range.

use std::sync::Arc;

use sherd_consensus::{Ballot, Block, Certificate, Origin, Phase};
use sherd_core::Gossip;
use sherd_primitives::{Address, Amount, Bitmap, Hash};
use sherd_shard::{Credit, Debit, Delta, MicroHeader, Microblock, Selection};

use crate::{Packet, World, wallets};

/// What a captured shard certifies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attack {
    /// It credits more than it debits.
    Mint,
    /// It debits an account of another shard.
    Trespass,
    /// It debits an account of its own by more than that holds.
    Overdraw,
    /// It debits an account of its own from a nonce that is not the next.
    SkipNonces,
}

impl Attack {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Mint, Self::Trespass, Self::Overdraw, Self::SkipNonces];
    /// Where the coins would go.
    pub const BENEFICIARY: Address = Address([0xba; 20]);
}

/// Captures a shard, and gossips a fully certified next microblock of it. Returns its hash, if there was a victim.
pub fn attack_shard(world: &mut World, shard: u16, attack: Attack) -> Option<Hash> {
    let ledger = world.ledger().clone();
    let shards = &ledger.committees().shards;
    let committee = shards.get(usize::from(shard))?;
    let fits = |victim: &Address| (victim.shard(shards.len()) != shard) == (attack == Attack::Trespass);
    let victim = (0..wallets::PAYEES).map(wallets::address).find(fits)?;
    let publisher = world.members(committee).into_iter().find(|&host| world.hosts()[host].node().is_some())?;

    let (account, coin) = (ledger.account(&victim), Amount::coins(1));
    let amount = if attack == Attack::Overdraw { ledger.genesis().supply(ledger.epoch() + 1) } else { coin };
    let old_nonce = account.nonce + if attack == Attack::SkipNonces { 1 << 32 } else { 0 };
    let credited = if attack == Attack::Mint { amount.saturating_add(coin) } else { amount };
    let delta = Delta {
        debits: vec![Debit { address: victim, old_nonce, new_nonce: old_nonce + 1, amount }],
        credits: vec![Credit { address: Attack::BENEFICIARY, amount: credited }],
        fees: Amount::ZERO,
    };
    let (height, parent) = ledger.next_microblock(shard)?;
    let header = MicroHeader {
        epoch: ledger.epoch(),
        shard,
        height,
        parent,
        base: ledger.height(),
        origin: Origin::default(),
        selections: vec![Selection { batch: Hash::ZERO, applied: Bitmap::of(1, [0]) }],
        delta: delta.hash(),
    };
    let ballot = Ballot { height, view: 0, phase: Phase::Commit, block: header.hash() };
    let signatures = world.capture_shard(shard).into_iter().map(|signer| ballot.sign(committee, &signer).signature);
    let certificate = Certificate::assemble(committee, ballot, None, &(0..).zip(signatures).collect::<Vec<_>>());
    let microblock = Microblock { header, certificate: certificate.expect("every member signed"), delta };
    world.dispatch(publisher, &[], Packet::Gossip(Gossip::Microblock(Arc::new(microblock))));
    Some(ballot.block)
}
