//! Extreme values from a peer neither panic a replica nor stop the committee.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sherd_consensus::*;
use sherd_primitives::*;

use crate::harness::*;

struct Fuzzer(ChaCha8Rng);

impl Fuzzer {
    fn one_of<T: Clone>(&mut self, values: &[T]) -> T {
        values.choose(&mut self.0).unwrap().clone()
    }

    fn maybe<T>(&mut self, make: fn(&mut Self) -> T) -> Option<T> {
        self.0.random_bool(0.5).then(|| make(self))
    }

    fn view(&mut self) -> View {
        self.one_of(&[0, 0, 1, 2, 31, 64, View::MAX - 1, View::MAX])
    }

    fn bitmap(&mut self) -> Bitmap {
        let len = self.one_of(&[0, 3, 4, 8, 70_000]);
        Bitmap::of(len, 0..len)
    }

    fn signature(&mut self) -> BlsSignature {
        let mut infinity = [0; 48];
        infinity[0] = 0xc0;
        BlsSignature(self.one_of(&[[0; 48], [0xff; 48], infinity]))
    }

    fn certificate(&mut self) -> Certificate {
        Certificate { view: self.view(), votes: MultiSignature { signers: self.bitmap(), signature: self.signature() } }
    }

    fn prepared(&mut self) -> Prepared {
        Prepared { block: Hash::ZERO, certificate: self.certificate() }
    }

    fn proof(&mut self) -> ViewProof {
        let claims = (0..self.one_of(&[0, 1, 9]))
            .map(|_| (self.maybe(|it| it.prepared().lock()).unwrap_or(Lock::None), self.bitmap()));
        let claims = claims.collect();
        ViewProof { view: self.view(), claims, signature: self.signature(), highest: self.maybe(Self::prepared) }
    }

    fn block(&mut self) -> TestBlock {
        let proposer = self.one_of(&[0, 1, 2, 3, 4, MemberIndex::MAX]);
        TestBlock {
            origin: Origin { proposer, view: self.view(), attendance: self.maybe(Self::certificate) },
            payload: 0,
        }
    }

    fn message(&mut self) -> Message<TestBlock> {
        let (height, view) = (self.one_of(&[0, 1, 2, 2, 2, Height::MAX]), self.view());
        let (phase, signature) = (self.one_of(&[Phase::Prepare, Phase::Commit]), self.signature());
        let vote = Vote { ballot: Ballot { height, view, phase, block: Hash::ZERO }, signature };
        let opening = self.maybe(Self::proof);
        match self.0.random_range(0..5) {
            0 => Message::Proposal(Box::new(Proposal { height, view, block: self.block(), signature, opening })),
            1 => Message::Vote(vote),
            2 => Message::LateVote(vote),
            3 => Message::Certificate { height, phase, block: Hash::ZERO, certificate: self.certificate() },
            _ => {
                let (prepared, block) = (self.maybe(Self::prepared), self.maybe(Self::block));
                Message::Report(Box::new(Report { height, view, prepared, block, signature, opening }))
            }
        }
    }
}

#[test]
fn garbage_from_a_member_or_a_non_member_changes_no_view_and_stops_nothing() {
    for seed in 0..8 {
        println!("seed {seed}");
        let (mut fuzzer, mut net) = (Fuzzer(ChaCha8Rng::seed_from_u64(seed)), Net::of(4));
        net.finish();
        net.next_height();
        let liar = net.leader(seed as View);
        net.stop(liar);
        for _ in 0..1_000 {
            let (to, from) = (fuzzer.one_of(&net.running()), fuzzer.one_of(&[liar, liar, 4, MemberIndex::MAX]));
            // A liar that has been caught is no longer heard, so the listener is made to forget.
            if net.blamed.pop().is_some() {
                net.running().into_iter().for_each(|node| net.restart(node));
            }
            net.inject(to, from, fuzzer.message());
            assert_eq!(net.replica(to).view(), 0);
        }
        // Its leftovers must not spoil a change of view either.
        net.want_block();
        net.run(4 * TIMEOUT, |envelope| !matches!(envelope.message, Message::Vote(_)));
        assert_ne!(net.finish().origin.proposer, liar);
        assert!(net.blamed.iter().all(|(member, _)| *member == liar));
    }
}

#[test]
fn the_schedule_takes_any_origin_that_a_captured_committee_certifies() {
    let (mut fuzzer, committee) = (Fuzzer(ChaCha8Rng::seed_from_u64(0)), committee(&[3, 1, 1, 2]));
    let mut schedule = LeaderSchedule::new(&committee, 1 << 63);
    for _ in 0..300 {
        schedule.advance(&committee, Hash::ZERO, &fuzzer.block().origin);
        assert!(committee.member(schedule.leader(&committee, fuzzer.view())).is_some());
    }
    assert!(!schedule.has_seen(4) && !schedule.has_seen(MemberIndex::MAX));
}
