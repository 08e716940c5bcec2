//! Version 3 keystores. Zilliqa's and Ethereum's differ only in their MAC, so we read and write both.
//!
//! A file states its own cost, so the cost is bounded before any of it is paid.

use std::str::FromStr;

use aes::Aes128;
use aes::cipher::BlockModeDecrypt;
use aes::cipher::block_padding::Pkcs7;
use alloy_primitives::keccak256;
use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use sha2::Sha256;
use sherd_primitives::{AccountKey, Address};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

const VERSION: u32 = 3;
const CIPHER: &str = "aes-128-ctr";
/// Early Ethereum wallets wrote this one.
const OLD_CIPHER: &str = "aes-128-cbc";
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
    #[serde(skip_serializing_if = "Option::is_none")]
    ethereum_address: Option<Address>,
    crypto: Sealed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Sealed {
    cipher: String,
    cipherparams: CipherParams,
    ciphertext: Hex<Vec<u8>>,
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
            Self::Scrypt { salt, n, r, p, dklen: 32.. } => {
                let work = u128::from(*n) * u128::from(*r) * u128::from(*p);
                let sane = *n > 1 && n.is_power_of_two() && work <= MAX_SCRYPT_WORK;
                let params = sane.then(|| scrypt::Params::new(n.ilog2() as u8, *r, *p).ok()).flatten();
                let params = params.ok_or(KeystoreError::Unsupported("a power of two for n, and n·r·p up to 2^23"))?;
                scrypt::scrypt(password.as_bytes(), &salt.0, &params, &mut *derived).expect("scrypt gives 32 bytes");
            }
            Self::Pbkdf2 { prf: Some(prf), .. } if prf != PRF => {
                return Err(KeystoreError::Unsupported("hmac-sha256 for prf"));
            }
            Self::Pbkdf2 { salt, c: rounds @ 1..=MAX_PBKDF2_ROUNDS, dklen: 32.., .. } => {
                pbkdf2::pbkdf2_hmac::<Sha256>(password.as_bytes(), &salt.0, *rounds, &mut *derived);
            }
            Self::Pbkdf2 { dklen: 32.., .. } => return Err(KeystoreError::Unsupported("1 to 10,000,000 for c")),
            _ => return Err(KeystoreError::Unsupported("at least 32 for dklen")),
        }
        Ok(derived)
    }
}

fn apply_cipher(derived: &[u8; 32], iv: [u8; 16], bytes: &mut [u8]) {
    let key: &[u8; 16] = derived.first_chunk().expect("half of the derived key");
    ctr::Ctr128BE::<Aes128>::new(key.into(), &iv.into()).apply_keystream(bytes);
}

/// Decrypts whole blocks, and strips their PKCS #7 padding.
fn decrypt_cbc(derived: &[u8; 32], iv: [u8; 16], bytes: &mut Vec<u8>) -> Option<()> {
    let key: &[u8; 16] = derived.first_chunk()?;
    let plain = cbc::Decryptor::<Aes128>::new(key.into(), &iv.into()).decrypt_padded::<Pkcs7>(bytes).ok()?.len();
    bytes.truncate(plain);
    Some(())
}

fn zilliqa_mac(derived: &[u8; 32], ciphertext: &[u8], iv: &[u8; 16]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(derived).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(&derived[16..]).chain_update(ciphertext).chain_update(iv).chain_update(CIPHER);
    mac.finalize().into_bytes().into()
}

