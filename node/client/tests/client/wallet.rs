//! Keystores, recovery phrases and the wallet folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use sherd_client::{
    Derivation, Keystore, KeystoreError, MnemonicError, WalletError, WalletName, Wallets, key_from_mnemonic,
};
use sherd_files::read_secret;
use sherd_primitives::AccountKey;

/// Written by ethers 6 for a made-up key.
const ETHERS_KEYSTORE: &str = include_str!("ethers_keystore.json");
const ETHERS_ADDRESS: &str = "0xd4aDF49D73A1Ab68A14FfC50C562f5DCCad0F47F";
const PASSWORD: &str = "correct shard battery";

fn vectors() -> Value {
    serde_json::from_str(include_str!("../../../../vectors/zilliqa.json")).unwrap()
}

fn key_bytes(entry: &Value) -> [u8; 32] {
    entry["private_key"].as_str().unwrap().parse::<AccountKey>().unwrap().to_bytes()
}

fn open(text: &str, password: &str) -> Result<AccountKey, KeystoreError> {
    text.parse::<Keystore>()?.decrypt(password)
}

#[test]
fn zilliqa_keystores_open_with_their_password_only() {
    let vectors = vectors();
    for entry in vectors["keystores"].as_array().unwrap() {
        let text = entry["keystore"].to_string();
        let account = &vectors["accounts"][entry["account"].as_u64().unwrap() as usize];
        assert_eq!(open(&text, entry["password"].as_str().unwrap()).unwrap().to_bytes(), key_bytes(account));
        assert_eq!(open(&text, "wrong").unwrap_err(), KeystoreError::WrongPassword);
    }
}

#[test]
fn an_ethereum_keystore_opens_however_it_was_saved() {
    let utf16 = format!("\u{feff}{ETHERS_KEYSTORE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 5] = [
        ETHERS_KEYSTORE.into(),
        format!("\u{feff}\n {}", ETHERS_KEYSTORE.replace('\n', "\r\n")).into(),
        ETHERS_KEYSTORE.to_uppercase().into(),
        ETHERS_KEYSTORE.replace("\"d4", "\"0xd4").into(),
        utf16,
    ];
    for file in files {
        let key = open(&read_secret(&file[..]).unwrap(), PASSWORD).unwrap();
        assert_eq!(key.ethereum_address().to_eip55(), ETHERS_ADDRESS);
    }
}

#[test]
fn keystores_with_an_old_cipher_a_short_key_or_a_normalised_password_open() {
    // Written with Node's crypto module and ethers 6, for made-up keys.
    let entries: Vec<Value> = serde_json::from_str(include_str!("other_keystores.json")).unwrap();
    assert_eq!(entries.len(), 4);
    for entry in entries {
        let text = entry["keystore"].to_string();
        assert_eq!(open(&text, entry["password"].as_str().unwrap()).unwrap().to_bytes(), key_bytes(&entry));
        assert_eq!(open(&text, "wrong²").unwrap_err(), KeystoreError::WrongPassword);
    }
}

#[test]
fn damage_that_the_mac_misses_never_gives_another_key() {
    assert_eq!(open(&ETHERS_KEYSTORE.replace("18db", "18dc"), PASSWORD).unwrap_err(), KeystoreError::Damaged);
}

#[test]
fn a_keystore_that_asks_for_too_much_or_makes_no_sense_is_refused_at_once() {
    let pbkdf2 = vectors()["keystores"][1]["keystore"].to_string();
    let files = [
        ETHERS_KEYSTORE.replace("1024", "1099511627776"),
        ETHERS_KEYSTORE.replace("1024", "1000"),
        ETHERS_KEYSTORE.replace("\"r\": 8", "\"r\": 0"),
        ETHERS_KEYSTORE.replace("\"p\": 1", "\"p\": 4294967295"),
        ETHERS_KEYSTORE.replace("\"dklen\": 32", "\"dklen\": 16"),
        ETHERS_KEYSTORE.replace("ctr", "gcm"),
        ETHERS_KEYSTORE.replace("scrypt", "argon2"),
        r#"{"version": "1", "Crypto": {}}"#.into(),
        r#"{"encseed": "00", "ethaddr": "00"}"#.into(),
        pbkdf2.replace("262144", "4000000000"),
    ];
    for file in files {
        assert!(matches!(open(&file, PASSWORD), Err(KeystoreError::Unsupported(_))), "{file}");
    }
    assert!(read_secret(std::io::repeat(b' ')).is_err());
    assert!(!open("\"abababab\"", PASSWORD).unwrap_err().to_string().contains("abab"));
}

