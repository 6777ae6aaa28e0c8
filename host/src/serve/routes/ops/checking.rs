//! Refuses all that can be refused without interrupting the run's driver.

use reseal_kernel::CallState;
use serde_json::json;

use super::{Checked, PendingOp, is_decision_on_call, is_input};
use crate::{
    Command, Error, ErrorKind, FamilyStatus, Head, Result, Run,
    protocol::{Operation, RemoteLine},
    serve::{
        Server,
        scheduler::WORKING_STATES,
        tokens::{Caller, Right},
    },
};

fn right_for(operation: &Operation) -> Right {
    match operation {
        Operation::Status | Operation::Context => Right::Read,
        Operation::Apply(Command::Resume | Command::Cancel, _) => Right::Run,
        Operation::Apply(command, _) if is_input(command) => Right::Run,
        _ => Right::Approve,
    }
}

pub(super) fn check(server: &Server, caller: &Caller, name: &str, line: RemoteLine) -> Result<Checked> {
    let RemoteLine { operation, expected, .. } = line;
    caller.expect(right_for(&operation))?;
    server.head(name)?;
    let mut run = server.service.watch(name)?;
    expected.check(&run)?;
    let (mut command, decider) = match operation {
        Operation::Apply(command, decider) => (command, caller.as_decider(decider)?),
        Operation::Context => return Ok(Checked::Answered(run.context()?.to_json())),
        Operation::Statement(command) => {
            return Ok(Checked::Answered(json!({"statement": server.service.statement(&run, &command)?}).to_string()));
        }
        _ => return Ok(Checked::Answered(server.status_of(&run.head)?.to_string())),
    };
    if is_decision_on_call(&command) && expected.step.is_none() {
        return Err(Error::new(ErrorKind::Request, r#"a decision needs "step""#)
            .with_hint("give the step of the status in which you saw the call"));
    }
    name_own_call(&run, &mut command)?;
    let top = server.top_of(&run.head)?;
    if is_input(&command) {
        check_input(server, &run)?;
    }
    if command == Command::Resume {
        check_resume(server, &run, &top)?;
        let is_at_work = server.activities.is_busy(&top.name) && WORKING_STATES.contains(&run.status().state);
        let has_stopped = run.status().halt.is_some() || FamilyStatus::of(&run)?.last_error.is_some();
        if decider.comment.is_some() && (is_at_work || !has_stopped) {
            return Err(Error::new(
                ErrorKind::OutOfTurn,
                "no halt or error has stopped the run, so a comment would be lost",
            )
            .with_hint("leave it out"));
        }
        if is_at_work {
            return Ok(Checked::Answered(server.status_of(&run.head)?.to_string()));
        }
    }
    let place = match is_input(&command) {
        true => server.scheduler.place_for_new_work()?,
        false => server.scheduler.place_for_accepted_work(),
    };
    // A child that waits is not locked, so an op on it need not interrupt its siblings.
    let interrupted = if server.host.store().is_locked(name)? { top.name.clone() } else { name.into() };
    Ok(Checked::Pending(Box::new(PendingOp {
        run: name.into(),
        run_id: run.head.id,
        top,
        command,
        decider,
        expected,
        place,
        interrupted,
    })))
}

/// Fills in the call of a decision that names none. It must be the run's own, since a parent's step says nothing of
/// where its children are.
fn name_own_call(run: &Run, command: &mut Command) -> Result<()> {
    let (path, wanted) = match command {
        Command::Approve { call: path @ None, .. } | Command::Deny { call: path @ None, .. } => {
            (path, CallState::Approval)
        }
        Command::Resolve { call: path @ None, .. } => (path, CallState::Unknown),
        _ => return Ok(()),
    };
    let family = FamilyStatus::of(run)?;
    let picked = family.pick(None, wanted)?;
    if let Some(child) = &picked.child {
        return Err(Error::new(ErrorKind::Request, format!("call {} is a child's", picked.path))
            .with_hint(format!("send this op to run {child}, with that run's step")));
    }
    *path = Some(picked.path.clone());
    Ok(())
}

fn expect_served(server: &Server, top: &Head) -> Result<()> {
    server.agents.of(top).map(drop).ok_or_else(|| {
        Error::new(ErrorKind::Binding, format!("the server does not have the agent of run {}", top.name))
            .with_hint("continue it with the program that started it, or serve its agent file")
    })
}

fn check_input(server: &Server, run: &Run) -> Result<()> {
    let name = run.name();
    if run.notes().parent.is_some() {
        return Err(Error::new(ErrorKind::OutOfTurn, format!("run {name} is a child")).with_hint("write to its parent"));
    }
    expect_served(server, &run.head)?;
    if WORKING_STATES.contains(&run.status().state) {
        return Err(Error::new(ErrorKind::OutOfTurn, format!("run {name} is still working on its last message"))
            .with_hint("wait for its answer, or cancel it"));
    }
    Ok(())
}

fn check_resume(server: &Server, run: &Run, top: &Head) -> Result<()> {
    match run.status().halt {
        Some(halt) if halt.limit().is_some() => {
            Err(Error::new(ErrorKind::OutOfTurn, format!("the run halted because {halt}"))
                .with_hint("send the op `grant`, or `cancel`"))
        }
        Some(_) => Ok(()),
        // There is no step to seal, so all that the op can do is to have the run driven.
        None => expect_served(server, top),
    }
}
