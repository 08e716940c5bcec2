//! The curve's part of an entry node's check, which is ECDSA's recovery for both forms.

use k256::Scalar;
use secp256k1::Message;
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};

use super::point::Point;
use crate::Refusal;

/// Asks for (s·R − z·G) / r, where R has `r` for its x and an `odd` or even y. Neither `r` nor `s` is zero.
#[derive(Clone, Copy)]
pub(super) struct Recovery {
    pub(super) r: Scalar,
    pub(super) odd: bool,
    pub(super) s: Scalar,
    pub(super) z: Scalar,
}

/// R, and the point that was asked for.
pub(super) type Recovered = Result<(Point, Point), Refusal>;

impl Recovery {
    pub(super) fn run_all(recoveries: &[Self]) -> Vec<Recovered> {
        // Eight lanes take as long as two by the library.
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = super::simd::Simd::try_new().filter(|_| recoveries.len() > 2) {
            return Self::run_in_lanes(simd, recoveries);
        }
        recoveries.iter().map(Self::run).collect()
    }

    fn run(&self) -> Recovered {
        let [r, s, z] = [self.r, self.s, self.z].map(|scalar| scalar.to_bytes().into());
        let point =
            RecoverableSignature::from_compact([r, s].as_flattened(), RecoveryId::from_u8_masked(self.odd.into()))
                .and_then(|signature| signature.recover_ecdsa(Message::from_digest(z)))
                .map_err(|_| Refusal::BadSignature)?;
        Ok((Point::with_x(r, self.odd)?, point.into()))
    }

    #[cfg(target_arch = "x86_64")]
    fn run_in_lanes(simd: super::simd::Simd, recoveries: &[Self]) -> Vec<Recovered> {
        use k256::elliptic_curve::ff::BatchInvert;

        let mut divided: Vec<_> = recoveries.iter().map(|recovery| (recovery, recovery.r)).collect();
        divided.iter_mut().map(|(_, inverse)| inverse).batch_invert();
        let generator = Point::from(&k256::AffinePoint::GENERATOR);
        let run_chunk = |chunk: &[(&Self, Scalar)]| {
            let lanes: [_; super::simd::LANES] = std::array::from_fn(|lane| chunk[lane % chunk.len()]);
            let lifted = simd.points_with_x(lanes.map(|(it, _)| (it.r.to_bytes().into(), it.odd)));
            let of_lifted = std::array::from_fn(|lane| (lifted[lane], lanes[lane].0.s * lanes[lane].1));
            let sums = simd.sums([of_lifted, lanes.map(|(it, inverse)| (generator, -it.z * inverse))]);
            let judge = |(lifted, sum): (Point, Option<Point>)| {
                sum.filter(|_| lifted.on_curve().is_ok()).map(|sum| (lifted, sum)).ok_or(Refusal::BadSignature)
            };
            lifted.into_iter().zip(sums).take(chunk.len()).map(judge)
        };
        divided.chunks(super::simd::LANES).flat_map(run_chunk).collect()
    }
}

#[cfg(test)]
mod tests {
    use k256::ProjectivePoint;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::transfer::point::scalar_of_digest;

    #[test]
    fn any_number_of_recoveries_give_together_what_each_gives_alone() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut draw = || {
            let [any, other, log] = [(); 3].map(|()| scalar_of_digest(rng.random()));
            let log = [log, Scalar::ONE, -Scalar::ONE][rng.random_range(0..3)];
            let point = Point::from(&ProjectivePoint::mul_by_generator(&log).to_affine());
            let s = [any, any, Scalar::ONE, -Scalar::ONE][rng.random_range(0..4)];
            // Half of all other numbers are the x of no point, and the last two z give infinity or a doubling.
            let r = [scalar_of_digest(point.x), scalar_of_digest(point.x), other, Scalar::ONE][rng.random_range(0..4)];
            let z = [other, Scalar::ZERO, s * log, -s * log][rng.random_range(0..4)];
            Recovery { r, odd: rng.random(), s, z }
        };
        let mut refused = 0;
        for size in (0..20).chain([2_000]) {
            let recoveries: Vec<_> = (0..size).map(|_| draw()).collect();
            let alone: Vec<_> = recoveries.iter().map(Recovery::run).collect();
            assert!(Recovery::run_all(&recoveries) == alone, "{size}");
            refused += alone.iter().filter(|outcome| outcome.is_err()).count();
        }
        assert!((400..800).contains(&refused), "{refused}");
    }
}
