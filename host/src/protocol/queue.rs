//! Lets the lines of different runs be answered side by side, while those of one run stay in order.
//!
//! Every line takes a place in one list. It may start when no earlier line in the list is for the same run, or for an
//! ancestor or a descendant of it. Those count too, because a parent's line locks its children. A line leaves the list
//! when its answer has been written.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread::Scope,
};

use crate::runs::may_be_ancestor;

/// A line spends most of its time waiting for a sync, so this is well above the number of cores. Those that wait
/// together share one.
const WORKERS_MAX: usize = 32;
/// Past either of these, the reader waits. So a client that writes faster than it is answered cannot fill memory.
const LINES_MAX: usize = 1024;
const LINE_BYTES_MAX: usize = 256 << 20;

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

struct Entry<'a> {
    ticket: u64,
    run: Option<String>,
    bytes: usize,
    /// This is `None` once a worker has it.
    job: Option<Job<'a>>,
    /// How many earlier entries it must wait for.
    blockers: usize,
}

#[derive(Default)]
struct State<'a> {
    entries: VecDeque<Entry<'a>>,
    next_ticket: u64,
    bytes: usize,
    workers: usize,
    is_closed: bool,
}

/// Orders the lines of one reader.
#[derive(Default)]
pub(crate) struct Queue<'a> {
    state: Mutex<State<'a>>,
    /// Wakes a worker when a job can start.
    has_work: Condvar,
    /// Wakes the reader when an entry has left.
    has_progress: Condvar,
}

fn are_related(left: Option<&str>, right: Option<&str>) -> bool {
    let (Some(left), Some(right)) = (left, right) else { return false };
    left == right || may_be_ancestor(left, right) || may_be_ancestor(right, left)
}

impl<'a> Queue<'a> {
    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until<'q>(&'q self, is_met: impl Fn(&State<'a>) -> bool) -> MutexGuard<'q, State<'a>> {
        self.has_progress.wait_while(self.state(), |state| !is_met(state)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `job` on this thread, after the earlier jobs of its run.
    pub(crate) fn run_in_turn(&self, run: Option<&str>, job: impl FnOnce()) {
        // Only this thread adds entries, so none can come between the wait and the job.
        drop(self.wait_until(|state| !state.entries.iter().any(|entry| are_related(entry.run.as_deref(), run))));
        job();
    }

    /// Has a worker run `job`, after the earlier jobs of its run. `bytes` is how much memory it holds.
    pub(crate) fn submit<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        run: Option<String>,
        bytes: usize,
        job: impl FnOnce() + Send + 'a,
    ) {
        let mut state = self.wait_until(|state| state.entries.len() < LINES_MAX && state.bytes < LINE_BYTES_MAX);
        let blockers = state.entries.iter().filter(|entry| are_related(entry.run.as_deref(), run.as_deref())).count();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.bytes += bytes;
        state.entries.push_back(Entry { ticket, run, bytes, job: Some(Box::new(job)), blockers });
        // With a worker for each entry, no job that can start ever waits for one.
        if state.workers < state.entries.len().min(WORKERS_MAX) {
            state.workers += 1;
            scope.spawn(|| self.work());
        }
        if blockers == 0 {
            self.has_work.notify_one();
        }
    }

    /// Lets the workers end once every job has been run.
    pub(crate) fn close(&self) {
        self.state().is_closed = true;
        self.has_work.notify_all();
    }

    fn work(&self) {
        while let Some((ticket, job)) = self.next_job() {
            // A panic has been printed. Ending the process is safe, and leaves no client waiting for an answer.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).is_err() {
                std::process::abort();
            }
            self.finish(ticket);
        }
    }

    fn next_job(&self) -> Option<(u64, Job<'a>)> {
        let mut state = self.state();
        loop {
            if let Some(entry) = state.entries.iter_mut().find(|entry| entry.blockers == 0 && entry.job.is_some()) {
                return entry.job.take().map(|job| (entry.ticket, job));
            }
            if state.is_closed && state.entries.is_empty() {
                self.has_work.notify_all();
                return None;
            }
            state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn finish(&self, ticket: u64) {
        let mut state = self.state();
        let index = state.entries.partition_point(|entry| entry.ticket < ticket);
        let finished = state.entries.remove(index).expect("an entry should stay until its job has finished");
        state.bytes -= finished.bytes;
        for later in state.entries.range_mut(index..) {
            if are_related(later.run.as_deref(), finished.run.as_deref()) {
                later.blockers -= 1;
                if later.blockers == 0 {
                    self.has_work.notify_one();
                }
            }
        }
        self.has_progress.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    #[test]
    fn a_slow_run_holds_up_its_own_family_and_no_other() {
        let (done, finished) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let queue = Queue::default();
        thread::scope(|scope| {
            let slow_done = done.clone();
            queue.submit(scope, Some("slow".into()), 0, move || {
                released.recv().unwrap();
                slow_done.send("slow, first").unwrap();
            });
            for (run, label) in [("slow.2.0-1a2b3c4d", "its child"), ("slow", "slow, second"), ("slower", "another")] {
                let done = done.clone();
                queue.submit(scope, Some(run.into()), 0, move || done.send(label).unwrap());
            }
            assert_eq!(finished.recv().unwrap(), "another");
            queue.run_in_turn(Some("a third"), || release.send(()).unwrap());
            queue.run_in_turn(Some("slow"), || done.send("slow, with no id").unwrap());
            queue.close();
        });
        let order: Vec<_> = finished.try_iter().collect();
        assert_eq!(order, ["slow, first", "its child", "slow, second", "slow, with no id"]);
    }

    #[test]
    fn more_lines_than_the_queue_holds_are_all_run_in_order_within_each_run() {
        const RUNS: usize = WORKERS_MAX + 5;
        let seen: [Mutex<Vec<usize>>; RUNS] = std::array::from_fn(|_| Mutex::default());
        let queue = Queue::default();
        thread::scope(|scope| {
            for number in 0..RUNS * 100 {
                let seen = &seen[number % RUNS];
                queue.submit(scope, Some(format!("r{}", number % RUNS)), 0, move || seen.lock().unwrap().push(number));
            }
            queue.close();
        });
        for seen in &seen {
            let seen = seen.lock().unwrap();
            assert!(seen.len() == 100 && seen.is_sorted());
        }
    }
}
