//! The largest valid messages fit the transport, with room for their envelopes.

use sherd_consensus::*;
use sherd_contracts::Leaves;
use sherd_directory::*;
use sherd_primitives::*;
use sherd_shard::*;

use crate::harness::*;

const MEBIBYTE: usize = 1 << 20;
const ENVELOPE: usize = 4_096;

fn assert_fits(what: &str, value: &impl serde::Serialize, limit: usize) {
    let size = codec::encode(value).len();
    println!("the largest {what} takes {size} bytes");
    assert!(size + ENVELOPE <= limit, "the largest {what} takes {size} bytes");
}

fn certificate(members: u64) -> Certificate {
    Certificate { view: 0, votes: MultiSignature { signers: Bitmap::new(members as usize), signature: UNSIGNED } }
}

fn origin(members: u64) -> Origin {
    Origin { attendance: Some(certificate(members)), ..Origin::default() }
}

/// The most changes that travel with a block.
fn largest_changes() -> Option<Leaves> {
    let of = |count| Leaves { accounts: vec![(Address::ZERO, Account::default()); count], ..Leaves::default() };
    Some(of(CallSummary::MAX_CARRIED_BYTES / of(1).bytes()))
}

fn largest_final_block() -> FinalBlock {
    let vote = Vote { ballot: certificate(1).ballot(0, Phase::Commit, Hash::ZERO), signature: UNSIGNED };
    let evidence =
        Evidence { committee: CommitteeId { epoch: 0, group: Group::Shard(0), term: 1 }, member: 0, votes: [vote; 2] };
    let claim =
        Claim { binding: Some(claimant(0).binding), ..unsigned_claim(0, identity(0), vec![0; Claim::MAX_NONCES]) };
    let id = MicroblockId { shard: 0, height: 0, hash: Hash::ZERO };
    let everyone = Bitmap::new(Genesis::MAX_DIRECTORY as usize);
    let mut signers = vec![(Statement::Endorses(id), everyone); FinalBody::MAX_MICROBLOCKS];
    // A shard is at most as large as a directory, with the sixth that has left one.
    let shard = Bitmap::new(Genesis::MAX_DIRECTORY as usize * 7 / 6);
    let answers = (Statement::Answers { committee: evidence.committee, accused_at: 0 }, shard);
    signers.extend(vec![answers; 1 + Genesis::MAX_SHARDS as usize]);
    let approval = Approval::new(Hash::ZERO, 0, Change::AddMember(new_member(0).into()), signer(0));
    let body = FinalBody {
        microblocks: vec![id; FinalBody::MAX_MICROBLOCKS],
        claims: vec![claim; FinalBody::MAX_CLAIMS],
        evidence: vec![evidence; FinalBody::MAX_EVIDENCE],
        attestations: Attestations { signers, signature: Some(UNSIGNED) },
        accuses: vec![0; Genesis::MAX_SHARDS as usize],
        waited_for: 1,
        approvals: vec![approval; FinalBody::MAX_APPROVALS],
        ..empty_body()
    };
    let header = Chain::new(genesis(Profile::Open)).ledger.header().clone();
    let calls =
        Some(CallSummary { count: 1, gas_used: 1, receipts: Hash::ZERO, changes: Hash::ZERO, carries_changes: true });
    FinalBlock {
        header: FinalHeader { origin: origin(Genesis::MAX_DIRECTORY), recovery: Some(Hash::ZERO), calls, ..header },
        body,
    }
}

/// A header that marks one transfer in each of `batches`, whose bitmaps take all the room they may.
fn sparse_header(batches: usize) -> MicroHeader {
    let bytes = MicroHeader::MAX_NAMED / 8;
    let selection = |at| Selection { batch: Hash::ZERO, applied: Bitmap::of((bytes + at) / batches * 8, [0]) };
    let header = MicroHeader {
        epoch: 0,
        shard: 0,
        height: 1,
        parent: Hash::ZERO,
        base: 0,
        origin: origin(Genesis::MAX_SEATS),
        selections: (0..batches).map(selection).collect(),
        delta: Hash::ZERO,
        term: 1,
    };
    assert!(header.is_bounded(Genesis::MAX_SEATS as usize));
    header
}

