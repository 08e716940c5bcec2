//! Threads for the core's jobs. Signature checks have their own, so that no disk read holds up a vote.

use std::num::NonZero;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use parking_lot::Mutex;
use sherd_core::{Event, Job};
use sherd_primitives::Crypto;
use tokio::sync::mpsc::UnboundedSender;

use crate::handle::Shared;

const MAX_CHECKERS: usize = 8;
const READERS: usize = 2;

/// The queues need no bound of their own: the core limits how many jobs of each kind are under way.
pub(crate) struct Workers {
    checks: mpsc::Sender<Job>,
    reads: mpsc::Sender<Job>,
}

impl Workers {
    /// The threads end when the returned value is dropped.
    pub(crate) fn start(
        shared: &Arc<Shared>,
        crypto: &Arc<dyn Crypto>,
        results: &UnboundedSender<Event>,
    ) -> io::Result<(Self, Vec<thread::JoinHandle<()>>)> {
        let mut threads = Vec::new();
        let mut pool = |name: &str, size| {
            let (sender, receiver) = mpsc::channel::<Job>();
            let receiver = Arc::new(Mutex::new(receiver));
            for _ in 0..size {
                let (receiver, shared, crypto, results) =
                    (receiver.clone(), shared.clone(), crypto.clone(), results.clone());
                threads.push(thread::Builder::new().name(name.into()).spawn(move || {
                    for job in std::iter::from_fn(|| receiver.lock().recv().ok()) {
                        let outcome = job.run(&shared.database, &crypto, &shared.genesis.transfers);
                        drop(results.send(Event::Done(outcome)));
                    }
                })?);
            }
            io::Result::Ok(sender)
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers = Self { checks: pool("checker", cores.min(MAX_CHECKERS))?, reads: pool("reader", READERS)? };
        Ok((workers, threads))
    }

    pub(crate) fn run(&self, job: Job) {
        let queue = if job.is_urgent() { &self.checks } else { &self.reads };
        drop(queue.send(job));
    }
}
