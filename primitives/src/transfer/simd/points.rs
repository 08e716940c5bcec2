//! Eight points of secp256k1 at once, in projective coordinates.
//!
//! The formulas are the complete ones of Renes, Costello and Batina (2016, algorithms 7 and 9). They hold for equal and
//! opposite points and for infinity, so no choice of signatures meets a special case.

use std::arch::x86_64::__m512i;

use alloy_primitives::U256;

use super::field::{Field, PRIME, splat};
use super::{LANES, Simd};
use crate::transfer::Point;

/// The curve is y² = x³ + B.
pub(super) const B: u8 = 7;

#[derive(Clone, Copy)]
pub(super) struct Points {
    x: Field,
    y: Field,
    z: Field,
}

impl Points {
    pub(super) fn new(simd: Simd, points: [Point; LANES]) -> Self {
        let x = Field::new(simd, points.map(|point| U256::from_be_bytes(point.x)));
        let y = Field::new(simd, points.map(|point| U256::from_be_bytes(point.y)));
        Self { x, y, z: Field::small(simd, 1) }
    }

    #[inline(always)]
    pub(super) fn infinity(simd: Simd) -> Self {
        Self { x: Field::small(simd, 0), y: Field::small(simd, 1), z: Field::small(simd, 0) }
    }

    /// Infinity has no coordinates.
    pub(super) fn affine(&self, simd: Simd) -> [Option<Point>; LANES] {
        let inverse = self.z.pow(PRIME - U256::from(2));
        let [x, y, inverse] = simd
            .run(
                #[inline(always)]
                || [self.x * inverse, self.y * inverse, inverse],
            )
            .map(Field::numbers);
        let point = |lane: usize| Point { x: x[lane].to_be_bytes(), y: y[lane].to_be_bytes() };
        std::array::from_fn(|lane| (!inverse[lane].is_zero()).then(|| point(lane)))
    }

    pub(super) fn add(&mut self, simd: Simd, other: &Self) {
        simd.run(
            #[inline(always)]
            || {
                let (xx, yy, zz) = (self.x * other.x, self.y * other.y, self.z * other.z);
                let xy = (self.x + self.y) * (other.x + other.y) - (xx + yy);
                let yz = (self.y + self.z) * (other.y + other.z) - (yy + zz);
                let xz = (self.x + self.z) * (other.x + other.z) - (xx + zz);
                let (xx3, bzz3, bxz3) = (xx.times(3), zz.times(3 * B), xz.times(3 * B));
                let (sum, difference) = (yy + bzz3, yy - bzz3);
                *self =
                    Self { x: xy * difference - yz * bxz3, y: sum * difference + xx3 * bxz3, z: yz * sum + xx3 * xy };
            },
        );
    }

    pub(super) fn double(&mut self, simd: Simd) {
        simd.run(
            #[inline(always)]
            || {
                let (yy, zz, xy, yz) = (self.y * self.y, self.z * self.z, self.x * self.y, self.y * self.z);
                let (yy8, bzz3, difference) = (yy.times(8), zz.times(3 * B), yy - zz.times(9 * B));
                *self = Self { x: (xy + xy) * difference, y: (yy + bzz3) * difference + yy8 * bzz3, z: yy8 * yz };
            },
        );
    }

    /// In each lane, the multiple from -8 to 8 that `digits` asks for. `multiples` has those from 1 to 8.
    #[inline(always)]
    pub(super) fn select(simd: Simd, multiples: &[Self; 8], digits: __m512i) -> Self {
        let (mut chosen, sizes) = (Self::infinity(simd), simd.avx._mm512_abs_epi64(digits));
        for (size, multiple) in (1..).zip(multiples) {
            let mask = simd.avx._mm512_cmpeq_epi64_mask(sizes, splat(size));
            chosen.x.replace(mask, &multiple.x);
            chosen.y.replace(mask, &multiple.y);
            chosen.z.replace(mask, &multiple.z);
        }
        let negated = Field::small(simd, 0) - chosen.y;
        chosen.y.replace(simd.avx._mm512_cmplt_epi64_mask(digits, splat(0)), &negated);
        chosen
    }
}
