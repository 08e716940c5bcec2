//! R2, R4: a directory member's part in accusations. It asks the accused for their answers, and says in its blocks
//! when it has waited long enough.
//!
//! Each member asks for itself, so a leader that keeps the accusing block from the accused gains nothing.

use std::collections::BTreeMap;

use sherd_consensus::Height;
use sherd_directory::{Ledger, Shares, Statement};
use sherd_primitives::{CommitteeId, Group, Millis};

use crate::effects::{Effects, Wake, earliest};
use crate::{Message, Sender};

/// How often the accused are asked before their silence counts. It takes a view timeout in all.
const REQUESTS: Millis = 4;

/// What this member has done about one accusation.
struct Inquiry {
    accused_at: Height,
    /// Requests are counted, and not the time, so a member that was itself suspended has waited for nothing.
    requests: Millis,
    ask_at: Millis,
}

#[derive(Default)]
pub(super) struct Accuser {
    /// The shards that an entry node says have stopped, each with the last height that may act on it.
    complaints: BTreeMap<u16, Height>,
    inquiries: BTreeMap<CommitteeId, Inquiry>,
}

impl Accuser {
    pub(super) fn on_overdue(&mut self, ledger: &Ledger, committee: CommitteeId) {
        if let Group::Shard(shard) = committee.group
            && ledger.may_accuse(shard)
        {
            self.complaints.insert(shard, ledger.height() + 2);
        }
    }

    /// Takes in the accusations that the last block made or ended.
    pub(super) fn follow(&mut self, now: Millis, ledger: &Ledger) {
        self.complaints.retain(|&shard, until| ledger.height() < *until && ledger.may_accuse(shard));
        self.inquiries.retain(|&id, inquiry| ledger.accusation(id).is_some_and(|it| it.height == inquiry.accused_at));
        for id in ledger.committees().all().map(|committee| committee.id()) {
            if let Some(accusation) = ledger.accusation(id) {
                self.inquiries.entry(id).or_insert(Inquiry { accused_at: accusation.height, requests: 0, ask_at: now });
            }
        }
    }

    /// Whether blocks should come quickly. Only a leader can know what complaints it has.
    pub(super) fn is_urgent(&self, leads: bool) -> bool {
        !self.inquiries.is_empty() || (leads && !self.complaints.is_empty())
    }

    /// The shards for this member's block to accuse.
    pub(super) fn accuses(&self) -> Vec<u16> {
        self.complaints.keys().copied().collect()
    }

    /// The height up to which it has waited for the answers to every accusation.
    pub(super) fn waited_for(&self) -> Height {
        let heights = |waited| self.inquiries.values().filter(move |it| (it.requests > REQUESTS) == waited);
        let first_open = heights(false).map(|it| it.accused_at).min().unwrap_or(Height::MAX);
        heights(true).map(|it| it.accused_at).filter(|&height| height < first_open).max().unwrap_or(0)
    }

    /// Asks those whose answers are neither recorded nor at hand.
    pub(super) fn advance(&mut self, fx: &mut Effects, ledger: &Ledger, shares: &Shares) -> Wake {
        for (&id, inquiry) in self.inquiries.iter_mut() {
            let (Some(committee), Some(accusation), true) =
                (ledger.committees().get(id), ledger.accusation(id), inquiry.ask_at <= fx.now)
            else {
                continue;
            };
            let mut unanswered = accusation.unanswered.clone();
            let answers = Statement::Answers { committee: id, accused_at: inquiry.accused_at };
            shares.signers(&answers).for_each(|member| unanswered.remove(member.into()));
            for (member, seat) in
                (0..).zip(committee.members()).filter(|(member, _)| unanswered.contains(usize::from(*member)))
            {
                let request = Message::Accused(Sender { committee: id, member }, seat.identity.key, inquiry.accused_at);
                fx.send([seat.identity.peer_id], request);
            }
            inquiry.requests += 1;
            inquiry.ask_at = fx.now + ledger.timing().view_timeout_ms / REQUESTS;
        }
        earliest(self.inquiries.values().map(|inquiry| Some(inquiry.ask_at)))
    }
}
