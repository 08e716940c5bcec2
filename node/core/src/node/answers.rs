//! R2, R4: answering an accusation.

use sherd_consensus::Height;
use sherd_directory::Statement;
use sherd_primitives::{BlsKey, PeerId};

use super::Node;
use crate::{Message, Sender};

/// How far ahead of this node an accusation may be. Answers signed further ahead could be kept to pass it off as alive.
const MAX_BLOCKS_AHEAD: Height = 32;

impl Node {
    /// It answers even for a seat that it has yet to hear of, since a lying leader can keep blocks from it for a while.
    pub(super) fn on_accused(&mut self, peer: PeerId, seat: Sender, key: BlsKey, accused_at: Height) {
        let ledger = &self.chain.ledger;
        let is_heard = key == self.keys.identity.key
            && self.fx.is_seated(&peer)
            && accused_at <= ledger.height() + MAX_BLOCKS_AHEAD;
        if !is_heard {
            return;
        }
        let statement = Statement::Answers { committee: seat.committee, accused_at };
        let signature = match self.last_answer {
            Some((last, signature)) if last == statement => signature,
            _ => self.keys.signer.sign(&statement.digest_for(ledger.committees().directory.domain(), seat.committee)),
        };
        self.last_answer = Some((statement, signature));
        self.fx.send([peer], Message::Attest(seat, statement, signature));
        if accused_at > ledger.height() {
            self.catch_up.fetch.hint(&self.fx, peer);
        }
    }
}
