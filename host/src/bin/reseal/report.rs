//! Statuses and steps, for programs and for people.

use reseal::{
    Error, LogEntry, Result, Run,
    kernel::{Call, CallState, Cid, Halt, Role, State, Status},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    app::App,
    output::{self, exact, shortened},
};

/// Every root starts with the same seven characters.
const SHORT_ROOT_CHARACTERS: usize = 16;
const LOGGED_BYTES_MAX: usize = 2000;

pub(crate) fn error(error: &Error) -> Value {
    json!({"error": {"kind": error.kind(), "message": error.to_string()}})
}

pub(crate) fn status(run: Option<&str>, status: &Status) -> Value {
    let call = |call: &Call| json!({"id": call.id, "name": call.name, "arguments": call.arguments, "key": call.key, "state": call.state});
    json!({
        "run": run,
        "step": status.step,
        "root": status.root,
        "state": status.state,
        "text": status.text.as_ref().filter(|_| matches!(status.state, State::Finished | State::Check)),
        "reason": status.halt.as_ref().map(Halt::reason),
        "calls": status.calls.iter().map(call).collect::<Vec<_>>(),
    })
}

/// The name under which an enum is written in JSON.
pub(crate) fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

pub(crate) fn short(root: Cid) -> String {
    format!("{:.SHORT_ROOT_CHARACTERS$}", root.to_string())
}

fn next_step(run: &str, status: &Status) -> Option<String> {
    let first = |state: CallState| status.calls.iter().find(|call| call.state == state).map(|call| call.id);
    Some(match (status.state, status.halt) {
        (_, Some(halt)) => {
            let grant = halt.limit().map_or(String::new(), |limit| format!(" --grant {limit}=N"));
            format!("It halted: {halt}. Go on with `reseal resume {run}{grant}`, or `reseal cancel {run}`.")
        }
        (State::Approval, _) => {
            format!("Decide with `reseal approve {run} {0}` or `reseal deny {run} {0}`.", first(CallState::Approval)?)
        }
        (State::Unknown, _) => format!(
            "Call {0} may have had its effect. Find out, then `reseal resolve {run} {0}` with --result TEXT, --failed TEXT or --retry.",
            first(CallState::Unknown)?
        ),
        (State::Model | State::Tools | State::Check, _) => format!("Go on with `reseal resume {run}`."),
        _ => return None,
    })
}

pub(crate) fn status_text(run: Option<&str>, status: &Status) -> String {
    let name = run.map_or(String::new(), |run| format!("{run}: "));
    let mut lines = vec![format!("{name}{} at step {}, root {}", word(status.state), status.step, status.root)];
    lines.extend(
        status.calls.iter().map(|call| {
            format!("  {} {} {} [{}]", call.id, exact(&call.name), exact(&call.arguments), word(call.state))
        }),
    );
    lines.extend(next_step(run.unwrap_or("RUN"), status));
    lines.join("\n")
}

/// Prints the status of a run that a command moved, and did not drive.
pub(crate) fn moved(app: &App, run: &Run) -> Result<()> {
    let name = Some(run.name());
    if app.json { output::json(&status(name, run.status())) } else { output::line(status_text(name, run.status())) }
}

/// A step as part of a conversation. Lines after the first are indented, so that none can pose as a step.
pub(crate) fn entry_text(entry: &LogEntry, is_full: bool) -> String {
    let bounded = |text: &str| shortened(text.trim_end(), if is_full { usize::MAX } else { LOGGED_BYTES_MAX });
    let speaker = match (entry.kind, entry.role) {
        ("input", _) => "user".into(),
        ("reply", _) => "assistant".into(),
        (_, Some(role)) => word(role),
        (kind, _) => kind.into(),
    };
    let call = entry.call.map_or(String::new(), |call| format!(" {call}"));
    let mut lines = vec![format!(
        "{:>4} {} {speaker}{call}{}",
        entry.step,
        short(entry.root),
        if entry.error { " (failed)" } else { "" }
    )];
    lines.extend(entry.thinking.iter().map(|thinking| format!("(thinking) {}", bounded(thinking))));
    lines.extend(entry.text.as_deref().map(bounded));
    lines.extend(
        entry
            .calls
            .iter()
            .map(|call| format!("→ {} {} {}", call.id, exact(&call.name), exact(&bounded(&call.arguments)))),
    );
    let arrow = if entry.role == Some(Role::Assistant) { "our rules would say" } else { "←" };
    lines.extend(entry.notes.iter().map(|note| {
        format!("{arrow}{} {}", note.call.map_or(String::new(), |call| format!(" {call}")), bounded(&note.text))
    }));
    lines.extend(entry.halt.iter().map(|halt| format!("halted: {halt}")));
    lines.join("\n").replace('\n', "\n       ")
}
