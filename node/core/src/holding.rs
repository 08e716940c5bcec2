//! Messages that came just before the block that makes sense of them.

use sherd_primitives::{FastMap, Millis, PeerId, codec};

use crate::{Gossip, Message};

const MAX_BYTES: usize = 32 << 20;
const MAX_BYTES_PER_PEER: usize = 8 << 20;
/// Each message counts as at least this, which bounds their number too.
const MIN_CHARGE: usize = 8 << 10;
const MAX_AGE: Millis = 5_000;

pub(crate) enum Early {
    Message(Message),
    Gossip(Gossip),
}

pub(crate) struct Held {
    pub(crate) peer: PeerId,
    pub(crate) item: Early,
    since: Millis,
    bytes: usize,
}

impl Held {
    pub(crate) fn new(now: Millis, peer: PeerId, item: Early) -> Self {
        let encoded = match &item {
            Early::Message(message) => codec::encode(message),
            Early::Gossip(gossip) => codec::encode(gossip),
        };
        Self { peer, item, since: now, bytes: encoded.len().max(MIN_CHARGE) }
    }

    /// Offers the item to `handle`, and stays held if that gives it back.
    pub(crate) fn retry(self, handle: impl FnOnce(PeerId, Early) -> Option<Early>) -> Option<Self> {
        Some(Self { item: handle(self.peer, self.item)?, ..self })
    }
}

#[derive(Default)]
pub(crate) struct Holding {
    items: Vec<Held>,
    bytes: usize,
    bytes_by_peer: FastMap<PeerId, usize>,
}

impl Holding {
    /// Keeps an item if there is room. Whatever matters is sent again or fetched.
    pub(crate) fn hold(&mut self, held: Held) {
        let used = self.bytes_by_peer.get(&held.peer).copied().unwrap_or(0);
        if used + held.bytes <= MAX_BYTES_PER_PEER && self.bytes + held.bytes <= MAX_BYTES {
            self.bytes_by_peer.insert(held.peer, used + held.bytes);
            self.bytes += held.bytes;
            self.items.push(held);
        }
    }

    /// Takes everything that is still worth another try, oldest first.
    pub(crate) fn take(&mut self, now: Millis) -> Vec<Held> {
        let mut items = std::mem::take(self).items;
        items.retain(|held| now < held.since + MAX_AGE);
        items
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}
