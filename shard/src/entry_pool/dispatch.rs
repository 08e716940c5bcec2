//! S4: each sender has a preferred owner in its shard. The entry node tries that owner, then the next after a timeout,
//! so a dead or censoring owner only delays.
//!
//! Only a window of transfers is in flight to each shard. The rest wait here, where the highest fee goes first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use sherd_primitives::{Address, Amount, FastMap, MemberIndex, Millis, Transfer};

use super::load::Lane;
use super::queue::Counts;
use super::{DropReason, EntryPool, Queue};
use crate::Accounts;
use crate::pace::{CALL_WINDOW, ENTRY_WINDOW};

/// The most members of one shard that an entry node prefers, so that it needs few connections and sends few messages.
pub const OWNERS_PER_ENTRY: usize = 16;
/// A load goes whole to the next leader, which saves a hop, if its transfers times the shard's members are no more.
const MAX_COPIES_FROM_LEADER: usize = 8_192;
/// The most that one sender sends before others with the same fee get a turn.
const TURN: u64 = 256;
/// How long an owner that let transfers time out is avoided.
const SILENT_FOR: Millis = 20_000;
const MAX_DOUBLINGS: u32 = 2;

/// What the entry pool needs to know of the shards.
pub struct Routes {
    /// For each shard, whether each member can be reached.
    pub reachable: Vec<Vec<bool>>,
    /// Shifts every sender's preferred owner. It counts half minutes of chain time.
    pub rotation: u64,
    /// Differs between entry nodes, to spread them over a shard that has more than [`OWNERS_PER_ENTRY`] members.
    pub spread: u16,
    /// Each shard's next leader, as far as the final chain shows. It may be empty.
    pub leaders: Vec<MemberIndex>,
}

impl Routes {
    /// The preferred owner of `sender` among `members`, not yet reduced to that number. With a `spread` of 0 it is the
    /// same for every entry node.
    fn preferred(&self, sender: &Address, members: usize, spread: u16) -> usize {
        // An address is already a hash, and its shard comes from another, so its last bytes spread senders evenly.
        let bucket = usize::from(u16::from_be_bytes([sender.0[18], sender.0[19]]));
        let place = if members > OWNERS_PER_ENTRY { usize::from(spread) + bucket % OWNERS_PER_ENTRY } else { bucket };
        place + usize::from(self.rotation as u16)
    }
}

/// Transfers for one member of one shard.
#[derive(Debug)]
pub struct Forward {
    /// The shard.
    pub shard: u16,
    /// The member that is to batch them.
    pub owner: MemberIndex,
    /// Each sender's in nonce order.
    pub transfers: Vec<Transfer>,
}

#[derive(Default)]
struct ShardQueue {
    /// For each lane, the senders with something to send: highest fee first, then longest waiting.
    lines: [BinaryHeap<(Amount, Reverse<u64>, Address)>; 2],
    in_flight: usize,
    /// The weight of the calls among those.
    calls: u64,
    unsent: usize,
    silent_until: FastMap<MemberIndex, Millis>,
}

impl ShardQueue {
    /// A lane with someone in line and room in its window.
    fn open_lane(&self) -> Option<Lane> {
        let room = [(Lane::Plain, self.in_flight < ENTRY_WINDOW), (Lane::Calls, self.calls < CALL_WINDOW)];
        room.into_iter().find(|&(lane, has_room)| has_room && !self.lines[lane as usize].is_empty()).map(|it| it.0)
    }

    fn can_send(&self) -> bool {
        self.open_lane().is_some()
    }

    /// The first member from `start` on that is reachable and not silent, or failing that `start` itself.
    fn owner_from(&self, now: Millis, start: usize, reachable: &[bool]) -> MemberIndex {
        let mut ring = (start..start + reachable.len()).map(|at| (at % reachable.len()) as MemberIndex);
        let heard = |member: &MemberIndex| self.silent_until.get(member).is_none_or(|&until| until <= now);
        ring.find(|member| reachable[usize::from(*member)] && heard(member))
            .unwrap_or((start % reachable.len()) as MemberIndex)
    }
}

