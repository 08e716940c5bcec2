//! Where a connection runs. For bulk work it moves whole, with its socket's reads and writes, to threads of low
//! priority, so that the threads that serve wallets stay free.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Instant;

use parking_lot::Mutex;

use super::priority::Usage;
use super::thread_pool::Background;

type Task<F> = Mutex<Option<Pin<Box<F>>>>;

/// Ends its task when dropped, after any poll under way. The task's timers would panic once their runtime had stopped.
struct Owner<F>(Arc<Task<F>>);

impl<F> Drop for Owner<F> {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

/// What outlasts a request.
pub(crate) struct Connection {
    pub(crate) usage: Mutex<Usage>,
    wants_background: AtomicBool,
    is_in_background: AtomicBool,
}

impl Connection {
    pub(crate) fn new() -> Arc<Self> {
        let usage = Usage::new(Instant::now()).into();
        Arc::new(Self { usage, wants_background: false.into(), is_in_background: false.into() })
    }

    /// Runs `task` on the caller's threads or on `background`, as it asks with [`Connection::set_background`].
    pub(crate) async fn drive<T: Send + 'static>(
        self: &Arc<Self>,
        background: &Background,
        task: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let task = Owner(Arc::new(Mutex::new(Some(Box::pin(task)))));
        loop {
            if let Some(output) = self.run_until_moved(&task.0, false).await {
                return output;
            }
            let (this, lent) = (self.clone(), task.0.clone());
            if let Some(output) = background.run(async move { this.run_until_moved(&lent, true).await }).await {
                return output;
            }
        }
    }

    async fn run_until_moved<F: Future>(&self, task: &Task<F>, is_background: bool) -> Option<F::Output> {
        self.is_in_background.store(is_background, Relaxed);
        poll_fn(|context| match task.lock().as_mut().map(|task| task.as_mut().poll(context)) {
            Some(Poll::Ready(output)) => Poll::Ready(Some(output)),
            Some(Poll::Pending) if self.wants_background.load(Relaxed) == is_background => Poll::Pending,
            _ => Poll::Ready(None),
        })
        .await
    }

    /// Moves the task that [`Connection::drive`] runs, which alone may call this.
    pub(crate) async fn set_background(&self, wanted: bool) {
        self.wants_background.store(wanted, Relaxed);
        // It needs no waker: the task is polled as soon as it has moved.
        poll_fn(|_| if self.is_in_background.load(Relaxed) == wanted { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_moves_to_the_background_and_back() {
        let (background, connection) = (Background::new("bulk", 1, 0), Connection::new());
        let (moving, wishes) = (connection.clone(), [false, true, true, false, true]);
        let task = async move {
            let mut places = Vec::new();
            for wanted in wishes {
                moving.set_background(wanted).await;
                tokio::task::yield_now().await;
                places.push(std::thread::current().name() == Some("bulk"));
            }
            places
        };
        assert_eq!(connection.drive(&background, task).await, wishes);
    }
}
