//! Eight numbers modulo secp256k1's prime at once, in limbs of 52 bits, which is what IFMA multiplies.
//!
//! Everything is inlined, since only code inside [`Simd::run`] may use these instructions.

use std::arch::x86_64::__m512i;
use std::ops::{Add, Mul, Sub};

use alloy_primitives::aliases::U320;
use alloy_primitives::{U256, uint};

use super::{LANES, Simd};

pub(super) const PRIME: U256 = uint!(0xffffffff_ffffffff_ffffffff_ffffffff_ffffffff_ffffffff_fffffffe_fffffc2f_U256);
/// 2²⁵⁶ modulo the prime.
const WRAP: u64 = 0x1_0000_03d1;
pub(super) const LIMB_BITS: usize = 52;
const LIMB_MASK: u64 = (1 << LIMB_BITS) - 1;

/// The limbs of a number below 2²⁶⁰ in each lane, lowest first.
pub(super) type Limbs = [__m512i; 5];

fn split(number: U320) -> [u64; 5] {
    std::array::from_fn(|limb| (number >> (limb * LIMB_BITS)).as_limbs()[0] & LIMB_MASK)
}

pub(super) fn limbs_of(numbers: [U320; LANES]) -> Limbs {
    let numbers = numbers.map(split);
    std::array::from_fn(|limb| pulp::cast(numbers.map(|number| number[limb])))
}

/// Every operation takes and gives limbs below 2⁵², and a top limb below 2⁴⁹.
#[derive(Clone, Copy)]
pub(super) struct Field {
    simd: Simd,
    limbs: Limbs,
}

impl Field {
    pub(super) fn new(simd: Simd, numbers: [U256; LANES]) -> Self {
        Self { simd, limbs: limbs_of(numbers.map(U320::from)) }
    }

    #[inline(always)]
    pub(super) fn small(simd: Simd, number: u32) -> Self {
        let zero = splat(0);
        Self { simd, limbs: [splat(number.into()), zero, zero, zero, zero] }
    }

    /// Each below the prime.
    pub(super) fn numbers(self) -> [U256; LANES] {
        let limbs: [[u64; LANES]; 5] = self.limbs.map(pulp::cast);
        let number =
            |lane: usize| limbs.iter().rfold(U320::ZERO, |high, limb| high << LIMB_BITS | U320::from(limb[lane]));
        std::array::from_fn(|lane| (number(lane) % U320::from(PRIME)).to())
    }

    /// Restores the bounds of limbs that are below 2⁶².
    #[inline(always)]
    fn carried(simd: Simd, mut limbs: Limbs) -> Self {
        let Simd { avx, ifma } = simd;
        // At most 14 bits times 33, so the product's low half is all of it.
        limbs[0] = ifma._mm512_madd52lo_epu64(limbs[0], avx._mm512_srli_epi64::<48>(limbs[4]), splat(WRAP));
        limbs[4] = avx._mm512_and_si512(limbs[4], splat(LIMB_MASK >> 4));
        for at in 0..4 {
            limbs[at + 1] = avx._mm512_add_epi64(limbs[at + 1], avx._mm512_srli_epi64::<52>(limbs[at]));
            limbs[at] = avx._mm512_and_si512(limbs[at], splat(LIMB_MASK));
        }
        Self { simd, limbs }
    }

    #[inline(always)]
    pub(super) fn times(mut self, factor: u8) -> Self {
        for limb in &mut self.limbs {
            *limb = self.simd.avx._mm512_mullox_epi64(*limb, splat(factor.into()));
        }
        Self::carried(self.simd, self.limbs)
    }

    /// Takes `other` in the lanes of `mask`.
    #[inline(always)]
    pub(super) fn replace(&mut self, mask: u8, other: &Self) {
        for (limb, other) in self.limbs.iter_mut().zip(other.limbs) {
            *limb = self.simd.avx._mm512_mask_blend_epi64(mask, *limb, other);
        }
    }

    pub(super) fn pow(self, exponent: U256) -> Self {
        self.simd.run(
            #[inline(always)]
            || {
                let mut powers = [Self::small(self.simd, 1); 16];
                for at in 1..16 {
                    powers[at] = powers[at - 1] * self;
                }
                let mut power = powers[0];
                for nibble in exponent.to_base_be(16) {
                    for _ in 0..4 {
                        power = power * power;
                    }
                    power = power * powers[nibble as usize];
                }
                power
            },
        )
    }
}

