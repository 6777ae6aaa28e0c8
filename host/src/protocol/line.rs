//! Parses a line, and turns it into a request for the service.

use std::{path::PathBuf, sync::Arc};

use reseal_kernel::{CallId, Cid, Limit, Mode, Spec, State};
use reseal_wire::json::{Raw, minify};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    attachment::{self, WrittenAttachment},
    program_line::{ProgramFields, ProgramOp},
};
use crate::{
    Choices, Command, Decider, Error, ErrorKind, Input, Reply, Resolution, Result, Run, Signing, SigningKey,
    agent_file::parse_amount,
};

/// A line that has been read. Its `id` and its `run` are kept even if the rest is wrong, so the error can be routed.
pub(crate) struct Line {
    /// JSON text, which the answer repeats.
    pub(crate) id: Option<String>,
    pub(crate) run: Option<String>,
    pub(super) fields: Result<AnyFields>,
}

/// The two families of ops. Each has keys of its own.
pub(super) enum AnyFields {
    Run(Box<Fields>),
    Program(Box<ProgramFields>),
}

/// Reads only the op of a line, and fails unless that is one of an outside loop's.
#[derive(Deserialize)]
struct ProgramLine {
    #[serde(rename = "op")]
    _op: ProgramOp,
}

/// What a line asks for.
pub(crate) enum Operation {
    Start(Agent, Choices),
    Status,
    Context,
    Apply(Command, Decider),
    /// The text to sign, for a decision.
    Statement(Command),
    Runs {
        after: Option<u64>,
        state: Option<State>,
    },
    Export {
        file: PathBuf,
        audit: bool,
    },
}

pub(crate) enum Agent {
    File(PathBuf),
    Spec(Box<Spec>),
}

/// Where a caller last saw a run, as far as it says.
#[derive(Clone, Copy)]
pub(crate) struct Expected {
    pub(crate) step: Option<u64>,
    root: Option<Cid>,
}

