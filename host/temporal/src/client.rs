//! What a person does with a scheduled run: give it an order, and follow it.

use std::time::Duration;

use reseal::{
    Error, Host, Result,
    cli::{self, Exit, Picked, Standing},
    kernel::{CallId, CallState, Cid, State, Status},
};

use crate::{
    order::{self, Action, Order},
    scheduler::Scheduler,
};

const POLL: Duration = Duration::from_millis(200);

pub(crate) struct Client {
    pub(crate) host: Host,
    pub(crate) scheduler: Scheduler,
}

impl Client {
    fn read(&self, run: &str) -> Result<Standing> {
        Standing::at(Some(&self.host), &self.host.snapshot(run)?)
    }

    fn send(
        &self,
        (run, child): (&str, Option<String>),
        (step, root): (u64, Cid),
        action: Action,
        text: Option<&str>,
    ) -> Result<()> {
        let run_id = Some(self.host.head(child.as_deref().unwrap_or(run))?.id);
        let letter = text.map(|text| order::post_letter(&self.host, run, text)).transpose()?;
        self.scheduler.send(run, Order { step, root, run_id, action, child, letter })
    }

    fn expect_rest(&self, run: &str) -> Result<()> {
        let busy = || Error::new("busy", format!("a worker is moving run {run}; wait with `follow {run}`"));
        if self.scheduler.workload(run)?.is_busy { Err(busy()) } else { Ok(()) }
    }

    /// Gives the run an order for the step at which it stands.
    pub(crate) fn order(&self, run: &str, action: Action, text: Option<&str>) -> Result<()> {
        let Status { step, root, state, .. } = self.read(run)?.status;
        if matches!(action, Action::Input) && !matches!(state, State::Idle | State::Finished) {
            return Err(Error::new(
                "out_of_turn",
                format!("run {run} has not finished its episode; follow or cancel it"),
            ));
        }
        if matches!(action, Action::Cancel) {
            self.expect_rest(run)?;
        }
        self.send((run, None), (step, root), action, text)
    }

    /// Decides on the call that is named, or else on the only one in the state `wanted`.
    pub(crate) fn decide(
        &self,
        run: &str,
        (named, wanted): (Option<&str>, CallState),
        action: fn(CallId) -> Action,
        text: Option<&str>,
    ) -> Result<()> {
        let standing = self.read(run)?;
        // From outside, a write looks unknown while it is still running.
        if wanted == CallState::Unknown {
            self.expect_rest(run)?;
        }
        let Picked { child, call, waits_at } = standing.pick(named, wanted)?;
        let idle =
            || Error::new("out_of_turn", format!("call {call} does not wait for that; `follow {run}` lists the calls"));
        self.send((run, child), waits_at.ok_or_else(idle)?, action(call), text)
    }

    /// Shows steps as they are sealed, until the run finishes or needs a person. It prints the status, and gives the exit status.
    pub(crate) fn follow(&self, run: &str) -> Result<Exit> {
        let mut next = self.host.snapshot(run)?.checkpoint()?.step + 1;
        let workload = loop {
            let (workload, snapshot) = (self.scheduler.workload(run)?, self.host.snapshot(run)?);
            let head = snapshot.checkpoint()?.step;
            if next <= head {
                snapshot
                    .log(next)?
                    .try_for_each(|entry| entry.map(|it| cli::complain(format!("{:>4} {}", it.step, it.kind))))?;
            }
            next = head + 1;
            if !workload.is_busy {
                break workload;
            }
            std::thread::sleep(POLL);
        };
        let standing = self.read(run)?;
        cli::json(&standing.json())?;
        workload.problem.map_or(Ok(standing.exit()), |kind| {
            Err(Error::new(
                "worker",
                format!(
                    "a worker stopped with an error of the kind {kind}; read its log, mend that, and `resume {run}`"
                ),
            ))
        })
    }
}
