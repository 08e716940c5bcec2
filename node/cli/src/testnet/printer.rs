//! Printing on a thread of its own, so that a paused terminal or a full pipe holds up nothing else.

use std::fmt::Display;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::output;

/// How long unwritten text may hold up the exit, once the user has asked for it.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

type Print = Box<dyn FnOnce() + Send>;

/// Yields the outcome of one write, when it has ended.
pub(super) type Written = Receiver<anyhow::Result<()>>;

pub(super) struct Printer(Sender<Print>);

impl Printer {
    pub(super) fn start() -> Self {
        let (queue, prints) = mpsc::channel::<Print>();
        thread::spawn(move || prints.into_iter().for_each(|print| print()));
        Self(queue)
    }

    /// Queues a write. A caller that repeats it waits for the last to end, which keeps the queue short.
    pub(super) fn print(&self, write: impl FnOnce() -> anyhow::Result<()> + Send + 'static) -> Written {
        let (done, written) = mpsc::channel();
        drop(self.0.send(Box::new(move || drop(done.send(write())))));
        written
    }

    pub(super) fn note(&self, text: impl Display) {
        let text = text.to_string();
        drop(self.0.send(Box::new(move || output::note(text))));
    }

    /// Waits until all is written, or briefly if the user `gives_up`.
    pub(super) fn finish(self, gives_up: impl Fn() -> bool) {
        wait(&self.print(|| Ok(())), gives_up);
    }
}

/// The outcome of a write, unless the user `gives_up` on it.
pub(super) fn wait(written: &Written, gives_up: impl Fn() -> bool) -> Option<anyhow::Result<()>> {
    loop {
        match written.recv_timeout(FLUSH_LIMIT) {
            Err(RecvTimeoutError::Timeout) if !gives_up() => {}
            outcome => return outcome.ok(),
        }
    }
}
