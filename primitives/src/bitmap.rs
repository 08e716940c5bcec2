//! A set of small indices, one bit each.

use serde::{Deserialize, Serialize};

/// Which members signed, or which transfers apply. It does not know its own range: see [`Bitmap::fits`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bitmap(#[serde(with = "serde_bytes")] Vec<u8>);

impl Bitmap {
    /// An empty set over `0..len`.
    pub fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(8)])
    }

    /// The set of `indices`, each below `len`.
    pub fn of(len: usize, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut bitmap = Self::new(len);
        indices.into_iter().for_each(|index| bitmap.insert(index));
        bitmap
    }

    /// Whether this is exactly a set over `0..len`: not short, not long, and with no stray bit.
    pub fn fits(&self, len: usize) -> bool {
        self.0.len() == len.div_ceil(8) && !(len..self.capacity()).any(|index| self.contains(index))
    }

    /// The range, rounded up to whole bytes.
    pub fn capacity(&self) -> usize {
        self.0.len() * 8
    }

    /// Adds an index within the range.
    pub fn insert(&mut self, index: usize) {
        self.0[index / 8] |= 1 << (index % 8);
    }

    /// Takes an index out, if it is in.
    pub fn remove(&mut self, index: usize) {
        if let Some(byte) = self.0.get_mut(index / 8) {
            *byte &= !(1 << (index % 8));
        }
    }

    /// False for any index past the range.
    pub fn contains(&self, index: usize) -> bool {
        self.0.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
    }

    /// The indices, rising.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.capacity()).filter(|&index| self.contains(index))
    }

    /// How many indices the set holds.
    pub fn count(&self) -> usize {
        self.0.iter().map(|byte| byte.count_ones() as usize).sum()
    }
}
