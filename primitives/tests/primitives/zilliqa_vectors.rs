//! Transfers that zilliqa-js and pyzil signed.

use serde_json::Value;
use sherd_primitives::{AccountKey, Address, Amount, Form, Refusal, Signed, Transfer, ZilliqaTransfer};

use crate::{RULES, assert_travels, hex, number, section, text};

const VECTORS: &str = include_str!("../../../vectors/zilliqa.json");

fn parameter(entry: &Value) -> Value {
    serde_json::from_str::<Value>(text(entry, "request_body")).unwrap()["params"][0].take()
}

fn request(entry: &Value) -> ZilliqaTransfer {
    serde_json::from_str(&parameter(entry).to_string()).unwrap()
}

/// The ledger holds 128 bits of wei, so a request for that many Qa is well signed but can never be paid.
fn refusal(name: &str) -> Option<Refusal> {
    Some(match name {
        "amount 2^128-1, nonce 2^31" | "largest gas price and gas limit" => Refusal::Overflow,
        "another chain id (1)" => Refusal::WrongChain { signed: 1, expected: 909 },
        "format version 2" => Refusal::UnsupportedVersion(2),
        "recipient is the zero address" => Refusal::ZeroRecipient,
        "gas limit 49" => Refusal::GasLimitTooLow { limit: 49, needed: 50 },
        "gas limit 0" => Refusal::GasLimitTooLow { limit: 0, needed: 50 },
        "client's default gas limit of 1, which Zilliqa refuses" => Refusal::GasLimitTooLow { limit: 1, needed: 50 },
        "data field set" => Refusal::ContractCall,
        _ => return None,
    })
}

#[test]
fn keys_give_the_addresses_that_clients_show() {
    for entry in section(VECTORS, "accounts") {
        let key: AccountKey = text(&entry, "private_key").parse().unwrap();
        let address = key.zilliqa_address();
        assert_eq!(address.to_plain(), text(&entry, "address_hex"));
        assert_eq!(address.to_zilliqa_checksum(), text(&entry, "address_checksum"));
        assert_eq!(address.to_bech32(), text(&entry, "address_bech32"));
        assert_eq!(key.ethereum_address().to_eip55(), text(&entry, "ethereum_address_of_same_key"));
        let paid = key.pay(Form::Zilliqa, address, Amount::ZERO, 0, &RULES).unwrap();
        assert_eq!(paid.details().public_key[..], hex(&entry, "public_key"));
    }
}

#[test]
fn well_signed_requests_verify_and_are_admitted_or_refused_by_name() {
    let accounts = section(VECTORS, "accounts");
    for entry in ["transfers", "pyzil_transfers", "signed_but_refused"].into_iter().flat_map(|s| section(VECTORS, s)) {
        let (name, request) = (text(&entry, "name"), request(&entry));
        assert_eq!(request.signed_bytes(), hex(&entry, "signed_bytes"), "{name}");
        assert_eq!(request.id().0[..], hex(&entry, "id"), "{name}");

        let checked = Transfer::from_zilliqa(&request, &RULES);
        assert_eq!(checked.clone().err(), refusal(name), "{name}");
        let Ok(transfer) = checked else { continue };
        assert_eq!(transfer.id(), request.id());
        assert_eq!(transfer.sender().to_plain(), text(&accounts[number(&entry, "sender") as usize], "address_hex"));
        assert_eq!(transfer.recipient().to_plain(), text(&entry, "to"));
        assert_eq!(transfer.amount().to_exact_qa(), Some(number(&entry, "amount")));
        assert_eq!(u128::from(transfer.nonce()) + 1, number(&entry, "nonce"));
        assert_eq!(transfer.fee().to_string(), "0.1");
        assert_eq!(transfer.details().signed, Signed::Zilliqa(request));
        assert_travels(&transfer);
    }
}

#[test]
fn a_request_that_differs_from_what_was_signed_is_refused() {
    for entry in section(VECTORS, "mismatched_request") {
        assert_eq!(Transfer::from_zilliqa(&request(&entry), &RULES), Err(Refusal::BadSignature));
        assert!(Transfer::from_zilliqa(&ZilliqaTransfer { nonce: 5, ..request(&entry) }, &RULES).is_ok());
    }
}

#[test]
fn invalid_signatures_are_refused() {
    let first = request(&section(VECTORS, "transfers")[0]);
    for entry in section(VECTORS, "invalid_signatures") {
        let altered = ZilliqaTransfer {
            public_key: hex(&entry, "public_key").try_into().unwrap(),
            signature: hex(&entry, "signature").try_into().unwrap(),
            gas_limit: hex(&entry, "message").pop().unwrap().into(),
            ..first.clone()
        };
        assert_ne!(altered, first);
        assert_eq!(Transfer::from_zilliqa(&altered, &RULES), Err(Refusal::BadSignature), "{}", entry["name"]);
    }
}

#[test]
fn we_write_the_request_that_zilliqa_js_writes() {
    let entry = &section(VECTORS, "transfers")[0];
    let theirs = request(entry);
    assert_eq!(serde_json::to_value(&theirs).unwrap(), parameter(entry));

    let key: AccountKey = text(&section(VECTORS, "accounts")[0], "private_key").parse().unwrap();
    let sign = || key.sign_zilliqa(theirs.to, Amount::coins(1), 0, RULES.min_zilliqa_price, 909).unwrap();
    assert_eq!(sign().id(), theirs.id());
    assert!(Transfer::from_zilliqa(&sign(), &RULES).is_ok());
    assert_eq!(sign(), sign());
}

#[test]
fn a_bad_field_of_a_request_is_named() {
    let cases = [("amount", "1.5"), ("gasLimit", "18446744073709551616"), ("pubKey", "02"), ("toAddr", "0x12")];
    for (field, value) in cases {
        let mut parameter = parameter(&section(VECTORS, "transfers")[0]);
        parameter[field] = value.into();
        assert!(serde_json::from_value::<ZilliqaTransfer>(parameter).unwrap_err().to_string().starts_with(field));
    }
}

#[test]
fn terms_outside_the_rules_are_refused_by_name() {
    let key = AccountKey::from_bytes([1; 32]).unwrap();
    let (to, minimum) = (Address([2; 20]), RULES.min_zilliqa_price);
    let good = key.sign_zilliqa(to, Amount::ZERO, 0, minimum, 909).unwrap();
    let refusal = |transfer| Transfer::from_zilliqa(&transfer, &RULES).unwrap_err();
    assert_eq!(refusal(ZilliqaTransfer { nonce: 0, ..good.clone() }), Refusal::ZeroNonce);
    assert_eq!(refusal(ZilliqaTransfer { code: "x".into(), ..good.clone() }), Refusal::ContractCreation);
    let offered = Amount::from_qa(1_999_999_999).unwrap();
    assert_eq!(
        refusal(ZilliqaTransfer { gas_price_qa: offered.to_qa(), ..good }),
        Refusal::PriceTooLow { offered, minimum }
    );
    assert_eq!(key.pay(Form::Zilliqa, to, Amount(1), 0, &RULES), Err(Refusal::FractionOfQa));
    assert_eq!(key.pay(Form::Zilliqa, to, Amount::ZERO, u64::MAX, &RULES), Err(Refusal::NonceTooHigh));
}
