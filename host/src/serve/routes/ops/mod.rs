//! `POST /v1/runs/RUN/ops`: one line of `drive`, limited to the ops that a person may send.
//!
//! An op is checked, then waits for its turn, and is then applied.

mod applying;
mod checking;

use std::sync::Arc;

use axum::{Extension, body::Bytes, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};

use super::extract::{NoParameters, Query, RunName, json_text};
use crate::{
    Command, Decider, Head, Result,
    protocol::{Expected, RemoteLine, with_id},
    serve::{Server, activity::Interruption, refusal::HttpResult, scheduler::QueuePlace, tokens::Caller},
};

/// What is left to do for a request, once it has been checked.
enum Checked {
    Answered(String),
    Pending(Box<PendingOp>),
}

/// A command that may be applied, once it is the request's turn.
struct PendingOp {
    run: String,
    run_id: String,
    /// The run that is driven afterwards, which for a child is an ancestor.
    top: Head,
    command: Command,
    decider: Decider,
    expected: Expected,
    place: QueuePlace,
    /// The run whose driver must make way.
    interrupted: String,
}

pub(super) async fn perform(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    RunName(run): RunName,
    _: Query<NoParameters>,
    body: Bytes,
) -> HttpResult {
    let parse_and_check = move |server: &Arc<Server>| {
        let mut line = RemoteLine::parse(json_text(&body))?;
        Ok((line.id.take(), checking::check(server, &caller, &run, line)?))
    };
    let (id, checked) = server.blocking(parse_and_check).await?;
    let answer = match checked {
        Checked::Answered(answer) => answer,
        // A cancellation may wait long for a write, and must still happen if its client gives up meanwhile.
        Checked::Pending(op) if op.command == Command::Cancel => {
            let task = tokio::spawn(apply_in_turn(server, op, Interruption::Cancel));
            task.await.map_err(Server::panicked)??
        }
        Checked::Pending(op) => apply_in_turn(server, op, Interruption::Pause).await?,
    };
    Ok(([(CONTENT_TYPE, "application/json")], with_id(answer, id.as_deref())).into_response())
}

async fn apply_in_turn(server: Arc<Server>, op: Box<PendingOp>, interruption: Interruption) -> Result<String> {
    let turn = server.activities.of(&op.interrupted).interrupt(interruption).await?;
    let apply = move |server: &Arc<Server>| {
        let _turn = turn;
        applying::apply(server, *op)
    };
    server.blocking(apply).await
}

fn is_input(command: &Command) -> bool {
    matches!(command, Command::Input(_))
}

fn is_decision_on_call(command: &Command) -> bool {
    matches!(command, Command::Approve { .. } | Command::Deny { .. } | Command::Resolve { .. })
}
