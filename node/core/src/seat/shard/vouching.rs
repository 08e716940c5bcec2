//! S9: in a small committee, a batch is checked by its owner and the next members, to just over f weight. They *vouch*
//! for it, so one honest member at least has checked it, and the rest need only read it.

use std::collections::VecDeque;

use sherd_directory::{EndorsementPolicy, Ledger};
use sherd_primitives::{BlsKey, Committee, FastMap, Hash, MemberIndex, Millis};
use sherd_shard::Selection;
use sherd_shard::pace::RoundPace;

use super::check_queue::{Readiness, Unchecked};
use crate::effects::Effects;

/// Smaller batches are checked by everyone, which costs less than the messages would.
const MIN_TRANSFERS: usize = 32;
/// How many of one member's latest vouchers are remembered. It has far fewer batches under way.
const REMEMBERED: usize = 1_024;
/// After a wait in vain, a member checks everything itself for this long.
const WARY_FOR: Millis = 10_000;

pub(super) struct Vouching {
    /// Whether this committee vouches. Where nothing checks its work again, a quorum must check each signature.
    is_on: bool,
    /// Whether this member may rely on it. An endorser must make its own checks (V2).
    may_rely: bool,
    wary_until: Millis,
    /// The longest that it waits for a batch that a proposal names, so that silence costs that leader no view.
    longest_wait: Millis,
    /// The members that have named a forged batch, as bits.
    misled: u32,
    /// The members that vouch for each batch, as bits.
    vouchers: FastMap<Hash, u32>,
    latest: FastMap<MemberIndex, VecDeque<Hash>>,
}

impl Vouching {
    pub(super) fn new(ledger: &Ledger, shard: u16, key: &BlsKey) -> Self {
        let (committees, is_directory) = (ledger.committees(), ledger.epoch_state().directory_serves(shard));
        let is_endorsed = ledger.endorsement_policy() == EndorsementPolicy::Directory;
        let is_on = is_endorsed && committees.shards[usize::from(shard)].is_small();
        let may_rely = is_on && (is_directory || committees.directory.index_of(key).is_none());
        let (longest_wait, (vouchers, latest)) = (ledger.timing().view_timeout_ms / 2, Default::default());
        Self { is_on, may_rely, wary_until: 0, longest_wait, misled: 0, vouchers, latest }
    }

    /// Whether an honest member may hold a forged batch of this size, if more than f lie.
    pub(super) fn covers(&self, transfers: usize) -> bool {
        self.is_on && transfers >= MIN_TRANSFERS
    }

    /// Notes that `member` named such a batch. It may be honest, but what it offers is no longer worth fetching.
    pub(super) fn note_forgery(&mut self, member: MemberIndex) {
        self.misled |= 1 << member;
    }

    pub(super) fn has_named_a_forgery(&self, member: MemberIndex) -> bool {
        self.is_on && self.misled >> member & 1 == 1
    }

    /// The part of member `me` in checking a batch of `transfers` that `owner` sealed.
    pub(super) fn duty(
        &self,
        fx: &Effects,
        committee: &Committee,
        me: MemberIndex,
        owner: MemberIndex,
        transfers: usize,
    ) -> Duty {
        let (size, is_up) = (committee.indices().end, fx.is_up(committee));
        let before_me = (owner..owner + size).map(|at| at % size).take_while(|&member| member != me);
        if !self.covers(transfers) {
            Duty::Check
        } else if committee.weigh(before_me.filter(|&member| member == owner || is_up(member))) <= committee.tolerance()
        {
            Duty::Vouch
        } else if self.may_rely {
            Duty::Rely
        } else {
            Duty::Check
        }
    }

    pub(super) fn on_vouch(&mut self, member: MemberIndex, digests: &[Hash]) {
        if !self.may_rely {
            return;
        }
        let (latest, bit) = (self.latest.entry(member).or_default(), 1 << member);
        for digest in digests.iter().take(REMEMBERED) {
            *self.vouchers.entry(*digest).or_default() |= bit;
            latest.push_back(*digest);
        }
        for old in latest.drain(..latest.len().saturating_sub(REMEMBERED)) {
            if *self.vouchers.entry(old).and_modify(|members| *members &= !bit).or_default() == 0 {
                self.vouchers.remove(&old);
            }
        }
    }

    /// What to do with a batch that this member would rather not check. Sending it was its owner's voucher.
    pub(super) fn judge(
        &mut self,
        now: Millis,
        committee: &Committee,
        pace: &RoundPace,
        awaited: &[Selection],
        batch: &Unchecked,
    ) -> Readiness {
        let vouchers = batch.digest.and_then(|digest| self.vouchers.get(&digest)).unwrap_or(&0) | (1 << batch.source);
        if committee.weigh(committee.indices().filter(|member| vouchers >> member & 1 == 1)) > committee.tolerance() {
            return Readiness::Read;
        }
        let step_in_at = batch.arrived_at + pace.patience(batch.ahead + batch.transfers);
        if step_in_at <= now {
            self.wary_until = now + WARY_FOR;
        }
        let is_named = awaited.iter().any(|selection| Some(selection.batch) == batch.digest);
        let until = if is_named { step_in_at.min(batch.arrived_at + self.longest_wait) } else { step_in_at };
        if until <= now || now < self.wary_until || !pace.is_worth_a_message(batch.transfers) {
            return Readiness::Check;
        }
        Readiness::Wait(until)
    }
}

/// A member's part in checking one batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    /// It checks the batch for itself.
    Check,
    /// It checks it, and tells the others.
    Vouch,
    /// It waits for others to do that.
    Rely,
}
