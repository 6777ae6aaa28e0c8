//! Group commit: the commits of threads that are ready together share one transaction, and so one sync.
//!
//! Nobody waits for a group to fill. A thread that finds no commit under way **leads**: it stores its own at once.
//! Commits that arrive meanwhile queue up, and the first of their threads then leads for all of them.

use std::{
    collections::VecDeque,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{SyncSender, sync_channel},
    },
};

use crate::{Error, ErrorKind, Result};

/// This bounds the size of a transaction. A larger group would save few syncs.
const GROUP_MAX: usize = 128;

/// What a waiting thread is told.
enum Turn {
    Done(Result<()>),
    Lead,
}

#[derive(Debug)]
struct State<C> {
    waiting: VecDeque<(C, SyncSender<Turn>)>,
    has_leader: bool,
}

/// The queue of one store's commits.
#[derive(Debug)]
pub(super) struct Groups<C>(Mutex<State<C>>);

impl<C> Groups<C> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State { waiting: VecDeque::new(), has_leader: false }))
    }

    fn state(&self) -> MutexGuard<'_, State<C>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once `commit` is durable or has failed. If this thread leads, `store_all` gives each commit's outcome.
    pub(super) fn commit(&self, commit: C, store_all: impl FnOnce(&[C]) -> Vec<Result<()>>) -> Result<()> {
        let (sender, turns) = sync_channel(1);
        let mut state = self.state();
        state.waiting.push_back((commit, sender));
        let has_leader = std::mem::replace(&mut state.has_leader, true);
        drop(state);
        let mut turn = if has_leader { turns.recv() } else { Ok(Turn::Lead) };
        if matches!(turn, Ok(Turn::Lead)) {
            self.lead(store_all);
            turn = turns.recv();
        }
        match turn {
            Ok(Turn::Done(outcome)) => outcome,
            _ => Err(Error::new(ErrorKind::Store, "the thread that was storing this commit panicked")
                .with_hint("read the run's status again")),
        }
    }

    /// Stores the commits at the front of the queue. The first of them is the leader's own.
    fn lead(&self, store_all: impl FnOnce(&[C]) -> Vec<Result<()>>) {
        let handover = Handover(self);
        let mut state = self.state();
        let count = state.waiting.len().min(GROUP_MAX);
        let (commits, senders): (Vec<C>, Vec<_>) = state.waiting.drain(..count).unzip();
        drop(state);
        let outcomes = store_all(&commits);
        // The next leader is woken first, so that the disk is kept busy.
        drop(handover);
        for (sender, outcome) in senders.into_iter().zip(outcomes) {
            _ = sender.send(Turn::Done(outcome));
        }
    }
}

/// Passes the lead on when it is dropped, even by a panic.
struct Handover<'a, C>(&'a Groups<C>);

impl<C> Drop for Handover<'_, C> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        match state.waiting.front() {
            Some((_, next_leader)) => _ = next_leader.send(Turn::Lead),
            None => state.has_leader = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn refuse_odd_numbers(numbers: &[usize]) -> Vec<Result<()>> {
        let judge = |number: &usize| {
            if number.is_multiple_of(2) { Ok(()) } else { Err(Error::new(ErrorKind::Conflict, number)) }
        };
        numbers.iter().map(judge).collect()
    }

    fn wait_for_queue(groups: &Groups<usize>, length: usize) {
        while groups.state().waiting.len() < length {
            thread::yield_now();
        }
    }

    #[test]
    fn commits_that_wait_share_one_turn_and_each_gets_its_own_outcome() {
        let (groups, sizes) = (&Groups::new(), &Mutex::new(Vec::new()));
        thread::scope(|scope| {
            let first = groups.commit(0, |numbers| {
                for number in 1..=10 {
                    scope.spawn(move || {
                        let outcome = groups.commit(number, |numbers| {
                            sizes.lock().unwrap().push(numbers.len());
                            refuse_odd_numbers(numbers)
                        });
                        assert_eq!(outcome, refuse_odd_numbers(&[number])[0]);
                    });
                }
                wait_for_queue(groups, 10);
                refuse_odd_numbers(numbers)
            });
            assert_eq!(first, Ok(()));
        });
        assert_eq!(*sizes.lock().unwrap(), [10]);
    }

    #[test]
    fn a_leader_that_panics_fails_its_group_and_no_later_commit() {
        let groups = &Groups::new();
        thread::scope(|scope| {
            let mut threads = Vec::new();
            let first = groups.commit(0, |numbers| {
                threads
                    .extend([2, 4].map(|number| scope.spawn(move || groups.commit(number, |_| panic!("on purpose")))));
                wait_for_queue(groups, 2);
                refuse_odd_numbers(numbers)
            });
            assert_eq!(first, Ok(()));
            let survivors: Vec<_> = threads.into_iter().filter_map(|thread| thread.join().ok()).collect();
            assert!(matches!(&survivors[..], [Err(error)] if error.has_kind(ErrorKind::Store)));
        });
        assert_eq!(groups.commit(6, refuse_odd_numbers), Ok(()));
    }
}
