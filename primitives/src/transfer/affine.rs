//! Many sums of points at once. In affine coordinates an addition takes six multiplications, half as many as `k256`'s
//! own, and one division. Additions that do not depend on each other share that division.
//!
//! Timing depends on the points, so none of them may be secret.

use k256::elliptic_curve::hazmat::FieldArithmetic;
use k256::elliptic_curve::point::AffineCoordinates;
use k256::{AffinePoint, Secp256k1};

type Field = <Secp256k1 as FieldArithmetic>::FieldElement;

/// A point on the curve, never the identity. `k256` reduces lazily, and both coordinates have its magnitude 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Affine {
    x: Field,
    y: Field,
}

impl Affine {
    pub(super) fn of(point: &AffinePoint) -> Self {
        let read = |bytes| Field::from_bytes(&bytes).expect("a point's coordinates are reduced");
        Self { x: read(point.x()), y: read(point.y()) }
    }

    pub(super) fn to_point(self) -> AffinePoint {
        AffinePoint::from_coordinates(&self.x.to_bytes(), &self.y.to_bytes()).expect("a sum lies on the curve")
    }

    pub(super) fn negated(self) -> Self {
        Self { y: self.y.negate(1).normalize_weak(), ..self }
    }

    /// The rise and the run of the line through both points, or `None` if they cancel.
    fn slope_to(&self, other: &Self) -> Option<(Field, Field)> {
        let (rise, run) = (other.y + self.y.negate(1), other.x + self.x.negate(1));
        if !bool::from(run.normalizes_to_zero()) {
            return Some((rise, run));
        }
        // The tangent. No point of this curve has y = 0.
        bool::from(rise.normalizes_to_zero()).then(|| (self.x.square().mul_single(3), self.y.double()))
    }

    fn add(&self, other: &Self, slope: &Field) -> Self {
        let x = (slope.square() + (self.x + other.x).negate(2)).normalize_weak();
        Self { x, y: (slope.mul(&(self.x + x.negate(1))) + self.y.negate(1)).normalize_weak() }
    }
}

/// Sums the points that have the same key, which is below `keys`. Sums that are the identity are left out.
pub(super) fn sum_by_key(keys: usize, points: impl Iterator<Item = (usize, Affine)> + Clone) -> Vec<(usize, Affine)> {
    let mut starts = vec![0; keys + 1];
    points.clone().for_each(|(key, _)| starts[key + 1] += 1);
    (0..keys).for_each(|key| starts[key + 1] += starts[key]);
    let mut sorted = vec![Affine::default(); starts[keys]];
    let mut groups: Vec<_> = starts[..keys].iter().map(|&start| start..start).collect();
    for (key, point) in points {
        sorted[groups[key].end] = point;
        groups[key].end += 1;
    }
    let mut unfinished: Vec<_> = groups.iter_mut().collect();
    let mut slopes = Vec::with_capacity(sorted.len() / 2);
    loop {
        unfinished.retain(|group| group.len() > 1);
        if unfinished.is_empty() {
            break;
        }
        let pairs = unfinished.iter().flat_map(|group| sorted[group.start..group.end].as_chunks().0);
        find_slopes(pairs, &mut slopes);
        let mut slopes = slopes.iter();
        for group in &mut unfinished {
            let (start, end) = (group.start, group.end);
            group.end = start;
            for at in (start..end).step_by(2) {
                let sum = match at + 1 < end {
                    true => slopes.next().and_then(Option::as_ref).map(|it| sorted[at].add(&sorted[at + 1], &it.0)),
                    false => Some(sorted[at]),
                };
                if let Some(sum) = sum {
                    sorted[group.end] = sum;
                    group.end += 1;
                }
            }
        }
    }
    groups.iter().enumerate().filter(|(_, group)| !group.is_empty()).map(|(key, it)| (key, sorted[it.start])).collect()
}

/// Fills `slopes` with each pair's slope and run, by Montgomery's trick: one inversion of the product of all the runs.
fn find_slopes<'a>(pairs: impl Iterator<Item = &'a [Affine; 2]>, slopes: &mut Vec<Option<(Field, Field)>>) {
    let mut product = Field::ONE;
    slopes.clear();
    slopes.extend(pairs.map(|[first, second]| {
        let (rise, run) = first.slope_to(second)?;
        let scaled = rise.mul(&product);
        product = product.mul(&run);
        Some((scaled, run))
    }));
    let mut inverse = product.invert_vartime().expect("no run is zero");
    for (slope, run) in slopes.iter_mut().rev().flatten() {
        (*slope, inverse) = (slope.mul(&inverse), inverse.mul(run));
    }
}
