//! What a person does with a scheduled run: give it an order, and follow it.

use std::{io::Write, time::Duration};

use reseal::{
    Error, Host, Result,
    kernel::{Call, CallId, CallState, Cid, State, Status},
};
use serde_json::{Value, json};

use crate::{
    log,
    order::{self, Action, Order},
    scheduler::Scheduler,
};

const POLL: Duration = Duration::from_millis(200);

pub(crate) struct Client {
    pub(crate) host: Host,
    pub(crate) scheduler: Scheduler,
}

/// An open call under its full id, with the child that has it and the head that a decision answers.
struct Open {
    id: String,
    call: Call,
    child: Option<String>,
    head: (u64, Cid),
}

impl Client {
    fn read(&self, run: &str) -> Result<(Status, Vec<Open>)> {
        let (head, status) = (self.host.head(run)?, self.host.snapshot(run)?.status()?);
        let children = self
            .host
            .descendants(&head, &status)?
            .into_iter()
            .map(|it| (format!("{}/", it.path), Some(it.run), it.status));
        let open = [(String::new(), None, status.clone())].into_iter().chain(children).flat_map(
            |(path, child, Status { calls, step, root, .. })| {
                calls.into_iter().map(move |call| Open {
                    id: format!("{path}{}", call.id),
                    call,
                    child: child.clone(),
                    head: (step, root),
                })
            },
        );
        let open = open.collect();
        Ok((status, open))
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
        if self.scheduler.standing(run)?.is_busy { Err(busy()) } else { Ok(()) }
    }

    /// Gives the run an order for the step at which it stands.
    pub(crate) fn order(&self, run: &str, action: Action, text: Option<&str>) -> Result<()> {
        let Status { step, root, state, .. } = self.read(run)?.0;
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
        let open = self.read(run)?.1;
        // From outside, a write looks unknown while it is still running.
        if wanted == CallState::Unknown {
            self.expect_rest(run)?;
        }
        let fitting: Vec<Open> =
            open.into_iter().filter(|it| it.call.state == wanted && named.is_none_or(|id| id == it.id)).collect();
        let Ok([Open { call, child, head, .. }]) = <[Open; 1]>::try_from(fitting) else {
            return Err(Error::new(
                "out_of_turn",
                format!("not exactly one such call waits; `follow {run}` lists the calls"),
            ));
        };
        self.send((run, child), head, action(call.id), text)
    }

    /// Shows steps as they are sealed, until the run finishes or needs a person. It prints the status, and gives the exit status.
    pub(crate) fn follow(&self, run: &str) -> Result<u8> {
        let mut next = self.host.snapshot(run)?.checkpoint()?.step + 1;
        let standing = loop {
            let (standing, snapshot) = (self.scheduler.standing(run)?, self.host.snapshot(run)?);
            let head = snapshot.checkpoint()?.step;
            if next <= head {
                snapshot.log(next)?.try_for_each(|entry| entry.map(|it| log(format!("{:>4} {}", it.step, it.kind))))?;
            }
            next = head + 1;
            if !standing.is_busy {
                break standing;
            }
            std::thread::sleep(POLL);
        };
        let (status, open) = self.read(run)?;
        let call = |Open { id, call, .. }: &Open| json!({"id": id, "name": call.name, "arguments": call.arguments, "key": call.key, "state": call.state});
        let (reason, calls) = (status.halt.map(|halt| halt.reason()), open.iter().map(call).collect::<Value>());
        let shown = json!({"run": run, "step": status.step, "root": status.root, "state": status.state, "text": status.text, "reason": reason, "calls": calls});
        _ = writeln!(std::io::stdout(), "{}", reseal::printable_json(&shown.to_string()));
        match (standing.problem, status.state) {
            (Some(kind), _) => Err(Error::new(
                "worker",
                format!(
                    "a worker stopped with an error of the kind {kind}; read its log, mend that, and `resume {run}`"
                ),
            )),
            (_, State::Finished | State::Idle) => Ok(0),
            (_, State::Halted) => Ok(4),
            _ => Ok(3),
        }
    }
}
