//! One committee of real replicas, with real signatures and every message through the codec.
//!
//! Each member is charged the CPU time of its own work, with caches no warmer than its own would be.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use sherd_consensus::{Certificate, LeaderSchedule, Ordering, Origin, Output, Replica};
use sherd_core::{Message, Sender};
use sherd_primitives::{
    BlsKey, BlsSecret, BlsSignature, Committee, Crypto, Hash, Member, Millis, MultiSignature, RealCrypto, Signer, codec,
};
use sherd_shard::MicroHeader;

use super::{Seconds, fixture, timed};
use crate::Rng;

const TIMEOUT: Millis = 2_000;
/// A view needs fewer than ten.
const MAX_EXCHANGES: usize = 100;

/// One member's use of the committee's one [`RealCrypto`].
///
/// Decoded keys are shared, since every member would have them all. Sums of keys must not be. They are cached by the
/// order of their keys, so each member lists keys in an order of its own.
struct MemberCrypto {
    shared: Arc<RealCrypto>,
    member: usize,
}

impl Crypto for MemberCrypto {
    fn public_key(&self, secret: &BlsSecret) -> BlsKey {
        self.shared.public_key(secret)
    }

    fn sign(&self, secret: &BlsSecret, message: &Hash) -> BlsSignature {
        self.shared.sign(secret, message)
    }

    fn aggregate(&self, signatures: &[BlsSignature]) -> Option<BlsSignature> {
        self.shared.aggregate(signatures)
    }

    fn verify(&self, groups: &[(Hash, Vec<BlsKey>)], signature: &BlsSignature) -> bool {
        let mut groups = groups.to_vec();
        for (_, keys) in &mut groups {
            // A quorum is over half the members, so its rotations and their mirror images are enough.
            let count = keys.len();
            keys.rotate_left(self.member % count);
            if self.member >= count {
                keys.reverse();
            }
        }
        self.shared.verify(&groups, signature)
    }
}

/// What deciding one height cost.
#[derive(Debug, Clone, Copy, Default)]
pub struct ConsensusCost {
    /// Messages, counted once for each recipient.
    pub messages: usize,
    /// Their encoded bytes.
    pub bytes: usize,
    /// The CPU time of the member whose block was decided.
    pub leader: Seconds,
    /// The mean CPU time of the other live members.
    pub member: Seconds,
}

impl ConsensusCost {
    /// Keeps the lower times of two like heights, since a busy machine only ever adds to them.
    pub fn best(self, other: Self) -> Self {
        Self { leader: self.leader.min(other.leader), member: self.member.min(other.member), ..other }
    }
}

struct Seat {
    replica: Replica<MicroHeader>,
    inbox: Vec<Rc<[u8]>>,
    cpu: Seconds,
    decided: Option<(Hash, Certificate)>,
}

impl Seat {
    /// Reads the inbox and acts as a node would. Returns each message to send, with its recipients.
    fn step(&mut self, now: Millis, block: &MicroHeader) -> Vec<(Vec<u16>, Rc<[u8]>)> {
        let replica = &mut self.replica;
        for bytes in self.inbox.drain(..) {
            let Ok(Message::Shard(sender, message)) = codec::decode(&bytes) else { panic!("a message was garbled") };
            replica.receive(now, sender.member, message);
        }
        replica.expect_block(now);
        replica.approve(now);
        replica.tick(now);
        if replica.must_propose() {
            let header = MicroHeader { height: replica.height(), origin: replica.origin(), ..block.clone() };
            replica.propose(now, header);
        }
        let (sender, mut sent) = (Sender { committee: replica.committee().id(), member: replica.me() }, Vec::new());
        for output in replica.drain(|record| drop(black_box(codec::encode(record)))) {
            match output {
                Output::Send(to, message) => sent.push((to, codec::encode(&Message::Shard(sender, message)).into())),
                Output::Decided { block, certificate, .. } => self.decided = Some((block, certificate)),
                blame => panic!("an honest member was blamed: {blame:?}"),
            }
        }
        sent
    }
}

/// A shard's committee in the middle of an epoch, when the chain already shows every member.
pub struct CommitteeBench {
    committee: Arc<Committee>,
    seats: Vec<Seat>,
    schedule: LeaderSchedule,
    parent: Option<Certificate>,
    block: MicroHeader,
    now: Millis,
    rng: Rng,
}

