//! Addresses. One account has one address, however it is spelled, and a spelling with a wrong checksum names none.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use bech32::primitives::decode::CheckedHrpstring;
use bech32::{Bech32, Hrp};
use sha2::{Digest, Sha256};

use crate::Hash;
use crate::fixed_bytes::{parse_hex, raw_or_text};

const BECH32_PREFIX: Hrp = Hrp::parse_unchecked("zil");

/// The name of an account.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address(pub [u8; 20]);

/// The order of the bytes. Deltas and buckets are sorted by it, and the derived form would call `memcmp` each time.
impl Ord for Address {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers =
            |Self([high @ .., a, b, c, d]): &Self| (u128::from_be_bytes(*high), u32::from_be_bytes([*a, *b, *c, *d]));
        numbers(self).cmp(&numbers(other))
    }
}

impl PartialOrd for Address {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Text that names no account. The text is never repeated, since it may be a key pasted in the wrong place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    /// Neither hex nor bech32.
    #[error("an address is 40 hex digits, with or without 0x, or 42 characters that start with zil1")]
    Malformed,
    /// It starts like bech32 but does not decode to 20 bytes.
    #[error("this zil1 address has a wrong or missing character: copy it again")]
    Bech32,
    /// Mixed-case hex that fits neither checksum.
    #[error("the capitals in this address fit neither Zilliqa's checksum nor Ethereum's: copy it again")]
    Checksum,
}

impl Address {
    /// The address that no transfer may pay.
    pub const ZERO: Self = Self([0; 20]);

    /// Where the account lies in the state tree, and so which shard debits it.
    pub fn position(&self) -> Hash {
        Hash(blake3::hash(&self.0).into())
    }

    /// Which of `shards` equal, contiguous ranges holds the account's position (S1).
    pub fn shard(&self, shards: usize) -> u16 {
        let position = u64::from_be_bytes(*self.position().0.first_chunk().expect("a hash has 32 bytes"));
        ((u128::from(position) * shards as u128) >> 64) as u16
    }

    /// Whether [`Address::shard`] is `shard`. With one shard, that takes no hash.
    pub fn is_in_shard(&self, shard: u16, shards: usize) -> bool {
        shard == if shards == 1 { 0 } else { self.shard(shards) }
    }

    /// Whether Ethereum's Osaka fork has a precompile here.
    pub fn is_precompile(&self) -> bool {
        let [zeros @ .., high, low] = self.0;
        zeros == [0; 18] && matches!(u16::from_be_bytes([high, low]), 0x01..=0x11 | 0x100)
    }

    /// Where this account's creation with `nonce` puts its contract.
    pub fn created_with(&self, nonce: u64) -> Self {
        Self(alloy_primitives::Address::from(self.0).create(nonce).into_array())
    }

    /// Reads any spelling without testing the capitals of hex. For queries, where a typing error costs nothing.
    pub fn parse_lenient(text: &str) -> Result<Self, AddressError> {
        let text = text.trim().to_ascii_lowercase();
        if !text.starts_with("zil1") {
            return parse_hex(&text).map(Self).map_err(|_| AddressError::Malformed);
        }
        let decoded = CheckedHrpstring::new::<Bech32>(&text).map_err(|_| AddressError::Bech32)?;
        let address = Self(decoded.byte_iter().collect::<Vec<_>>().try_into().map_err(|_| AddressError::Bech32)?);
        // Decoding alone would pass a longer prefix or a spare character.
        if address.to_bech32() == text { Ok(address) } else { Err(AddressError::Bech32) }
    }

    /// The `zil1…` spelling.
    pub fn to_bech32(&self) -> String {
        bech32::encode::<Bech32>(BECH32_PREFIX, &self.0).expect("20 bytes fit a bech32 string")
    }

    /// `0x` hex with Zilliqa's checksum in its capitals.
    pub fn to_zilliqa_checksum(&self) -> String {
        let digest = Sha256::digest(self.0);
        let capital = |digit: usize| digest[6 * digit / 8] & (0x80 >> (6 * digit % 8)) != 0;
        let plain = self.to_plain();
        let digits =
            plain.char_indices().map(|(at, digit)| if capital(at) { digit.to_ascii_uppercase() } else { digit });
        "0x".chars().chain(digits).collect()
    }

    /// `0x` hex with Ethereum's checksum in its capitals.
    pub fn to_eip55(&self) -> String {
        alloy_primitives::Address::from(self.0).to_checksum(None)
    }

    /// Lower-case hex with no prefix, as Zilliqa's API answers.
    pub fn to_plain(&self) -> String {
        const_hex::encode(self.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(const_hex::Buffer::<20, true>::new().format(&self.0))
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let address = Self::parse_lenient(text)?;
        let text = text.trim();
        let digits = &text[text.len() - 40..];
        let is_hex = !text.starts_with(['z', 'Z']);
        let mixed = digits.contains(char::is_uppercase) && digits.contains(char::is_lowercase);
        if is_hex && mixed && !address.to_zilliqa_checksum().ends_with(digits) && !address.to_eip55().ends_with(digits)
        {
            return Err(AddressError::Checksum);
        }
        Ok(address)
    }
}

raw_or_text!(Address);
