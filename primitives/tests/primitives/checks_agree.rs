//! The batch check accepts exactly the bytes that the single check produces (S5), whatever is done to them.

use std::ops::Range;

use alloy_consensus::TxEnvelope;
use alloy_eips::{Decodable2718, Encodable2718};
use alloy_primitives::Signature;
use bytes::Bytes;
use k256::elliptic_curve::PrimeField;
use k256::elliptic_curve::point::AffineCoordinates;
use k256::{AffinePoint, FieldBytes, Scalar};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_primitives::{AccountKey, Address, Amount, EthereumPrice, Form, Refusal, Signed, Transfer};

use crate::{RULES, hex, section};

// Where things lie in the hinted encoding. The last two are in Zilliqa's body only.
const KEY_X: Range<usize> = 1..33;
const KEY_Y: Range<usize> = 33..65;
const NONCE_Y: Range<usize> = 65..97;
const BODY: usize = 97;
const NONCE_X: Range<usize> = 97..129;
const S: Range<usize> = 129..161;

/// Transfers of every kind from a few senders, so that keys repeat within and across forms.
fn honest(rng: &mut ChaCha8Rng, count: usize) -> Vec<Transfer> {
    let keys: Vec<_> = (0..=count / 3).map(|_| AccountKey::from_bytes(rng.random()).unwrap()).collect();
    let transfer = |_| {
        let key = &keys[rng.random_range(0..keys.len())];
        let (to, amount, nonce) =
            (Address(rng.random()), Amount::coins(rng.random_range(0..999)), rng.random_range(0..999));
        let price = EthereumPrice::Eip1559 { max_fee: Amount(1 << 50), tip: Amount(7) };
        match rng.random_range(0..4) {
            0 => Transfer::from_ethereum(&key.sign_ethereum(to, amount, nonce, price, RULES.eth_chain_id()), &RULES),
            1 => key.pay(Form::Ethereum, to, amount, nonce, &RULES),
            _ => key.pay(Form::Zilliqa, to, amount, nonce, &RULES),
        }
    };
    (0..count).map(transfer).collect::<Result<_, _>>().unwrap()
}

fn encodings(transfers: &[Transfer]) -> Vec<Bytes> {
    transfers.iter().map(|transfer| transfer.bytes().clone()).collect()
}

/// Whether an entry node, given the signed transfer within `bytes`, would accept it and produce exactly `bytes`.
fn single_check_yields(bytes: &Bytes) -> bool {
    let Ok(unchecked) = Transfer::read(bytes.clone(), &RULES) else { return false };
    let checked = match unchecked.details().signed {
        Signed::Zilliqa(signed) => Transfer::from_zilliqa(&signed, &RULES),
        Signed::Ethereum(signed) => Transfer::from_ethereum(&signed.raw, &RULES),
    };
    checked.is_ok_and(|checked| checked.bytes() == bytes)
}

fn field(bytes: &[u8], at: Range<usize>) -> FieldBytes {
    bytes[at].try_into().unwrap()
}

fn negate_point(bytes: &mut [u8], x: FieldBytes, y: Range<usize>) {
    let point = AffinePoint::from_coordinates(&x, &field(bytes, y.clone())).unwrap();
    bytes[y].copy_from_slice(&(-point).y());
}

fn negate_nonce_point(transfer: &Transfer, bytes: &mut [u8]) {
    let x = match transfer.form() {
        Form::Zilliqa => field(bytes, NONCE_X),
        Form::Ethereum => field(&transfer.details().signature, 0..32),
    };
    negate_point(bytes, x, NONCE_Y);
}

fn with_signature(bytes: &[u8], change: impl FnOnce(Signature) -> Signature) -> Vec<u8> {
    let envelope = TxEnvelope::decode_2718_exact(&bytes[BODY..]).unwrap();
    let signature = change(*envelope.signature());
    [&bytes[..BODY], &TxEnvelope::from((envelope.into_typed_transaction(), signature)).encoded_2718()].concat()
}

fn add_to_s(transfer: &Transfer, change: Scalar) -> Bytes {
    let mut bytes = transfer.bytes().to_vec();
    let s = Scalar::from_repr(field(&bytes, S)).unwrap() + change;
    bytes[S].copy_from_slice(&s.to_bytes());
    bytes.into()
}

fn mutate(rng: &mut ChaCha8Rng, bytes: &mut Vec<u8>) {
    let at = rng.random_range(0..bytes.len());
    match rng.random_range(0..8) {
        0 => bytes.truncate(at.max(1)),
        1 => bytes.insert(at, [0, 0x80, 0x81, 0xb8, 0xc0][rng.random_range(0..5)]),
        2 => bytes.push(rng.random()),
        3 => bytes[at..].iter_mut().take(32).for_each(|byte| *byte = 0xff),
        4 => bytes[at] = rng.random(),
        _ => bytes[at] ^= 1 << rng.random_range(0..8),
    }
}

