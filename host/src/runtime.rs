//! Runs async libraries behind this crate's blocking API.
//!
//! One tokio runtime in the background drives every socket and timer. A caller polls its own future, and parks its
//! thread in between. That works on any thread, even on one of another runtime, where `Runtime::block_on` would panic.

use std::sync::OnceLock;

use tokio::runtime::{Builder, Handle, Runtime};

/// The threads only move bytes and run TLS, so a few are enough for any number of runs.
const WORKER_THREADS_MAX: usize = 4;

/// The runtime, which starts at its first use.
///
/// Like `std::thread::spawn`, this panics if the system refuses it a thread.
pub(crate) fn handle() -> &'static Handle {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let start = || {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.min(WORKER_THREADS_MAX)).thread_name("reseal-io").enable_all();
        builder.build().expect("the system should give a thread and a few file descriptors")
    };
    RUNTIME.get_or_init(start).handle()
}

/// Blocks this thread until `future` is done.
///
/// A timer binds to a runtime when it is made, so make timers inside the future.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let _context = handle().enter();
    // Inside the caller's own tokio task, a spent budget would yield to a scheduler that this call is blocking.
    pollster::block_on(tokio::task::unconstrained(future))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_works_on_the_only_thread_of_another_runtime() {
        let sum_through_channel = async {
            let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
            tokio::spawn(async move {
                // Far more messages than a task's budget allows.
                for number in 0..1000 {
                    sender.send(number).await.unwrap();
                }
            });
            let mut sum = 0;
            while let Some(number) = receiver.recv().await {
                sum += number;
            }
            sum
        };
        let callers_runtime = Builder::new_current_thread().build().unwrap();
        assert_eq!(callers_runtime.block_on(async { block_on(sum_through_channel) }), 499_500);
    }
}
