//! The list at the head of a small gossip message, of the peers that its publisher sent it to.
//!
//! It is a count in one byte, then the last eight bytes of each peer's id. It is no part of the message's id.

use libp2p::PeerId;

/// The most peers that a list names. Any others are relayed to as if the publisher had missed them.
pub(crate) const MAX_RECIPIENTS: usize = 128;
const SUFFIX_BYTES: usize = 8;

#[derive(Default)]
pub(crate) struct Recipients(Vec<[u8; SUFFIX_BYTES]>);

fn suffix(peer: &PeerId) -> Option<[u8; SUFFIX_BYTES]> {
    peer.as_ref().digest().last_chunk().copied()
}

impl Recipients {
    pub(crate) fn new<'a>(peers: impl Iterator<Item = &'a PeerId>) -> Self {
        Self(peers.filter_map(suffix).take(MAX_RECIPIENTS).collect())
    }

    pub(crate) fn contains(&self, peer: &PeerId) -> bool {
        suffix(peer).is_some_and(|suffix| self.0.contains(&suffix))
    }

    pub(crate) fn prepend_to(&self, payload: &[u8]) -> Vec<u8> {
        [&[self.0.len() as u8], self.0.as_flattened(), payload].concat()
    }

    /// Separates a list from the payload that follows it.
    pub(crate) fn split(data: &[u8]) -> Option<(Self, &[u8])> {
        let (&count, rest) = data.split_first().filter(|(count, _)| usize::from(**count) <= MAX_RECIPIENTS)?;
        let (list, payload) = rest.split_at_checked(usize::from(count) * SUFFIX_BYTES)?;
        Some((Self(list.as_chunks().0.to_vec()), payload))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_peers_up_to_its_limit_and_a_short_or_overlong_one_is_refused() {
        let peers: Vec<_> = (0..=MAX_RECIPIENTS).map(|_| PeerId::random()).collect();
        let mut data = Recipients::new(peers.iter()).prepend_to(b"a payload");
        let (list, payload) = Recipients::split(&data).unwrap();
        assert_eq!(payload, b"a payload");
        assert_eq!(peers.iter().position(|peer| !list.contains(peer)), Some(MAX_RECIPIENTS));
        assert!((0..=MAX_RECIPIENTS * SUFFIX_BYTES).all(|end| Recipients::split(&data[..end]).is_none()));
        data[0] += 1;
        assert!(Recipients::split(&data).is_none());
    }
}
