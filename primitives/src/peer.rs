//! The name of a node on the network.

use std::fmt;
use std::str::FromStr;

use libp2p_identity::ed25519;

use crate::Hash;
use crate::fixed_bytes::{fixed_bytes, raw_or_text};

/// What precedes an Ed25519 key in a libp2p peer id: an identity multihash of a protobuf key record.
const ED25519_PREFIX: [u8; 6] = [0x00, 0x24, 0x08, 0x01, 0x12, 0x20];

/// A node's Ed25519 transport key. In text it is the libp2p peer id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub [u8; 32]);

/// Text or a libp2p id that does not name an Ed25519 key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected an Ed25519 peer id, which starts with 12D3KooW")]
pub struct PeerIdError;

fixed_bytes! {
    /// An Ed25519 signature by a transport key.
    PeerSignature, 64
}

fn keypair(mut secret: [u8; 32]) -> ed25519::Keypair {
    ed25519::SecretKey::try_from_bytes(&mut secret).expect("any 32 bytes are an Ed25519 secret").into()
}

impl PeerId {
    /// The id that belongs to a transport secret.
    pub fn of_secret(secret: [u8; 32]) -> Self {
        Self(keypair(secret).public().to_bytes())
    }

    /// Whether this id's key made the signature.
    pub fn signed(&self, message: &Hash, signature: &PeerSignature) -> bool {
        ed25519::PublicKey::try_from_bytes(&self.0).is_ok_and(|key| key.verify(&message.0, &signature.0))
    }
}

impl PeerSignature {
    /// Signs a digest with a transport secret.
    pub fn new(secret: [u8; 32], message: &Hash) -> Self {
        Self(keypair(secret).sign(&message.0).try_into().expect("an Ed25519 signature has 64 bytes"))
    }
}

impl From<PeerId> for libp2p_identity::PeerId {
    fn from(peer: PeerId) -> Self {
        Self::from_bytes(&[&ED25519_PREFIX[..], &peer.0].concat()).expect("an identity multihash of 36 bytes")
    }
}

impl TryFrom<libp2p_identity::PeerId> for PeerId {
    type Error = PeerIdError;

    fn try_from(peer: libp2p_identity::PeerId) -> Result<Self, PeerIdError> {
        let bytes = peer.to_bytes();
        bytes.strip_prefix(&ED25519_PREFIX).and_then(|key| key.try_into().ok()).map(Self).ok_or(PeerIdError)
    }
}

impl fmt::Display for PeerId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&libp2p_identity::PeerId::from(*self).to_base58())
    }
}

impl FromStr for PeerId {
    type Err = PeerIdError;

    fn from_str(text: &str) -> Result<Self, PeerIdError> {
        text.trim().parse::<libp2p_identity::PeerId>().map_err(|_| PeerIdError)?.try_into()
    }
}

raw_or_text!(PeerId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_form_is_the_libp2p_peer_id() {
        let expected = libp2p_identity::Keypair::ed25519_from_bytes([7; 32]).unwrap().public().to_peer_id();
        let peer = PeerId::of_secret([7; 32]);
        assert_eq!(peer.to_string(), expected.to_string());
        assert_eq!(format!(" {expected}\n").parse(), Ok(peer));
    }
}
