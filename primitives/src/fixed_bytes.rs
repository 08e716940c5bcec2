//! Fixed-size byte strings: raw in the codec, `0x` hex in text.

use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::ser::{SerializeTuple, Serializer};

/// Text that is not hex of the expected length.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected {digits} hex digits, with or without 0x")]
pub struct HexError {
    digits: usize,
}

/// Reads hex as people paste it: any case, `0x` or not, spaces around it.
pub(crate) fn parse_hex<const N: usize>(text: &str) -> Result<[u8; N], HexError> {
    const_hex::decode_to_array(text.trim().to_ascii_lowercase()).map_err(|_| HexError { digits: 2 * N })
}

// Serde's own array support stops at 32 bytes.
pub(crate) fn serialize_raw<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    let mut tuple = serializer.serialize_tuple(bytes.len())?;
    bytes.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
    tuple.end()
}

pub(crate) fn deserialize_raw<'de, D: Deserializer<'de>, const N: usize>(deserializer: D) -> Result<[u8; N], D::Error> {
    struct Raw<const N: usize>;
    impl<'de, const N: usize> Visitor<'de> for Raw<N> {
        type Value = [u8; N];

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            write!(formatter, "{N} bytes")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<[u8; N], A::Error> {
            let mut bytes = [0; N];
            for (at, byte) in bytes.iter_mut().enumerate() {
                *byte = items.next_element()?.ok_or_else(|| de::Error::invalid_length(at, &self))?;
            }
            Ok(bytes)
        }
    }
    deserializer.deserialize_tuple(N, Raw)
}

/// Gives a newtype over `[u8; N]` its `Debug` and serde forms. Its text form is its `Display` and `FromStr`.
macro_rules! raw_or_text {
    ($name:ident) => {
        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    $crate::fixed_bytes::serialize_raw(&self.0, serializer)
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
                } else {
                    $crate::fixed_bytes::deserialize_raw(deserializer).map(Self)
                }
            }
        }
    };
}

/// Declares a newtype over `[u8; N]` whose text form is `0x` hex.
macro_rules! fixed_bytes {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.pad(const_hex::Buffer::<$len, true>::new().format(&self.0))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::HexError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::fixed_bytes::parse_hex(text).map(Self)
            }
        }

        $crate::fixed_bytes::raw_or_text!($name);
    };
}

pub(crate) use {fixed_bytes, raw_or_text};
