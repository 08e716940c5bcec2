//! The network: direct messages, gossip and connections. Any packet may be lost, late or repeated.
//!
//! As with gossipsub, a node's own gossip goes to all its peers, accepted gossip goes on to a few, and no node takes
//! the same bytes twice.

use std::collections::BTreeSet;
use std::rc::Rc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use sherd_core::{Event, Verdict};
use sherd_primitives::{FastMap, Hash, PeerId, Signer};

use super::{HostEvent, SimEvent, World};
use crate::liars::{Context, Liar};
use crate::{Check, HostId, Micros, Packet, PacketAction, Rng};

const MESH: usize = 4;
/// The longest that a host takes to notice that a peer has come or gone.
const MAX_NOTICE: Micros = 40_000;

/// The random faults of every link.
#[derive(Debug, Clone, Copy)]
pub struct LinkFaults {
    /// The share that is lost.
    pub loss: f64,
    /// The share that arrives twice.
    pub duplication: f64,
    /// Each is late by up to this much.
    pub jitter: Micros,
    /// Whether a packet can overtake another on its lane. Real lanes allow that only across a reconnection.
    pub reorders: bool,
    /// The share that meets a latency spike, and is late by up to `max_spike` instead.
    pub spikes: f64,
    /// See `spikes`.
    pub max_spike: Micros,
}

impl Default for LinkFaults {
    fn default() -> Self {
        Self { loss: 0.0, duplication: 0.0, jitter: 1_000, reorders: false, spikes: 0.0, max_spike: 0 }
    }
}

impl LinkFaults {
    pub(super) fn extra_delay(&self, rng: &mut Rng) -> Micros {
        let most = if rng.random_bool(self.spikes) { self.max_spike } else { self.jitter };
        rng.random_range(0..=most)
    }
}

/// Packets sent, each copy counted. Bytes are counted only under [`crate::NetworkConfig::encode`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    /// How many.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The bytes of the largest.
    pub largest: usize,
}

/// A packet on its way.
pub(super) struct Envelope {
    packet: Packet,
    bytes: usize,
    /// What gossip is known by.
    id: Option<Hash>,
}

pub(super) type Interceptor = Box<dyn FnMut(HostId, HostId, &Packet) -> PacketAction>;

#[derive(Default)]
pub(super) struct Links {
    pub(super) faults: LinkFaults,
    /// Nothing gets from the first host to the second.
    pub(super) cuts: BTreeSet<(HostId, HostId)>,
    pub(super) interceptors: Vec<Interceptor>,
    /// When the latest packet arrives, by sender, receiver and whether the lane is for bulk.
    last_arrivals: FastMap<(HostId, HostId, bool), Micros>,
}

impl World {
    /// Sends a node's packet, unless its host is a liar that holds it back. Gossip names no peers.
    pub(super) fn send(&mut self, id: HostId, to: &[PeerId], packet: Packet) {
        let may_lie = self.referee.may_lie(&self.hosts[id].identity, &packet);
        if self.hosts[id].is_twin && !may_lie {
            return;
        }
        self.hosts[id].lies += u64::from(self.hosts[id].is_twin);
        if !may_lie || self.run_liar(id, |liar, ctx| liar.on_send(ctx, to, &packet)) {
            self.referee.on_sent(id, &self.hosts[id].identity, &packet);
            self.dispatch(id, to, packet);
        }
    }

    /// Runs a host's liar, sends what it made up, and returns whether the real packet goes on.
    fn run_liar(&mut self, id: HostId, lie: impl FnOnce(&mut dyn Liar, &mut Context) -> bool) -> bool {
        let host = &mut self.hosts[id];
        let (Some(liar), Some(process)) = (&mut host.liar, &host.process) else { return true };
        let signer = Signer::new(self.crypto.clone(), host.secret.clone());
        let mut ctx = Context { ledger: process.node.ledger(), signer, rng: &mut self.rng, lies: Vec::new() };
        let goes_on = lie(&mut **liar, &mut ctx);
        host.lies += ctx.lies.len().max(usize::from(!goes_on)) as u64;
        for (to, packet) in ctx.lies {
            self.dispatch(id, &to, packet);
        }
        goes_on
    }

