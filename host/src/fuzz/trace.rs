//! A record of what the kernel was fed and what it did, which the model in `kernel/model` must agree with.
//!
//! A trace is JSON Lines. Each line's `line` says which kind it is:
//!
//! | `line` | other keys | meaning |
//! |---|---|---|
//! | `start` | `definition`, `spec`, `limits`, `status` | a new run, at step 0 |
//! | `definition` | `definition`, `spec`, `limits` | the agent behind the CID that a later amendment names |
//! | `event` | `event`, `answers_step`, `reply`, `tool`, `refusal`, `checkpoint`, `status` | an event, as it was fed |
//! | `restart` | `status` | the kernel was restored from its head |
//!
//! `limits` has the value of each limit, or null if it is off. An event has either a `refusal` or a `checkpoint`. `reply`
//! describes a model's message, and `tool` is the name in a program's call. Each is null for any other event.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    fs::File,
    io::Write as _,
    path::{Path, PathBuf},
};

use reseal_kernel::{Cid, Event, Limit, RESULT_MARKER, Reply, Spec, Status, json::Json};
use serde_json::{Value, json};

use super::audit::Transition;
use crate::{Error, Result};

/// The lines of one case.
pub(super) struct Trace(String);

impl Trace {
    pub(super) fn new(spec: &Spec, status: &Status) -> Self {
        let mut line = describe_definition("start", status.definition, spec);
        line["status"] = describe_status(status);
        let mut trace = Self(String::new());
        trace.add(&line);
        trace
    }

    pub(super) fn add_definition(&mut self, definition: Cid, spec: &Spec) {
        self.add(&describe_definition("definition", definition, spec));
    }

    pub(super) fn add_restart(&mut self, status: &Status) {
        self.add(&json!({"line": "restart", "status": describe_status(status)}));
    }

    pub(super) fn add_event(&mut self, transition: &Transition<'_>) {
        let (reply, tool) = match transition.event {
            Event::Reply { message, .. } => (describe_reply(&(transition.read)(*message)), None),
            Event::ProgramCall(call) => (Value::Null, Some((transition.read)(call.name))),
            _ => (Value::Null, None),
        };
        let refusal = transition.sealed.err().map(|error| json!({"kind": error.kind(), "message": error.to_string()}));
        self.add(&json!({
            "line": "event",
            "event": transition.event,
            "answers_step": transition.step,
            "reply": reply,
            "tool": tool,
            "refusal": refusal,
            "checkpoint": transition.sealed.ok(),
            "status": describe_status(transition.after),
        }));
    }

    fn add(&mut self, line: &Value) {
        writeln!(self.0, "{line}").expect("a string takes any text");
    }
}

fn describe_definition(kind: &str, definition: Cid, spec: &Spec) -> Value {
    let limits: BTreeMap<Limit, Option<u64>> =
        Limit::ALL.iter().map(|limit| (*limit, spec.limits.get(*limit))).collect();
    json!({"line": kind, "definition": definition, "spec": spec, "limits": limits})
}

fn describe_status(status: &Status) -> Value {
    let calls: Vec<Value> = status
        .calls
        .iter()
        .map(|call| json!({"id": call.id, "name": call.name, "state": call.state, "effect": call.effect}))
        .collect();
    json!({"step": status.step, "state": status.state, "halt": status.halt, "calls": calls})
}

/// What the model needs of a message, since it reads no JSON or text itself. This is null if it is no assistant message.
///
/// Two calls have the same `identity` if their tools and the values of their arguments are equal. It is null if the
/// arguments are not JSON.
fn describe_reply(message: &str) -> Value {
    let Ok(reply) = Reply::parse(message) else { return Value::Null };
    let describe_call = |name: &str, arguments: &str| {
        let arguments = Json::parse(arguments, Limit::JsonDepth.ceiling()).ok();
        let identity = arguments.map(|arguments| blake3::hash(format!("{name:?}{arguments:#}").as_bytes()).to_string());
        json!({"name": name, "identity": identity})
    };
    let calls: Vec<Value> = reply.calls.iter().map(|call| describe_call(&call.name, &call.arguments)).collect();
    let mut lines = reply.text.split(['\n', '\r']);
    json!({
        "is_blank": reply.text.trim_ascii().is_empty(),
        "imitates_result": lines.any(|line| line.trim_ascii_start().starts_with(RESULT_MARKER)),
        "calls": calls,
    })
}

/// The file that collects the traces of all cases.
pub(super) struct TraceFile {
    path: PathBuf,
    file: File,
}

impl TraceFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| Error::io("create", path, cause))?;
        Ok(Self { path: path.into(), file })
    }

    pub(super) fn append(&mut self, trace: &Trace) -> Result<()> {
        self.file.write_all(trace.0.as_bytes()).map_err(|cause| Error::io("write", &self.path, cause))
    }
}
