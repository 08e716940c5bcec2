//! The one binary encoding, for the wire, the disk and everything that is hashed.
//!
//! Integers have a fixed width and encoded types hold no maps, so a value has exactly one encoding.

pub mod layout;

use bincode::config::{Config, legacy};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most that one decoded value may claim, in bytes.
pub const MAX_BYTES: usize = 24 << 20;

/// Bytes that are not the encoding of the expected type.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// Cut short, over [`MAX_BYTES`], or holding an impossible value.
    #[error("undecodable data: {0}")]
    Malformed(#[from] bincode::error::DecodeError),
    /// A whole value, followed by more.
    #[error("undecodable data: {0} bytes follow the value")]
    Trailing(usize),
}

impl DecodeError {
    /// Whether a later release may have written the bytes, so that their sender is not to blame: they have a later
    /// layout, or a variant of an enum that this release lacks. No enum has over 256 variants.
    pub fn is_from_later_release(&self) -> bool {
        let Self::Malformed(bincode::error::DecodeError::OtherString(why)) = self else { return false };
        // Serde reports an unknown variant only in words.
        let variant =
            why.strip_prefix("invalid value: integer `").and_then(|it| it.split_once("`, expected variant index"));
        why == layout::LATER_LAYOUT || variant.is_some_and(|(index, _)| index.parse::<u8>().is_ok())
    }
}

fn config() -> impl Config {
    legacy().with_limit::<MAX_BYTES>()
}

/// Encodes a value.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config()).expect("protocol types always encode")
}

/// The length of a value's encoding.
pub fn encoded_len<T: Serialize>(value: &T) -> usize {
    let mut counter = bincode::enc::write::SizeWriter::default();
    bincode::serde::encode_into_writer(value, &mut counter, config()).expect("protocol types always encode");
    counter.bytes_written
}

/// Decodes a value that fills `bytes` exactly.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, config())?;
    match bytes.len() - used {
        0 => Ok(value),
        extra => Err(DecodeError::Trailing(extra)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_bytes_are_refused() {
        assert_eq!(decode::<u16>(&[1, 0]).unwrap(), 1);
        assert!(matches!(decode::<u16>(&[1, 0, 0]), Err(DecodeError::Trailing(1))));
    }

    #[test]
    fn an_unknown_variant_at_any_depth_is_from_a_later_release() {
        #[derive(Debug, serde::Deserialize)]
        enum Outer {
            Holds(Inner),
        }
        #[derive(Debug, serde::Deserialize)]
        enum Inner {
            Only,
        }
        let is_later = |indexes: [u32; 2]| decode::<Outer>(&encode(&indexes)).unwrap_err().is_from_later_release();
        assert_eq!([[1, 0], [0, 1], [255, 0], [256, 0], [0, u32::MAX]].map(is_later), [true, true, true, false, false]);
        assert!(!decode::<Outer>(&[0; 5]).unwrap_err().is_from_later_release());
    }

    #[test]
    fn a_claimed_length_allocates_nothing() {
        let huge = encode(&(u64::MAX / 2));
        assert!(decode::<Vec<u64>>(&huge).is_err());
        assert!(decode::<bytes::Bytes>(&huge).is_err());
    }
}
