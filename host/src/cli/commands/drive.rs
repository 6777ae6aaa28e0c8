use std::{
    io::{self, BufRead, Read},
    path::PathBuf,
};

use reseal_kernel::{CallId, CallState, Limit, Mode};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    AgentFile, Error, ErrorKind, Reply, Resolution, Result, Run,
    cli::{
        app::App,
        driving::{self, Overrides},
        output::{self, Exit},
        report,
        standing::Standing,
    },
    runs::OpenRuns,
};

const LINE_BYTES_MAX: u64 = 512 << 20;

/// Let a program that calls its own model and tools move runs: one JSON object a line in, one out
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"op": "start", "run": "r1", "agent": "agent.toml"}' | reseal drive"#)]
pub(crate) struct Arguments {}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    Start,
    Input,
    Reply,
    Result,
    Approve,
    Deny,
    Resolve,
    Grant,
    Resume,
    Overflow,
    Cancel,
    Check,
    Status,
    Context,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    op: Op,
    run: Option<String>,
    step: Option<u64>,
    agent: Option<PathBuf>,
    mode: Option<Mode>,
    persona: Option<String>,
    text: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    finish_reason: Option<String>,
    usage: Option<&'a RawValue>,
    call: Option<CallId>,
    content: Option<&'a RawValue>,
    error: Option<bool>,
    arguments: Option<&'a RawValue>,
    reason: Option<String>,
    result: Option<String>,
    failed: Option<String>,
    retry: Option<bool>,
    limit: Option<Limit>,
    amount: Option<&'a RawValue>,
    passed: Option<bool>,
}

fn needed<T>(value: Option<T>, key: &str) -> Result<T> {
    value.ok_or_else(|| Error::new(ErrorKind::Request, format!("this op needs {key:?}")).with_hint("add it"))
}

/// A string's content, or any other value as written.
fn text_of(value: &RawValue) -> String {
    reseal_kernel::json::Span::whole(value.get())
        .ok()
        .and_then(|span| span.string())
        .map_or_else(|| value.get().into(), String::from)
}

impl Line<'_> {
    fn start(&self, app: &App) -> Result<Run> {
        let file = AgentFile::read(needed(self.agent.as_ref(), "agent")?)?;
        let mut notes = driving::notes_for(app, &file);
        notes.driven = true;
        let stamp = Overrides { mode: self.mode, persona: self.persona.clone() }
            .prepare(&file, &app.engine_for(&notes)?)?
            .stamp;
        let host = app.host_for(&notes)?.hiding_key_named_in(&file);
        host.start_with(&self.run.clone().map_or_else(|| host.fresh_name(&stamp.spec.name), Ok)?, &stamp, notes, None)
    }

    fn resolution(&self) -> Result<Resolution> {
        match (self.result.clone(), self.failed.clone(), self.retry.unwrap_or(false)) {
            (Some(result), None, false) => Ok(Resolution::Done(result)),
            (None, Some(why), false) => Ok(Resolution::Failed(why)),
            (None, None, true) => Ok(Resolution::Retry),
            _ => Err(Error::new(ErrorKind::Request, r#"resolve needs exactly one of "result", "failed" and "retry""#)),
        }
    }

    fn apply(&self, run: &mut Run) -> Result<String> {
        let only_reads = matches!(self.op, Op::Status | Op::Context);
        let status = if only_reads { run.refresh() } else { run.lock() }?;
        if let Some(answers) = self.step.filter(|step| *step != status.step) {
            return Err(reseal_kernel::Error::Stale { answers, head: status.step }.into());
        }
        let wanted = if self.op == Op::Resolve { CallState::Unknown } else { CallState::Approval };
        let call = |run: &Run| match self.call.map_or_else(
            || Standing::of(run)?.pick(None, wanted).map(|it| (it.child, it.call)),
            |call| Ok((None, call)),
        )? {
            (Some(child), call) => Err(Error::new(ErrorKind::Request, format!("call {call} is a child's"))
                .with_hint(format!("send this op to run {child}"))),
            (None, call) => Ok(call),
        };
        match self.op {
            Op::Context => return Ok(run.context()?.to_json()),
            Op::Start | Op::Status => run.status(),
            Op::Input => run.input(needed(self.text.as_deref(), "text")?)?,
            Op::Reply => {
                let message = needed(self.message, "message")?.get();
                run.reply(&Reply::from_openai(message, self.finish_reason.as_deref(), self.usage.map(RawValue::get))?)?
            }
            Op::Result => run.result(
                needed(self.call, "call")?,
                text_of(needed(self.content, "content")?),
                self.error.unwrap_or(false),
            )?,
            Op::Approve => run.approve(call(run)?, self.arguments.map(text_of).as_deref())?,
            Op::Deny => run.deny(call(run)?, self.reason.as_deref())?,
            Op::Resolve => run.resolve(call(run)?, &self.resolution()?)?,
            Op::Grant => {
                let limit = needed(self.limit, "limit")?;
                run.grant(limit, crate::agent_file::parse_amount(limit, &text_of(needed(self.amount, "amount")?))?)?
            }
            Op::Resume => run.resume()?,
            Op::Overflow => run.overflow()?,
            Op::Cancel => run.cancel()?,
            Op::Check => run.check(needed(self.passed, "passed")?, self.content.map(text_of).unwrap_or_default())?,
        };
        if !only_reads {
            run.run_unbound_tools()?;
        }
        if run.notes().driven {
            run.tend_children()?;
        }
        output::to_json(&Standing::of(run)?.json())
    }
}

fn answer(app: &App, runs: &mut OpenRuns, bytes: &[u8]) -> Result<String> {
    let unreadable = |cause| {
        Error::new(ErrorKind::Request, cause)
            .with_hint(r#"send one object a line, such as {"op": "status", "run": "r1"}"#)
    };
    let line: Line<'_> = serde_json::from_slice(bytes).map_err(unreadable)?;
    let mut run = match (line.op, line.run.as_deref()) {
        (Op::Start, _) if line.step.is_some_and(|step| step > 0) => {
            return Err(Error::new(ErrorKind::Stale, "a run starts at step 0").with_hint("leave the step out"));
        }
        (Op::Start, _) => line.start(app)?,
        (_, name) => {
            let name = needed(name, "run")?;
            runs.take(name, || {
                let host = app.host_of(name)?;
                let notes = host.head(name)?.notes;
                driving::hiding_key(host, &notes).watch(name)
            })?
        }
    };
    let answer = line.apply(&mut run);
    // Between lines, a person may decide from another process.
    run.unlock();
    runs.put(run);
    answer
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let (mut input, mut runs) = (io::stdin().lock(), OpenRuns::default());
        let unreadable = |cause| Error::io("read", "stdin".as_ref(), cause);
        while !output::is_closed() {
            let mut bytes = Vec::new();
            if (&mut input).take(LINE_BYTES_MAX + 1).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
                break;
            }
            let is_cut = bytes.len() as u64 > LINE_BYTES_MAX && !bytes.ends_with(b"\n");
            let answered = match bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii() {
                _ if is_cut => {
                    Err(Error::new(ErrorKind::OverLimit, format!("a line can have at most {LINE_BYTES_MAX} bytes"))
                        .with_hint("send less"))
                }
                [] => continue,
                line => answer(app, &mut runs, line),
            };
            answered.map_or_else(|error| output::json(&report::error(&error)), |answer| output::json_text(&answer))?;
            if is_cut {
                input.skip_until(b'\n').map_err(unreadable)?;
            }
        }
        Ok(Exit::Done)
    }
}
