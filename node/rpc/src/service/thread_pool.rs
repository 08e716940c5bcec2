//! Threads for work that users cause. They are few and yield to the rest of the node, so a flood never starves voting.

use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

/// Encoding a trace recurses once for each of its up to 1,024 levels.
const STACK_BYTES: usize = 8 << 20;

pub(crate) struct ThreadPool {
    /// Used only for its blocking pool, which starts threads on demand. Present until dropped.
    runtime: Option<Runtime>,
    /// Work waits here and not in the pool, so it is forgotten when its client hangs up.
    permits: Arc<Semaphore>,
}

impl ThreadPool {
    pub(crate) fn new(name: &str, count: usize, niceness: i32) -> Self {
        let runtime = Builder::new_current_thread()
            .thread_name(name)
            .max_blocking_threads(count)
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(move || sherd_pow::lower_thread_priority(niceness))
            .build()
            .expect("a runtime without drivers needs nothing from the system");
        Self { runtime: Some(runtime), permits: Arc::new(Semaphore::new(2 * count)) }
    }

    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.permits.clone().acquire_owned().await;
        let running = self.runtime.as_ref().expect("present until dropped").spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        running.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // A plain drop would wait for the threads, which async code may not do.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
