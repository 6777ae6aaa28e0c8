//! Explains why the program's step is not the sealed one.

use std::fmt;

use reseal_kernel::CallId;
use reseal_wire::json::{Difference, Object, Quoted, Raw, list};

use super::{
    CallRequest, ModelRequest,
    history::{Entry, History},
};
use crate::{Error, ErrorKind, Result, Source};

const A_REQUEST: &str = "a model request";

/// Where the program first differs from its run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Divergence {
    /// The sealed step. If the program went past the end of a recording, this is the step after its last.
    pub(crate) step: u64,
    /// A path such as `messages[0].content` or `arguments.cents`. It is `step` if the two are not of the same kind.
    pub(crate) field: String,
    pub(crate) recorded: String,
    pub(crate) sent: String,
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the program differs from its run at step {}, in {}:\n{}", self.step, self.field, self.diff())
    }
}

impl Divergence {
    /// Two lines: what was recorded, and what the program sent.
    pub(crate) fn diff(&self) -> String {
        format!("- {}\n+ {}", self.recorded, self.sent)
    }

    fn of_whole_step(step: u64, recorded: String, sent: &str) -> Self {
        Self { step, field: "step".into(), recorded, sent: sent.into() }
    }
}

/// What the program did that matches no sealed step.
#[derive(Clone, Copy)]
pub(super) enum Unmatched<'a> {
    Request(&'a ModelRequest),
    Call(&'a CallRequest, Option<CallId>),
    End,
}

impl Unmatched<'_> {
    fn describe(self) -> String {
        match self {
            Self::Request(_) => A_REQUEST.into(),
            Self::Call(call, _) => describe_call(&call.name),
            Self::End => "the end of the program".into(),
        }
    }
}

fn describe_call(name: &str) -> String {
    format!("a call of {}", Quoted(name))
}

/// Compares what the program did with the sealed steps that it has not asked for.
pub(super) struct Comparison<'a> {
    pub(super) history: &'a History,
    pub(super) source: &'a dyn Source,
    /// Oldest first.
    pub(super) unasked: Vec<&'a Entry>,
    /// The step after the chain's last.
    pub(super) next_step: u64,
}

impl Comparison<'_> {
    pub(super) fn explain(&self, unmatched: Unmatched<'_>) -> Result<Divergence> {
        let Some(first) = self.unasked.first() else {
            let recorded = "the end of the recording".into();
            return Ok(Divergence::of_whole_step(self.next_step, recorded, &unmatched.describe()));
        };
        let compared = match unmatched {
            Unmatched::Request(request) => self.compare_request(request)?,
            Unmatched::Call(call, asked_by) => self.compare_call(call, asked_by)?,
            Unmatched::End => None,
        };
        if let Some((step, Difference { path, recorded, sent })) = compared {
            return Ok(Divergence { step, field: path, recorded, sent });
        }
        let recorded = match first.call() {
            Some(call) => describe_call(&self.source.text(call.name)?.ok_or_else(|| erased(first.step))?),
            None => A_REQUEST.into(),
        };
        Ok(Divergence::of_whole_step(first.step, recorded, &unmatched.describe()))
    }

    fn compare_request(&self, sent: &ModelRequest) -> Result<Option<(u64, Difference)>> {
        let mut replies = self.unasked.iter().filter(|entry| entry.call().is_none());
        let Some(first) = replies.next() else { return Ok(None) };
        // A later turn starts with every message of the earlier ones, so it is compared with the turn that follows those.
        let mut step = first.step;
        for later in replies {
            if self.history.parts.messages_added(step, sent)?.is_none_or(|added| added == 0) {
                break;
            }
            step = later.step;
        }
        let recorded = self.history.parts.read(step, self.source)?.ok_or_else(|| erased(step))?;
        let difference =
            Difference::between("", Raw::parse(&self.request_json(&recorded)), Raw::parse(&self.request_json(sent)));
        Ok(difference.map(|difference| (step, difference)))
    }

    fn request_json(&self, request: &ModelRequest) -> String {
        let ignored = &self.history.parts.ignored;
        let mut json = Object::new().with("messages", list(request.messages.iter().map(|text| ignored.mask(text))));
        for field in &request.fields {
            json.extend(Raw::parse(&ignored.mask(field)));
        }
        json.to_string()
    }

    /// Compares with the call that the same reply asked for, or else the first of the same tool, or else the next step.
    fn compare_call(&self, sent: &CallRequest, asked_by: Option<CallId>) -> Result<Option<(u64, Difference)>> {
        let calls = || self.unasked.iter().filter_map(|entry| Some((entry.step, entry.call()?)));
        let mut closest = calls().find(|(_, call)| asked_by.is_some() && call.asked_by == asked_by);
        for (step, call) in calls() {
            if closest.is_some() {
                break;
            }
            if self.source.text(call.name)?.is_some_and(|name| name == sent.name) {
                closest = Some((step, call));
            }
        }
        let next_call = calls().next().filter(|(step, _)| *step == self.unasked[0].step);
        let Some((step, call)) = closest.or(next_call) else { return Ok(None) };

        let name = self.source.text(call.name)?.ok_or_else(|| erased(step))?;
        let arguments = self.source.text(call.arguments)?.ok_or_else(|| erased(step))?;
        let json = |name: &str, arguments: &str| {
            Object::new().with_text("name", name).with("arguments", arguments).to_string()
        };
        let recorded = json(&name, &arguments);
        let difference = Difference::between("", Raw::parse(&recorded), Raw::parse(&json(&sent.name, &sent.arguments)));
        Ok(difference.map(|difference| (step, difference)))
    }
}

pub(super) fn erased(step: u64) -> Error {
    Error::new(ErrorKind::Erased, format!("part of step {step} was erased, so the program cannot be answered from it"))
        .with_hint("start a run under another name")
}
