//! The costly cryptography, behind one trait so that a simulation can afford thousands of runs.
//!
//! [`RealCrypto`](crate::RealCrypto) is the only implementation that the `sherd` binary contains.

use std::sync::Arc;

use bytes::Bytes;

use crate::fixed_bytes::fixed_bytes;
use crate::{Hash, Identity, PeerSignature, Refusal, Transfer, TransferRules};

fixed_bytes! {
    /// A compressed BLS12-381 public key, in G2. It is checked when a signature is.
    BlsKey, 96
}

fixed_bytes! {
    /// A compressed BLS12-381 signature, in G1, or a sum of them.
    BlsSignature, 48
}

/// The seed of a voting key.
#[derive(Clone)]
pub struct BlsSecret(pub [u8; 32]);

/// Signs and checks. Messages are digests that already carry their domain.
pub trait Crypto: Send + Sync {
    /// The public half of `secret`.
    fn public_key(&self, secret: &BlsSecret) -> BlsKey;

    /// Signs one message.
    fn sign(&self, secret: &BlsSecret, message: &Hash) -> BlsSignature;

    /// Sums signatures, or returns `None` if one is not a point.
    fn aggregate(&self, signatures: &[BlsSignature]) -> Option<BlsSignature>;

    /// Whether `signature` sums one signature per key, each over the message that the key is listed with.
    ///
    /// Where several keys are listed, each must have proven possession.
    fn verify(&self, groups: &[(Hash, Vec<BlsKey>)], signature: &BlsSignature) -> bool;

    /// Checks hinted transfers together (S5).
    fn check_transfers(&self, encoded: &[Bytes], rules: &TransferRules) -> Result<Vec<Transfer>, Refusal> {
        Transfer::check_all(encoded, rules)
    }

    /// Whether an identity's peer id agrees to it.
    fn verify_binding(&self, identity: &Identity, binding: &PeerSignature) -> bool {
        identity.peer_id.signed(&identity.binding_digest(), binding)
    }

    /// Whether `key` signed `message`.
    fn verify_one(&self, key: &BlsKey, message: &Hash, signature: &BlsSignature) -> bool {
        self.verify(&[(*message, vec![*key])], signature)
    }
}

/// A voting key, ready to sign.
#[derive(Clone)]
pub struct Signer {
    crypto: Arc<dyn Crypto>,
    secret: BlsSecret,
    key: BlsKey,
}

impl Signer {
    /// Derives the public key once.
    pub fn new(crypto: Arc<dyn Crypto>, secret: BlsSecret) -> Self {
        Self { key: crypto.public_key(&secret), crypto, secret }
    }

    /// The public key.
    pub fn key(&self) -> BlsKey {
        self.key
    }

    /// Signs a digest.
    pub fn sign(&self, message: &Hash) -> BlsSignature {
        self.crypto.sign(&self.secret, message)
    }
}
