//! Driving a node as `sherd-node` does: gather events, step, save, and only then act.

use rand::RngExt;
use sherd_core::{Action, Clock, Config, Event, Job, JobKind, Node, Write};

use super::host::Process;
use super::{HostEvent, World};
use crate::{Check, HostId, Micros, Packet, Referee};

/// How many events one step takes from each queue, as in the real driver.
const URGENT_PER_STEP: usize = 64;
const BULK_PER_STEP: usize = 16;
/// Past this many events in a queue, messages are lost.
const MAX_QUEUED: usize = 4_096;
const MAX_IDLE_SPINS: u32 = 100;

impl World {
    /// Starts a host's node on whatever its disk holds, unless it runs already.
    pub fn start(&mut self, id: HostId) {
        let (clock, host) = (self.clock(id, self.now), &mut self.hosts[id]);
        if host.process.is_some() {
            return;
        }
        let node_config = Config {
            secret: host.secret.clone(),
            transport: host.transport,
            reward_to: host.identity.reward_to,
            mine: host.spec.hash_rate > 0,
            lookup: host.spec.lookup,
            keep_epochs: host.spec.keep_epochs.or(Some(u64::MAX)),
            keep_proofs: host.spec.keep_proofs.unwrap_or(u64::MAX),
            min_changes_per_base: 0,
            checkpoint: host.spec.checkpoint,
            recovery: host.spec.recovery.clone(),
            known_rules: host.spec.known_rules,
            limits: host.spec.limits,
        };
        match Node::boot(node_config, self.referee.ledger().genesis().clone(), host.meter.clone(), &host.disk, clock) {
            Ok(node) => host.process = Some(Box::new(Process::new(node, self.now, &host.spec))),
            Err(error) => return self.referee.fail(Check::Stopped, format!("host {id} cannot start: {error}")),
        }
        (host.starts, host.stopped) = (host.starts + 1, None);
        self.wake(id, self.now);
        self.relink_all();
    }

    fn clock(&self, host: HostId, started_at: Micros) -> Clock {
        Clock {
            monotonic: (self.now - started_at) / 1_000,
            unix: self.unix().saturating_add_signed(self.hosts[host].skew),
        }
    }

    pub(super) fn process(&mut self, host: HostId) -> &mut Process {
        self.hosts[host].process.as_mut().expect("only a running host acts")
    }

    /// Queues an event for a running node.
    pub(super) fn enqueue(&mut self, host: HostId, event: Event) {
        let process = self.process(host);
        let is_bulk = matches!(&event, Event::Message(_, message) if !message.is_urgent());
        let queue = if is_bulk { &mut process.bulk } else { &mut process.urgent };
        if queue.len() < MAX_QUEUED || !matches!(event, Event::Message(..)) {
            queue.push_back(event);
        }
        self.wake(host, self.now);
    }

    /// Makes sure of a step by `time`, or as soon after as the host is free.
    fn wake(&mut self, host: HostId, time: Micros) {
        let process = self.process(host);
        let time = time.max(process.busy_until);
        if process.step_at.is_none_or(|planned| time < planned) {
            process.step_at = Some(time);
            self.schedule_on(time, host, HostEvent::Step);
        }
    }

    pub(super) fn step(&mut self, id: HostId) {
        let now = self.now;
        if self.process(id).step_at.take_if(|planned| *planned == now).is_none() {
            return;
        }
        if now < self.process(id).busy_until {
            return self.wake(id, now);
        }
        let started_at = self.process(id).started_at;
        let (clock, host) = (self.clock(id, started_at), &mut self.hosts[id]);
        let process = host.process.as_mut().expect("only a running host steps");
        let (urgent, bulk) = (process.urgent.len().min(URGENT_PER_STEP), process.bulk.len().min(BULK_PER_STEP));
        let final_before = process.node.ledger().header().total_transfers;
        let events = process.urgent.drain(..urgent).chain(process.bulk.drain(..bulk));
        let (step, usage) = host.meter.measure(|| process.node.step(clock, events));
        let applied = process.node.ledger().header().total_transfers - final_before;
        let cost = host.spec.costs.of(usage) + applied * host.spec.costs.apply_transfer_ns / 1_000;
        host.cpu += cost;
        process.busy_until = now + cost;
        process.unsaved.append(step);

        let wake_at = process.node.wake_at();
        let is_spinning = urgent + bulk == 0 && wake_at <= clock.monotonic;
        process.idle_spins = if is_spinning { process.idle_spins + 1 } else { 0 };
        if process.idle_spins > MAX_IDLE_SPINS {
            self.referee.fail(Check::Spin, format!("host {id} keeps asking to be woken at once"));
            return self.kill(id);
        }
        let has_more = !process.urgent.is_empty() || !process.bulk.is_empty();
        self.wake(id, if has_more { now } else { started_at + wake_at * 1_000 });
        self.save(id);
    }

