//! Transfers that ethers and viem signed.

use alloy_consensus::TxEip2930;
use alloy_consensus::transaction::RlpEcdsaEncodableTx;
use alloy_eips::eip2930::AccessListItem;
use alloy_primitives::{Signature, TxKind};
use sherd_primitives::{
    AccountKey, Address, Amount, EthereumPrice, Form, NoRoute, Refusal, Route, RulesVersion, Signed, Transfer,
};

use crate::{RULES, assert_travels, hex, number, section, text};

const VECTORS: &str = include_str!("../../../vectors/ethereum.json");

#[test]
fn keys_give_the_addresses_that_clients_show() {
    for entry in section(VECTORS, "accounts") {
        let key: AccountKey = text(&entry, "private_key").parse().unwrap();
        assert_eq!(key.ethereum_address().to_eip55(), text(&entry, "address"));
        assert_eq!(key.zilliqa_address().to_zilliqa_checksum(), text(&entry, "zilliqa_address_of_same_key"));
    }
}

#[test]
fn transfers_of_all_three_types_are_admitted_with_their_fields() {
    for entry in section(VECTORS, "transfers") {
        let transfer = Transfer::from_ethereum(&hex(&entry, "raw"), &RULES).unwrap();
        assert_eq!(transfer.id().to_string(), text(&entry, "hash"));
        assert_eq!(transfer.sender().to_eip55(), text(&entry, "sender"));
        assert_eq!(transfer.recipient().to_eip55(), text(&entry, "to"));
        assert_eq!(transfer.amount().0, number(&entry, "value"));
        assert_eq!(u128::from(transfer.nonce()), number(&entry, "nonce"));

        let details = transfer.details();
        let Signed::Ethereum(signed) = details.signed else { panic!("{details:?}") };
        assert_eq!(details.signature[..], [hex(&entry, "r"), hex(&entry, "s")].concat());
        assert_eq!((signed.kind.into(), signed.v), (number(&entry, "type"), number(&entry, "v")));
        assert_eq!(signed.raw, hex(&entry, "raw"));
        assert_eq!(signed.access_list.map(|list| list.len()), entry["access_list"].as_array().map(Vec::len));

        // Every vector's gas limit is exactly what it uses.
        let gas = number(&entry, "gas_limit");
        let (max_price, price) = match signed.tip {
            Some(tip) => (number(&entry, "max_fee_per_gas"), RULES.min_ethereum_price.0 + tip.0),
            None => (number(&entry, "gas_price"), number(&entry, "gas_price")),
        };
        assert_eq!((details.gas.max_price.0, details.gas.price.0), (max_price, price));
        assert_eq!(transfer.cost().0, transfer.amount().0 + gas * price);
        assert_eq!(transfer.upfront().0, transfer.amount().0 + gas * max_price);
        assert_travels(&transfer);
    }
}

#[test]
fn we_sign_the_bytes_that_ethers_signs() {
    let accounts = section(VECTORS, "accounts");
    for entry in section(VECTORS, "transfers") {
        let amount = |field| Amount(number(&entry, field));
        let price = match number(&entry, "type") {
            0 => EthereumPrice::Legacy(amount("gas_price")),
            2 => EthereumPrice::Eip1559 { max_fee: amount("max_fee_per_gas"), tip: amount("max_priority_fee_per_gas") },
            _ => continue,
        };
        let account = accounts.iter().find(|account| account["address"] == entry["sender"]).unwrap();
        let key: AccountKey = text(account, "private_key").parse().unwrap();
        let (to, nonce) = (text(&entry, "to").parse().unwrap(), number(&entry, "nonce") as u64);
        assert_eq!(key.sign_ethereum(to, amount("value"), nonce, price, 33_677), hex(&entry, "raw"));
    }
}

