//! The signals that ask a command to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

/// Catches SIGINT and SIGTERM from this call on. The future ends at the first.
pub(crate) fn stop_request() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Catches SIGINT, SIGTERM and SIGHUP from this call on. The flag is set at the first.
pub(crate) fn interruption() -> io::Result<Arc<AtomicBool>> {
    let runtime = Builder::new_current_thread().enable_io().build()?;
    let (stop, mut hangup) = {
        let _context = runtime.enter();
        (stop_request()?, signal(SignalKind::hangup())?)
    };
    let flag = Arc::new(AtomicBool::new(false));
    let raised = flag.clone();
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                () = stop => {}
                _ = hangup.recv() => {}
            }
        });
        raised.store(true, Ordering::Relaxed);
    });
    Ok(flag)
}
