//! S5: a batch is well formed and wholly signed, or it is condemned alone.

use sherd_primitives::*;
use sherd_shard::Batch;

use crate::*;

fn check(batches: &[Batch]) -> Vec<Option<Vec<Transfer>>> {
    Batch::check_all(batches, &RealCrypto::default(), &RULES)
}

fn edited(batch: &Batch, edit: impl FnOnce(&mut Vec<u8>)) -> Batch {
    let mut bytes = batch.0.to_vec();
    edit(&mut bytes);
    Batch(bytes.into())
}

#[test]
fn batches_of_both_forms_come_back_as_they_were_packed() {
    let ethereum = key(1).pay(Form::Ethereum, PAYEE, Amount(1), 0, &RULES).unwrap();
    let lists = [vec![pay(0, 0), ethereum, pay(0, 1)], vec![pay(2, 0)]];
    assert_eq!(check(&lists.each_ref().map(|list| Batch::pack(list))), lists.map(Some));
}

#[test]
fn an_empty_or_ragged_batch_is_refused() {
    let batch = Batch::pack(&[pay(0, 0), pay(0, 1)]);
    let whole: Vec<_> = (0..batch.0.len()).filter(|&len| Batch(batch.0.slice(..len)).unpack().is_some()).collect();
    assert_eq!(whole, [batch.0.len() / 2]);
    assert_eq!(check(&[edited(&batch, |bytes| bytes.push(0))]), [None]);
    assert_eq!(check(&[edited(&batch, |bytes| bytes.extend([0, 0]))]), [None]);
}

#[test]
fn a_batch_with_too_many_transfers_or_bytes_is_refused() {
    let of = |count| Batch::pack(&vec![pay(0, 0); count]).unpack().map(|parts| parts.len());
    assert_eq!(of(Batch::MAX_TRANSFERS), Some(Batch::MAX_TRANSFERS));
    assert_eq!(of(Batch::MAX_TRANSFERS + 1), None);

    let longest = [&u16::MAX.to_le_bytes()[..], &[0; Transfer::MAX_BYTES]].concat();
    let of_longest = |count| Batch(longest.repeat(count).into());
    assert_eq!(of_longest(8).unpack().map(|parts| of_longest(8).slots(parts.len())), Some(Batch::MAX_TRANSFERS));
    assert_eq!(of_longest(9).unpack(), None);
}

#[test]
fn a_change_to_any_byte_condemns_that_batch_and_no_other() {
    let transfers = vec![pay(0, 0)];
    let good = Batch::pack(&transfers);
    for at in 0..good.0.len() {
        let bad = edited(&good, |bytes| bytes[at] ^= 1);
        assert_ne!(bad.digest(), good.digest());
        let verdicts = check(&[good.clone(), bad, good.clone()]);
        assert_eq!(verdicts, [Some(transfers.clone()), None, Some(transfers.clone())], "byte {at}");
    }
}
