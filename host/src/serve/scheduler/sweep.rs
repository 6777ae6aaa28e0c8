//! Looks through the store for served runs that have work left and no driver, and queues them.
//!
//! That covers a restart, a failure, and a step that another process sealed before it went away. A run whose driver
//! could get no further **rests**: it is left alone until it moves, or until its retry is due.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use reseal_kernel::{CallId, Cid, State};

use super::{WORKING_STATES, may_have_work};
use crate::{
    Error, ErrorKind, Head, HeadsQuery, Result, Stop,
    console::output,
    serve::{Server, backoff::Backoff},
};

/// Where a run and each of its live descendants stand: its id, its root, and its unclaimed write.
type Position = Vec<(String, Cid, Option<CallId>)>;

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    /// It needs a person, or one of its children does.
    Waits,
    /// A temporary error stopped it.
    Retries(Backoff),
    /// An error stopped it that a person must fix.
    Failed,
}

struct Rest {
    position: Position,
    reason: Reason,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Rests(Mutex<HashMap<String, Rest>>);

impl Rests {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Rest>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why a run rests, unless it has moved since.
    fn reason(&self, run: &str, position: &Position) -> Option<Reason> {
        self.lock().get(run).filter(|rest| rest.position == *position).map(|rest| rest.reason)
    }

    fn start(&self, run: &str, position: Position, reason: Reason) {
        self.lock().insert(run.into(), Rest { position, reason, since: Instant::now() });
    }

    /// Forgets the runs that a sweep did not see, since they have ended. It may also have missed a run that was made
    /// and failed while it swept, and the next sweep must not try that one again.
    fn forget_unseen(&self, seen: &HashSet<String>, sweep_start: Instant) {
        self.lock().retain(|run, rest| seen.contains(run) || rest.since >= sweep_start);
    }
}

fn position_of(family: Vec<Head>) -> Position {
    family.into_iter().map(|head| (head.id, head.root, head.notes.unclaimed)).collect()
}

impl Server {
    /// Whether a run has nothing left that a driver could do.
    fn has_come_to_wait(&self, run: &str) -> Result<bool> {
        let head = self.host.head(run)?;
        Ok(!may_have_work(&head.notes) || !WORKING_STATES.contains(&self.service.status_of_head(head)?.state()))
    }

    /// Whether an error has stopped a run, and the server will not try it again unasked.
    pub(in crate::serve) fn has_given_up_on(&self, head: &Head) -> Result<bool> {
        let has_failed = self.scheduler.rests.lock().get(&head.name).is_some_and(|rest| rest.reason == Reason::Failed);
        if !has_failed || self.activities.is_busy(&head.name) {
            return Ok(false);
        }
        Ok(self.scheduler.rests.reason(&head.name, &position_of(self.host.family_heads(head.clone())?)).is_some())
    }

    /// Notes why a run's driver ended, and reports a failure. Gives how it stopped, unless it failed.
    pub(super) fn note_outcome(&self, run: &str, outcome: Result<Stop>) -> Option<Stop> {
        use ErrorKind as Kind;
        // If the store cannot be read, the empty position matches no later one.
        let position =
            self.host.head(run).and_then(|head| self.host.family_heads(head)).map(position_of).unwrap_or_default();
        let reason = match &outcome {
            // Another process may have moved a child since the driver let go of it.
            Ok(Stop::Waiting) if self.has_come_to_wait(run).unwrap_or(false) => Reason::Waits,
            Ok(stop) => return Some(*stop),
            // Another process has the run, or the server is stopping. A later sweep finds it, if it still has work.
            Err(error) if matches!(error.typed_kind(), Kind::Busy | Kind::Conflict | Kind::Cancelled) => return None,
            Err(error) => self.report_failure(run, error, &position),
        };
        self.scheduler.rests.start(run, position, reason);
        outcome.ok()
    }