#[test]
fn the_largest_final_block_with_its_microblocks_fits_sixteen_mebibytes() {
    let each = FinalBody::MAX_TRANSFERS as usize / FinalBody::MAX_MICROBLOCKS;
    // The deltas keep their size, since calls can fill what transfers leave.
    let microblocks = |transfers: u32| {
        let delta = payment(Address::ZERO, 0, Address::ZERO, 0);
        let microblock = Microblock {
            header: sparse_header(transfers as usize / FinalBody::MAX_MICROBLOCKS),
            certificate: certificate(Genesis::MAX_SEATS),
            delta: Delta { debits: delta.debits.repeat(each), credits: delta.credits.repeat(each), ..delta },
        };
        vec![microblock; FinalBody::MAX_MICROBLOCKS]
    };
    let block = Certified { block: largest_final_block(), certificate: certificate(Genesis::MAX_DIRECTORY) };
    assert_fits("final block", &(&block, largest_changes()), 2 * MEBIBYTE);
    assert_fits("full block", &(&block, microblocks(FinalBody::MAX_TRANSFERS)), 16 * MEBIBYTE);
    let with_changes = (block, microblocks(FullBlock::MAX_TRANSFERS_WITH_CHANGES), largest_changes());
    assert_fits("full block with changes", &with_changes, 16 * MEBIBYTE);
}

#[test]
fn the_fullest_microblock_fits_two_mebibytes_whatever_the_size_of_its_calls() {
    let Delta { debits, credits, fees, .. } = payment(Address::ZERO, 0, Address::ZERO, 0);
    let fits = |delta| {
        let (header, certificate) = (sparse_header(MicroHeader::MAX_BATCHES), certificate(Genesis::MAX_SEATS));
        assert_fits("microblock", &Microblock { header, certificate, delta }, 2 * MEBIBYTE);
    };
    let most = MicroHeader::MAX_TRANSFERS;
    fits(Delta { debits: debits.repeat(most), credits: credits.repeat(most), fees, calls: Vec::new() });
    for (data, entries) in [(0, 0), (60_000, 0), (0, 2_000)] {
        let call = Call {
            sender: Address::ZERO,
            nonce: 0,
            to: Some(Address::ZERO),
            value: fees,
            gas_limit: 0,
            gas_price: fees,
            data: vec![0; data].into(),
            access_list: vec![(Address::ZERO, Vec::new()); entries],
        };
        let count = Delta::MAX_BYTES / (Delta::TRANSFER_BYTES + call.bytes());
        fits(Delta { debits: debits.repeat(count), credits: Vec::new(), fees, calls: vec![(0, call); count] });
    }
}

fn assert_view_change_fits<B: Clone + serde::Serialize>(block: B, members: u64, distinct_claims: u64) {
    let prepared = Prepared { block: Hash::ZERO, certificate: certificate(members) };
    let claims = vec![(prepared.lock(), Bitmap::new(members as usize)); distinct_claims as usize];
    let (height, view, signature) = (1, 1, UNSIGNED);
    let opening = Some(ViewProof { view, claims, signature, highest: Some(prepared.clone()) });
    let proposal = Proposal { height, view, block: block.clone(), signature, opening: opening.clone() };
    assert_fits("proposal", &Message::Proposal(Box::new(proposal)), MEBIBYTE);
    let report = Report { height, view, prepared: Some(prepared), block: Some(block), signature, opening };
    assert_fits("report", &Message::Report(Box::new(report)), MEBIBYTE);
}

#[test]
fn the_directorys_largest_proposal_and_report_fit_one_mebibyte() {
    assert_view_change_fits(largest_final_block(), Genesis::MAX_DIRECTORY, Genesis::MAX_DIRECTORY);
}

/// Honest members claim one block per earlier view at most. Liars can each claim their own, and a claim takes a bitmap.
#[test]
fn a_shards_largest_proposal_and_report_fit_one_mebibyte_up_to_4096_keys() {
    let (members, honest_claims) = (4_096, 256);
    let header = sparse_header(MicroHeader::MAX_BATCHES);
    assert_view_change_fits(header.clone(), members, Committee::tolerance_of(members) + honest_claims);
    assert_view_change_fits(header, Genesis::MAX_SEATS, honest_claims);
}
