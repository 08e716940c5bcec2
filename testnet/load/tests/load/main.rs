//! A run outlasts an endpoint's troubles, and gives no figure for one that cheats.

mod endpoint;

use std::time::Duration;

use sherd_load::{CallLoad, Options, Recipients, Report, Target};
use sherd_primitives::{AccountKey, Form};

use crate::endpoint::{Fault, Ledger};

const SENDERS: usize = 7;
const TRANSFERS: usize = 100;

fn run(fault: Fault) -> (Result<Report, String>, Ledger) {
    run_with(fault, |options| options)
}

fn time_each(fault: Fault, batch: usize) -> (Result<Report, String>, Ledger) {
    run_with(fault, |options| Options { latency: true, rate: Some(1_000), window: None, batch, ..options })
}

fn run_with(fault: Fault, change: impl FnOnce(Options) -> Options) -> (Result<Report, String>, Ledger) {
    let funder = AccountKey::random();
    let (rpc, ledger) = endpoint::start(funder.ethereum_address(), fault);
    let options = Options {
        transfers: TRANSFERS,
        senders: SENDERS,
        form: Form::Ethereum,
        recipients: Recipients::Fresh,
        call: (fault == Fault::RunsNoCode).then_some(CallLoad::Swap),
        slots: 0,
        loops: 0,
        batch: 10,
        connections: 3,
        window: Some(TRANSFERS),
        rate: None,
        latency: false,
        reads: None,
        patience: Duration::from_secs(if fault == Fault::LostTransfer { 3 } else { 60 }),
        record: None,
    };
    let report = sherd_load::run(&Target { rpc, funder, nodes: Vec::new() }, &change(options), &|_| {});
    (report.map_err(|error| format!("{error:#}")), std::mem::take(&mut ledger.lock()))
}

#[test]
fn refusals_are_counted_and_only_the_refused_are_sent_again() {
    let (report, ledger) = run(Fault::Busy);
    assert!(ledger.refusals > 0);
    assert_eq!(report.unwrap().refusals, ledger.refusals);
    assert_eq!((ledger.applied, ledger.repeats), (SENDERS + TRANSFERS, 0));
}

#[test]
fn a_lost_reply_loses_no_transfer() {
    let (report, ledger) = run(Fault::LostReply);
    assert!(report.unwrap().outages > 0);
    assert_eq!((ledger.applied, ledger.repeats), (SENDERS + TRANSFERS, 0));
}

#[test]
fn an_acknowledged_transfer_that_is_lost_fails_the_run_and_is_not_sent_again() {
    for (report, ledger) in [run(Fault::LostTransfer), time_each(Fault::LostTransfer, 1)] {
        let error = report.unwrap_err();
        assert!(error.contains("of 100 transfers are final, and no more came"), "{error}");
        assert_eq!(ledger.repeats, 0);
    }
}

#[test]
fn one_wrong_wei_fails_the_run() {
    for (fault, role) in [(Fault::Underpays, "recipient"), (Fault::Undercharges, "sender")] {
        let error = run(fault).0.unwrap_err();
        assert!(error.starts_with(&format!("verification failed: {role} 0x")), "{error}");
    }
}

#[test]
fn a_funder_without_nonces_left_fails_the_run() {
    let error = run(Fault::LastNonce).0.unwrap_err();
    assert!(error.contains("leaves too few to fund 7 senders"), "{error}");
}

#[test]
fn calls_that_are_final_and_leave_the_wrong_storage_fail_the_run() {
    let error = run(Fault::RunsNoCode).0.unwrap_err();
    assert!(error.starts_with("slot 0x0 of contract 0x") && error.contains("holds 0, and should hold"), "{error}");
}

#[test]
fn sending_waits_for_no_transfer_to_be_final_and_each_counts_from_when_it_was_due() {
    let report = time_each(Fault::Withholds, 1).0.unwrap();
    let samples = &report.timing.samples;
    assert_eq!(samples.len(), TRANSFERS);
    assert!(samples.iter().all(|sample| sample.due + sample.to_final > samples[TRANSFERS - 1].due), "{samples:?}");
    assert!(report.network.is_none() && report.node_version.is_none());
}

#[test]
fn a_batch_is_one_sample_however_often_its_transfers_are_refused() {
    let (report, ledger) = time_each(Fault::Busy, 8);
    assert_eq!(report.unwrap().timing.samples.len(), TRANSFERS.div_ceil(8));
    assert!(ledger.refusals > 0 && ledger.applied == SENDERS + TRANSFERS);
}
