//! F2, V1: a shard whose every key is stolen can certify anything, and must still take no coin that nobody gave.

use std::sync::Arc;

use sherd_consensus::{Ballot, Block, Certificate, Origin, Phase};
use sherd_core::{Gossip, Message, Sender, Write};
use sherd_primitives::{Address, Amount, Bitmap, Committee, CommitteeId, Group, Hash};
use sherd_shard::{Batch, Credit, Debit, Delta, MicroHeader, Microblock, Selection};

use crate::calls::{Action, CALLERS, FIRST_CONTRACT};
use crate::{HostId, Packet, World, wallets};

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
    /// It has a real call run, whose sender belongs to another shard.
    CallForAnotherRange,
    /// It has a real call run, and takes its cost from another account.
    UnpaidCall,
    /// Its payment is real, and builds on block 0.
    OldBase,
    /// Its delta is that of its transfer, whose signature is forged.
    ForgeDebit,
    /// Its transfer is real, and its delta takes more.
    InflateDebit,
    /// Its transfer is real, and its delta pays someone else.
    InventCredit,
    /// It gives nobody the body behind its delta.
    WithholdBodies,
    /// Its call is real, and its delta gives that other data.
    AlterCall,
    /// It credits a contract with a real transfer's coins, so that no code runs.
    BypassCode,
}

impl Attack {
    /// Every kind.
    pub const ALL: [Self; 13] = [
        Self::Mint,
        Self::Trespass,
        Self::Overdraw,
        Self::SkipNonces,
        Self::CallForAnotherRange,
        Self::UnpaidCall,
        Self::OldBase,
        Self::ForgeDebit,
        Self::InflateDebit,
        Self::InventCredit,
        Self::WithholdBodies,
        Self::AlterCall,
        Self::BypassCode,
    ];
    /// Those that the ledger cannot tell from a payment, so that only endorsement stops them.
    pub const THEFTS: &[Self] = Self::ALL.split_at(7).1;
    /// Where the coins would go.
    pub const BENEFICIARY: Address = Address([0xba; 20]);

    fn is_about_a_call(self) -> bool {
        matches!(self, Self::CallForAnotherRange | Self::UnpaidCall | Self::AlterCall)
    }
}

/// The body and delta of a microblock with a call of `wallet`.
fn call_contents(world: &World, wallet: usize, attack: Attack) -> (Batch, Delta) {
    let (ledger, address) = (world.ledger(), wallets::address(wallet));
    let mut call = Action::Store(8, 1).call(wallet, ledger.account(&address).nonce, FIRST_CONTRACT);
    let transfer = wallets::sign(wallet, &call);
    let debit = Debit { address, old_nonce: call.nonce, new_nonce: call.nonce + 1, amount: transfer.cost() };
    match attack {
        Attack::UnpaidCall => call.sender = Attack::BENEFICIARY,
        Attack::AlterCall => call.data = Action::Store(8, 2).call(wallet, call.nonce, FIRST_CONTRACT).data,
        _ => {}
    }
    (Batch::pack(&[transfer]), Delta { debits: vec![debit], calls: vec![(0, call)], ..Delta::default() })
}

/// The body and delta of a microblock that takes from `wallet`.
fn contents(world: &World, wallet: usize, attack: Attack) -> (Batch, Delta) {
    if attack.is_about_a_call() {
        return call_contents(world, wallet, attack);
    }
    let (ledger, address, coin) = (world.ledger(), wallets::address(wallet), Amount::coins(1));
    let nonce = ledger.account(&address).nonce;
    let transfer = match attack {
        Attack::BypassCode => wallets::sign(wallet, &Action::Send(21_000).call(wallet, nonce, FIRST_CONTRACT)),
        _ => wallets::variant(wallet, nonce, 200),
    };
    let mut batch = Batch::pack(std::slice::from_ref(&transfer)).0.to_vec();
    let mut debit = Debit { address, old_nonce: nonce, new_nonce: nonce + 1, amount: transfer.cost() };
    let mut credit = Credit { address: Attack::BENEFICIARY, amount: transfer.amount() };
    let mut take = |more: Amount| [&mut debit.amount, &mut credit.amount].into_iter().for_each(|it| it.0 += more.0);
    match attack {
        Attack::Mint => credit.amount.0 += coin.0,
        Attack::Overdraw => take(Amount(2 * ledger.supply().0)),
        Attack::InflateDebit => take(coin),
        Attack::SkipNonces => (debit.old_nonce, debit.new_nonce) = (nonce + (1 << 32), nonce + (1 << 32) + 1),
        Attack::ForgeDebit => {
            credit.address = transfer.recipient();
            *batch.last_mut().expect("it ends with the signature") ^= 1;
        }
        Attack::OldBase | Attack::BypassCode => credit.address = transfer.recipient(),
        _ => {}
    }
    (Batch(batch.into()), Delta { debits: vec![debit], credits: vec![credit], fees: transfer.fee(), calls: Vec::new() })
}

