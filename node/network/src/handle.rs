//! The way in from the rest of the node. No method waits, so any thread may call them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use libp2p::Multiaddr;
use sherd_primitives::PeerId;
use tokio::sync::{Semaphore, mpsc, watch};

use crate::budget::Budget;
use crate::config::{Config, Error, PROTOCOL_VERSION};
use crate::handshake::{Hello, Local};
use crate::identity::Process;
use crate::lanes::Lanes;
use crate::message::{GossipId, Inbox, Lane, MAX_GOSSIP_BYTES, Topic, Verdict};
use crate::relay_server::Circuits;
use crate::send_queue::SendQueues;
use crate::service::{Command, Priorities, Service, Shared};
use crate::stats::{Counters, Stats};
use crate::{address, behaviour};

/// Events in each inbox. They are short, because a full one loses nothing: senders wait their turn.
const URGENT_INBOX: usize = 64;
const BULK_INBOX: usize = 16;
const MAX_COMMANDS: usize = 16_384;
const MAX_UNPUBLISHED_BYTES: usize = 32 << 20;

/// A running network. It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Network {
    me: PeerId,
    shared: Arc<Shared>,
    commands: mpsc::Sender<Command>,
    priorities: watch::Sender<Priorities>,
    publish_room: Arc<Semaphore>,
}

/// Starts the network on the current tokio runtime, and returns once it is listening.
pub async fn start(config: Config) -> Result<(Network, Inbox), Error> {
    start_as(PROTOCOL_VERSION, config).await
}

async fn start_as(version: u32, config: Config) -> Result<(Network, Inbox), Error> {
    config.listen.iter().try_for_each(address::check_free)?;
    if let Some(bad) = config.bootnodes.iter().chain(&config.external).find(|address| !address::is_dialable(address)) {
        return Err(Error::Address(bad.clone()));
    }
    let (to_urgent, urgent) = mpsc::channel(URGENT_INBOX);
    let (to_bulk, bulk) = mpsc::channel(BULK_INBOX);
    let (commands, command_queue) = mpsc::channel(MAX_COMMANDS);
    let (priorities, priority_updates) = watch::channel(Priorities::default());
    let (counters, budget) = (Arc::new(Counters::default()), Arc::new(Budget::default()));
    let queues = Arc::new(SendQueues::new(budget.clone(), counters.clone()));

    let lanes = Lanes::new(queues.clone(), to_urgent.clone(), to_bulk);
    let hello = Hello { version, genesis: config.genesis, recovery: config.recovery };
    let me = PeerId::of_secret(config.secret);
    let local = Local {
        id: me.into(),
        hello,
        process: Process::new(rand::random(), Duration::ZERO),
        processes: Default::default(),
        counters: counters.clone(),
        budget: budget.clone(),
        strangers_rate: Default::default(),
    };
    let circuits = Circuits::default();
    let swarm = behaviour::swarm(config.secret, Arc::new(local), lanes, &circuits);
    let shared = Arc::new(Shared {
        queues,
        counters,
        budget,
        addresses: Default::default(),
        contacts: Default::default(),
        last_seen: Default::default(),
    });
    let mut service = Service::new(swarm, circuits, &config, shared.clone());
    service.listen(&config).await?;
    tokio::spawn(service.run(command_queue, priority_updates, to_urgent));

    let publish_room = Arc::new(Semaphore::new(MAX_UNPUBLISHED_BYTES));
    let network = Network { me, shared, commands, priorities, publish_room };
    Ok((network, Inbox { urgent, bulk }))
}

impl Network {
    /// Queues a message for one other peer, finding and dialling it if need be. Messages on one lane keep their order.
    pub fn send(&self, to: PeerId, lane: Lane, bytes: Bytes) {
        if to == self.me {
            return self.shared.counters.refuse_send(bytes.len(), "it is addressed to this node");
        }
        self.shared.queues.send(to, lane, bytes);
    }

    /// Gossips a message to everyone else. The same bytes on the same topic travel only once a minute.
    pub fn publish(&self, topic: Topic, bytes: Bytes) {
        let size = bytes.len();
        if size > MAX_GOSSIP_BYTES {
            return self.shared.counters.refuse_send(size, "it is larger than gossip allows");
        }
        let room = self.publish_room.clone().try_acquire_many_owned(size as u32);
        if !room.is_ok_and(|room| self.commands.try_send(Command::Publish { topic, bytes, _room: room }).is_ok()) {
            self.shared.counters.refuse_send(size, "too much gossip waits to be published");
        }
    }

    /// Decides what becomes of a gossiped message. Nothing is relayed before [`Verdict::Accept`].
    pub fn judge(&self, id: GossipId, verdict: Verdict) {
        // A verdict that finds the queue full is lost, and its message then counts as ignored.
        self.commands.try_send(Command::Judge { id, verdict }).ok();
    }

    /// Replaces the set of peers to find, dial and keep connected. They are preferred too. It may include this node.
    pub fn want(&self, peers: Vec<PeerId>) {
        self.priorities.send_modify(|priorities| priorities.wanted = peers);
    }

    /// Replaces the set of peers that come before strangers in every limit. They are not dialled for it.
    pub fn prefer(&self, peers: Vec<PeerId>) {
        self.priorities.send_modify(|priorities| priorities.preferred = peers);
    }

    /// Holds something forged or undecodable against a peer. A few penalties lead to a timed ban.
    pub fn penalize(&self, peer: PeerId, why: &str) {
        self.commands.try_send(Command::Penalize { peer, why: why.to_owned() }).ok();
    }

    /// Where others can dial this node, each address ending in `/p2p/ID`. External ones come first.
    pub fn addresses(&self) -> Vec<Multiaddr> {
        self.shared.addresses.lock().clone()
    }

    /// Where some recent peers listen, each address ending in `/p2p/ID`. They can serve as a later run's bootnodes.
    pub fn contacts(&self) -> Vec<Multiaddr> {
        self.shared.contacts.lock().addresses()
    }

    /// Where a peer was last seen, even if it has gone: a host and a port, the one it listens on if that is known.
    /// An address that ends in `/p2p-circuit` is that of its relay.
    pub fn address_of(&self, peer: PeerId) -> Option<Multiaddr> {
        self.shared.last_seen.lock().get(&peer.into())
    }

    /// The network's figures now.
    pub fn stats(&self) -> Stats {
        self.shared.counters.read()
    }
}

#[cfg(test)]
mod tests {
    use sherd_primitives::Hash;

    use super::*;

    #[tokio::test]
    async fn nodes_of_different_versions_part_and_name_both() {
        let config = |seed, bootnodes| Config {
            secret: [seed; 32],
            genesis: Hash::ZERO,
            recovery: None,
            listen: vec!["/ip4/127.0.0.1/tcp/0".parse().unwrap()],
            external: Vec::new(),
            bootnodes,
        };
        let (old, _inbox) = start_as(1, config(1, Vec::new())).await.unwrap();
        let (new, _inbox) = start_as(2, config(2, old.addresses())).await.unwrap();
        for (node, text) in [(old, "version 2 and we speak 1"), (new, "version 1 and we speak 2")] {
            let refused = async {
                while node.stats().last_refusal.is_none() {
                    tokio::task::yield_now().await;
                }
            };
            tokio::time::timeout(Duration::from_secs(30), refused).await.unwrap();
            assert!(node.stats().last_refusal.unwrap().contains(text));
            assert_eq!(node.stats().peers, 0);
        }
    }
}
