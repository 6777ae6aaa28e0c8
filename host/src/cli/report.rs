//! Errors and steps, for programs and for people.

use reseal_kernel::{Cid, Role};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Error, LogEntry, Result, Run,
    cli::{
        app::App,
        output::{in_words, printable_line, shortened},
        standing::Standing,
    },
};

/// Every root starts with the same seven characters.
const SHORT_ROOT_CHARACTERS: usize = 16;
const LOGGED_BYTES_MAX: usize = 2000;

pub(crate) fn error(error: &Error) -> Value {
    json!({"error": {"kind": error.kind(), "message": in_words(error)}})
}

/// The name under which an enum is written in JSON.
pub(crate) fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

pub(crate) fn short(root: Cid) -> String {
    format!("{:.SHORT_ROOT_CHARACTERS$}", root.to_string())
}

/// Prints the status of a run that a command moved, and did not drive.
pub(crate) fn moved(app: &App, run: &Run) -> Result<()> {
    Standing::of(run)?.print(app)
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
    let source =
        entry.source.as_ref().map_or(String::new(), |source| format!(", by {}", printable_line(&bounded(source))));
    let mut lines = vec![format!(
        "{:>4} {} {speaker}{call}{source}{}",
        entry.step,
        short(entry.root),
        if entry.error { " (failed)" } else { "" }
    )];
    lines.extend(entry.thinking.iter().map(|thinking| format!("(thinking) {}", bounded(thinking))));
    lines.extend(entry.text.as_deref().map(bounded));
    lines.extend(entry.calls.iter().map(|call| {
        format!("→ {} {} {}", call.id, printable_line(&call.name), printable_line(&bounded(&call.arguments)))
    }));
    let arrow = if entry.role == Some(Role::Assistant) { "our rules would say" } else { "←" };
    lines.extend(entry.notes.iter().map(|note| {
        format!("{arrow}{} {}", note.call.map_or(String::new(), |call| format!(" {call}")), bounded(&note.text))
    }));
    lines.extend(entry.halt.iter().map(|halt| format!("halted: {halt}")));
    lines.join("\n").replace('\n', "\n       ")
}