impl Expected {
    /// Fails with the kind `stale` unless the run is still there.
    pub(crate) fn check(self, run: &Run) -> Result<()> {
        self.step.map_or(Ok(()), |step| run.expect_step(step))?;
        match self.root {
            Some(root) if root != run.status().root => {
                Err(Error::new(ErrorKind::Stale, format!("the run is at the root {}, not {root}", run.status().root))
                    .with_hint("read its status again"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    Start,
    Input,
    Reply,
    Result,
    Approve,
    Deny,
    Resolve,
    Claim,
    Grant,
    Resume,
    Overflow,
    Cancel,
    Failure,
    Check,
    Status,
    Context,
    Runs,
    Export,
}

/// Every key that a line may have. Raw values keep their text, since that is what gets sealed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fields {
    op: Op,
    id: Option<Box<RawValue>>,
    run: Option<String>,
    /// The step that the caller believes is the run's latest.
    step: Option<u64>,
    /// The same for its root, which also tells the run from a later one of the same name.
    root: Option<Cid>,
    agent: Option<PathBuf>,
    spec: Option<Box<RawValue>>,
    mode: Option<Mode>,
    persona: Option<String>,
    text: Option<String>,
    pub(super) attachments: Option<Vec<WrittenAttachment>>,
    message: Option<Box<RawValue>>,
    finish_reason: Option<String>,
    usage: Option<Box<RawValue>>,
    call: Option<CallId>,
    content: Option<Box<RawValue>>,
    error: Option<bool>,
    arguments: Option<Box<RawValue>>,
    reason: Option<String>,
    result: Option<String>,
    failed: Option<String>,
    retry: Option<bool>,
    limit: Option<Limit>,
    amount: Option<Box<RawValue>>,
    passed: Option<bool>,
    after: Option<u64>,
    file: Option<PathBuf>,
    audit: Option<bool>,
    state: Option<State>,
    by: Option<String>,
    comment: Option<String>,
    key: Option<PathBuf>,
    signature: Option<String>,
    statement: Option<bool>,
}

fn bad_line(cause: &serde_json::Error) -> Error {
    Error::new(ErrorKind::Request, cause).with_hint(r#"send one object a line, such as {"op": "status", "run": "r1"}"#)
}

/// A package writes a program's lines, so its user knows only the options that went into them.
fn bad_option(cause: &serde_json::Error) -> Error {
    let position = format!(" at line {} column {}", cause.line(), cause.column());
    Error::new(ErrorKind::Request, cause.to_string().trim_end_matches(&position)).with_hint("correct that option")
}

impl Line {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let is_of_program = serde_json::from_slice::<ProgramLine>(bytes).is_ok();
        let parsed = if is_of_program {
            serde_json::from_slice(bytes).map(AnyFields::Program)
        } else {
            serde_json::from_slice(bytes).map(AnyFields::Run)
        };
        match parsed {
            Ok(mut fields) => {
                let (id, run) = match &mut fields {
                    AnyFields::Run(fields) => (fields.id.take(), fields.run.take()),
                    AnyFields::Program(fields) => (fields.id.take(), fields.run.take()),
                };
                Self { id: id.and_then(|id| id_text(id.get())), run, fields: Ok(fields) }
            }
            Err(cause) => {
                let error = if is_of_program { bad_option(&cause) } else { bad_line(&cause) };
                let text = String::from_utf8_lossy(bytes);
                let object = Raw::parse(&text);
                let id = object.get("id").json().and_then(id_text);
                Self { id, run: object.get("run").string(), fields: Err(error) }
            }
        }
    }

    /// A line that was refused before it could be parsed.
    pub(crate) fn refused(error: Error) -> Self {
        Self { id: None, run: None, fields: Err(error) }
    }
}

/// An id is any JSON value but null. Its spaces are dropped, since one may be a carriage return.
fn id_text(json: &str) -> Option<String> {
    minify(json).ok().filter(|id| id != "null")
}

pub(super) fn needed<T>(value: Option<T>, key: &str) -> Result<T> {
    value.ok_or_else(|| Error::new(ErrorKind::Request, format!("this op needs {key:?}")).with_hint("add it"))
}

/// A string's content, or any other value as written.
fn text_of(value: &RawValue) -> String {
    Raw::parse(value.get()).string().unwrap_or_else(|| value.get().into())
}

impl Fields {
    pub(super) fn expected(&self) -> Expected {
        Expected { step: self.step, root: self.root }
    }

    pub(super) fn into_operation(mut self) -> Result<Operation> {
        let decider = self.take_decider()?;
        let wants_statement = self.statement == Some(true);
        let files = self.attachments.take().unwrap_or_default();
        let has_files = !files.is_empty();
        if has_files && !matches!(self.op, Op::Input | Op::Result) {
            return Err(Error::new(ErrorKind::Request, "this op takes no attachments")
                .with_hint("send them with input or result"));
        }
        // A line that has files may leave its text out.
        let default_text = has_files.then(String::new);
        let call_path = self.call.map(|call| call.to_string());
        let command = match self.op {
            Op::Start => return self.into_start(),
            Op::Status => return Ok(Operation::Status),
            Op::Context => return Ok(Operation::Context),
            Op::Runs => return Ok(Operation::Runs { after: self.after, state: self.state }),
            Op::Export => {
                return Ok(Operation::Export { file: needed(self.file, "file")?, audit: self.audit == Some(true) });
            }
            Op::Input => {
                let text = needed(self.text.or(default_text), "text")?;
                Command::Input(Input::new(text, attachment::read_all(files)?))
            }
            Op::Reply => {
                let message = needed(self.message, "message")?;
                let usage = self.usage.as_deref().map(RawValue::get);
                Command::Reply(Reply::from_openai(message.get(), self.finish_reason.as_deref(), usage)?)
            }
            Op::Result => Command::Result {
                call: needed(self.call, "call")?,
                content: needed(self.content.as_deref().map(text_of).or(default_text), "content")?,
                is_error: self.error.unwrap_or(false),
                attachments: attachment::read_all(files)?,
            },
            Op::Approve => Command::Approve { call: call_path, arguments: self.arguments.as_deref().map(text_of) },
            Op::Deny => Command::Deny { call: call_path, reason: self.reason },
            Op::Resolve => Command::Resolve { call: call_path, resolution: self.into_resolution()? },
            Op::Claim => Command::Claim(self.call),
            Op::Grant => {
                let limit = needed(self.limit, "limit")?;
                Command::Grant(limit, parse_amount(limit, &text_of(&needed(self.amount, "amount")?))?)
            }
            Op::Resume => Command::Resume,
            Op::Overflow => Command::Overflow,
            Op::Cancel => Command::Cancel,
            Op::Failure => Command::Failure(needed(self.reason, "reason")?),
            Op::Check => Command::Check {
                passed: needed(self.passed, "passed")?,
                output: self.content.as_deref().map(text_of).unwrap_or_default(),
            },
        };
        Ok(if wants_statement { Operation::Statement(command) } else { Operation::Apply(command, decider) })
    }

    /// The user of the calling program need not be the person who decides, so there is no default name.
    fn take_decider(&mut self) -> Result<Decider> {
        let misplaced = |reason: &str| Err(Error::new(ErrorKind::Request, reason).with_hint("leave that out"));
        let is_decision = matches!(self.op, Op::Approve | Op::Deny | Op::Resolve);
        let is_personal = is_decision || matches!(self.op, Op::Grant | Op::Resume | Op::Cancel);
        if !is_personal && (self.by.is_some() || self.comment.is_some()) {
            return misplaced(r#"this op takes no "by" and no "comment""#);
        }
        let locked = || {
            Err(Error::new(ErrorKind::Key, "the key has a passphrase")
                .with_hint(r#"sign elsewhere, and send "signature""#))
        };
        let signing = match (self.key.take(), self.signature.take()) {
            (None, None) => None,
            _ if !is_decision => return misplaced("only approve, deny and resolve can be signed"),
            (Some(_), Some(_)) => return misplaced(r#"this op has both "key" and "signature""#),
            (Some(file), None) => Some(Signing::Key(Arc::new(SigningKey::read(&file, locked)?))),
            (None, Some(signature)) => Some(Signing::Attached(signature)),
        };
        Ok(Decider { by: self.by.take(), comment: self.comment.take(), signing })
    }

    fn into_start(self) -> Result<Operation> {
        if self.step.is_some_and(|step| step > 0) {
            return Err(Error::new(ErrorKind::Stale, "a run starts at step 0").with_hint("leave the step out"));
        }
        let agent = match (self.agent, self.spec) {
            (Some(path), None) => Agent::File(path),
            (None, Some(spec)) => Agent::Spec(Box::new(super::spec::parse(spec.get())?)),
            (None, None) => {
                return Err(Error::new(ErrorKind::Request, r#"this op needs "agent" or "spec""#).with_hint("add one"));
            }
            (Some(_), Some(_)) => {
                return Err(
                    Error::new(ErrorKind::Request, r#"this op has both "agent" and "spec""#).with_hint("leave one out")
                );
            }
        };
        Ok(Operation::Start(agent, Choices { mode: self.mode, persona: self.persona }))
    }

    fn into_resolution(self) -> Result<Resolution> {
        match (self.result, self.failed, self.retry.unwrap_or(false)) {
            (Some(result), None, false) => Ok(Resolution::Done(result)),
            (None, Some(why), false) => Ok(Resolution::Failed(why)),
            (None, None, true) => Ok(Resolution::Retry),
            _ => Err(Error::new(ErrorKind::Request, r#"resolve needs exactly one of "result", "failed" and "retry""#)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> Result<Command> {
        let AnyFields::Run(fields) = Line::parse(line.as_bytes()).fields? else { panic!("{line} is a program's") };
        match fields.into_operation()? {
            Operation::Apply(command, _) => Ok(command),
            _ => panic!("{line} is no command"),
        }
    }

    #[test]
    fn an_id_keeps_its_text_even_on_a_line_that_is_wrong() {
        for (line, id) in [
            (r#"{"op": "status", "id": 12345678901234567890123}"#, Some("12345678901234567890123")),
            (r#"{"op": "status", "id": {"a": [1, "b c"]}}"#, Some(r#"{"a":[1,"b c"]}"#)),
            (r#"{"op": "dance", "id": "x"}"#, Some(r#""x""#)),
            (r#"{"colour": 1, "op": "status", "id": 0}"#, Some("0")),
            (r#"{"op": "status", "id": null}"#, None),
            (r#"{"op": "status", "id": 1"#, None),
        ] {
            assert_eq!(Line::parse(line.as_bytes()).id.as_deref(), id, "{line}");
        }
    }

    #[test]
    fn a_result_is_a_strings_content_or_any_other_value_as_written() {
        for (content, expected) in [(r#""a\nb""#, "a\nb"), (r#"{"n": 1.50}"#, r#"{"n": 1.50}"#), ("7", "7")] {
            let line = format!(r#"{{"op": "result", "call": "2.0", "content": {content}}}"#);
            let expected = Command::Result {
                call: "2.0".parse().unwrap(),
                content: expected.into(),
                is_error: false,
                attachments: Vec::new(),
            };
            assert_eq!(command(&line).unwrap(), expected);
        }
    }

    #[test]
    fn a_line_that_asks_for_a_statement_is_not_applied_even_if_it_has_files() {
        // The data is "%PDF-1.4\n".
        let line = br#"{"op": "input", "statement": true, "attachments": [{"data": "JVBERi0xLjQK"}]}"#;
        let Ok(AnyFields::Run(fields)) = Line::parse(line).fields else { panic!("the line should parse") };
        assert!(matches!(fields.into_operation(), Ok(Operation::Statement(Command::Input(_)))));
    }

    #[test]
    fn a_line_that_lacks_a_key_or_has_two_that_clash_names_them() {
        for (line, named) in [
            (r#"{"op": "input"}"#, r#""text""#),
            (r#"{"op": "grant", "limit": "corrections"}"#, r#""amount""#),
            (r#"{"op": "resolve", "result": "a", "retry": true}"#, "exactly one"),
            (r#"{"op": "start"}"#, r#""agent" or "spec""#),
            (r#"{"op": "start", "agent": "a.toml", "spec": {}}"#, "both"),
        ] {
            let error = command(line).unwrap_err();
            assert!(error.has_kind(ErrorKind::Request) && error.reason().contains(named), "{line}: {error}");
        }
    }
}