/// Captures a shard, which asks the whole directory to endorse a next microblock, certifies it and gossips it.
///
/// Returns its hash, if there was a victim. A range that the directory serves is safe from all but the ledger's attacks.
pub fn attack_shard(world: &mut World, shard: u16, attack: Attack) -> Option<Hash> {
    let ledger = world.ledger().clone();
    let shards = &ledger.committees().shards;
    let committee = shards.get(usize::from(shard))?;
    let is_directory = ledger.epoch_state().directory_serves(shard);
    let trespasses = matches!(attack, Attack::Trespass | Attack::CallForAnotherRange);
    let can_sign = |wallet: &usize| match attack {
        Attack::BypassCode => CALLERS.contains(wallet) && ledger.state().contract(&FIRST_CONTRACT).is_some(),
        _ => CALLERS.contains(wallet) || !attack.is_about_a_call(),
    };
    let fits =
        |wallet: &usize| (wallets::address(*wallet).shard(shards.len()) != shard) == trespasses && can_sign(wallet);
    let wallet = (0..wallets::PAYEES).find(fits).filter(|_| !is_directory || !Attack::THEFTS.contains(&attack))?;
    let hosts = world.members(committee);
    let (member, &publisher) = (0..).zip(&hosts).find(|(_, host)| world.hosts()[**host].node().is_some())?;

    let ((batch, delta), (height, parent)) = (contents(world, wallet, attack), ledger.next_microblock(shard)?);
    let header = MicroHeader {
        epoch: ledger.epoch(),
        shard,
        term: committee.id().term,
        height,
        parent,
        base: if attack == Attack::OldBase { 0 } else { ledger.height() },
        origin: Origin { proposer: member, ..Origin::default() },
        selections: vec![Selection { batch: batch.digest(), applied: Bitmap::of(1, [0]) }],
        delta: delta.hash(),
    };
    let ballot = Ballot { height, view: 0, phase: Phase::Commit, block: header.hash() };
    let signatures = world.capture_shard(shard).into_iter().map(|signer| ballot.sign(committee, &signer).signature);
    let certificate = Certificate::assemble(committee, ballot, None, &(0..).zip(signatures).collect::<Vec<_>>());

    let (sender, directory) = (Sender { committee: committee.id(), member }, &ledger.committees().directory);
    let mut messages = vec![Message::Proposed(sender, Box::new(header.clone()))];
    if attack != Attack::WithholdBodies {
        hosts.iter().for_each(|&host| world.plant(host, Write::batch(ledger.epoch(), &batch.digest(), &batch)));
        messages.push(Message::Body(sender, batch));
    }
    for message in messages {
        world.dispatch(publisher, &directory.peers().collect::<Vec<_>>(), Packet::Direct(message));
    }
    let microblock = Microblock { header, certificate: certificate.expect("every member signed"), delta };
    world.dispatch(publisher, &[], Packet::Gossip(Gossip::Microblock(Arc::new(microblock))));
    Some(ballot.block)
}

/// R3: a shard whose term has ended certifies the microblock that would come next, and `publisher` gossips it.
///
/// It is empty, so that no endorser stands in its way.
pub fn certify_in_old_term(world: &mut World, committee: &Committee, publisher: HostId) -> Option<Hash> {
    let (ledger, CommitteeId { epoch, group: Group::Shard(shard), term }) = (world.ledger(), committee.id()) else {
        return None;
    };
    let ((height, parent), base, delta) = (ledger.next_microblock(shard)?, ledger.height(), Delta::default());
    let (origin, selections) = Default::default();
    let header = MicroHeader { epoch, shard, term, height, parent, base, origin, selections, delta: delta.hash() };
    let ballot = Ballot { height, view: 0, phase: Phase::Commit, block: header.hash() };
    let signers = world.members(committee).into_iter().map(|host| world.signer(host));
    let signatures: Vec<_> = (0..).zip(signers.map(|signer| ballot.sign(committee, &signer).signature)).collect();
    let microblock =
        Microblock { header, certificate: Certificate::assemble(committee, ballot, None, &signatures).ok()?, delta };
    world.dispatch(publisher, &[], Packet::Gossip(Gossip::Microblock(Arc::new(microblock))));
    world.mark_captured(committee.id());
    Some(ballot.block)
}