    /// Sends a packet in a running host's name. Gossip for no peer in particular goes to all.
    pub fn dispatch(&mut self, from: HostId, to: &[PeerId], packet: Packet) {
        let Some(envelope) = self.wrap(from, packet) else { return };
        let process = self.process(from);
        if envelope.id.is_some_and(|id| !process.seen_gossip.insert(id)) {
            return;
        }
        let everyone: Vec<_> = process.peers.iter().copied().take_while(|_| to.is_empty()).collect();
        to.iter().chain(&everyone).for_each(|peer| self.transmit(from, peer, &envelope));
    }

    fn wrap(&mut self, from: HostId, packet: Packet) -> Option<Rc<Envelope>> {
        let is_gossip = matches!(packet, Packet::Gossip(_));
        let encoded = if is_gossip || self.config.encode { packet.encode() } else { Vec::new() };
        let id = is_gossip.then(|| Hash::of_bytes("simulator/gossip", &encoded));
        if !self.config.encode {
            return Some(Rc::new(Envelope { packet, bytes: 0, id }));
        }
        let decoded = packet.decode_alike(&encoded).filter(|_| encoded.len() <= packet.max_bytes());
        if decoded.is_none() {
            self.referee.fail(Check::Transport, format!("host {from} sent {} bytes that cannot arrive", encoded.len()));
        }
        Some(Rc::new(Envelope { packet: decoded?, bytes: encoded.len(), id }))
    }

    fn transmit(&mut self, from: HostId, peer: &PeerId, envelope: &Rc<Envelope>) {
        let host = &mut self.hosts[from];
        host.sent.packets += 1;
        host.sent.bytes += envelope.bytes as u64;
        host.sent.largest = host.sent.largest.max(envelope.bytes);
        let mut leaves_at = host.process.as_ref().map_or(self.now, |process| self.now.max(process.busy_until));
        if let Some(rate) = host.spec.costs.uplink {
            // Urgent packets overtake bulk ones, which wait for both.
            let (duration, lane) = (envelope.bytes as u64 * 1_000_000 / rate, usize::from(envelope.packet.is_bulk()));
            host.uplink_free_at[lane..].iter_mut().for_each(|free_at| *free_at = leaves_at.max(*free_at) + duration);
            leaves_at = host.uplink_free_at[lane];
        }
        for at in 0..self.by_peer.get(peer).map_or(0, Vec::len) {
            self.carry(from, self.by_peer[peer][at], leaves_at, envelope);
        }
    }

    fn carry(&mut self, from: HostId, to: HostId, leaves_at: Micros, envelope: &Rc<Envelope>) {
        let faults = self.links.faults;
        let (mut lost, mut delay, mut repeat) = (self.rng.random_bool(faults.loss), 0, None);
        if self.rng.random_bool(faults.duplication) {
            repeat = Some(faults.extra_delay(&mut self.rng));
        }
        for at in 0..self.links.interceptors.len() {
            match self.links.interceptors[at](from, to, &envelope.packet) {
                PacketAction::Pass => {}
                PacketAction::Drop => lost = true,
                PacketAction::Delay(by) => delay += by * 1_000,
                PacketAction::Repeat(after) => repeat = Some(after * 1_000),
                PacketAction::CutPower(outage) => self.after(0, move |world| world.reboot(from, outage)),
            }
        }
        let has_it = |id| self.hosts[to].process.as_ref().is_some_and(|process| process.seen_gossip.contains(&id));
        if lost || self.links.cuts.contains(&(from, to)) || envelope.id.is_some_and(has_it) {
            return;
        }
        let mut arrives_at = leaves_at + (self.config.latency)(from, to) + faults.extra_delay(&mut self.rng);
        if !faults.reorders {
            let last = self.links.last_arrivals.entry((from, to, envelope.packet.is_bulk())).or_default();
            *last = arrives_at.max(*last);
            arrives_at = *last;
        }
        arrives_at += delay;
        for time in [arrives_at].into_iter().chain(repeat.map(|after| arrives_at + after)) {
            self.schedule(time, SimEvent::Arrival(from, to, envelope.clone()));
        }
    }

