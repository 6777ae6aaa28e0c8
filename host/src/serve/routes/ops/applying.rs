//! Seals an op, and queues its run.
//!
//! A write that an op releases stays unclaimed until the run is driven, so a crash in between loses nothing.

use std::sync::Arc;

use reseal_kernel::CallState;

use super::{PendingOp, is_decision_on_call};
use crate::{
    Command, Decider, Executor, FamilyStatus, Resolution, Result, Run,
    serve::{
        Server,
        routes::retry_while_locked,
        scheduler::{WORKING_STATES, may_have_work},
    },
};

/// What the model is told of an unclaimed write that a cancellation stops.
const NOT_STARTED: &str = "It was cancelled before it started.";

pub(super) fn apply(server: &Arc<Server>, op: PendingOp) -> Result<String> {
    let PendingOp { run: name, run_id, top, command, decider, expected, place, .. } = op;
    let mut run = retry_while_locked(|| server.service.open(&name))?;
    // A cancellation may have waited for a write, whose result moved the step. So it skips the check of the step, as
    // long as the run is still the same one.
    if command != Command::Cancel || run.head.id != run_id {
        expected.check(&run)?;
    }
    let agent = server.agents.of(&top);
    if let Some(agent) = agent {
        agent.mark_as_served(run.notes_mut());
        // Once a write is released, the run could not be amended to fit its changed tools.
        if command != Command::Cancel {
            agent.bind(&server.service, &mut run)?;
        }
    }
    let is_counted = is_decision_on_call(&command) || matches!(command, Command::Grant(..));
    match command {
        Command::Cancel => cancel(server, &mut run, &decider)?,
        Command::Resume if needs_only_driver(&run) => note_resumption(&mut run, &decider)?,
        command => server.service.apply_as(&mut run, command, Executor::Elsewhere, &decider)?,
    }
    if is_counted {
        server.metrics.decisions.add_one();
    }
    let has_work = may_have_work(run.notes()) || needs_only_driver(&run);
    let head = run.head.clone();
    drop(run);
    // Whatever became of a child, its parent may be able to continue.
    if agent.is_some() && (has_work || name != top.name) {
        server.queue(&top.name, place);
    }
    server.activities.of(&name).wake_streams();
    Ok(server.status_of(&head)?.to_string())
}

fn needs_only_driver(run: &Run) -> bool {
    let has_write_to_claim = run.notes().unclaimed.is_some() && run.status().halt.is_none();
    has_write_to_claim || WORKING_STATES.contains(&run.status().state)
}

/// There is no step to seal, but a restart must know that the run is served, and the journal who asked for the retry.
fn note_resumption(run: &mut Run, decider: &Decider) -> Result<()> {
    match FamilyStatus::of(run)?.last_error {
        Some(_) => run.decided_by(decider, |run| run.note_retry("it was tried again on request, after an error")),
        None => run.commit(),
    }
}

/// The kernel cancels nothing while a write is released. One that nobody has started is first sealed as failed, or else
/// the driver would go on to run it.
fn cancel(server: &Server, run: &mut Run, decider: &Decider) -> Result<()> {
    loop {
        let calls = FamilyStatus::of(run)?.calls;
        // With an unknown write, the cancellation will be refused, so nothing may be sealed before it.
        let has_unknown_write = calls.iter().any(|open| open.call.state == CallState::Unknown && !open.is_unclaimed);
        let Some(unstarted) = calls.into_iter().find(|open| open.is_unclaimed && !has_unknown_write) else {
            return server.service.apply_as(run, Command::Cancel, Executor::Elsewhere, decider);
        };
        let failure =
            Command::Resolve { call: Some(unstarted.path), resolution: Resolution::Failed(NOT_STARTED.into()) };
        server.service.apply_as(run, failure, Executor::Elsewhere, decider)?;
    }
}
