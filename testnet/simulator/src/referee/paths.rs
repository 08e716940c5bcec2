//! Counts of the paths that a small and healthy network never takes, to show that seeds still do.

use sherd_consensus::{Lock, Phase};
use sherd_core::{Gossip, Message};

use crate::{Packet, PbftMessage};

/// How many packets of each kind nodes have sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Paths {
    /// Prepare certificates, which begin a commit phase (C2).
    pub commit_phases: u64,
    /// Reports of a block that was only voted for (C8).
    pub voted_reports: u64,
    /// Microblocks that were gossiped (F8).
    pub gossiped: u64,
    /// Vouchers (S9).
    pub vouchers: u64,
}

impl Paths {
    pub(super) fn count(&mut self, packet: &Packet) {
        match (packet, packet.pbft()) {
            (Packet::Gossip(Gossip::Microblock(_)), _) => self.gossiped += 1,
            (Packet::Direct(Message::Vouch(..)), _) => self.vouchers += 1,
            (_, Some(PbftMessage::Certificate(ballot))) if ballot.phase == Phase::Prepare => self.commit_phases += 1,
            (_, Some(PbftMessage::Report { lock: Lock::Voted(_), .. })) => self.voted_reports += 1,
            _ => {}
        }
    }
}
