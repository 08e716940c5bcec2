//! Addresses, amounts and keys as people paste them.

use sherd_primitives::{AccountKey, Address, AddressError, Amount, AmountError, KeyError, codec};

const PLAIN: &str = "b463a2b8b55ba6f4d4a1cdcf0317355d0667e29a";
const BECH32: &str = "zil1k3369w94twn0f49peh8sx9e4t5rx0c56q3vm22";

#[test]
fn addresses_sort_as_their_bytes_do() {
    let with = |at, byte| Address(std::array::from_fn(|index| if index == at { byte } else { 0x80 }));
    let addresses: Vec<_> = (0..20).flat_map(|at| [0, 0x7f, 0x80, 0xff].map(|byte| with(at, byte))).collect();
    for (a, b) in addresses.iter().flat_map(|a| addresses.iter().map(move |b| (a, b))) {
        assert_eq!(a.cmp(b), a.0.cmp(&b.0));
    }
}

#[test]
fn every_spelling_names_the_same_address() {
    let address: Address = PLAIN.parse().unwrap();
    let checksum = address.to_zilliqa_checksum();
    for spelling in [PLAIN, BECH32, &address.to_string(), &checksum, &checksum[2..], &address.to_eip55()] {
        for text in [spelling.to_owned(), spelling.to_uppercase(), format!(" \t{spelling}\r\n")] {
            assert_eq!(text.parse(), Ok(address), "{text}");
        }
    }
    assert_eq!(serde_json::to_string(&address).unwrap(), format!("\"0x{PLAIN}\""));
    assert_eq!(codec::encode(&address), address.0);
}

#[test]
fn a_mistyped_address_is_refused() {
    let miscased = PLAIN.replacen('b', "B", 1);
    assert_eq!(miscased.parse::<Address>(), Err(AddressError::Checksum));
    assert_eq!(Address::parse_lenient(&miscased), PLAIN.parse());
    assert_eq!(BECH32.replace('k', "q").parse::<Address>(), Err(AddressError::Bech32));
    let bech32m = bech32::encode::<bech32::Bech32m>(bech32::Hrp::parse("zil").unwrap(), &[1; 20]).unwrap();
    assert_eq!(bech32m.parse::<Address>(), Err(AddressError::Bech32));
    for text in ["", "0x", &PLAIN[1..], &format!("{PLAIN}0"), &format!("0x0x{PLAIN}"), &"é".repeat(20)] {
        assert_eq!(text.parse::<Address>(), Err(AddressError::Malformed), "{text}");
    }
}

#[test]
fn shards_are_contiguous_ranges_of_positions() {
    let mut addresses: Vec<_> = (0..=255).map(|byte| Address([byte; 20])).collect();
    addresses.sort_by_key(Address::position);
    for shards in [1, 2, 3, 8] {
        let mut seen: Vec<_> = addresses.iter().map(|address| address.shard(shards)).collect();
        seen.dedup();
        assert_eq!(seen, (0..shards as u16).collect::<Vec<_>>());
    }
}

#[test]
fn amounts_are_exact_decimals() {
    let largest = "340282366920938463463.374607431768211455";
    for (text, wei) in [("0", 0), ("100", 10_u128.pow(20)), ("0.000000000000000001", 1), (largest, u128::MAX)] {
        assert_eq!(text.parse(), Ok(Amount(wei)));
        assert_eq!(Amount(wei).to_string(), text);
    }
    for text in [".5", " 0.5\n", "00.50000000000000000000000"] {
        assert_eq!(text.parse(), Ok(Amount(5 * 10_u128.pow(17))));
    }
    assert_eq!(serde_json::to_string(&Amount(7)).unwrap(), "\"7\"");
    assert_eq!(serde_json::from_str::<Amount>("\"7\"").unwrap(), Amount(7));
    assert_eq!(codec::decode::<Amount>(&7_u128.to_le_bytes()).unwrap(), Amount(7));
}

#[test]
fn an_amount_that_could_be_misread_is_refused() {
    assert_eq!("1,000".parse::<Amount>(), Err(AmountError::Comma));
    assert_eq!("0.0000000000000000001".parse::<Amount>(), Err(AmountError::TooPrecise));
    assert_eq!("340282366920938463464".parse::<Amount>(), Err(AmountError::TooLarge));
    for text in ["", ".", "-1", "+1", "1e3", "1 000", "1.000.000", "0x10", "١"] {
        assert_eq!(text.parse::<Amount>(), Err(AmountError::Malformed), "{text}");
    }
}

#[test]
fn a_key_is_read_as_pasted_and_never_shown() {
    let digits = "ab".repeat(32);
    let key: AccountKey = format!(" 0X{}\n", digits.to_uppercase()).parse().unwrap();
    assert_eq!(key.to_bytes(), [0xab; 32]);
    assert!(!format!("{key:?}").contains("abab"));
    assert_eq!(digits[1..].parse::<AccountKey>().unwrap_err(), KeyError::Malformed);
    assert_eq!(AccountKey::from_bytes([0; 32]).unwrap_err(), KeyError::OutOfRange);
    assert_eq!(AccountKey::from_bytes([0xff; 32]).unwrap_err(), KeyError::OutOfRange);
}
