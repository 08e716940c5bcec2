//! The batch check (S5). Each signature claims that a sum of three points is zero. Scaling every claim by a random
//! 128-bit weight and adding them up gives one sum, which a false claim leaves nonzero but for one chance in 2^128.
//!
//! The weights are drawn after the transfers are in hand. Whoever knew them could make two false claims cancel.

use bytes::Bytes;
use k256::elliptic_curve::Group;
use k256::elliptic_curve::ff::BatchInvert;
use k256::{AffinePoint, Scalar};

use super::multiply::Sum;
use super::{Body, Hinted, Transfer};
use crate::{FastMap, Refusal, TransferRules};

/// The claim that `nonce_point` = (`generator`·G + `key`·P) / `divisor`, where P is the sender's key.
pub(super) struct Equation {
    pub(super) nonce_point: AffinePoint,
    pub(super) generator: Scalar,
    pub(super) key: Scalar,
    pub(super) divisor: Option<Scalar>,
}

pub(super) fn check(encoded: &[Bytes], rules: &TransferRules) -> Result<Vec<Transfer>, Refusal> {
    let mut senders = FastMap::with_capacity_and_hasher(encoded.len(), Default::default());
    let mut keys = Vec::new();
    let mut equations = Vec::with_capacity(encoded.len());
    let mut transfers = Vec::with_capacity(encoded.len());
    for bytes in encoded {
        let hinted = Hinted::decode(bytes)?;
        let body = Body::decode(&hinted)?;
        let terms = body.terms(rules)?;
        let (key_index, sender) = *senders.entry((hinted.form, hinted.key)).or_insert_with(|| {
            keys.push(hinted.key);
            (keys.len() - 1, hinted.key.address(hinted.form))
        });
        equations.push((key_index, body.equation(hinted.nonce_y)?));
        transfers.push(Transfer::new(bytes.clone(), body.id(), sender, terms));
    }
    let keys = keys.iter().map(|key| key.on_curve()).collect::<Result<Vec<_>, _>>()?;
    if all_hold(&mut equations, &keys) { Ok(transfers) } else { Err(Refusal::BadSignature) }
}

/// Each equation comes with the index of its key. A key enters the sum once, however many transfers it signed.
fn all_hold(equations: &mut [(usize, Equation)], keys: &[AffinePoint]) -> bool {
    let mut weights = vec![[0; 16]; equations.len()];
    getrandom::fill(weights.as_flattened_mut()).expect("the operating system provides randomness");
    equations.iter_mut().filter_map(|(_, equation)| equation.divisor.as_mut()).batch_invert();

    let mut sum = Sum::default();
    let mut generator = Scalar::ZERO;
    let mut key_scalars = vec![Scalar::ZERO; keys.len()];
    for ((key_index, equation), weight) in equations.iter().zip(weights.into_iter().map(u128::from_le_bytes)) {
        // Dividing the other side keeps the nonce point's scalar at half length, which halves its cost.
        sum.add_short(equation.nonce_point, weight);
        let factor = equation.divisor.map_or(Scalar::from(weight), |inverse| inverse * Scalar::from(weight));
        generator -= factor * equation.generator;
        key_scalars[*key_index] -= factor * equation.key;
    }
    sum.add(AffinePoint::GENERATOR, &generator);
    keys.iter().zip(&key_scalars).for_each(|(key, scalar)| sum.add(*key, scalar));
    sum.total().is_identity().into()
}
