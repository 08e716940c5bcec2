//! Curve points and scalars as bytes, which is how they pass between the two curve libraries and over the wire.

use alloy_primitives::keccak256;
use k256::elliptic_curve::PrimeField;
use k256::elliptic_curve::ops::Reduce;
use k256::elliptic_curve::point::AffineCoordinates;
use k256::{AffinePoint, FieldBytes, Scalar};
use secp256k1::PublicKey;
use sha2::{Digest, Sha256};

use crate::{Address, Form, Refusal};

/// Big-endian coordinates, which are not known to lie on the curve.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Point {
    pub(super) x: [u8; 32],
    pub(super) y: [u8; 32],
}

impl Point {
    /// Finds `y`, at the cost of the square root that a hint saves everyone else.
    pub(super) fn with_x(x: [u8; 32], odd: bool) -> Result<Self, Refusal> {
        let point = PublicKey::from_byte_array_compressed(compress(&x, odd));
        point.map(Self::from).map_err(|_| Refusal::BadSignature)
    }

    /// Refuses coordinates that are unreduced or off the curve. Infinity has none.
    pub(super) fn on_curve(&self) -> Result<AffinePoint, Refusal> {
        AffinePoint::from_coordinates(&self.x.into(), &self.y.into()).into_option().ok_or(Refusal::BadHints)
    }

    pub(super) fn is_odd(&self) -> bool {
        self.y[31] & 1 == 1
    }

    pub(crate) fn compressed(&self) -> [u8; 33] {
        compress(&self.x, self.is_odd())
    }

    /// The account of which this is the public key.
    pub(crate) fn address(&self, form: Form) -> Address {
        let digest: [u8; 32] = match form {
            Form::Zilliqa => Sha256::digest(self.compressed()).into(),
            Form::Ethereum => keccak256([self.x, self.y].as_flattened()).0,
        };
        Address(*digest.last_chunk().expect("a digest is longer than an address"))
    }
}

fn compress(x: &[u8; 32], odd: bool) -> [u8; 33] {
    let mut bytes = [2 + u8::from(odd); 33];
    bytes[1..].copy_from_slice(x);
    bytes
}

impl From<PublicKey> for Point {
    fn from(point: PublicKey) -> Self {
        let [_, coordinates @ ..] = point.serialize_uncompressed();
        let (halves, _) = coordinates.as_chunks();
        Self { x: halves[0], y: halves[1] }
    }
}

impl From<&AffinePoint> for Point {
    fn from(point: &AffinePoint) -> Self {
        Self { x: point.x().into(), y: point.y().into() }
    }
}

/// Reads a number from 1 to the group's order, exclusive. Anything else is refused and never reduced.
pub(super) fn scalar_in_range(bytes: [u8; 32]) -> Result<Scalar, Refusal> {
    Scalar::from_repr(bytes.into()).into_option().filter(|_| bytes != [0; 32]).ok_or(Refusal::BadSignature)
}

/// Reduces a digest by the group's order.
pub(super) fn scalar_of_digest(digest: [u8; 32]) -> Scalar {
    Scalar::reduce(&FieldBytes::from(digest))
}
