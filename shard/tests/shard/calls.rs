//! X2, X3, X7: how a shard routes calls, charges for them and shares its room among them.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_primitives::*;
use sherd_shard::pace::GasPace;
use sherd_shard::*;

use crate::*;

fn call(from: u8, nonce: u64, gas_limit: u64) -> Call {
    let (sender, gas_price, (data, access_list)) =
        (key(from).ethereum_address(), RULES.min_ethereum_price, Default::default());
    Call { sender, nonce, to: Some(CONTRACT), value: Amount(7), gas_limit, gas_price, data, access_list }
}

fn sign(from: u8, call: &Call) -> Transfer {
    Transfer::from_ethereum(&key(from).sign_call(call, RULES.eth_chain_id()), &RULES).unwrap()
}

fn calls(from: u8, count: u64, edit: impl Fn(Call) -> Call) -> Vec<Transfer> {
    (0..count).map(|nonce| sign(from, &edit(call(from, nonce, Call::MAX_GAS)))).collect()
}

/// The delta that a leader makes of these transfers, oldest first.
fn select(transfers: &[Transfer], gas: u64) -> Delta {
    select_in(transfers, CallRoom { gas, order: CallOrder::Fair })
}

fn select_in(transfers: &[Transfer], room: CallRoom) -> Delta {
    let mut pool = BatchPool::default();
    Batch::split(transfers).for_each(|run| pool.insert(0, checked(run), 0));
    let (selections, delta) = pool.snapshot().select(&senders(|_| Some(RICH)), room);
    assert_eq!(delta.check(0, 1, selections.iter().map(|it| it.applied.count() as u32).sum()), Ok(()));
    assert!(delta.gas() <= room.gas || delta.calls.len() == 1);
    delta
}

fn count(delta: &Delta, from: u8) -> usize {
    delta.calls.iter().filter(|(_, call)| call.sender == key(from).ethereum_address()).count()
}

#[test]
fn a_transfer_is_plain_only_with_no_data_no_spare_gas_and_no_code_at_the_base() {
    let finalised = Finalised(|_: &Address| RICH);
    let route = |rules, base, transfer: &Transfer| Accounts::new(|_| None, &finalised, rules, base).route(transfer);
    let (bare, plain) = (call(0, 0, 21_000), Ok(Route::Plain));
    let (run, refused) = (Ok(Route::Call), Err(NoRoute::NoContracts));
    let precompile = Address(std::array::from_fn(|at| u8::from(at == 19)));
    let too_much = Call::MAX_GAS + 1;
    // Under the first rules, then before the contract came, then after.
    let cases = [
        (sign(0, &bare), [plain, plain, run]),
        (sign(0, &Call { to: Some(PAYEE), ..bare.clone() }), [plain; 3]),
        (sign(0, &Call { to: Some(precompile), ..bare.clone() }), [plain, run, run]),
        (sign(0, &Call { to: Some(PAYEE), ..call(0, 0, 21_001) }), [plain, run, run]),
        (sign(0, &Call { data: vec![0].into(), ..call(0, 0, 30_000) }), [refused, run, run]),
        (sign(0, &Call { to: None, ..call(0, 0, 53_000) }), [refused, run, run]),
        (
            sign(0, &call(0, 0, too_much)),
            [plain, Err(NoRoute::TooMuchGas(too_much)), Err(NoRoute::TooMuchGas(too_much))],
        ),
        (transfer(&key(0), CONTRACT, 1, 0, 1), [plain, plain, Err(NoRoute::ZilliqaToContract)]),
    ];
    for (at, (transfer, routes)) in cases.into_iter().enumerate() {
        let settings = [(RulesVersion::V1, 2), (RulesVersion::LATEST, 2), (RulesVersion::LATEST, 3)];
        assert_eq!(settings.map(|(rules, base)| route(rules, base, &transfer)), routes, "case {at}");
    }
}

