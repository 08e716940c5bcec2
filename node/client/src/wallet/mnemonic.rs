//! Keys from BIP-39 recovery phrases. No message repeats a word.

use bip32::{DerivationPath, XPrv};
use bip39::Mnemonic;
use sherd_primitives::AccountKey;
use zeroize::Zeroizing;

/// Which kind of wallet the phrase comes from. Each finds different keys in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Derivation {
    /// Zilliqa's software wallets.
    Zilliqa,
    /// Zilliqa's application for Ledger devices.
    Ledger,
    /// MetaMask and its like.
    Ethereum,
}

impl Derivation {
    /// The BIP-32 path of an account.
    pub fn path(self, index: u32) -> String {
        match self {
            Self::Zilliqa => format!("m/44'/313'/0'/0/{index}"),
            Self::Ledger => format!("m/44'/313'/{index}'/0'/0'"),
            Self::Ethereum => format!("m/44'/60'/0'/0/{index}"),
        }
    }
}

/// A phrase that gives no key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MnemonicError {
    /// With the count.
    #[error("a recovery phrase has 12, 15, 18, 21 or 24 words, and this has {0}")]
    WordCount(usize),
    /// With its place, from 1.
    #[error("word {0} of the recovery phrase is not in the English word list: check its spelling")]
    UnknownWord(usize),
    /// All words are known.
    #[error("the recovery phrase fails its checksum: a word is wrong or out of order")]
    Checksum,
    /// Past what BIP-32 can number.
    #[error("the account index must be below 2147483648")]
    Index,
}

/// Derives account `index`. The words may be in any case, numbered, and parted by spaces, lines or commas.
pub fn key_from_mnemonic(
    phrase: &str,
    passphrase: &str,
    derivation: Derivation,
    index: u32,
) -> Result<AccountKey, MnemonicError> {
    let words = Zeroizing::new(phrase.to_lowercase().replace(|c: char| !c.is_alphabetic(), " "));
    let mnemonic = Mnemonic::parse(words.as_str()).map_err(|error| match error {
        bip39::Error::BadWordCount(count) => MnemonicError::WordCount(count),
        bip39::Error::UnknownWord(at) => MnemonicError::UnknownWord(at + 1),
        _ => MnemonicError::Checksum,
    })?;
    let path: DerivationPath = derivation.path(index).parse().map_err(|_| MnemonicError::Index)?;
    let seed = Zeroizing::new(mnemonic.to_seed(passphrase));
    let derived = XPrv::derive_from_path(&*seed, &path).expect("a step fails for one seed in 2^127");
    Ok(AccountKey::from_bytes(derived.to_bytes()).expect("BIP-32 derives keys of this curve"))
}