    pub(super) fn arrive(&mut self, from: HostId, to: HostId, envelope: &Rc<Envelope>) {
        let (peer, host) = (self.hosts[from].identity.peer_id, &mut self.hosts[to]);
        let Some(process) = &mut host.process else { return };
        if envelope.id.is_some_and(|id| !process.seen_gossip.insert(id)) {
            return;
        }
        let may_lie = self.referee.may_lie(&host.identity, &envelope.packet);
        if may_lie && !self.run_liar(to, |liar, ctx| liar.on_receive(ctx, peer, &envelope.packet)) {
            return;
        }
        tracing::trace!(ms = self.now(), "{from} to {to}: {:?}", envelope.packet);
        let event = match envelope.packet.clone() {
            Packet::Direct(message) => Event::Message(peer, message),
            Packet::Gossip(gossip) => {
                self.serial += 1;
                let ticket = self.serial;
                self.process(to).unjudged.insert(ticket, (from, envelope.clone()));
                Event::Gossip(ticket, peer, gossip)
            }
        };
        self.enqueue(to, event);
    }

    pub(super) fn on_verdict(&mut self, host: HostId, ticket: u64, verdict: Verdict) {
        let (from, envelope) = self.process(host).unjudged.remove(&ticket).expect("gossip is judged once");
        let source = self.hosts[from].identity.peer_id;
        match verdict {
            Verdict::Accept => {
                let others: Vec<_> = self.process(host).peers.iter().copied().filter(|peer| *peer != source).collect();
                let mesh: Vec<_> = others.sample(&mut self.rng, MESH).collect();
                mesh.into_iter().for_each(|peer| self.transmit(host, peer, &envelope));
            }
            Verdict::Ignore => {}
            Verdict::Reject => self.penalize(host, source, "relayed gossip that was rejected"),
        }
    }

    /// Nobody is banned, so honest nodes get no relief from a liar.
    pub(super) fn penalize(&mut self, by: HostId, peer: PeerId, why: &str) {
        let culprit = self.by_peer[&peer][0];
        tracing::debug!("penalizes host {culprit}, which {why}");
        if self.is_honest(by) {
            self.hosts[culprit].penalties += 1;
            if self.is_honest(culprit) {
                self.referee.fail(Check::Blame, format!("host {by} says that honest host {culprit} {why}"));
            }
        }
    }

    pub(super) fn want(&mut self, host: HostId, peers: Vec<PeerId>) {
        self.process(host).wanted = peers;
        if self.config.discovery.is_some() {
            self.relink_all();
        }
    }

    /// Has every host look at its connections shortly.
    pub(super) fn relink_all(&mut self) {
        for host in 0..self.hosts.len() {
            if let Some(process) = self.hosts[host].process.as_mut().filter(|process| !process.relink_is_due) {
                process.relink_is_due = true;
                let time = self.now + self.rng.random_range(0..MAX_NOTICE);
                self.schedule_on(time, host, HostEvent::Relink);
            }
        }
    }

    /// A link that is cut one way still looks connected.
    pub(super) fn relink(&mut self, host: HostId) {
        let is_cut = |other| self.links.cuts.contains(&(host, other)) && self.links.cuts.contains(&(other, host));
        let connected: BTreeSet<_> = (0..self.hosts.len())
            .filter(|&other| !is_cut(other) && (self.dials(host, other) || self.dials(other, host)))
            .map(|other| self.hosts[other].identity.peer_id)
            .collect();
        let process = self.process(host);
        process.relink_is_due = false;
        let before = std::mem::replace(&mut process.peers, connected.clone());
        before.difference(&connected).for_each(|peer| self.enqueue(host, Event::PeerDown(*peer)));
        connected.difference(&before).for_each(|peer| self.enqueue(host, Event::PeerUp(*peer)));
    }

    fn dials(&self, from: HostId, to: HostId) -> bool {
        let (Some(process), Some(_)) = (&self.hosts[from].process, &self.hosts[to].process) else { return false };
        let peer = self.hosts[to].identity.peer_id;
        // Steps of 1, 3, 9 and so on around the ring of hosts leave no two of them many hops apart.
        let discovers = |count: usize| {
            (0..count as u32).any(|at| from.wrapping_add(3usize.wrapping_pow(at)) % self.hosts.len() == to)
        };
        peer != self.hosts[from].identity.peer_id
            && (self.config.discovery.is_none_or(discovers) || process.wanted.binary_search(&peer).is_ok())
    }
}