#[test]
fn what_can_never_apply_here_is_refused_by_name_and_the_rest_are_calls() {
    for entry in ["signed_but_not_plain_transfers", "malformed"].into_iter().flat_map(|name| section(VECTORS, name)) {
        let checked = Transfer::from_ethereum(&hex(&entry, "raw"), &RULES);
        let expected = match text(&entry, "name") {
            "legacy without a chain id" => Refusal::Unprotected,
            "signed for 909 instead of 33677" => Refusal::WrongChain { signed: 909, expected: 33_677 },
            "contract creation" | "call data set" => {
                let routes =
                    [RulesVersion::V1, RulesVersion::V2].map(|it| checked.as_ref().unwrap().route(it, |_| false));
                assert_eq!(routes, [Err(NoRoute::NoContracts), Ok(Route::Call)]);
                continue;
            }
            "value 2^256-1" => Refusal::Overflow,
            "gas limit 20999" => Refusal::GasLimitTooLow { limit: 20_999, needed: 21_000 },
            "high s with parity flipped (EIP-2)" => Refusal::BadSignature,
            _ => Refusal::Malformed,
        };
        assert_eq!(checked, Err(expected), "{}", entry["name"]);
    }
}

#[test]
fn terms_outside_the_rules_are_refused_by_name() {
    let key = AccountKey::from_bytes([1; 32]).unwrap();
    let minimum = RULES.min_ethereum_price;
    let check = |amount, nonce, max_fee, tip| {
        let price = EthereumPrice::Eip1559 { max_fee, tip };
        Transfer::from_ethereum(&key.sign_ethereum(Address([2; 20]), amount, nonce, price, 33_677), &RULES)
    };
    let (zero, offered) = (Amount::ZERO, Amount(minimum.0 - 1));
    assert_eq!(check(zero, 0, offered, zero), Err(Refusal::PriceTooLow { offered, minimum }));
    assert_eq!(check(zero, 0, minimum, Amount(minimum.0 + 1)), Err(Refusal::TipAboveMaxFee));
    assert_eq!(check(zero, u64::MAX, minimum, zero), Err(Refusal::NonceTooHigh));
    assert_eq!(check(Amount(u128::MAX), 0, minimum, zero), Err(Refusal::Overflow));
    assert_eq!(check(zero, 0, minimum, minimum).unwrap().fee().0, 21_000 * minimum.0, "the maximum fee caps the tip");
    assert_eq!(Transfer::from_ethereum(&[3, 0xc0], &RULES), Err(Refusal::UnsupportedType(3)));
    assert_eq!(Transfer::from_ethereum(&[], &RULES), Err(Refusal::Malformed));
}

#[test]
fn an_access_list_too_long_to_travel_is_refused_at_entry() {
    let entry = AccessListItem { storage_keys: vec![Default::default(); 2_000], ..Default::default() };
    let transaction = TxEip2930 {
        chain_id: 33_677,
        gas_price: RULES.min_ethereum_price.0,
        gas_limit: 4_000_000,
        to: TxKind::Call([2; 20].into()),
        access_list: vec![entry].into(),
        ..Default::default()
    };
    let mut raw = Vec::new();
    transaction.eip2718_encode(&Signature::test_signature(), &mut raw);
    assert!(matches!(Transfer::from_ethereum(&raw, &RULES), Err(Refusal::TooLarge { .. })));
}

#[test]
fn gas_shown_through_the_other_api_comes_to_nearly_the_same_fee() {
    let key = AccountKey::from_bytes([1; 32]).unwrap();
    for (form, api) in [(Form::Zilliqa, Form::Ethereum), (Form::Ethereum, Form::Zilliqa)] {
        let transfer = key.pay(form, Address([2; 20]), Amount::ZERO, 0, &RULES).unwrap();
        let gas = transfer.details().gas_in(api);
        assert_eq!((gas.limit, gas.used), (api.gas(), api.gas()));
        assert!(transfer.fee().0 - gas.price.0 * u128::from(gas.used) < gas.used.into());
    }
}
