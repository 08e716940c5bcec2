//! U3: a struct gains fields, and its old values keep their bytes and so their hashes.
//!
//! A value whose added fields all have their defaults is encoded as it was in layout 1. Any other is encoded as a
//! marker, the old fields and the added ones. The marker takes the place of the first eight bytes, and is nothing that
//! those could have been: far above any height, epoch or length, and not the start of a curve point.

use std::sync::Arc;

use serde::de::{DeserializeOwned, Error, SeqAccess};

use crate::BlsSignature;

/// The lowest byte of a marker is its layout.
const MARKERS: std::ops::Range<u64> = 0xffff_ffff_ffff_ff02..0xffff_ffff_ffff_ff80;
/// What a value in layout 2 starts with.
pub const MARKER: u64 = MARKERS.start;
pub(super) const LATER_LAYOUT: &str = "it has the layout of a later release";

/// A type whose encoding starts with eight bytes that are never a marker.
pub trait FirstField: DeserializeOwned {
    /// Reads what follows those bytes, and puts the value together again.
    fn join<'de, A: SeqAccess<'de>>(first: u64, rest: &mut A) -> Result<Self, A::Error>;
}

impl FirstField for u64 {
    fn join<'de, A: SeqAccess<'de>>(first: u64, _: &mut A) -> Result<Self, A::Error> {
        Ok(first)
    }
}

impl FirstField for BlsSignature {
    fn join<'de, A: SeqAccess<'de>>(first: u64, rest: &mut A) -> Result<Self, A::Error> {
        let (first, rest): (_, [[u8; 8]; 5]) = (first.to_le_bytes(), field(rest)?);
        Ok(Self(std::array::from_fn(|at| if at < 8 { first[at] } else { rest.as_flattened()[at - 8] })))
    }
}

impl<T: FirstField> FirstField for Arc<T> {
    fn join<'de, A: SeqAccess<'de>>(first: u64, rest: &mut A) -> Result<Self, A::Error> {
        T::join(first, rest).map(Self::new)
    }
}

impl<T: DeserializeOwned> FirstField for Vec<T> {
    fn join<'de, A: SeqAccess<'de>>(len: u64, rest: &mut A) -> Result<Self, A::Error> {
        (0..len).map(|_| field(rest)).collect()
    }
}

/// Reads a value's first field, and says whether added fields will follow the old ones.
pub fn first_field<'de, T: FirstField, A: SeqAccess<'de>>(fields: &mut A) -> Result<(T, bool), A::Error> {
    match field(fields)? {
        MARKER => Ok((field(fields)?, true)),
        later if MARKERS.contains(&later) => Err(A::Error::custom(LATER_LAYOUT)),
        first => Ok((T::join(first, fields)?, false)),
    }
}

/// Reads any other field.
pub fn field<'de, T: DeserializeOwned, A: SeqAccess<'de>>(fields: &mut A) -> Result<T, A::Error> {
    fields.next_element()?.ok_or_else(|| A::Error::custom("a field is missing"))
}

/// Whether an added field has the value that layout 1 implies.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives a struct the encoding of [this module](self), from its fields in layout 1 and those added since.
///
/// The struct derives `Serialize` and `Deserialize` with `#[serde(remote = "Self")]`, which gives its JSON form.
#[macro_export]
macro_rules! extended {
    ($name:ident { $first:ident $(, $old:ident)* } + { $($added:ident),+ }) => {
        const _: () = {
            use serde::de::{Error, SeqAccess, Visitor};
            use serde::ser::SerializeTuple;
            use $crate::codec::layout::{MARKER, field, first_field, is_default};

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    if serializer.is_human_readable() {
                        return $name::serialize(self, serializer);
                    }
                    let Self { $first, $($old,)* $($added),+ } = self;
                    let is_extended = !($(is_default($added))&&+);
                    // The codec writes no length for a tuple.
                    let mut fields = serializer.serialize_tuple(0)?;
                    if is_extended {
                        fields.serialize_element(&MARKER)?;
                    }
                    fields.serialize_element($first)?;
                    $(fields.serialize_element($old)?;)*
                    if is_extended {
                        $(fields.serialize_element($added)?;)+
                    }
                    fields.end()
                }
            }

            struct Fields;

            impl<'de> Visitor<'de> for Fields {
                type Value = $name;

                fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                    formatter.write_str(stringify!($name))
                }

                fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<$name, A::Error> {
                    let ($first, is_extended) = first_field(&mut fields)?;
                    let value = $name {
                        $first,
                        $($old: field(&mut fields)?,)*
                        $($added: if is_extended { field(&mut fields)? } else { Default::default() },)+
                    };
                    if is_extended $(&& is_default(&value.$added))+ {
                        return Err(A::Error::custom("a marker announces fields that say nothing"));
                    }
                    Ok(value)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    if deserializer.is_human_readable() {
                        $name::deserialize(deserializer)
                    } else {
                        deserializer.deserialize_tuple(usize::MAX, Fields)
                    }
                }
            }
        };
    };
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::codec::{decode, encode};

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(remote = "Self")]
    struct Sample {
        signature: BlsSignature,
        old: u16,
        #[serde(default)]
        added: u8,
    }
    extended!(Sample { signature, old } + { added });

    fn sample(added: u8) -> Sample {
        Sample { signature: BlsSignature(std::array::from_fn(|at| at as u8)), old: 7, added }
    }

    #[test]
    fn an_old_value_keeps_its_bytes_and_a_new_one_is_marked() {
        let old = (sample(0).signature, 7u16);
        for (added, bytes) in [(0, encode(&old)), (9, encode(&(MARKER, old, 9u8)))] {
            assert_eq!(encode(&sample(added)), bytes);
            assert_eq!(decode::<Sample>(&bytes).unwrap(), sample(added));
        }
    }

    #[test]
    fn a_value_has_one_encoding_and_a_later_layout_is_told_from_junk() {
        let marked = |marker: u64, added: u8| decode::<Sample>(&encode(&(marker, sample(0), added))).unwrap_err();
        assert!(!marked(MARKER, 0).is_from_later_release());
        assert!(marked(MARKER + 1, 9).is_from_later_release());
    }
}
