//! Threads for work that users cause. They are few and yield to the rest of the node, so a flood never starves voting.

use std::sync::Arc;

use sherd_node::Priority;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

/// Encoding a trace recurses once for each of its up to 1,024 levels.
const STACK_BYTES: usize = 8 << 20;

/// A runtime of low priority, which async code may drop.
pub(crate) struct Background(Option<Runtime>);

impl Background {
    /// Threads for [`Background::run`].
    pub(crate) fn new(name: &str, count: usize, niceness: i32) -> Self {
        Self::build(Builder::new_multi_thread().worker_threads(count).enable_time(), name, niceness)
    }

    fn build(builder: &mut Builder, name: &str, niceness: i32) -> Self {
        builder.thread_name(name).thread_stack_size(STACK_BYTES);
        builder.on_thread_start(move || sherd_pow::lower_thread_priority(niceness));
        Self(Some(builder.build().expect("a runtime without sockets opens no file")))
    }

    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("present until dropped")
    }

    /// Runs `task` there. It is cancelled with the caller.
    pub(crate) async fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        let mut only = JoinSet::new();
        only.spawn_on(task, self.runtime().handle());
        only.join_next().await.expect("it was just spawned").unwrap_or_else(resume_panic)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // A plain drop would wait for the threads, which async code may not do.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn resume_panic<T>(failure: JoinError) -> T {
    std::panic::resume_unwind(failure.into_panic())
}

/// Each priority has its own threads and queue. Threads start on demand.
pub(crate) struct ThreadPool {
    interactive: Threads,
    bulk: Threads,
}

struct Threads {
    /// Used only for its blocking pool.
    background: Background,
    /// Work waits here and not in the pool, so it is forgotten when its client hangs up.
    permits: Arc<Semaphore>,
}

impl ThreadPool {
    /// Has `count` threads for each priority.
    pub(crate) fn new(name: &str, count: usize, niceness: i32) -> Self {
        let threads = || Threads {
            background: Background::build(Builder::new_current_thread().max_blocking_threads(count), name, niceness),
            permits: Arc::new(Semaphore::new(2 * count)),
        };
        Self { interactive: threads(), bulk: threads() }
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let threads = match priority {
            Priority::Interactive => &self.interactive,
            Priority::Bulk => &self.bulk,
        };
        let permit = threads.permits.clone().acquire_owned().await;
        let running = threads.background.runtime().spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        running.await.unwrap_or_else(resume_panic)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::sync::RwLock;

    use super::*;

    #[tokio::test]
    async fn interactive_work_finishes_while_earlier_bulk_work_fills_its_threads_and_queue() {
        let (pool, gate) = (ThreadPool::new("test", 1, 0), Arc::new(RwLock::new(false)));
        let mut closed = gate.write().await;
        let bulk = (0..8).map(|_| gate.clone()).map(|gate| pool.run(Priority::Bulk, move || *gate.blocking_read()));
        let interactive = async {
            *closed = pool.run(Priority::Interactive, || true).await;
            drop(closed);
        };
        let (came_after, ()) = tokio::join!(biased; join_all(bulk), interactive);
        assert_eq!(came_after, [true; 8]);
    }
}
