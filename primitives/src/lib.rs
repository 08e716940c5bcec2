//! The vocabulary every other crate shares: hashes, accounts, signed transfers, committees and the one codec.

mod account;
mod bitmap;
mod bls;
pub mod codec;
mod committee;
mod crypto;
mod fixed_bytes;
mod hash;
mod histogram;
mod identity;
mod peer;
mod transfer;
mod version;

pub use account::*;
pub use bitmap::Bitmap;
pub use bls::RealCrypto;
pub use committee::{Committee, CommitteeId, Group, Member, MemberIndex, MultiSignature, SignatureError};
pub use crypto::{BlsKey, BlsSecret, BlsSignature, Crypto, Signer};
pub use fixed_bytes::HexError;
pub use hash::Hash;
pub use histogram::Histogram;
pub use identity::Identity;
pub use peer::{PeerId, PeerIdError, PeerSignature};
pub use transfer::*;
pub use version::{RulesVersion, UnknownRules};

/// Milliseconds: a duration, a reading of a monotonic clock, or Unix time.
pub type Millis = u64;

/// A hash map with a fast hasher that is seeded per process. Protocol code must not depend on its order.
pub type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The set that goes with [`FastMap`].
pub type FastSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;

/// The greatest common divisor. That of 0 and any number is that number.
pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