/// Changes a transfer, mostly in ways that keep its points on the curve, and sometimes not at all.
fn doctor(rng: &mut ChaCha8Rng, transfer: &Transfer, other: &Transfer) -> Bytes {
    let mut bytes = transfer.bytes().to_vec();
    let mut borrow = |at: Range<usize>| bytes[at.clone()].copy_from_slice(&other.bytes()[at]);
    match (rng.random_range(0..9), transfer.form()) {
        (0, _) => {}
        (1, _) => borrow(KEY_X.start..KEY_Y.end),
        (2, _) => borrow(NONCE_Y.start..NONCE_X.end),
        (3, _) => negate_point(&mut bytes, field(transfer.bytes(), KEY_X), KEY_Y),
        (4, _) => negate_nonce_point(transfer, &mut bytes),
        (5, _) => bytes[[KEY_X.start..KEY_Y.end, NONCE_Y, S][rng.random_range(0..3)].clone()].fill(0),
        (6, Form::Ethereum) => bytes = with_signature(&bytes, |signature| signature.with_parity(!signature.v())),
        _ => mutate(rng, &mut bytes),
    }
    bytes.into()
}

#[test]
fn honest_batches_of_any_size_pass_unchanged() {
    let transfers = honest(&mut ChaCha8Rng::seed_from_u64(1), 600);
    for size in [0, 1, 2, 3, 17, 40, 64, 150, 600] {
        assert_eq!(Transfer::check_all(&encodings(&transfers[..size]), &RULES).unwrap(), transfers[..size]);
    }
    let repeated = vec![transfers[0].clone(); 200];
    assert_eq!(Transfer::check_all(&encodings(&repeated), &RULES).unwrap(), repeated);
}

#[test]
fn single_and_batch_checks_agree_on_doctored_transfers() {
    let transfers = honest(&mut ChaCha8Rng::seed_from_u64(2), 150);
    let (mut accepted, mut failed_equations) = (0, 0);
    for seed in 0..1_000 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let size = if seed % 10 == 0 { transfers.len() } else { rng.random_range(1..4) };
        let start = rng.random_range(0..=transfers.len() - size);
        let (at, other) = (rng.random_range(0..size), rng.random_range(0..transfers.len()));
        let mut batch = encodings(&transfers[start..start + size]);
        batch[at] = doctor(&mut rng, &transfers[start + at], &transfers[other]);
        let verdict = Transfer::check_all(&batch, &RULES);
        assert_eq!(verdict.is_ok(), single_check_yields(&batch[at]), "seed {seed}");
        accepted += usize::from(verdict.is_ok());
        failed_equations += usize::from(verdict == Err(Refusal::BadSignature));
    }
    assert!(accepted > 50 && failed_equations > 200, "{accepted} accepted, {failed_equations} failed equations");
}

#[test]
fn forgeries_that_cancel_in_a_plain_sum_are_refused() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let transfers = honest(&mut rng, 150);
    let schnorr: Vec<_> = transfers.iter().filter(|transfer| transfer.form() == Form::Zilliqa).collect();
    // The hash does not cover s, so each pair is off by equal and opposite multiples of the generator.
    for (first, second) in [(0, 1), (2, 2), (3, 9)] {
        let change = Scalar::from(rng.random::<u128>());
        let pair = [add_to_s(schnorr[first], change), add_to_s(schnorr[second], -change)];
        for company in [0, transfers.len()] {
            let batch = [&pair[..], &encodings(&transfers[..company])].concat();
            assert_eq!(Transfer::check_all(&batch, &RULES), Err(Refusal::BadSignature));
        }
    }
}

#[test]
fn ecdsa_variants_that_satisfy_the_equation_are_still_refused() {
    let key = AccountKey::from_bytes([1; 32]).unwrap();
    let transfer = key.pay(Form::Ethereum, Address([2; 20]), Amount::ZERO, 0, &RULES).unwrap();
    let check = |bytes: Vec<u8>| Transfer::check_all(&[bytes.into()], &RULES);

    let order = alloy_consensus::crypto::SECP256K1N_HALF.wrapping_shl(1) | alloy_primitives::U256::ONE;
    let mut mirrored = with_signature(transfer.bytes(), |low| Signature::new(low.r(), order - low.s(), !low.v()));
    negate_nonce_point(&transfer, &mut mirrored);
    assert_eq!(check(mirrored), Err(Refusal::BadSignature));

    let other_parity = with_signature(transfer.bytes(), |signature| signature.with_parity(!signature.v()));
    assert_eq!(check(other_parity), Err(Refusal::BadHints));
}

#[test]
fn mutated_bytes_never_panic_a_decoder_or_give_a_transfer_a_second_encoding() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let vectors = section(include_str!("../../../vectors/ethereum.json"), "transfers");
    let mut corpus = honest(&mut rng, 12);
    corpus.extend(vectors.iter().map(|entry| Transfer::from_ethereum(&hex(entry, "raw"), &RULES).unwrap()));
    let mut decoded = 0;
    for round in 0..100_000 {
        let mut bytes = corpus[round % corpus.len()].bytes().to_vec();
        (0..rng.random_range(1..4)).for_each(|_| mutate(&mut rng, &mut bytes));
        let Ok(transfer) = Transfer::read(bytes.into(), &RULES) else { continue };
        decoded += 1;
        assert!(transfer.cost() <= transfer.upfront(), "round {round}");
        if let Signed::Ethereum(signed) = transfer.details().signed {
            assert_eq!(TxEnvelope::decode_2718_exact(&signed.raw).unwrap().encoded_2718(), signed.raw, "round {round}");
        }
    }
    assert!(decoded > 10_000, "only {decoded} mutants reached the end of a decoder");
}
