//! The simulated world: hosts, the links between them, and one queue of future events.

mod driver;
mod faults;
mod host;
mod links;
mod miner;
mod operators;
mod users;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::sync::Arc;

use rand::SeedableRng;
use sherd_core::{Event, Node};
use sherd_directory::{Claimant, Ledger};
use sherd_primitives::{Committee, Crypto, FastMap, Millis, PeerId, RealCrypto};

pub use self::host::Host;
use self::links::{Envelope, Links};
pub use self::links::{LinkFaults, Traffic};
use crate::config::START_TIME;
use crate::crypto::CheapCrypto;
use crate::{HostId, HostSpec, Micros, NetworkConfig, Referee, Rng};

/// How often [`World::run_until`] looks at its condition.
const POLL: Millis = 20;

/// Something that happens to one run of a host's node, and to no later one.
enum HostEvent {
    Step,
    Synced,
    Input(Event),
    Mine(u64),
    Relink,
}

/// An entry in the queue. Only an [`Event`] is a node's own input.
enum SimEvent {
    /// With the incarnation that it is for: how often the node had started.
    Host(HostId, u64, HostEvent),
    Arrival(HostId, HostId, Rc<Envelope>),
    Call(Box<dyn FnOnce(&mut World)>),
}

/// A running network.
pub struct World {
    config: NetworkConfig,
    crypto: Arc<dyn Crypto>,
    rng: Rng,
    now: Micros,
    /// Times, serial numbers that break ties, and places in `events`.
    queue: BinaryHeap<Reverse<(Micros, u64, usize)>>,
    events: Vec<Option<SimEvent>>,
    vacant: Vec<usize>,
    serial: u64,
    hosts: Vec<Host>,
    /// Twins share a peer id.
    by_peer: FastMap<PeerId, Vec<HostId>>,
    links: Links,
    referee: Referee,
    fingerprint: u64,
}

impl World {
    /// Starts every host of the config.
    pub fn new(config: NetworkConfig) -> Self {
        let crypto: Arc<dyn Crypto> =
            if config.real_crypto { Arc::new(RealCrypto::default()) } else { Arc::new(CheapCrypto) };
        let mut world = Self {
            referee: Referee::new(Arc::new(config.genesis(&crypto)), crypto.clone()),
            rng: Rng::seed_from_u64(config.seed),
            config,
            crypto,
            now: 0,
            queue: BinaryHeap::new(),
            events: Vec::new(),
            vacant: Vec::new(),
            serial: 0,
            hosts: Vec::new(),
            by_peer: FastMap::default(),
            links: Links::default(),
            fingerprint: 0,
        };
        for spec in world.config.hosts.clone() {
            world.add_host(spec);
        }
        world
    }

    /// Starts one more host, with new keys and a blank disk.
    pub fn add_host(&mut self, spec: HostSpec) -> HostId {
        self.add_host_with_keys_of(self.hosts.len(), spec)
    }

    fn add_host_with_keys_of(&mut self, owner: HostId, spec: HostSpec) -> HostId {
        let (id, (secret, transport, Claimant { identity, .. })) =
            (self.hosts.len(), self.config.keys(owner, &self.crypto));
        self.referee.introduce(identity);
        self.by_peer.entry(identity.peer_id).or_default().push(id);
        self.hosts.push(Host::new(spec, secret, transport, identity, self.crypto.clone()));
        self.start(id);
        id
    }

    /// Simulated time since the start.
    pub fn now(&self) -> Millis {
        self.now / 1_000
    }

    /// What a correct clock reads.
    pub fn unix(&self) -> Millis {
        START_TIME + self.now()
    }

    /// The hosts, by id.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// The node of a host that is running.
    pub fn node(&self, host: HostId) -> &Node {
        self.hosts[host].node().expect("the host is running")
    }

    /// What has been seen and checked so far.
    pub fn referee(&self) -> &Referee {
        &self.referee
    }

    /// The state after the latest block that any node has made final.
    pub fn ledger(&self) -> &Ledger {
        self.referee.ledger()
    }

    /// The hosts of a committee, in its order.
    pub fn members(&self, committee: &Committee) -> Vec<HostId> {
        committee.peers().map(|peer| self.by_peer[&peer][0]).collect()
    }

    /// The run's random generator.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// A digest of when everything so far happened. Two runs that differ all but surely differ in it.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Arranges for something to be done `delay` from now.
    pub fn after(&mut self, delay: Millis, call: impl FnOnce(&mut World) + 'static) {
        self.schedule(self.now + delay * 1_000, SimEvent::Call(Box::new(call)));
    }

    /// Lets time pass.
    pub fn run_for(&mut self, duration: Millis) {
        let end = self.now + duration * 1_000;
        while let Some(&Reverse((time, serial, place))) = self.queue.peek().filter(|next| next.0.0 <= end) {
            self.queue.pop();
            self.vacant.push(place);
            self.now = time;
            self.fingerprint = (self.fingerprint.rotate_left(7) ^ time ^ (serial << 32)).wrapping_mul(0x9e37_79b9_7f4b);
            match self.events[place].take().expect("each place in the queue is filled") {
                SimEvent::Host(host, incarnation, event) if self.hosts[host].runs_incarnation(incarnation) => {
                    self.handle(host, event)
                }
                SimEvent::Host(..) => {}
                SimEvent::Arrival(from, to, envelope) => self.arrive(from, to, &envelope),
                SimEvent::Call(call) => call(self),
            }
        }
        self.now = end;
    }

    /// Lets time pass until `condition` holds, and says whether it did within `limit`.
    #[must_use]
    pub fn run_until(&mut self, limit: Millis, mut condition: impl FnMut(&World) -> bool) -> bool {
        let end = self.now() + limit;
        while !condition(self) {
            if self.now() >= end {
                return false;
            }
            self.run_for(POLL.min(end - self.now()));
        }
        true
    }

    fn schedule(&mut self, time: Micros, event: SimEvent) {
        let place = self.vacant.pop().unwrap_or(self.events.len());
        if place == self.events.len() {
            self.events.push(None);
        }
        self.events[place] = Some(event);
        self.serial += 1;
        self.queue.push(Reverse((time.max(self.now), self.serial, place)));
    }

    fn schedule_on(&mut self, time: Micros, host: HostId, event: HostEvent) {
        self.schedule(time, SimEvent::Host(host, self.hosts[host].starts, event));
    }

    fn handle(&mut self, host: HostId, event: HostEvent) {
        let _span = tracing::error_span!("host", id = host, ms = self.now()).entered();
        match event {
            HostEvent::Step => self.step(host),
            HostEvent::Synced => self.on_synced(host),
            HostEvent::Input(event) => self.enqueue(host, event),
            HostEvent::Mine(round) => self.mine(host, round),
            HostEvent::Relink => self.relink(host),
        }
    }
}