pub(super) struct Dispatcher {
    shards: Vec<ShardQueue>,
    tickets: u64,
    patience: Millis,
    /// A moving average of the time from sending to final, in 1/256 ms.
    usual_wait: u64,
}

impl Dispatcher {
    pub(super) fn new(patience: Millis) -> Self {
        Self { shards: vec![ShardQueue::default()], tickets: 0, patience, usual_wait: 0 }
    }

    /// Accounts for a change to a queue whose counts were `before`.
    pub(super) fn track(&mut self, sender: Address, queue: &mut Queue, before: Counts) {
        let place = queue.next_unsent().map(|next| (Lane::of(next), next.fee()));
        let joining = place.filter(|_| place != queue.in_line);
        queue.in_line = place;
        let after = queue.counts();
        if joining.is_none() && after == before {
            return;
        }
        let shard = usize::from(sender.shard(self.shards.len()));
        let outgoing = &mut self.shards[shard];
        outgoing.in_flight = outgoing.in_flight + after.in_flight - before.in_flight;
        outgoing.unsent = outgoing.unsent + after.unsent - before.unsent;
        outgoing.calls = outgoing.calls + after.calls - before.calls;
        if let Some((lane, fee)) = joining {
            self.tickets += 1;
            outgoing.lines[lane as usize].push((fee, Reverse(self.tickets), sender));
        }
    }

    /// The shard of `sender`, and the owner there that every entry node picks for it.
    pub(super) fn common_owner(&self, now: Millis, sender: &Address, routes: &Routes) -> Option<(u16, MemberIndex)> {
        let shard = sender.shard(self.shards.len());
        let reachable = routes.reachable.get(usize::from(shard))?;
        let preferred = routes.preferred(sender, reachable.len(), 0);
        Some((shard, self.shards[usize::from(shard)].owner_from(now, preferred, reachable)))
    }

    pub(super) fn note_wait(&mut self, waited: Option<Millis>) {
        if let Some(waited) = waited {
            self.usual_wait = self.usual_wait - self.usual_wait / 256 + waited;
        }
    }

    /// A busy network is slow, not dead: sending everything again would only slow it further.
    fn timeout(&self, failures: u32) -> Millis {
        (3 * self.usual_wait / 256).clamp(self.patience, 4 * self.patience) << failures.min(MAX_DOUBLINGS)
    }
}

impl EntryPool {
    /// Starts over with a new set of shards. F3: what the old ones had not merged is void.
    pub fn reshard(&mut self, shards: usize) {
        self.dispatcher.shards = (0..shards).map(|_| ShardQueue::default()).collect();
        for sender in self.senders() {
            if let Some(queue) = self.queues.get_mut(&sender) {
                queue.recall();
                (queue.owner, queue.parked_with, queue.failures, queue.in_line) = (None, None, 0, None);
                self.dispatcher.track(sender, queue, Counts::default());
                self.note_gapped(sender);
            }
        }
    }

    /// How many transfers are on their way through the shards.
    pub fn in_flight(&self) -> usize {
        self.dispatcher.shards.iter().map(|outgoing| outgoing.in_flight).sum()
    }

    /// Whether any of them is in this shard.
    pub fn awaits(&self, shard: u16) -> bool {
        self.dispatcher.shards.get(usize::from(shard)).is_some_and(|outgoing| outgoing.in_flight > 0)
    }

    /// The most transfers that wait to be sent to any one shard with room for them.
    pub fn most_unsent(&self) -> usize {
        self.dispatcher
            .shards
            .iter()
            .filter(|outgoing| outgoing.can_send())
            .map(|outgoing| outgoing.unsent)
            .max()
            .unwrap_or(0)
    }

    /// Whether [`EntryPool::dispatch`] has anything to send.
    pub fn can_dispatch(&self) -> bool {
        self.dispatcher.shards.iter().any(ShardQueue::can_send)
    }