#[inline(always)]
pub(super) fn splat(limb: u64) -> __m512i {
    pulp::cast([limb; LANES])
}

impl Add for Field {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for (limb, other) in self.limbs.iter_mut().zip(other.limbs) {
            *limb = self.simd.avx._mm512_add_epi64(*limb, other);
        }
        Self::carried(self.simd, self.limbs)
    }
}

impl Sub for Field {
    type Output = Self;

    /// Four times the prime is added, limb by limb, so that none goes below zero.
    #[inline(always)]
    fn sub(mut self, other: Self) -> Self {
        let (avx, prime) = (self.simd.avx, [LIMB_MASK + 1 - WRAP, LIMB_MASK, LIMB_MASK, LIMB_MASK, LIMB_MASK >> 4]);
        for (at, limb) in self.limbs.iter_mut().enumerate() {
            *limb = avx._mm512_sub_epi64(avx._mm512_add_epi64(*limb, splat(4 * prime[at])), other.limbs[at]);
        }
        Self::carried(self.simd, self.limbs)
    }
}

impl Mul for Field {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // Each of these stays below 2⁵⁶, and the last below 2⁴⁷.
        let (simd, mut wide) = (self.simd, [splat(0); 10]);
        for i in 0..5 {
            for j in 0..5 {
                add_product(simd, &mut wide[i + j..], self.limbs[i], other.limbs[j]);
            }
        }
        // The upper half counts 2²⁶⁰ times, and so does the sixth limb that folding it leaves. A product reads only the
        // low 52 bits of a limb, so the rest moves up first.
        let (wrap, mut folded) = (splat(WRAP << 4), [wide[0], wide[1], wide[2], wide[3], wide[4], splat(0)]);
        for at in 5..9 {
            wide[at + 1] = simd.avx._mm512_add_epi64(wide[at + 1], simd.avx._mm512_srli_epi64::<52>(wide[at]));
        }
        for at in 0..5 {
            add_product(simd, &mut folded[at..], wide[at + 5], wrap);
        }
        let [mut limbs @ .., sixth] = folded;
        add_product(simd, &mut limbs, sixth, wrap);
        Self::carried(simd, limbs)
    }
}

/// Adds the two halves of a product to the first two of `limbs`.
#[inline(always)]
fn add_product(simd: Simd, limbs: &mut [__m512i], a: __m512i, b: __m512i) {
    limbs[0] = simd.ifma._mm512_madd52lo_epu64(limbs[0], a, b);
    limbs[1] = simd.ifma._mm512_madd52hi_epu64(limbs[1], a, b);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Carries go wrong at the bounds, which random numbers never reach.
    #[test]
    fn limbs_at_their_bounds_give_what_plain_arithmetic_does() {
        let Some(simd) = Simd::try_new() else { return };
        let (mut rng, bounds) =
            (ChaCha8Rng::seed_from_u64(1), [LIMB_MASK, LIMB_MASK, LIMB_MASK, LIMB_MASK, (1 << 49) - 1]);
        let mut limb = |most: u64| {
            let edges =
                [0, 1, most, most, most - 1, most >> 1, most + 1 - WRAP, most - WRAP, rng.random_range(0..=most)];
            edges[rng.random_range(0..edges.len())]
        };
        for _ in 0..20_000 {
            let [a, b] =
                [(); 2].map(|()| Field { simd, limbs: bounds.map(|most| pulp::cast([most; LANES].map(&mut limb))) });
            let (results, a, b) = ([a + b, a - b, a * b, a.times(255)], a.numbers(), b.numbers());
            let found = results.map(Field::numbers);
            for (lane, (a, b)) in a.into_iter().zip(b).enumerate() {
                let product = |factor| a.mul_mod(factor, PRIME);
                let expected = [a.add_mod(b, PRIME), a.add_mod(PRIME - b, PRIME), product(b), product(U256::from(255))];
                assert_eq!(found.map(|numbers| numbers[lane]), expected, "{a:x} and {b:x}");
            }
            for (limbs, most) in results.iter().flat_map(|result| result.limbs.into_iter().zip(bounds)) {
                assert!(pulp::cast::<_, [u64; LANES]>(limbs).iter().all(|&limb| limb <= most));
            }
        }
    }
}
