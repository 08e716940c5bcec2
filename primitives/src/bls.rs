//! BLS signatures on BLS12-381, with signatures in G1 because that makes signing and checking cheapest.

use std::sync::{Arc, LazyLock};

use bls12_381::hash_to_curve::{ExpandMsgXmd, HashToCurve};
use bls12_381::{G1Affine, G1Projective, G2Affine, G2Prepared, G2Projective, Gt, Scalar, multi_miller_loop};
use parking_lot::Mutex;

use crate::{BlsKey, BlsSecret, BlsSignature, Crypto, FastMap, Hash};

/// The standard ciphersuite for short signatures with proofs of possession.
const CIPHERSUITE: &[u8] = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_POP_";
const CACHED_KEYS: usize = 16_384;
/// A prepared key takes 20 kB. Small committees repeat a few signer sets; large ones never repeat.
const CACHED_SUMS: usize = 128;

static NEGATED_GENERATOR: LazyLock<G2Prepared> = LazyLock::new(|| (-G2Affine::generator()).into());

/// Real signatures. It remembers decoded keys, since decoding one costs more than a pairing.
#[derive(Default)]
pub struct RealCrypto {
    keys: Mutex<FastMap<BlsKey, G2Affine>>,
    sums: Mutex<FastMap<Vec<BlsKey>, Arc<G2Prepared>>>,
}

impl RealCrypto {
    /// Refuses the identity and points outside the subgroup.
    fn decode_key(&self, key: &BlsKey) -> Option<G2Affine> {
        cached(&self.keys, key, CACHED_KEYS, || {
            G2Affine::from_compressed(&key.0).into_option().filter(|point| !bool::from(point.is_identity()))
        })
    }

    fn prepared_sum(&self, keys: &Vec<BlsKey>) -> Option<Arc<G2Prepared>> {
        cached(&self.sums, keys, CACHED_SUMS, || {
            let sum = keys.iter().try_fold(G2Projective::identity(), |sum, key| Some(sum + self.decode_key(key)?))?;
            // Keys may cancel. Refusing that would let two members, each valid alone, spoil every sum that groups them.
            (!keys.is_empty()).then(|| Arc::new(G2Affine::from(sum).into()))
        })
    }
}

fn cached<K, V>(cache: &Mutex<FastMap<K, V>>, key: &K, limit: usize, compute: impl FnOnce() -> Option<V>) -> Option<V>
where
    K: Clone + Eq + std::hash::Hash,
    V: Clone,
{
    if let Some(value) = cache.lock().get(key) {
        return Some(value.clone());
    }
    let value = compute()?;
    let mut cache = cache.lock();
    if cache.len() >= limit {
        cache.clear();
    }
    cache.insert(key.clone(), value.clone());
    Some(value)
}

fn scalar(secret: &BlsSecret) -> Scalar {
    let mut wide = [0; 64];
    blake3::Hasher::new_derive_key("sherd voting key v1").update(&secret.0).finalize_xof().fill(&mut wide);
    Scalar::from_bytes_wide(&wide)
}

fn message_point(message: &Hash) -> G1Projective {
    <G1Projective as HashToCurve<ExpandMsgXmd<sha2_for_bls::Sha256>>>::hash_to_curve([message.0], CIPHERSUITE)
}

impl Crypto for RealCrypto {
    fn public_key(&self, secret: &BlsSecret) -> BlsKey {
        BlsKey(G2Affine::from(G2Affine::generator() * scalar(secret)).to_compressed())
    }

    fn sign(&self, secret: &BlsSecret, message: &Hash) -> BlsSignature {
        BlsSignature(G1Affine::from(message_point(message) * scalar(secret)).to_compressed())
    }

    fn aggregate(&self, signatures: &[BlsSignature]) -> Option<BlsSignature> {
        // Only the sum is ever used, and `verify` checks that it lies in the subgroup.
        let sum = signatures.iter().try_fold(G1Projective::identity(), |sum, signature| {
            Some(sum + G1Affine::from_compressed_unchecked(&signature.0).into_option()?)
        })?;
        Some(BlsSignature(G1Affine::from(sum).to_compressed()))
    }

    fn verify(&self, groups: &[(Hash, Vec<BlsKey>)], signature: &BlsSignature) -> bool {
        let Some(signature) = G1Affine::from_compressed(&signature.0).into_option() else { return false };
        let pair = |(message, keys): &(Hash, _)| Some((self.prepared_sum(keys)?, message_point(message).into()));
        let Some(pairs) = groups.iter().map(pair).collect::<Option<Vec<(_, G1Affine)>>>() else { return false };
        let mut terms: Vec<_> = pairs.iter().map(|(key, point)| (point, &**key)).collect();
        terms.push((&signature, &NEGATED_GENERATOR));
        !groups.is_empty() && multi_miller_loop(&terms).final_exponentiation() == Gt::identity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_signatures_match_blst() {
        let crypto = RealCrypto::default();
        for seed in 0..4 {
            let (secret, message) = (BlsSecret([seed; 32]), Hash::of("test", &seed));
            let mut big_endian = scalar(&secret).to_bytes();
            big_endian.reverse();
            let reference = blst::min_sig::SecretKey::from_bytes(&big_endian).unwrap();
            assert_eq!(crypto.public_key(&secret).0, reference.sk_to_pk().compress());
            assert_eq!(crypto.sign(&secret, &message).0, reference.sign(&message.0, CIPHERSUITE, &[]).compress());
        }
    }

    #[test]
    fn a_sum_verifies_only_with_its_own_keys_and_messages() {
        let crypto = RealCrypto::default();
        let secrets = [1, 2, 3].map(|seed| BlsSecret([seed; 32]));
        let [a, b, c] = secrets.each_ref().map(|secret| crypto.public_key(secret));
        let (first, second) = (Hash::of("test", &1), Hash::of("test", &2));
        let parts = [(0, first), (1, first), (2, second)].map(|(by, message)| crypto.sign(&secrets[by], &message));
        let sum = crypto.aggregate(&parts).unwrap();
        assert!(crypto.verify(&[(first, vec![a, b]), (second, vec![c])], &sum));
        assert!(!crypto.verify(&[(first, vec![a, c]), (second, vec![b])], &sum));
        assert!(!crypto.verify(&[(first, vec![a, b])], &sum));
    }

    #[test]
    fn identity_and_non_subgroup_points_are_refused() {
        let crypto = RealCrypto::default();
        let nothing = BlsSignature(G1Affine::identity().to_compressed());
        assert!(!crypto.verify_one(&BlsKey(G2Affine::identity().to_compressed()), &Hash::ZERO, &nothing));
        assert!(!crypto.verify(&[], &nothing));
        assert!(!crypto.verify(&[(Hash::ZERO, Vec::new())], &nothing));

        let with_x =
            |x| BlsKey(std::array::from_fn(|at| [(0, 0x80), (95, x)].iter().find(|b| b.0 == at).map_or(0, |b| b.1)));
        let on_curve = |key: &BlsKey| bool::from(G2Affine::from_compressed_unchecked(&key.0).is_some());
        let outside = (1..=255).map(with_x).find(on_curve).unwrap();
        assert!(crypto.decode_key(&outside).is_none());
    }
}