#[test]
fn a_phrase_gives_the_keys_that_each_kind_of_wallet_shows() {
    let mnemonic = &vectors()["mnemonic"];
    let phrase = mnemonic["phrase"].as_str().unwrap();
    let numbered: String = phrase.split(' ').zip(1..).map(|(word, at)| format!("{at}. {word},\r\n")).collect();
    let (zilliqa, ledger) = (Derivation::Zilliqa, Derivation::Ledger);
    let accounts = [(zilliqa, 0), (zilliqa, 1), (zilliqa, 7), (ledger, 0), (ledger, 1)];
    for (entry, (derivation, index)) in mnemonic["derived"].as_array().unwrap().iter().zip(accounts) {
        assert_eq!(entry["path"], derivation.path(index));
        for phrase in [phrase, &numbered.to_uppercase()] {
            assert_eq!(key_from_mnemonic(phrase, "", derivation, index).unwrap().to_bytes(), key_bytes(entry));
        }
    }
    // These two are what ethers 6 derives.
    let ethereum = |passphrase, index| key_from_mnemonic(phrase, passphrase, Derivation::Ethereum, index).unwrap();
    assert_eq!(ethereum("", 3).ethereum_address().to_eip55(), "0x9c43F38a4c020869B1997075A0aE1aa3f11a40d6");
    assert_eq!(ethereum("extra", 0).ethereum_address().to_eip55(), "0xC3249FC8902c328F4828DB96879Cf0A4f41E7E0f");
}

#[test]
fn a_wrong_phrase_is_refused_with_its_cause() {
    let phrase = vectors()["mnemonic"]["phrase"].as_str().unwrap().to_owned();
    let error = |phrase: &str, index| key_from_mnemonic(phrase, "", Derivation::Zilliqa, index).unwrap_err();
    assert_eq!(error(&phrase.replace("snow", ""), 0), MnemonicError::WordCount(11));
    assert_eq!(error(&phrase.replace("paddle", "padle"), 0), MnemonicError::UnknownWord(3));
    assert_eq!(error(&phrase.replace("snow melody", "melody snow"), 0), MnemonicError::Checksum);
    assert_eq!(error(&phrase, 1 << 31), MnemonicError::Index);
}

#[test]
fn a_wallet_is_private_listed_without_its_password_and_never_overwritten() {
    let home = tempfile::tempdir().unwrap();
    let wallets = Wallets::new(home.path().join("wallets"));
    assert!(wallets.list().unwrap().is_empty());

    let (name, key) = ("savings".parse().unwrap(), AccountKey::random());
    let path = wallets.add(&name, &key, PASSWORD).unwrap().path;
    for private in [&path, wallets.folder()] {
        assert_eq!(fs::metadata(private).unwrap().permissions().mode() & 0o077, 0);
    }
    let again = wallets.add(&"Savings".parse().unwrap(), &AccountKey::random(), PASSWORD);
    assert!(matches!(again, Err(WalletError::Exists(_))));
    assert_eq!(fs::read_dir(wallets.folder()).unwrap().count(), 1);

    fs::write(wallets.folder().join("copied.json"), ETHERS_KEYSTORE).unwrap();
    let listed = wallets.list().unwrap();
    let [Err(WalletError::Foreign(_)), Ok(wallet)] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!((wallet.zilliqa_address, wallet.ethereum_address), (key.zilliqa_address(), key.ethereum_address()));
    assert_eq!(wallet.unlock(PASSWORD).unwrap().to_bytes(), key.to_bytes());
}

#[test]
fn a_name_cannot_leave_the_folder_or_be_a_key() {
    for name in ["", ".", "..", "../a", "a/b", "/a", "a\\b", "-a", "a\0", "a\u{1b}[2J", &"ab".repeat(32)] {
        assert!(name.parse::<WalletName>().is_err(), "{name:?}");
    }
}
