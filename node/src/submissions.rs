//! Users' transfers on their way to the protocol thread.
//!
//! A step takes a bounded number of each priority, interactive ones first, so no flood of batches holds up a wallet or
//! a vote. All that it takes share one page of the journal.

use std::collections::VecDeque;
use std::sync::Arc;

use sherd_primitives::Transfer;
use sherd_shard::Rejection;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::Unavailable;

/// Submissions of each priority that may wait before their senders wait too.
const MAX_QUEUED: usize = 256;
/// A step takes slices of this many transfers at most, until it has this many of each priority.
const SLICE: usize = 256;

/// Whose turn comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// A small request, which never queues behind bulk work.
    Interactive,
    /// A large request, or one of a flood.
    Bulk,
}

type Answers<A> = oneshot::Sender<Vec<A>>;
type Slice<T, A> = (Vec<T>, Answers<A>);

/// The type parameters let tests do without signatures.
#[derive(Clone)]
pub(crate) struct Sender<T = Transfer, A = Result<(), Rejection>> {
    queues: [mpsc::Sender<Vec<Slice<T, A>>>; 2],
    ready: Arc<Notify>,
}

pub(crate) struct Receiver<T = Transfer, A = Result<(), Rejection>> {
    queues: [Queue<T, A>; 2],
    ready: Arc<Notify>,
}

struct Queue<T, A> {
    /// What is left of the submission that was begun last.
    begun: VecDeque<Slice<T, A>>,
    waiting: mpsc::Receiver<Vec<Slice<T, A>>>,
}

/// Who awaits the answers to one step's transfers, and how many each.
pub(crate) struct Waiters<A = Result<(), Rejection>>(Vec<(usize, Answers<A>)>);

pub(crate) fn channel<T, A>() -> (Sender<T, A>, Receiver<T, A>) {
    let [(interactive, first), (bulk, second)] = [(); 2].map(|()| mpsc::channel(MAX_QUEUED));
    let queues = [first, second].map(|waiting| Queue { begun: VecDeque::new(), waiting });
    let ready = Arc::<Notify>::default();
    (Sender { queues: [interactive, bulk], ready: ready.clone() }, Receiver { queues, ready })
}

impl<T, A> Sender<T, A> {
    /// Queues all of `transfers` or none, and awaits an answer for each.
    pub(crate) async fn submit(&self, transfers: Vec<T>, priority: Priority) -> Result<Vec<A>, Unavailable> {
        let (count, mut transfers) = (transfers.len(), transfers.into_iter());
        let slice = |_| {
            let (answer, answered) = oneshot::channel();
            let slice: Vec<_> = transfers.by_ref().take(SLICE).collect();
            ((slice, answer), answered)
        };
        let (slices, answered): (Vec<_>, Vec<_>) = (0..count.div_ceil(SLICE)).map(slice).unzip();
        self.queues[priority as usize].send(slices).await.map_err(|_| Unavailable)?;
        {
            let _wake = WakeOnDrop(&self.ready);
            // Requests that have already arrived join the queue first, and so share one step and one sync.
            tokio::task::yield_now().await;
        }
        let mut answers = Vec::with_capacity(count);
        for slice in answered {
            answers.extend(slice.await.map_err(|_| Unavailable)?);
        }
        Ok(answers)
    }
}

/// Wakes the receiver even for a user who hangs up.
struct WakeOnDrop<'a>(&'a Notify);

impl Drop for WakeOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl<T, A> Receiver<T, A> {
    /// Waits until there is something to take.
    pub(crate) async fn ready(&self) {
        while self.queues.iter().all(|queue| queue.begun.is_empty() && queue.waiting.is_empty()) {
            self.ready.notified().await;
        }
    }

    /// One step's transfers, if any wait.
    pub(crate) fn take(&mut self) -> Option<(Vec<T>, Waiters<A>)> {
        let (mut transfers, mut waiters) = (Vec::new(), Vec::new());
        for queue in &mut self.queues {
            let enough = transfers.len() + SLICE;
            while transfers.len() < enough
                && let Some((slice, answer)) = queue.next()
            {
                waiters.push((slice.len(), answer));
                transfers.extend(slice);
            }
        }
        (!waiters.is_empty()).then_some((transfers, Waiters(waiters)))
    }
}

impl<T, A> Queue<T, A> {
    fn next(&mut self) -> Option<Slice<T, A>> {
        while self.begun.is_empty() {
            self.begun = self.waiting.try_recv().ok()?.into();
        }
        self.begun.pop_front()
    }
}

impl<A> Waiters<A> {
    pub(crate) fn answer(self, answers: Vec<A>) {
        let mut answers = answers.into_iter();
        for (count, waiter) in self.0 {
            // A user who has hung up needs no answer.
            drop(waiter.send(answers.by_ref().take(count).collect()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_step_takes_interactive_transfers_first_and_one_slice_of_an_earlier_batch() {
        let (sender, mut receiver) = channel::<usize, usize>();
        let batch: Vec<_> = (0..2 * SLICE + 1).collect();
        let node = async {
            [(); 3].map(|()| {
                let (transfers, waiters) = receiver.take().unwrap();
                waiters.answer(transfers.clone());
                transfers
            })
        };
        let (of_batch, of_first, of_second, steps) = tokio::join!(
            biased;
            sender.submit(batch.clone(), Priority::Bulk),
            sender.submit(vec![9_001], Priority::Interactive),
            sender.submit(vec![9_002, 9_003], Priority::Interactive),
            node
        );
        assert_eq!(steps[0], [&[9_001, 9_002, 9_003], &batch[..SLICE]].concat());
        assert_eq!(steps[1..], [&batch[SLICE..2 * SLICE], &batch[2 * SLICE..]]);
        assert_eq!((of_batch, of_first, of_second), (Ok(batch), Ok(vec![9_001]), Ok(vec![9_002, 9_003])));
        assert!(receiver.take().is_none());
    }
}
