//! Sums of many multiples of points: in [lanes](super::simd), or else by Pippenger's bucket method over `k256`'s additions.
//!
//! Timing depends on the scalars, so none of them may be a lasting secret.

use k256::elliptic_curve::ops::LinearCombination;
use k256::{AffinePoint, ProjectivePoint, Scalar};

/// Below this many terms, `k256`'s own interleaved method is faster than buckets.
const FEW_TERMS: usize = 36;

/// A sum in the making. Scalars are cut into halves, so that a short one costs half as much.
#[derive(Clone, Default)]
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
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = super::simd::Simd::try_new() {
            return self.total_in_lanes(simd);
        }
        self.total_by_buckets()
    }

    /// Infinity has no coordinates to put in a lane, and adds nothing.
    #[cfg(target_arch = "x86_64")]
    fn total_in_lanes(self, simd: super::simd::Simd) -> ProjectivePoint {
        let terms = self.short.into_iter().map(|(point, scalar)| (point, scalar.into())).chain(self.long);
        let terms = terms.filter(|(point, _)| *point != AffinePoint::IDENTITY);
        let terms: Vec<(super::Point, Scalar)> = terms.map(|(point, scalar)| ((&point).into(), scalar)).collect();
        let fill = |row: &[(_, _)]| std::array::from_fn(|lane| *row.get(lane).unwrap_or(&(row[0].0, Scalar::ZERO)));
        let sums = simd.sums(terms.chunks(super::simd::LANES).map(fill)).into_iter().flatten();
        sums.map(|sum| ProjectivePoint::from(sum.on_curve().expect("sums of points are points"))).sum()
    }

    fn total_by_buckets(self) -> ProjectivePoint {
        let Self { short: mut low, long } = self;
        if low.len() + long.len() < FEW_TERMS {
            let terms = low.into_iter().map(|(point, scalar)| (point, scalar.into())).chain(long);
            let terms: Vec<(ProjectivePoint, Scalar)> = terms.map(|(point, scalar)| (point.into(), scalar)).collect();
            return ProjectivePoint::lincomb_vartime(terms.as_slice());
        }
        let mut high = Vec::with_capacity(long.len());
        for (point, scalar) in long {
            let bytes = scalar.to_bytes();
            let (halves, _) = bytes.as_chunks();
            high.push((point, u128::from_be_bytes(halves[0])));
            low.push((point, u128::from_be_bytes(halves[1])));
        }
        shift_and_add(shift_and_add(ProjectivePoint::IDENTITY, &high), &low)
    }
}

/// Gives 2^128·`total` plus the sum of `terms`, one window of bits at a time from the top.
fn shift_and_add(mut total: ProjectivePoint, terms: &[(AffinePoint, u128)]) -> ProjectivePoint {
    let windows = window_count(terms.len());
    let mut buckets = Vec::new();
    for window in (0..windows).rev() {
        let (start, end) = (128 * window / windows, 128 * (window + 1) / windows);
        (start..end).for_each(|_| total.double_in_place());
        buckets.clear();
        buckets.resize(1 << (end - start), None::<ProjectivePoint>);
        for (point, scalar) in terms {
            let digit = signed_digit(*scalar, start, end);
            let Some(index) = digit.unsigned_abs().checked_sub(1) else { continue };
            let point = if digit < 0 { &-*point } else { point };
            match &mut buckets[index] {
                Some(bucket) => *bucket += point,
                empty => *empty = Some(point.into()),
            }
        }
        // Bucket i is in the running sum for i + 1 steps, which multiplies it by its digit.
        let mut running = ProjectivePoint::IDENTITY;
        for bucket in buckets.iter().rev().skip_while(|bucket| bucket.is_none()) {
            bucket.iter().for_each(|bucket| running += bucket);
            total += &running;
        }
    }
    total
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

/// The number of windows that takes the fewest additions. Each costs one per term, and one more per bucket: two to
/// weigh the bucket, less one because its first point is only copied.
fn window_count(terms: usize) -> usize {
    let additions = |windows: &usize| {
        let buckets = 2_f64.powf(128.0 / *windows as f64 - 1.0);
        (*windows as f64 * terms as f64 + (*windows + 1) as f64 * 1.3 * buckets) as u64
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
            let expected = [ProjectivePoint::mul_by_generator(&expected); 2];
            assert_eq!([sum.clone().total(), sum.total_by_buckets()], expected, "{size} pairs of terms");
        }
    }
}