    /// Takes what the windows have room for.
    pub fn dispatch(&mut self, now: Millis, routes: &Routes) -> Vec<Forward> {
        let mut forwards = BTreeMap::<_, Vec<_>>::new();
        for (shard, reachable) in routes.reachable.iter().enumerate() {
            let copies = self.dispatcher.shards.get(shard).map_or(0, |outgoing| outgoing.unsent) * reachable.len();
            let is_small = copies <= MAX_COPIES_FROM_LEADER && reachable.len() <= OWNERS_PER_ENTRY;
            let leader = routes.leaders.get(shard).filter(|_| is_small).map(|&leader| usize::from(leader));
            while let Some(outgoing) = self.dispatcher.shards.get_mut(shard)
                && let Some(lane) = outgoing.open_lane()
            {
                let Some((fee, _, sender)) = outgoing.lines[lane as usize].pop() else { break };
                // Its transfers may have been settled, dropped or replaced while it stood there.
                let Some(queue) = self.queues.get(&sender).filter(|it| it.in_line == Some((lane, fee))) else {
                    continue;
                };
                // A run that closes a gap must meet the bids that are parked behind it.
                let preferred = match (queue.parked_with, leader) {
                    (Some(_), _) => routes.preferred(&sender, reachable.len(), 0),
                    (None, Some(leader)) => leader,
                    (None, None) => routes.preferred(&sender, reachable.len(), routes.spread),
                };
                let owner = match queue.owner {
                    // One owner keeps a sender's nonces in order.
                    Some(owner) if queue.in_flight() > 0 => owner,
                    Some(failed) if queue.failures > 0 => outgoing.owner_from(now, usize::from(failed) + 1, reachable),
                    _ => outgoing.owner_from(now, preferred, reachable),
                };
                let forward = forwards.entry((shard as u16, owner)).or_default();
                self.edit(sender, |queue| {
                    (queue.owner, queue.in_line) = (Some(owner), None);
                    queue.take_unsent(now, lane, TURN, forward);
                });
            }
        }
        forwards.into_iter().map(|((shard, owner), transfers)| Forward { shard, owner, transfers }).collect()
    }

    /// Recalls transfers whose owner is gone or slow, and drops those that cannot become final. Call it a few times a second.
    pub fn review(&mut self, now: Millis, routes: &Routes, accounts: &Accounts) {
        let obstacle = |transfer: &Transfer| {
            let balance = accounts.sender(&transfer.sender()).unwrap_or_default().balance;
            let unfunded = (transfer.cost() > balance).then_some(DropReason::InsufficientFunds);
            unfunded.or(accounts.route(transfer).err().map(DropReason::NoRoute))
        };
        let shards = self.dispatcher.shards.len();
        let lost_owner = |sender: &Address, owner: MemberIndex| {
            let members = routes.reachable.get(usize::from(sender.shard(shards)));
            members.and_then(|members| members.get(usize::from(owner))) == Some(&false)
        };
        let anyone_lost = routes.reachable.iter().flatten().any(|reachable| !reachable);
        let mut due: Vec<_> = (self.queues.iter())
            .filter_map(|(sender, queue)| {
                let failed = queue.waited(now).zip(queue.owner).filter(|&(waited, owner)| {
                    waited >= self.dispatcher.timeout(queue.failures)
                        || (anyone_lost && queue.failures == 0 && lost_owner(sender, owner))
                });
                // New committees restart the owner's timeout, and may come more often than it runs out.
                let is_stuck = queue.overdue(now, self.dispatcher.timeout(0)).and_then(obstacle).is_some();
                let troubled =
                    failed.is_some() || is_stuck || queue.has_expired(now, routes.rotation, self.limits.gap_wait);
                troubled.then_some((*sender, failed.map(|(_, owner)| owner)))
            })
            .collect();
        due.sort_unstable();
        for (sender, failed_owner) in due {
            if let Some(owner) = failed_owner {
                self.dispatcher.shards[usize::from(sender.shard(shards))].silent_until.insert(owner, now + SILENT_FOR);
                self.edit(sender, |queue| {
                    queue.failures += 1;
                    queue.recall();
                });
            }
            self.expire(now, routes.rotation, sender, obstacle);
        }
        self.review_gapped(now, routes);
    }
}
