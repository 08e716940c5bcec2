//! Gossip between its arrival and its relay.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use libp2p::PeerId;
use libp2p::gossipsub::MessageId;
use sherd_primitives::FastMap;
use tokio::time::Instant;

use crate::message::{GossipId, Topic};
use crate::recipients::Recipients;

const VERDICT_TIMEOUT: Duration = Duration::from_secs(3);
/// The room for unjudged messages from one peer and from all of its class, strangers first.
const ROOM: [(usize, usize); 2] = [(8 << 20, 16 << 20), (16 << 20, 64 << 20)];
/// What an unjudged message costs beyond its bytes, so that small ones reach the limits too.
const MESSAGE_OVERHEAD: usize = 4 << 10;

pub(crate) struct Received {
    pub(crate) message: MessageId,
    pub(crate) from: PeerId,
    pub(crate) is_preferred: bool,
    pub(crate) size: usize,
    pub(crate) topic: Topic,
    /// Only a small message has them.
    pub(crate) recipients: Option<Recipients>,
}

/// Each message is kept with the time when it counts as ignored or, once accepted, when it is relayed.
#[derive(Default)]
pub(crate) struct Verdicts {
    last_id: u64,
    unjudged: BTreeMap<GossipId, (Instant, Received)>,
    accepted: VecDeque<(Instant, Received)>,
    cost_by_class: [usize; 2],
    cost_by_peer: FastMap<PeerId, usize>,
}

impl Verdicts {
    pub(crate) fn has_room(&self, from: &PeerId, is_preferred: bool, sizes: impl Iterator<Item = usize>) -> bool {
        let (cost, class) = (sizes.map(|size| size + MESSAGE_OVERHEAD).sum::<usize>(), usize::from(is_preferred));
        let (for_peer, for_class) = ROOM[class];
        self.cost_by_peer.get(from).unwrap_or(&0) + cost <= for_peer && self.cost_by_class[class] + cost <= for_class
    }

    /// Names a new message for its judge.
    pub(crate) fn admit(&mut self, received: Received, now: Instant) -> GossipId {
        let cost = received.size + MESSAGE_OVERHEAD;
        self.cost_by_class[usize::from(received.is_preferred)] += cost;
        *self.cost_by_peer.entry(received.from).or_default() += cost;
        self.last_id += 1;
        self.unjudged.insert(GossipId(self.last_id), (now + VERDICT_TIMEOUT, received));
        GossipId(self.last_id)
    }

    /// Ends a message's wait for its verdict.
    pub(crate) fn take(&mut self, id: GossipId) -> Option<Received> {
        let (_, received) = self.unjudged.remove(&id)?;
        let cost = received.size + MESSAGE_OVERHEAD;
        self.cost_by_class[usize::from(received.is_preferred)] -= cost;
        if let Some(peer_cost) = self.cost_by_peer.remove(&received.from).filter(|&peer_cost| peer_cost > cost) {
            self.cost_by_peer.insert(received.from, peer_cost - cost);
        }
        Some(received)
    }

    /// The messages that were not judged in time.
    pub(crate) fn late(&self, now: Instant) -> Vec<GossipId> {
        self.unjudged.iter().take_while(|(_, (due, _))| *due <= now).map(|(&id, _)| id).collect()
    }

    pub(crate) fn relay_at(&mut self, due: Instant, received: Received) {
        self.accepted.push_back((due, received));
    }

    pub(crate) fn next_to_relay(&mut self, now: Instant) -> Option<Received> {
        self.accepted.pop_front_if(|(due, _)| *due <= now).map(|(_, received)| received)
    }

    /// When a message is next late, or to be relayed.
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.accepted.front().into_iter().chain(self.unjudged.values().next()).map(|(due, _)| *due).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::MAX_GOSSIP_BYTES;

    #[test]
    fn neither_one_peer_nor_all_strangers_can_use_up_the_room_for_unjudged_messages() {
        let (mut verdicts, now, flooder) = (Verdicts::default(), Instant::now(), PeerId::random());
        let mut admit = |from, is_preferred| {
            let received = Received {
                message: MessageId::new(b"id"),
                from,
                is_preferred,
                size: MAX_GOSSIP_BYTES,
                topic: Topic::Blocks,
                recipients: None,
            };
            verdicts.has_room(&from, is_preferred, [received.size].into_iter()).then(|| verdicts.admit(received, now))
        };
        assert_eq!((0..100).filter_map(|_| admit(PeerId::random(), false)).count(), 6);
        assert_eq!((0..100).filter_map(|_| admit(flooder, true)).count(), 6);
        assert!(admit(PeerId::random(), true).is_some());

        assert_eq!(verdicts.late(now + VERDICT_TIMEOUT).into_iter().filter_map(|id| verdicts.take(id)).count(), 13);
        assert_eq!((verdicts.cost_by_class, verdicts.cost_by_peer.len()), ([0, 0], 0));
    }
}
