//! What a person does with a scheduled run: give it a command, and follow it.
//!
//! A command is sealed in the store here, and the workflow is then only told to wake. So no text crosses Temporal, and a
//! write that the command releases is left unclaimed for a worker.

use std::{thread, time::Duration};

use reseal::{
    Command, Error, ErrorKind, Executor, FamilyStatus, Result, Run, Service,
    console::{self, Exit},
    kernel::{CallState, State},
};

use crate::{
    order::{Action, Order},
    scheduler::Scheduler,
};

/// Quick enough to feel live, at five queries a second to Temporal and the store.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Client {
    pub(crate) service: Service,
    pub(crate) scheduler: Scheduler,
}

impl Client {
    fn status(&self, run: &str) -> Result<FamilyStatus> {
        self.service.status(&self.service.host_of(run)?.snapshot(run)?)
    }

    /// Sends the run's workflow an order for the step at which the run stands.
    pub(crate) fn signal(&self, run: &str, action: Action) -> Result<()> {
        self.scheduler.send(run, Order::new(&self.service.host_of(run)?.snapshot(run)?, action)?)
    }

    /// Has a worker continue a run whose latest step was sealed here.
    pub(crate) fn wake(&self, run: &str) -> Result<()> {
        self.signal(run, Action::Wake).map_err(|error| error.within(format!("run {run} is stored, and needs `resume`")))
    }

    /// Seals a command, and wakes the run.
    pub(crate) fn apply(&self, name: &str, command: Command) -> Result<()> {
        let mut run = self.open_when_free(name)?;
        self.service.apply(&mut run, command, Executor::Elsewhere)?;
        // The worker needs the lock.
        drop(run);
        self.wake(name)
    }

    /// A worker has a run's lock for as long as any of its children is at work.
    fn open_when_free(&self, name: &str) -> Result<Run> {
        let mut has_said_so = false;
        loop {
            match self.service.open(name) {
                Err(error) if error.has_kind(ErrorKind::Busy) => {}
                opened => return opened,
            }
            if !has_said_so {
                console::complain(format!("Waiting until no worker is driving run {name}."));
                has_said_so = true;
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Refuses a run that a worker has, or is about to try again.
    pub(crate) fn expect_at_rest(&self, run: &str) -> Result<()> {
        if self.scheduler.workload(run)?.is_busy {
            return Err(Error::new(ErrorKind::Busy, format!("a worker is moving run {run}"))
                .with_hint(format!("wait with `follow {run}`")));
        }
        Ok(())
    }

    pub(crate) fn expect_between_episodes(&self, run: &str) -> Result<()> {
        if !matches!(self.status(run)?.status.state, State::Idle | State::Finished) {
            return Err(Error::new(ErrorKind::OutOfTurn, format!("run {run} has not finished its episode"))
                .with_hint("follow or cancel it"));
        }
        Ok(())
    }

    /// The path of the call that is named, or else of the only one in the state `wanted`.
    ///
    /// It is chosen before any wait for the lock, so that a decision cannot go to a call that the person has not seen.
    pub(crate) fn pick(&self, run: &str, named: Option<&str>, wanted: CallState) -> Result<String> {
        let family = self.status(run)?;
        let picked = family.pick(named, wanted)?;
        if picked.call.state != wanted {
            return Err(Error::new(ErrorKind::OutOfTurn, format!("call {} does not wait for that", picked.path))
                .with_hint(format!("`follow {run}` lists the calls")));
        }
        Ok(picked.path.clone())
    }

    /// Shows steps as they are sealed, until the run finishes or needs a person. It then prints the status.
    pub(crate) fn follow(&self, run: &str) -> Result<Exit> {
        let host = self.service.host_of(run)?;
        let mut next_step = host.snapshot(run)?.checkpoint()?.step + 1;
        let workload = loop {
            // In this order, no step can be sealed between the last look at the store and the end of the work.
            let workload = self.scheduler.workload(run)?;
            let snapshot = host.snapshot(run)?;
            let head_step = snapshot.checkpoint()?.step;
            if next_step <= head_step {
                for entry in snapshot.log(next_step)? {
                    let entry = entry?;
                    console::complain(format!("{:>4} {}", entry.step, entry.kind));
                }
            }
            next_step = head_step + 1;
            if !workload.is_busy {
                break workload;
            }
            thread::sleep(POLL_INTERVAL);
        };
        let family = self.status(run)?;
        console::json(&family.json())?;
        match workload.problem {
            None => Ok(Exit::after_driving(&family)),
            Some(kind) => Err(Error::new("worker", format!("a worker stopped with an error of the kind {kind}"))
                .with_hint(format!("read its log, fix that, and `resume {run}`"))),
        }
    }
}
