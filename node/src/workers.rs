//! Threads for the core's jobs. Each kind has its own, so that no disk read or signature check holds up a block.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use parking_lot::Mutex;
use sherd_core::{Event, Job, JobKind};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use crate::handle::Shared;

/// One for final blocks and one for microblocks, as a rule.
const EXECUTORS: usize = 2;
const MAX_CHECKERS: usize = 8;
const READERS: usize = 2;

/// The queues need no bound of their own: the core limits how many jobs of each kind are under way.
pub(crate) struct Workers {
    executions: mpsc::Sender<Job>,
    checks: mpsc::Sender<Job>,
    reads: mpsc::Sender<Job>,
}

impl Workers {
    /// The threads end when the returned value is dropped. One that panics sets `stop`, since its outcome will never come.
    pub(crate) fn start(
        shared: &Arc<Shared>,
        results: &UnboundedSender<Event>,
        stop: &watch::Sender<bool>,
    ) -> io::Result<(Self, Vec<thread::JoinHandle<()>>)> {
        let mut threads = Vec::new();
        let mut pool = |name: &str, size| {
            let (sender, receiver) = mpsc::channel::<Job>();
            let receiver = Arc::new(Mutex::new(receiver));
            for _ in 0..size {
                let (receiver, shared, results, stop) =
                    (receiver.clone(), shared.clone(), results.clone(), stop.clone());
                threads.push(thread::Builder::new().name(name.into()).spawn(move || {
                    for job in std::iter::from_fn(|| receiver.lock().recv().ok()) {
                        let outcome =
                            catch_unwind(AssertUnwindSafe(|| job.run(&shared.database))).unwrap_or_else(|panic| {
                                stop.send_replace(true);
                                resume_unwind(panic)
                            });
                        drop(results.send(Event::Done(outcome)));
                    }
                })?);
            }
            io::Result::Ok(sender)
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers = Self {
            executions: pool("executor", EXECUTORS)?,
            checks: pool("checker", cores.min(MAX_CHECKERS))?,
            reads: pool("reader", READERS)?,
        };
        Ok((workers, threads))
    }

    pub(crate) fn run(&self, job: Job) {
        let queue = match job.kind() {
            JobKind::Execute => &self.executions,
            JobKind::Check => &self.checks,
            JobKind::Read => &self.reads,
        };
        drop(queue.send(job));
    }
}
