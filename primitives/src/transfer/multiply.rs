//! Sums of many multiples of points, by Pippenger's bucket method.
//!
//! Timing depends on the scalars, so none of them may be a lasting secret.

use k256::elliptic_curve::ops::LinearCombination;
use k256::{AffinePoint, ProjectivePoint, Scalar};

use super::affine::{Affine, sum_by_key};

/// Below this many terms, `k256`'s own interleaved method is faster than buckets.
const FEW_TERMS: usize = 20;
/// Windows are summed together until they hold this many points, which share divisions and still fit the cache.
const POINTS_AT_ONCE: usize = 4_096;

/// A sum in the making. Scalars are cut into halves, so that a short one costs half as much.
#[derive(Default)]
pub(super) struct Sum {
    short: Vec<(AffinePoint, u128)>,
    long: Vec<(AffinePoint, Scalar)>,
}

impl Sum {
    pub(super) fn add_short(&mut self, point: AffinePoint, scalar: u128) {
        self.short.push((point, scalar));
    }

    pub(super) fn add(&mut self, point: AffinePoint, scalar: &Scalar) {
        self.long.push((point, *scalar));
    }

    pub(super) fn total(self) -> ProjectivePoint {
        let Self { short, long } = self;
        if short.len() + long.len() < FEW_TERMS {
            let terms = short.into_iter().map(|(point, scalar)| (point, scalar.into())).chain(long);
            let terms: Vec<(ProjectivePoint, Scalar)> = terms.map(|(point, scalar)| (point.into(), scalar)).collect();
            return ProjectivePoint::lincomb_vartime(terms.as_slice());
        }
        let mut low: Vec<_> = short.iter().map(|(point, scalar)| (Affine::of(point), *scalar)).collect();
        let mut high = Vec::with_capacity(long.len());
        for (point, scalar) in long {
            let (point, bytes) = (Affine::of(&point), scalar.to_bytes());
            let (halves, _) = bytes.as_chunks();
            high.push((point, u128::from_be_bytes(halves[0])));
            low.push((point, u128::from_be_bytes(halves[1])));
        }
        let mut by_bit = bit_sums(&low);
        by_bit.extend(bit_sums(&high).into_iter().map(|(bit, point)| (bit + 128, point)));
        by_bit.sort_by_key(|(bit, _)| *bit);
        let mut total = ProjectivePoint::IDENTITY;
        for bit in (0..=256).rev() {
            total.double_in_place();
            while let Some((_, point)) = by_bit.pop_if(|(at, _)| *at == bit) {
                total += point.to_point();
            }
        }
        total
    }
}

/// Points, each with the power of 2 that it is to be multiplied by, which add up to the sum of `terms`.
fn bit_sums(terms: &[(Affine, u128)]) -> Vec<(usize, Affine)> {
    let (windows, mut sums) = (window_count(terms.len()), Vec::new());
    let (start_of, buckets) = (|window| 128 * window / windows, (1 << 128_usize.div_ceil(windows)) + 1);
    let at_once = windows.min(POINTS_AT_ONCE.div_ceil(terms.len().max(1)));
    for first in (0..windows).step_by(at_once) {
        // Each term goes into one bucket of each window, by its digit there.
        let digits = (first..windows.min(first + at_once)).flat_map(|window| {
            let (start, end) = (start_of(window), start_of(window + 1));
            terms.iter().filter_map(move |&(point, scalar)| {
                let digit = signed_digit(scalar, start, end);
                let bucket = (window - first) * buckets + digit.unsigned_abs();
                (digit != 0).then(|| (bucket, if digit < 0 { point.negated() } else { point }))
            })
        });
        let filled = sum_by_key(at_once * buckets, digits);
        // Each bucket then goes into a sum for each bit of its digit.
        let bits = filled.iter().flat_map(|&(bucket, point)| {
            let (start, digit) = (start_of(first + bucket / buckets), bucket % buckets);
            (0..=digit.ilog2() as usize).filter(move |bit| digit >> bit & 1 == 1).map(move |bit| (start + bit, point))
        });
        sums.extend(sum_by_key(129, bits));
    }
    sums
}

/// Booth's recoding of bits `start..end`. A digit in the upper half of its range goes negative and the window above
/// makes up for it, which halves the buckets. The top window has none above it, so it stays positive.
fn signed_digit(scalar: u128, start: usize, end: usize) -> isize {
    let bit = |at: usize| (scalar >> at) as isize & 1;
    let digit = (scalar >> start) as isize & ((1 << (end - start)) - 1);
    let carried = if start > 0 { bit(start - 1) } else { 0 };
    let borrowed = if end < 128 { bit(end - 1) << (end - start) } else { 0 };
    digit + carried - borrowed
}

/// The number of windows that takes the fewest additions. Each costs one per term, and for each bucket one per bit
/// that is set in its digit, less one because its first point is only copied.
fn window_count(terms: usize) -> usize {
    let additions = |windows: &usize| {
        let bits = 128.0 / *windows as f64 - 1.0;
        (*windows as f64 * terms as f64 + (*windows + 1) as f64 * 2_f64.powf(bits) * (bits / 2.0 - 1.0).max(0.5)) as u64
    };
    (8..=64).min_by_key(additions).expect("the range is not empty")
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_sum_of_any_size_equals_its_terms_multiplied_singly() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let logs: Vec<Scalar> = (0..20).map(|_| Scalar::from(rng.random::<u128>())).flat_map(|x| [x, -x]).collect();
        let points: Vec<_> = logs.iter().map(|log| ProjectivePoint::mul_by_generator(log).to_affine()).collect();
        for size in [0, 1, FEW_TERMS / 2 - 1, FEW_TERMS / 2, 100, 700, 5_000] {
            let (mut sum, mut expected) = (Sum::default(), Scalar::ZERO);
            for _ in 0..size {
                let short = [0, 1, u128::MAX, 1 << 127, rng.random(), rng.random()][rng.random_range(0..6)];
                let long = [-Scalar::ONE, Scalar::from(short).square().square()][rng.random_range(0..2)];
                let (first, second) = (rng.random_range(0..logs.len()), rng.random_range(0..logs.len()));
                sum.add_short(points[first], short);
                sum.add(points[second], &long);
                expected += logs[first] * Scalar::from(short) + logs[second] * long;
            }
            assert_eq!(sum.total(), ProjectivePoint::mul_by_generator(&expected), "{size} pairs of terms");
        }
    }
}
