//! The disk thread: it saves each step and then carries out its actions (C6). A failed write stops the node.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use bytes::Bytes;
use sherd_core::{Action, Event, Step, Verdict, VisibleChain};
use sherd_network::{GossipId, Lane};
use sherd_pow::{Miner, Work};
use sherd_primitives::codec;
use tokio::sync::{mpsc, watch};

use crate::handle::Shared;
use crate::protocol::topic_of;
use crate::workers::Workers;

/// How many steps may wait for the disk before the protocol thread waits too.
pub(crate) const MAX_QUEUED_STEPS: usize = 64;

pub(crate) struct Executor {
    pub(crate) shared: Arc<Shared>,
    pub(crate) workers: Workers,
    pub(crate) results: mpsc::UnboundedSender<Event>,
    pub(crate) visible: watch::Sender<Arc<VisibleChain>>,
    pub(crate) mining_threads: usize,
    /// The miner, when it started, and the nonces tried before that.
    pub(crate) miner: Option<(Miner, Instant, u64)>,
}

impl Executor {
    /// Runs until the protocol thread ends, or says why the node cannot go on.
    pub(crate) fn run(mut self, steps: &Receiver<Step>) -> Result<(), String> {
        while let Ok(mut step) = steps.recv() {
            steps.try_iter().take(MAX_QUEUED_STEPS).for_each(|later| step.append(later));
            let actions = step.persist(|writes, sync| self.shared.database.write(writes, sync));
            self.perform_all(actions.map_err(|error| error.to_string())?)?;
            *self.shared.saved_at.lock() = Instant::now();
        }
        self.shared.database.write(Vec::new(), true).map_err(|error| error.to_string())
    }

    pub(crate) fn perform_all(&mut self, actions: Vec<Action>) -> Result<(), String> {
        actions.into_iter().try_for_each(|action| self.perform(action))
    }

    fn perform(&mut self, action: Action) -> Result<(), String> {
        let network = &self.shared.network;
        match action {
            Action::Send(peers, message) => {
                let lane = if message.is_urgent() { Lane::Urgent } else { Lane::Bulk };
                let bytes = Bytes::from(codec::encode(&message));
                peers.into_iter().for_each(|peer| network.send(peer, lane, bytes.clone()));
            }
            Action::Publish(gossip) => network.publish(topic_of(&gossip), codec::encode(&gossip).into()),
            Action::Judge(id, verdict) => network.judge(
                GossipId(id),
                match verdict {
                    Verdict::Accept => sherd_network::Verdict::Accept,
                    Verdict::Ignore => sherd_network::Verdict::Ignore,
                    Verdict::Reject => sherd_network::Verdict::Reject,
                },
            ),
            Action::Penalize(peer, why) => network.penalize(peer, why),
            Action::Want(peers) => network.want(peers),
            Action::Prefer(peers) => network.prefer(peers),
            Action::Run(job) => self.workers.run(job),
            Action::Mine(work) => self.mine(work),
            Action::Answer(ticket, answers) => {
                let waiters = self.shared.waiting.lock().remove(&ticket);
                if let Some(waiters) = waiters {
                    waiters.answer(answers);
                }
            }
            Action::Show(visible) => drop(self.visible.send_replace(visible)),
            Action::ShowPool(update) => self.shared.pool.write().apply(update),
            Action::Log(notice) => {
                let text = notice.describe(&|peer| self.shared.name(peer));
                if notice.is_trouble() { tracing::warn!("{text}") } else { tracing::info!("{text}") }
            }
            Action::Stop(why) => return Err(why),
        }
        Ok(())
    }

    fn mine(&mut self, work: Option<Work>) {
        let tried = &self.shared.nonces_tried;
        if let Some((_, since, before)) = self.miner.take() {
            let rate = (tried.load(Ordering::Relaxed) - before) as f64 / since.elapsed().as_secs_f64();
            self.shared.hash_rate.store(rate as u64, Ordering::Relaxed);
        }
        self.miner = work.map(|work| {
            let (results, before) = (self.results.clone(), tried.load(Ordering::Relaxed));
            let found = move |nonce| drop(results.send(Event::Solved(nonce)));
            (Miner::start(work, self.mining_threads, tried.clone(), found), Instant::now(), before)
        });
    }
}
