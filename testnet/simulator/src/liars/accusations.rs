//! Liars that misuse accusations.

use rand::RngExt;
use sherd_core::{Gossip, Message};
use sherd_directory::Statement;
use sherd_primitives::PeerId;

use super::{Context, Liar};
use crate::Packet;

fn is_answer(packet: &Packet) -> bool {
    matches!(packet, Packet::Direct(Message::Attest(_, Statement::Answers { .. }, _)))
}

/// Has healthy shards accused. As a directory leader it records no answer, and merges only what it is made to fetch.
#[derive(Debug)]
pub struct AnswerOmitter;

impl Liar for AnswerOmitter {
    fn on_receive(&mut self, ctx: &mut Context, _: PeerId, packet: &Packet) -> bool {
        let committees = ctx.ledger.committees();
        if matches!(packet, Packet::Gossip(Gossip::Block(..))) && ctx.rng.random() {
            let directory: Vec<_> = committees.directory.peers().collect();
            committees.shards.iter().for_each(|shard| ctx.send(&directory, Message::Overdue(shard.id())));
        }
        !is_answer(packet) && packet.microblock().is_none()
    }
}

/// Follows the chain and answers every accusation, and does nothing else.
#[derive(Debug)]
pub struct OnlyAnswers;

impl Liar for OnlyAnswers {
    fn on_send(&mut self, _: &mut Context, _: &[PeerId], packet: &Packet) -> bool {
        is_answer(packet) || matches!(packet, Packet::Direct(Message::Request(_)))
    }
}