    fn report_failure(&self, run: &str, error: &Error, position: &Position) -> Reason {
        self.metrics.failures.add_one();
        let report =
            |next_step: &str| output::print_error(&error.clone().within(format!("run {run}")).with_note(next_step));
        if !error.is_temporary() && !matches!(error.typed_kind(), ErrorKind::Store | ErrorKind::Overloaded) {
            report("It waits in the inbox, and the op `resume` tries it again.");
            return Reason::Failed;
        }
        let backoff = match self.scheduler.rests.reason(run, position) {
            Some(Reason::Retries(previous)) => Backoff::after(Some(previous)),
            _ => Backoff::after(None),
        };
        report(&backoff.in_words());
        Reason::Retries(backoff)
    }

    /// Sweeps now, and again and again until the server stops.
    pub(in crate::serve) fn start_sweeping(self: &Arc<Self>) {
        let mut reported = HashSet::new();
        self.repeat("looking for unfinished runs", move |server| server.sweep(&mut reported));
    }

    /// `reported` has the runs of which the log has been told that they cannot be continued.
    fn sweep(self: &Arc<Self>, reported: &mut HashSet<String>) -> Result<()> {
        // A run in the last two states may also have a write to claim.
        let states = [&WORKING_STATES[..], &[State::Unknown, State::Halted]].concat();
        let sweep_start = Instant::now();
        let mut seen = HashSet::new();
        self.for_each_head(&HeadsQuery { states, ..HeadsQuery::default() }, |head| {
            let is_candidate = match head.notes.served {
                Some(_) => may_have_work(&head.notes),
                // A child that was made before its parent was served may have a write to claim.
                None => head.notes.parent.is_some() && head.notes.unclaimed.is_some(),
            };
            if !is_candidate {
                return;
            }
            let queued = self.top_of(&head).and_then(|top| {
                seen.insert(top.name.clone());
                self.queue_if_due(top, &head)
            });
            if let Err(error) = queued
                && reported.insert(head.name.clone())
            {
                output::hint(format!("warning: run {} is not continued: {}", head.name, output::in_words(&error)));
            }
        })?;
        self.scheduler.rests.forget_unseen(&seen, sweep_start);
        Ok(())
    }

    /// `found` is the run that has work, which is `top` or one of its descendants.
    fn queue_if_due(self: &Arc<Self>, top: Head, found: &Head) -> Result<()> {
        let name = top.name.clone();
        let Some(agent_name) = top.notes.served.as_ref().or(found.notes.served.as_ref()) else { return Ok(()) };
        if self.agents.of(&top).is_none() {
            return self.agents.named(agent_name).map(drop);
        }
        if self.activities.is_busy(&name) {
            return Ok(());
        }
        // Its driver may have ended since the page of heads was read.
        let Some(top) = self.host.store().head(&name)? else { return Ok(()) };
        let has_own_work = may_have_work(&top.notes);
        let family = self.host.family_heads(top)?;
        for member in &family {
            if self.host.store().is_locked(&member.name)? {
                return Ok(());
            }
        }
        let position = position_of(family);
        let has_write_to_claim = position.iter().any(|(.., unclaimed)| unclaimed.is_some());
        let is_due = match self.scheduler.rests.reason(&name, &position) {
            None => has_own_work || has_write_to_claim,
            // Someone approved it in the moment after its driver let go.
            Some(Reason::Waits) => has_write_to_claim,
            Some(Reason::Retries(backoff)) => backoff.is_due(),
            Some(Reason::Failed) => false,
        };
        if is_due {
            self.queue(&name, self.scheduler.place_for_accepted_work());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_sweep_forgets_the_runs_that_ended_but_not_one_that_failed_meanwhile() {
        let (rests, position) = (Rests::default(), Position::new());
        rests.start("ended", position.clone(), Reason::Failed);
        rests.start("seen", position.clone(), Reason::Failed);
        std::thread::sleep(Duration::from_millis(1));
        let sweep_start = Instant::now();
        rests.start("new", position.clone(), Reason::Failed);

        rests.forget_unseen(&HashSet::from(["seen".into()]), sweep_start);
        let are_resting = ["ended", "seen", "new"].map(|run| rests.reason(run, &position).is_some());
        assert_eq!(are_resting, [false, true, true]);
    }
}