    /// Writes all steps that wait, as one, if the disk is free.
    fn save(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let Some(process) = host.process.as_mut().filter(|it| it.syncing.is_none() && !it.unsaved.is_empty()) else {
            return;
        };
        let (mut notable, mut must_sync) = (Vec::new(), false);
        let saved = std::mem::take(&mut process.unsaved).persist(|writes, sync| {
            if host.disk_is_full {
                return Err("cannot write: the disk is full");
            }
            (notable, must_sync) = (writes.iter().filter(|write| Referee::reads(write)).cloned().collect(), sync);
            host.disk.write(writes);
            Ok(())
        });
        match saved {
            Err(why) => self.stop(id, why.into()),
            Ok(actions) if must_sync => {
                process.syncing = Some((notable, actions));
                let done_at = self.now + self.rng.random_range(host.spec.costs.sync / 2..=host.spec.costs.sync * 3 / 2);
                self.schedule_on(done_at, id, HostEvent::Synced);
            }
            Ok(actions) => self.release(id, &notable, actions),
        }
    }

    pub(super) fn on_synced(&mut self, host: HostId) {
        let (notable, actions) = self.process(host).syncing.take().expect("a sync was under way");
        self.hosts[host].disk.sync();
        self.release(host, &notable, actions);
        self.save(host);
    }

    fn release(&mut self, id: HostId, saved: &[Write], actions: Vec<Action>) {
        self.referee.on_saved(id, self.hosts[id].archive(), saved);
        for action in actions {
            if self.hosts[id].process.is_some() {
                self.perform(id, action);
            }
        }
    }

    fn perform(&mut self, host: HostId, action: Action) {
        match action {
            Action::Send(peers, message) => self.send(host, &peers, Packet::Direct(message)),
            Action::Publish(gossip) => self.send(host, &[], Packet::Gossip(gossip)),
            Action::Judge(id, verdict) => self.on_verdict(host, id, verdict),
            Action::Penalize(peer, why) => self.penalize(host, peer, why),
            Action::Want(peers) => self.want(host, peers),
            // Simulated links have room for everyone.
            Action::Prefer(_) => {}
            Action::Run(job) => self.run_job(host, job),
            Action::Mine(work) => self.set_miner(host, work),
            Action::Answer(ticket, answers) => self.on_answer(host, ticket, &answers),
            Action::Show(visible) => self.process(host).visible = Some(visible),
            Action::ShowPool(update) => self.process(host).pool.apply(update),
            Action::Log(notice) => {
                tracing::info!("{}", notice.describe(&|peer| format!("{:?}", self.by_peer.get(&peer))));
                self.hosts[host].notices.push(notice);
            }
            Action::Stop(why) => self.stop(host, why),
        }
    }

    fn run_job(&mut self, id: HostId, job: Job) {
        let (host, kind) = (&mut self.hosts[id], job.kind());
        let (outcome, usage) = host.meter.measure(|| job.run(&host.disk));
        let cost = host.spec.costs.of(usage);
        host.cpu += cost;
        let now = self.now;
        let process = host.process.as_mut().expect("only a running host acts");
        let workers =
            if kind == JobKind::Execute { &mut process.executors_free_at[..] } else { &mut process.workers_free_at };
        let worker = workers.iter_mut().min().expect("a host has a worker");
        *worker = now.max(*worker) + cost + if kind == JobKind::Execute { host.spec.costs.execute } else { 0 };
        let done_at = *worker + self.links.faults.extra_delay(&mut self.rng) / 4;
        self.schedule_on(done_at, id, HostEvent::Input(Event::Done(outcome)));
    }

    fn stop(&mut self, id: HostId, why: String) {
        let host = &mut self.hosts[id];
        let is_outdated = why.contains("continues under rules version");
        if !host.disk_is_full && host.spec.checkpoint.is_none() && !is_outdated {
            self.referee.fail(Check::Stopped, format!("host {id} stopped: {why}"));
        }
        host.stopped = Some(why);
        self.kill(id);
    }
}
