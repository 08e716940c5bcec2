//! R2, R4: answering an accusation.

use sherd_consensus::Height;
use sherd_directory::Statement;
use sherd_primitives::{CommitteeId, PeerId};

use super::Node;
use crate::{Message, Sender};

/// How far ahead of this node an accusation may be. Answers signed further ahead could be kept to pass it off as alive.
const MAX_LEAD: Height = 8;

impl Node {
    pub(super) fn on_accused(&mut self, peer: PeerId, accuser: Sender, id: CommitteeId, accused_at: Height) {
        let (ledger, key) = (&self.chain.ledger, &self.keys.identity.key);
        let is_heard = accuser.is(peer, &ledger.committees().directory) && accused_at <= ledger.height() + MAX_LEAD;
        let Some(committee) = ledger.committees().get(id).filter(|_| is_heard) else { return };
        let Some(member) = committee.index_of(key) else { return };
        let statement = Statement::Answers { committee: id, accused_at };
        let signature = match self.last_answer {
            Some((last, signature)) if last == statement => signature,
            _ => statement.sign(committee, &self.keys.signer),
        };
        self.last_answer = Some((statement, signature));
        self.fx.send([peer], Message::Attest(Sender { committee: id, member }, statement, signature));
        if accused_at > ledger.height() {
            self.catch_up.fetch.hint(&self.fx, peer);
        }
    }
}