fn ethereum_mac(derived: &[u8; 32], ciphertext: &[u8]) -> [u8; 32] {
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
        let address = key.zilliqa_address().to_zilliqa_checksum();
        Self { ethereum_address: Some(key.ethereum_address()), ..Self::seal(key, password, address, zilliqa_mac) }
    }

    /// Encrypts a key so that geth, `cast` and ethers can open it.
    pub fn encrypt_for_ethereum(key: &AccountKey, password: &str) -> Self {
        let address = key.ethereum_address().to_plain();
        Self::seal(key, password, address, |derived, ciphertext, _| ethereum_mac(derived, ciphertext))
    }

    /// Whether ethers, which normalises a password to NFKC, reads this one as other wallets do.
    pub fn is_portable_password(password: &str) -> bool {
        unicode_normalization::is_nfkc(password)
    }

    fn seal(
        key: &AccountKey,
        password: &str,
        address: String,
        mac: impl Fn(&[u8; 32], &[u8], &[u8; 16]) -> [u8; 32],
    ) -> Self {
        let kdf = Kdf::Scrypt { salt: Hex(random::<32>().into()), n: SCRYPT_N, r: 8, p: 1, dklen: 32 };
        let derived = kdf.derive(password).expect("our own settings are supported");
        let (iv, mut ciphertext) = (random(), key.to_bytes());
        apply_cipher(&derived, iv, &mut ciphertext);
        let crypto = Sealed {
            cipher: CIPHER.into(),
            cipherparams: CipherParams { iv: Hex(iv) },
            ciphertext: Hex(ciphertext.into()),
            kdf,
            mac: Hex(mac(&derived, &ciphertext, &iv)),
        };
        Self {
            version: VERSION,
            id: uuid::Uuid::new_v4().to_string(),
            address: Some(address),
            ethereum_address: None,
            crypto,
        }
    }

    /// Opens a keystore of either kind.
    pub fn decrypt(&self, password: &str) -> Result<AccountKey, KeystoreError> {
        match self.decrypt_exactly(password) {
            Err(KeystoreError::WrongPassword) if !Self::is_portable_password(password) => {
                self.decrypt_exactly(&Zeroizing::new(password.nfkc().collect::<String>()))
            }
            outcome => outcome,
        }
    }

    fn decrypt_exactly(&self, password: &str) -> Result<AccountKey, KeystoreError> {
        let Sealed { cipher, cipherparams: CipherParams { iv: Hex(iv) }, ciphertext: Hex(ciphertext), kdf, mac } =
            &self.crypto;
        let derived = kdf.derive(password)?;
        if ![zilliqa_mac(&derived, ciphertext, iv), ethereum_mac(&derived, ciphertext)].contains(&mac.0) {
            return Err(KeystoreError::WrongPassword);
        }
        let mut plain = Zeroizing::new(ciphertext.clone());
        if cipher == OLD_CIPHER {
            decrypt_cbc(&derived, *iv, &mut plain).ok_or(KeystoreError::Damaged)?;
        } else {
            apply_cipher(&derived, *iv, &mut plain);
        }
        // Early geth left out a key's leading zeros.
        let zeros = 32_usize.checked_sub(plain.len()).ok_or(KeystoreError::Unsupported("a key of up to 32 bytes"))?;
        let mut secret = Zeroizing::new([0; 32]);
        secret[zeros..].copy_from_slice(&plain);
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
        let malformed = |error: serde_json::Error| KeystoreError::Malformed(crate::printable(&error.to_string()));
        let json: Value = serde_json::from_str(&text.trim().to_ascii_lowercase()).map_err(malformed)?;
        // What sets the layout comes first, or a sound file of another kind would be called malformed.
        let is_other = |field: &Value, known: &[Value]| !field.is_null() && !known.contains(field);
        let needed = if json.get("encseed").is_some() {
            "3 for version, and this is a presale wallet, which `geth wallet import` converts"
        } else if is_other(&json["version"], &[VERSION.into()]) {
            "3 for version"
        } else if is_other(&json["crypto"]["cipher"], &[CIPHER.into(), OLD_CIPHER.into()]) {
            "aes-128-ctr or aes-128-cbc for cipher"
        } else if is_other(&json["crypto"]["kdf"], &["scrypt".into(), "pbkdf2".into()]) {
            "scrypt or pbkdf2 for kdf"
        } else {
            return serde_json::from_value(json).map_err(malformed);
        };
        Err(KeystoreError::Unsupported(needed))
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