impl CommitteeBench {
    /// Seats `size` members, four or more. Whatever their number, they agree on headers of the same size.
    pub fn new(size: usize) -> Self {
        let shared = Arc::new(RealCrypto::default());
        let signer = |member| Signer::new(shared.clone(), BlsSecret(Hash::of("scale/vote", &member).0));
        let signers: Vec<_> = (0..size).map(signer).collect();
        let members: Vec<Member> = signers.iter().map(|signer| fixture::member(signer.key())).collect();
        let block = fixture::header(0, 16 * super::SEATS);
        let committee_of = |member| {
            let crypto = Arc::new(MemberCrypto { shared: shared.clone(), member });
            Arc::new(Committee::new(
                Hash::ZERO,
                sherd_primitives::RulesVersion::LATEST,
                block.committee(),
                members.clone(),
                crypto,
            ))
        };
        let seat = |(member, signer): (usize, &Signer)| {
            let replica = Replica::new(committee_of(member), signer.clone(), TIMEOUT, None).expect("it has a seat");
            Seat { replica, inbox: Vec::new(), cpu: 0.0, decided: None }
        };
        let (seats, committee) = (signers.iter().enumerate().map(seat).collect(), committee_of(0));

        // The verdict is of no interest: the check decodes every key.
        let signature = signers[0].sign(&Hash::ZERO);
        shared.verify(&[(Hash::ZERO, signers.iter().map(Signer::key).collect())], &signature);
        let votes = MultiSignature { signers: committee.bitmap(committee.indices()), signature };
        let everyone = Origin { attendance: Some(Certificate { view: 0, votes }), ..Origin::default() };
        let mut schedule = LeaderSchedule::new(&committee, 1);
        schedule.advance(&committee, Hash::ZERO, &everyone);
        Self { committee, seats, schedule, parent: None, block, now: 0, rng: Rng::seed_from_u64(0) }
    }

    /// Decides one height in its first view.
    pub fn block(&mut self) -> ConsensusCost {
        self.decide(0)
    }

    /// Decides one height whose first leader is dead. The cost covers the view change and the block.
    pub fn block_after_view_change(&mut self) -> ConsensusCost {
        self.decide(1)
    }

    fn decide(&mut self, view: u32) -> ConsensusCost {
        let (leader, first_leader) =
            (self.schedule.leader(&self.committee, view), self.schedule.leader(&self.committee, 0));
        let live: Vec<_> =
            self.committee.indices().filter(|&member| view == 0 || member != first_leader).map(usize::from).collect();
        for seat in &mut self.seats {
            seat.inbox.clear();
            seat.decided = None;
            seat.cpu = timed(|| seat.replica.enter(self.now, self.schedule.clone(), self.parent.clone())).1;
        }
        let mut cost = ConsensusCost::default();
        for _ in 0..=view {
            let is_quiet = (0..MAX_EXCHANGES).any(|_| !self.exchange(&live, &mut cost));
            assert!(is_quiet, "members still send after {MAX_EXCHANGES} exchanges in one view");
            self.now += TIMEOUT;
        }
        let decided = self.seats[usize::from(leader)].decided.clone();
        assert!(live.iter().all(|&member| self.seats[member].decided == decided), "members disagree");
        let (block, certificate) = decided.expect("the height is decided");
        assert_eq!(certificate.view, view);
        self.schedule.advance(&self.committee, block, &Origin { proposer: leader, view, attendance: None });
        self.parent = Some(certificate);

        cost.leader = self.seats[usize::from(leader)].cpu;
        let total: Seconds = live.iter().map(|&member| self.seats[member].cpu).sum();
        ConsensusCost { member: (total - cost.leader) / (live.len() - 1) as f64, ..cost }
    }

    /// Steps every live member, then delivers what they sent. Returns whether there was anything.
    fn exchange(&mut self, live: &[usize], cost: &mut ConsensusCost) -> bool {
        let mut outgoing = Vec::new();
        for &member in live {
            let seat = &mut self.seats[member];
            // The first quorum to arrive differs each time, as it would on a network.
            seat.inbox.shuffle(&mut self.rng);
            let (sent, cpu) = timed(|| seat.step(self.now, &self.block));
            seat.cpu += cpu;
            outgoing.extend(sent);
        }
        for (recipients, bytes) in &outgoing {
            cost.messages += recipients.len();
            cost.bytes += recipients.len() * bytes.len();
            recipients.iter().for_each(|&to| self.seats[usize::from(to)].inbox.push(bytes.clone()));
        }
        !outgoing.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_costs_five_messages_and_the_same_bytes_for_each_further_member() {
        let [small, medium, large] = [4, 10, 25].map(|size| {
            let cost = CommitteeBench::new(size).block();
            assert_eq!(cost.messages, 5 * (size - 1));
            cost.bytes / (size - 1)
        });
        // Only the two certificates grow, by a bit per member.
        assert_eq!([medium - small, large - small], [2, 6]);
    }

    #[test]
    fn a_view_change_adds_one_report_from_each_live_member_to_each_other() {
        let (size, live) = (7, 6);
        let (reports, from_leader, votes) = (live * (size - 1), 3 * (size - 1), 2 * (live - 1));
        assert_eq!(CommitteeBench::new(size).block_after_view_change().messages, reports + from_leader + votes);
    }
}