#[test]
fn no_key_spends_from_an_address_with_code() {
    let accounts = senders(|_| Some(RICH));
    assert_eq!([accounts.sender(&CONTRACT), accounts.sender(&PAYEE)], [None, Some(RICH)]);
}

#[test]
fn a_call_comes_back_as_it_was_signed_and_its_stated_size_bounds_its_encoding() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..100 {
        let entries = rng.random_range(0..4) * rng.random_range(0..20);
        let call = Call {
            to: rng.random_bool(0.8).then_some(CONTRACT),
            value: Amount(u128::MAX >> rng.random_range(1..128_u32)),
            data: vec![1; rng.random_range(0..40_000_usize) >> rng.random_range(0..17_u32)].into(),
            access_list: (0..entries).map(|_| (PAYEE, vec![Hash([1; 32]); rng.random_range(0..3)])).collect(),
            ..call(0, u64::MAX - 1, Call::MAX_GAS)
        };
        let signed = sign(0, &call);
        assert_eq!((signed.to_call().as_ref(), signed.call_bytes()), (Some(&call), call.bytes()));
        assert_eq!(Some(signed.cost()), call.cost());
        assert!(codec::encode(&(u32::MAX, &call)).len() <= call.bytes());
    }
}

#[test]
fn a_delta_holds_each_call_to_a_nonce_and_to_coins_of_its_own_sender() {
    let plain = key(0).pay(Form::Ethereum, PAYEE, Amount(1), 1, &RULES).unwrap();
    let transfers = [sign(0, &call(0, 0, 50_000)), plain, sign(0, &call(0, 2, 50_000)), sign(1, &call(1, 0, 50_000))];
    let delta = select(&transfers, Delta::MAX_GAS);
    assert_eq!(delta.calls.iter().map(|(place, _)| *place).collect::<Vec<_>>(), [0, 2, 3]);
    let verdict = |edit: fn(&mut Vec<(u32, Call)>)| {
        let mut delta = delta.clone();
        edit(&mut delta.calls);
        delta.check(0, 1, 4).unwrap_err()
    };
    let [first, second] = [0, 1].map(|from| DeltaError::Unpaid(key(from).ethereum_address()));
    assert_eq!(verdict(|calls| calls[0].1.sender = PAYEE), DeltaError::Unpaid(PAYEE));
    assert_eq!(verdict(|calls| calls[1].1.nonce = 0), first);
    assert_eq!(verdict(|calls| calls[1].1.nonce = u64::MAX), first);
    assert_eq!(verdict(|calls| (calls[0].1.nonce, calls[1].1.nonce) = (2, 0)), first);
    assert_eq!(verdict(|calls| calls[0].1.gas_price = Amount(u128::MAX)), first);
    assert_eq!(verdict(|calls| (calls[0].1.value, calls[2].1.value) = (Amount(6), Amount(8))), second);
    assert_eq!(verdict(|calls| calls[0].1.value.0 += 1), DeltaError::Unbalanced);
    assert_eq!(verdict(|calls| calls.truncate(2)), DeltaError::Unbalanced);
    assert_eq!(verdict(|calls| calls[1].0 = 0), DeltaError::Unsorted);
    assert_eq!(verdict(|calls| calls[2].0 = 4), DeltaError::Miscounted);
    assert_eq!(verdict(|calls| calls[0].1.gas_limit = u64::MAX), DeltaError::TooLarge);
    assert_eq!(verdict(|calls| calls[0].1.data = vec![0; Delta::MAX_BYTES].into()), DeltaError::TooLarge);
}

