//! Curve arithmetic on eight signatures at once, for processors with AVX-512 IFMA. Neither curve library has that, and
//! it is several times as fast. Tests hold it to those libraries, which other processors use.
//!
//! Timing depends on the scalars, so none of them may be a lasting secret.

mod field;
mod points;

use alloy_primitives::U256;
use alloy_primitives::aliases::U320;
use k256::Scalar;

use self::field::{Field, LIMB_BITS, PRIME, limbs_of, splat};
use self::points::{B, Points};
use super::Point;

pub(super) const LANES: usize = 8;
/// Scalars are read as this many digits from -8 to 7, in base 16.
const DIGITS: usize = 65;

pulp::simd_type! {
    /// Exists only where the processor has these instructions.
    pub(super) struct Simd {
        avx: "avx512f",
        ifma: "avx512ifma",
    }
}

impl Simd {
    /// Compiles `work`, which must be inlined, for these instructions. Without the bound, a shim would keep it out of line.
    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        self.vectorize(work)
    }

    /// For each x, the y that is odd or even as asked. The point is off the curve if there is none.
    pub(super) fn points_with_x(self, wanted: [([u8; 32], bool); LANES]) -> [Point; LANES] {
        let x = Field::new(self, wanted.map(|(x, _)| U256::from_be_bytes(x)));
        let square = self.run(
            #[inline(always)]
            || x * x * x + Field::small(self, B.into()),
        );
        let roots = square.pow((PRIME + U256::ONE) >> 2).numbers();
        std::array::from_fn(|lane| {
            let ((x, odd), root) = (wanted[lane], roots[lane]);
            Point { x, y: if root.bit(0) == odd { root } else { PRIME - root }.to_be_bytes() }
        })
    }

    /// The sum of the multiples in each lane, or `None` for infinity. A lane with a point off the curve gives nonsense.
    pub(super) fn sums(self, rows: impl IntoIterator<Item = [(Point, Scalar); LANES]>) -> [Option<Point>; LANES] {
        // All rows share the doublings, which are left until each digit's place has its sum.
        let mut places = vec![None; DIGITS];
        rows.into_iter().for_each(|row| self.add_row(&mut places, row));
        let mut total = Points::infinity(self);
        for place in places.iter().rev().skip_while(|place| place.is_none()) {
            (0..4).for_each(|_| total.double(self));
            place.iter().for_each(|sum| total.add(self, sum));
        }
        total.affine(self)
    }

    fn add_row(self, places: &mut [Option<Points>], row: [(Point, Scalar); LANES]) {
        let mut multiples = [Points::new(self, row.map(|(point, _)| point)); 8];
        for at in 1..8 {
            let before = multiples[at - 1];
            multiples[at].add(self, &before);
        }
        // Adding 8 to every digit here, and taking it away below, gives signed digits with no carries between them.
        let eights = U320::from_limbs([0x8888_8888_8888_8888; 5]) >> (320 - 4 * DIGITS);
        let scalars = limbs_of(row.map(|(_, scalar)| U320::from_be_slice(&scalar.to_bytes()) + eights));
        self.run(
            #[inline(always)]
            || {
                for (at, place) in places.iter_mut().enumerate() {
                    let (avx, limb, shift) =
                        (self.avx, scalars[4 * at / LIMB_BITS], splat((4 * at % LIMB_BITS) as u64));
                    let raised = avx._mm512_and_si512(avx._mm512_srlv_epi64(limb, shift), splat(15));
                    // So a row of short scalars costs half as much.
                    if avx._mm512_cmpneq_epi64_mask(raised, splat(8)) != 0 {
                        let multiple = Points::select(self, &multiples, avx._mm512_sub_epi64(raised, splat(8)));
                        match place {
                            Some(sum) => sum.add(self, &multiple),
                            None => *place = Some(multiple),
                        }
                    }
                }
            },
        );
    }
}
