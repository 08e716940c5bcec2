//! Messages that came just before the block that makes sense of them.

use sherd_primitives::{FastMap, Millis, PeerId, codec};

use crate::effects::Effects;
use crate::{Gossip, Message};

/// Peer ids are free and seats are not, so seat holders have room of their own.
const MAX_SEATED_BYTES: usize = 32 << 20;
const MAX_STRANGERS_BYTES: usize = 16 << 20;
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
        let bytes = match &item {
            Early::Message(message) => codec::encoded_len(message),
            Early::Gossip(gossip) => codec::encoded_len(gossip),
        };
        Self { peer, item, since: now, bytes: bytes.max(MIN_CHARGE) }
    }

    /// Offers the item to `handle`, and stays held if that gives it back.
    pub(crate) fn retry(self, handle: impl FnOnce(PeerId, Early) -> Option<Early>) -> Option<Self> {
        Some(Self { item: handle(self.peer, self.item)?, ..self })
    }
}

#[derive(Default)]
pub(crate) struct Holding {
    items: Vec<Held>,
    seated_bytes: usize,
    strangers_bytes: usize,
    bytes_by_peer: FastMap<PeerId, usize>,
}

impl Holding {
    /// How many more bytes would be held for `peer`.
    pub(crate) fn room(&self, fx: &Effects, peer: &PeerId) -> usize {
        let shared = if fx.is_seated(peer) {
            MAX_SEATED_BYTES - self.seated_bytes
        } else {
            MAX_STRANGERS_BYTES - self.strangers_bytes
        };
        shared.min(MAX_BYTES_PER_PEER - self.bytes_by_peer.get(peer).unwrap_or(&0))
    }

    /// Keeps an item if there is room. Whatever matters is sent again or fetched.
    pub(crate) fn hold(&mut self, fx: &Effects, held: Held) {
        if held.bytes <= self.room(fx, &held.peer) {
            *self.bytes_by_peer.entry(held.peer).or_default() += held.bytes;
            *(if fx.is_seated(&held.peer) { &mut self.seated_bytes } else { &mut self.strangers_bytes }) += held.bytes;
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
        self.seated_bytes + self.strangers_bytes
    }
}
