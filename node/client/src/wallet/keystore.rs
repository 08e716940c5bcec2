//! Version 3 keystores. Zilliqa's and Ethereum's differ only in their MAC, so we read both and write Zilliqa's.
//!
//! A file states its own cost, so the cost is bounded before any of it is paid.

use std::str::FromStr;

use aes::Aes128;
use alloy_primitives::keccak256;
use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::Sha256;
use sherd_primitives::{AccountKey, Address};
use zeroize::Zeroizing;

const VERSION: u32 = 3;
const CIPHER: &str = "aes-128-ctr";
const PRF: &str = "hmac-sha256";
/// With r = 8 this takes 128 MiB, which is 16 times what zilliqa-js asks of an attacker.
const SCRYPT_N: u64 = 1 << 17;
/// Bounds n·r·p, and so both time and memory, at four times what geth writes.
const MAX_SCRYPT_WORK: u128 = 1 << 23;
const MAX_PBKDF2_ROUNDS: u32 = 10_000_000;

/// An encrypted key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Keystore {
    version: u32,
    #[serde(skip_deserializing)]
    id: String,
    address: Option<String>,
    /// Our addition, so that a list shows both addresses without a password.
    ethereum_address: Option<Address>,
    crypto: Sealed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Sealed {
    cipher: String,
    cipherparams: CipherParams,
    ciphertext: Hex<[u8; 32]>,
    #[serde(flatten)]
    kdf: Kdf,
    mac: Hex<[u8; 32]>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct CipherParams {
    iv: Hex<[u8; 16]>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kdf", content = "kdfparams", rename_all = "lowercase")]
enum Kdf {
    Scrypt { salt: Hex<Vec<u8>>, n: u64, r: u32, p: u32, dklen: usize },
    Pbkdf2 { salt: Hex<Vec<u8>>, c: u32, prf: Option<String>, dklen: usize },
}

/// A keystore that gives no key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KeystoreError {
    /// With what the parser found.
    #[error("this is not a version 3 keystore ({0})")]
    Malformed(String),
    /// With the only setting that is supported.
    #[error("this keystore is not supported: it must have {0}")]
    Unsupported(&'static str),
    /// The MAC fits neither scheme.
    #[error("the password is wrong, or the keystore is damaged")]
    WrongPassword,
    /// The MAC fits, but the rest does not.
    #[error("the keystore is damaged: its key is not the one for the address that it states")]
    Damaged,
}

impl Kdf {
    fn derive(&self, password: &str) -> Result<Zeroizing<[u8; 32]>, KeystoreError> {
        let mut derived = Zeroizing::new([0; 32]);
        match self {
            Self::Scrypt { salt, n, r, p, dklen: 32 } => {
                let work = u128::from(*n) * u128::from(*r) * u128::from(*p);
                let sane = *n > 1 && n.is_power_of_two() && work <= MAX_SCRYPT_WORK;
                let params = sane.then(|| scrypt::Params::new(n.ilog2() as u8, *r, *p).ok()).flatten();
                let params = params.ok_or(KeystoreError::Unsupported("a power of two for n, and n·r·p up to 2^23"))?;
                scrypt::scrypt(password.as_bytes(), &salt.0, &params, &mut *derived).expect("scrypt gives 32 bytes");
            }
            Self::Pbkdf2 { prf: Some(prf), .. } if prf != PRF => {
                return Err(KeystoreError::Unsupported("hmac-sha256 for prf"));
            }
            Self::Pbkdf2 { salt, c: rounds @ 1..=MAX_PBKDF2_ROUNDS, dklen: 32, .. } => {
                pbkdf2::pbkdf2_hmac::<Sha256>(password.as_bytes(), &salt.0, *rounds, &mut *derived);
            }
            Self::Pbkdf2 { dklen: 32, .. } => return Err(KeystoreError::Unsupported("1 to 10,000,000 for c")),
            _ => return Err(KeystoreError::Unsupported("32 for dklen")),
        }
        Ok(derived)
    }
}

fn apply_cipher(derived: &[u8; 32], iv: [u8; 16], bytes: &mut [u8; 32]) {
    let key: &[u8; 16] = derived.first_chunk().expect("half of the derived key");
    ctr::Ctr128BE::<Aes128>::new(key.into(), &iv.into()).apply_keystream(bytes);
}

fn zilliqa_mac(derived: &[u8; 32], ciphertext: &[u8; 32], iv: &[u8; 16]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(derived).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(&derived[16..]).chain_update(ciphertext).chain_update(iv).chain_update(CIPHER);
    mac.finalize().into_bytes().into()
}

fn ethereum_mac(derived: &[u8; 32], ciphertext: &[u8; 32]) -> [u8; 32] {
    keccak256([&derived[16..], ciphertext].concat()).0
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}

impl Keystore {
    /// Encrypts a key so that zilliqa-js can open it.
    pub fn encrypt(key: &AccountKey, password: &str) -> Self {
        let kdf = Kdf::Scrypt { salt: Hex(random::<32>().into()), n: SCRYPT_N, r: 8, p: 1, dklen: 32 };
        let derived = kdf.derive(password).expect("our own settings are supported");
        let (iv, mut ciphertext) = (random(), key.to_bytes());
        apply_cipher(&derived, iv, &mut ciphertext);
        let crypto = Sealed {
            cipher: CIPHER.into(),
            cipherparams: CipherParams { iv: Hex(iv) },
            ciphertext: Hex(ciphertext),
            kdf,
            mac: Hex(zilliqa_mac(&derived, &ciphertext, &iv)),
        };
        Self {
            version: VERSION,
            id: uuid::Uuid::new_v4().to_string(),
            address: Some(key.zilliqa_address().to_zilliqa_checksum()),
            ethereum_address: Some(key.ethereum_address()),
            crypto,
        }
    }

    /// Opens a keystore of either kind.
    pub fn decrypt(&self, password: &str) -> Result<AccountKey, KeystoreError> {
        let Sealed { cipherparams: CipherParams { iv: Hex(iv) }, ciphertext: Hex(ciphertext), .. } = self.crypto;
        let derived = self.crypto.kdf.derive(password)?;
        if ![zilliqa_mac(&derived, &ciphertext, &iv), ethereum_mac(&derived, &ciphertext)].contains(&self.crypto.mac.0)
        {
            return Err(KeystoreError::WrongPassword);
        }
        let mut secret = Zeroizing::new(ciphertext);
        apply_cipher(&derived, iv, &mut secret);
        let key = AccountKey::from_bytes(*secret).map_err(|_| KeystoreError::Damaged)?;
        // Neither MAC covers the addresses, and Ethereum's does not cover the iv.
        let own = [key.zilliqa_address(), key.ethereum_address()];
        let mut stated = self.stated_address().into_iter().chain(self.ethereum_address);
        if stated.all(|address| own.contains(&address)) { Ok(key) } else { Err(KeystoreError::Damaged) }
    }

    fn stated_address(&self) -> Option<Address> {
        Address::parse_lenient(self.address.as_ref()?).ok()
    }

    /// The Zilliqa and the Ethereum address, if we wrote the file.
    pub(super) fn addresses(&self) -> Option<(Address, Address)> {
        self.stated_address().zip(self.ethereum_address)
    }
}

impl FromStr for Keystore {
    type Err = KeystoreError;

    fn from_str(text: &str) -> Result<Self, KeystoreError> {
        // The parser's message would quote a bare string or number, which may be a key.
        if !text.trim_start().starts_with('{') {
            return Err(KeystoreError::Malformed("expected a JSON object".into()));
        }
        // Case carries no meaning here, and some wallets write `Crypto`.
        let keystore: Self = serde_json::from_str(&text.trim().to_ascii_lowercase())
            .map_err(|error| KeystoreError::Malformed(crate::printable(&error.to_string())))?;
        match (keystore.version, keystore.crypto.cipher.as_str()) {
            (VERSION, CIPHER) => Ok(keystore),
            (VERSION, _) => Err(KeystoreError::Unsupported("aes-128-ctr for cipher")),
            _ => Err(KeystoreError::Unsupported("3 for version")),
        }
    }
}

/// Bytes that are written as hex without a prefix.
#[derive(Debug, Clone)]
struct Hex<T>(T);

impl<T: AsRef<[u8]>> Serialize for Hex<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&const_hex::encode(&self.0))
    }
}

impl<'de, T: TryFrom<Vec<u8>>> Deserialize<'de> for Hex<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = const_hex::decode(String::deserialize(deserializer)?.trim()).map_err(de::Error::custom)?;
        bytes.try_into().map(Self).map_err(|_| de::Error::custom(format_args!("expected {} bytes", size_of::<T>())))
    }
}
