//! Signatures that cost one hash, and a meter for what the real ones would have cost.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use sherd_primitives::{
    BlsKey, BlsSecret, BlsSignature, Crypto, Hash, Identity, PeerSignature, Refusal, Transfer, TransferRules,
};

use crate::wallets::{self, Memo, memoize};

/// A signature is a keyed hash and an aggregate is their sum, so a wrong, missing or repeated part spoils it as in BLS.
///
/// Anyone could forge one from the public key. No liar does.
pub(crate) struct CheapCrypto;

fn tag(key: &BlsKey, message: &Hash) -> u128 {
    let hash = blake3::keyed_hash(key.0.first_chunk().expect("a key has 96 bytes"), &message.0);
    u128::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

fn to_signature(sum: u128) -> BlsSignature {
    let mut bytes = [0; 48];
    bytes[..16].copy_from_slice(&sum.to_le_bytes());
    BlsSignature(bytes)
}

/// Other padding than zeros stands for bytes that are not a point.
fn to_sum(signature: &BlsSignature) -> Option<u128> {
    let (sum, padding) = signature.0.split_first_chunk()?;
    (padding == [0; 32]).then(|| u128::from_le_bytes(*sum))
}

impl Crypto for CheapCrypto {
    fn public_key(&self, secret: &BlsSecret) -> BlsKey {
        BlsKey(std::array::from_fn(|at| secret.0[at % 32]))
    }

    fn sign(&self, secret: &BlsSecret, message: &Hash) -> BlsSignature {
        to_signature(tag(&self.public_key(secret), message))
    }

    fn aggregate(&self, signatures: &[BlsSignature]) -> Option<BlsSignature> {
        signatures.iter().try_fold(0u128, |sum, part| Some(sum.wrapping_add(to_sum(part)?))).map(to_signature)
    }

    fn verify(&self, groups: &[(Hash, Vec<BlsKey>)], signature: &BlsSignature) -> bool {
        let well_formed = |key: &BlsKey| key.0[..64] == key.0[32..];
        let tags = groups.iter().flat_map(|(message, keys)| keys.iter().map(move |key| tag(key, message)));
        !groups.is_empty()
            && groups.iter().all(|(_, keys)| !keys.is_empty() && keys.iter().all(well_formed))
            && to_sum(signature) == Some(tags.fold(0, u128::wrapping_add))
    }

    /// The real check, once for each process.
    fn verify_binding(&self, identity: &Identity, binding: &PeerSignature) -> bool {
        static CHECKED: Memo<(Hash, PeerSignature), bool> = LazyLock::new(RwLock::default);
        let digest = identity.binding_digest();
        memoize(&CHECKED, &(digest, *binding), || identity.peer_id.signed(&digest, binding))
    }

    fn check_transfers(&self, encoded: &[Bytes], _: &TransferRules) -> Result<Vec<Transfer>, Refusal> {
        encoded.iter().map(wallets::check).collect()
    }
}

/// Counts of costly work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// BLS signatures made.
    pub signatures: u64,
    /// Pairings in BLS checks.
    pub pairings: u64,
    /// Transfers in batch checks.
    pub transfers: u64,
}

/// One host's cryptography, counted.
pub(crate) struct Meter {
    inner: Arc<dyn Crypto>,
    usage: Mutex<Usage>,
}

impl Meter {
    pub(crate) fn new(inner: Arc<dyn Crypto>) -> Self {
        Self { inner, usage: Mutex::default() }
    }

    pub(crate) fn total(&self) -> Usage {
        *self.usage.lock()
    }

    /// Does `work`, and says what it used.
    pub(crate) fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Usage) {
        let (before, result, after) = (self.total(), work(), self.total());
        let used = Usage {
            signatures: after.signatures - before.signatures,
            pairings: after.pairings - before.pairings,
            transfers: after.transfers - before.transfers,
        };
        (result, used)
    }
}

impl Crypto for Meter {
    fn public_key(&self, secret: &BlsSecret) -> BlsKey {
        self.inner.public_key(secret)
    }

    fn sign(&self, secret: &BlsSecret, message: &Hash) -> BlsSignature {
        self.usage.lock().signatures += 1;
        self.inner.sign(secret, message)
    }

    fn aggregate(&self, signatures: &[BlsSignature]) -> Option<BlsSignature> {
        self.inner.aggregate(signatures)
    }

    fn verify(&self, groups: &[(Hash, Vec<BlsKey>)], signature: &BlsSignature) -> bool {
        self.usage.lock().pairings += groups.len() as u64 + 1;
        self.inner.verify(groups, signature)
    }

    fn verify_binding(&self, identity: &Identity, binding: &PeerSignature) -> bool {
        self.inner.verify_binding(identity, binding)
    }

    fn check_transfers(&self, encoded: &[Bytes], rules: &TransferRules) -> Result<Vec<Transfer>, Refusal> {
        self.usage.lock().transfers += encoded.len() as u64;
        self.inner.check_transfers(encoded, rules)
    }
}