#[test]
fn the_oldest_calls_go_first_in_one_order_and_modest_or_well_paid_ones_in_the_other() {
    let modest = calls(1, 50, |call| Call { gas_limit: 50_000, ..call });
    let pending = [calls(0, 40, |call| call), modest, vec![pay(3, 0)]].concat();
    let taken = |gas, order| {
        let delta = select_in(&pending, CallRoom { gas, order });
        [count(&delta, 0), count(&delta, 1), delta.credits.len()]
    };
    assert_eq!(taken(2 * Call::MAX_GAS, CallOrder::Oldest), [2, 0, 1]);
    assert_eq!(taken(2 * Call::MAX_GAS, CallOrder::Fair), [1, 50, 1]);
    assert_eq!(
        [taken(1, CallOrder::Oldest), taken(1, CallOrder::Fair)],
        [[1, 0, 1], [0, 1, 1]],
        "one call always fits"
    );
    assert_eq!([taken(0, CallOrder::Oldest), taken(0, CallOrder::Fair)], [[0, 0, 1]; 2]);

    let generous = calls(2, 40, |call| Call { gas_price: call.gas_price.checked_mul(3).unwrap(), ..call });
    let delta = select(&[calls(0, 40, |call| call), generous].concat(), Delta::MAX_GAS);
    assert_eq!([count(&delta, 0), count(&delta, 2)], [4, 12]);
}

#[test]
fn calls_that_cannot_apply_take_no_share() {
    let gapped = calls(0, 40, |call| Call { nonce: call.nonce + 1, ..call });
    assert_eq!(count(&select(&[gapped, calls(1, 40, |call| call)].concat(), Delta::MAX_GAS), 1), 16);
}

#[test]
fn large_calls_leave_a_third_of_the_bytes_to_plain_transfers() {
    let large = calls(0, 40, |call| Call { gas_limit: 700_000, data: vec![0; 60_000].into(), ..call });
    let delta = select(&[&large[..], &MANY_TRANSFERS[..8_000]].concat(), Delta::MAX_GAS);
    let plain = delta.debits.iter().map(|debit| debit.new_nonce as usize).sum::<usize>() - delta.calls.len();
    assert!(delta.calls.len() == 15 && plain >= MicroHeader::MAX_TRANSFERS / 3, "{} and {plain}", delta.calls.len());
}

#[test]
fn transfers_of_any_sizes_are_split_into_full_batches_that_unpack() {
    let sized = |bytes| sign(0, &Call { data: vec![0; bytes].into(), ..call(0, 0, Call::MAX_GAS) });
    let (sizes, mut rng) = ([0, 900, 5_000, 65_000].map(sized), ChaCha8Rng::seed_from_u64(0));
    for kinds in 1..=sizes.len() {
        let transfers: Vec<_> = (0..600).map(|_| sizes[rng.random_range(0..kinds)].clone()).collect();
        let mut rest = &transfers[..];
        for run in Batch::split(&transfers) {
            let batch = Batch::pack(run);
            assert_eq!(batch.unpack().map(|parts| parts.len()), Some(run.len()));
            assert_eq!(batch.slots(run.len()), checked(run).slots());
            assert!(rest.get(..=run.len()).is_none_or(|longer| Batch::pack(longer).unpack().is_none()));
            rest = rest.strip_prefix(run).unwrap();
        }
        assert!(rest.is_empty());
    }
}

#[test]
fn the_window_of_gas_grows_while_merges_are_quick_and_shrinks_when_they_are_slow_or_it_is_unused() {
    let (mut pace, mut now) = (GasPace::default(), 0);
    // Gas counts in the largest calls.
    let mut merge = |unmerged: u64, waited| {
        now += waited;
        pace.note_merge(now, now - waited, unmerged * Call::MAX_GAS);
        pace.room(now, 0) / Call::MAX_GAS
    };
    assert_eq!([merge(0, 100), merge(1, 100), merge(2, 100), merge(4, 100), merge(8, 100)], [1, 2, 4, 8, 16]);
    assert_eq!([merge(16, 400), merge(1, 900), merge(16, 800), merge(8, 60_000)], [16, 16, 8, 1]);
    assert_eq!([merge(1, 0), merge(2, 0), merge(4, 0)], [2, 4, 8]);
    let room = |idle, unmerged| pace.room(now + idle, unmerged * Call::MAX_GAS) / Call::MAX_GAS;
    assert_eq!([room(0, 4), room(0, 5), room(1_000, 0), room(1 << 40, 0)], [4, 0, 4, 1]);
}
