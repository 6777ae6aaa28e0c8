//! Shares the batches of one chain among threads.

use std::{
    panic,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use reseal_kernel::Cid;

use super::{BatchReport, steps::Replayer};
use crate::{Result, Snapshot};

/// A thread takes this many steps at a time. A chain that is no longer than this starts no thread.
const BATCH_STEPS: usize = 256;
/// This includes the calling thread. Each thread has a kernel of its own, so the cap also bounds memory.
const THREADS_MAX: usize = 8;
/// The native kernel runs on the thread's stack, so a helper gets as much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Replays `chain`, and returns what `check` returned with the reports of the batches in order.
///
/// The calling thread runs `check` while the helpers start, and then joins them in the work. No batch is started
/// after a failure, so the reports may stop short, but they have no gaps.
pub(super) fn replay_batches<T>(
    snapshot: &Snapshot,
    chain: &[Cid],
    check: impl FnOnce() -> Result<T>,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(T, Vec<Result<BatchReport>>)> {
    let queue = BatchQueue { snapshot, chain, next: AtomicUsize::new(0), has_failed: AtomicBool::new(false) };
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        for _ in 1..thread_count(chain.len().div_ceil(BATCH_STEPS)) {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            // If a thread cannot be started, the others do its share.
            if let Ok(helper) = builder.spawn_scoped(scope, || queue.work(&mut |_, _| {})) {
                helpers.push(helper);
            }
        }

        let checked = check();
        if checked.is_err() {
            queue.has_failed.store(true, Relaxed);
        }
        let mut done = queue.work(progress);
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        done.sort_by_key(|(index, _)| *index);
        let reports: Vec<_> = done.into_iter().map(|(_, report)| report).collect();
        checked.map(|checked| (checked, reports))
    })
}

fn thread_count(batches: usize) -> usize {
    if batches <= 1 {
        return 1;
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    cores.min(batches).min(THREADS_MAX)
}

/// Hands out the batches of a chain in order.
struct BatchQueue<'a> {
    snapshot: &'a Snapshot,
    chain: &'a [Cid],
    /// The index of the first batch that no thread has taken.
    next: AtomicUsize,
    has_failed: AtomicBool,
}

impl BatchQueue<'_> {
    /// Replays batches until none is left or one has failed. Returns each report with its batch's index.
    fn work(&self, progress: &mut dyn FnMut(u64, u64)) -> Vec<(usize, Result<BatchReport>)> {
        let mut replayer = Replayer::new(self.snapshot);
        let total_steps = self.chain.len() as u64;
        let mut done = Vec::new();
        while !self.has_failed.load(Relaxed) {
            let index = self.next.fetch_add(1, Relaxed);
            let Some(roots) = self.chain.chunks(BATCH_STEPS).nth(index) else { break };
            let steps_before = (index * BATCH_STEPS) as u64;
            let report =
                replayer.replay_batch(roots, index == 0, &mut |steps| progress(steps_before + steps, total_steps));
            let follows = report.as_ref().is_ok_and(|report| report.replay.divergence.is_none());
            if !follows {
                self.has_failed.store(true, Relaxed);
            }
            done.push((index, report));
        }
        done
    }
}
