//! Parses the lines of an outside loop. `docs/adapters.md` describes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use reseal_kernel::{CallId, Effect, Limit, Mode, Outside, Spec, Usage};
use reseal_wire::json::{Object, Quoted, Raw, list, minify};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::line::needed;
use crate::{
    Error, ErrorKind, Result,
    agent_file::{WrittenPrice, parse_amount, price},
    ignored::Ignored,
    outside::{CallRequest, ModelReply, ModelRequest, Waits},
};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProgramOp {
    Open,
    Request,
    SealReply,
    Call,
    SealResult,
    Abandon,
    Close,
}

/// Every key that such a line may have. Raw values keep their text, since that is what gets sealed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProgramFields {
    op: ProgramOp,
    pub(super) id: Option<Box<RawValue>>,
    pub(super) run: Option<String>,
    pub(super) session: Option<u64>,
    replay: Option<String>,
    mode: Option<Mode>,
    limits: Option<BTreeMap<Limit, Box<RawValue>>>,
    price: Option<WrittenPrice>,
    erasable: Option<bool>,
    ask: Option<BTreeSet<String>>,
    effects: Option<BTreeMap<String, Effect>>,
    wait: Option<bool>,
    patience: Option<f64>,
    ignore: Option<Vec<String>>,
    parent: Option<CallId>,
    messages: Option<Vec<Box<RawValue>>>,
    fields: Option<BTreeMap<String, Box<RawValue>>>,
    follows: Option<String>,
    resumed: Option<bool>,
    ticket: Option<u64>,
    #[serde(default, deserialize_with = "even_if_null")]
    value: Option<Box<RawValue>>,
    input: Option<Box<RawValue>>,
    text: Option<Box<RawValue>>,
    thinking: Option<Box<RawValue>>,
    calls: Option<Vec<WrittenCall>>,
    usage: Option<Usage>,
    name: Option<String>,
    #[serde(default, deserialize_with = "even_if_null")]
    arguments: Option<Box<RawValue>>,
    provider_id: Option<String>,
    effect: Option<Effect>,
    call: Option<CallId>,
    failed: Option<bool>,
    completed: Option<bool>,
    error: Option<String>,
}

/// A function may well return null, which serde would otherwise take for a key that is left out.
fn even_if_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenCall {
    id: Option<String>,
    name: String,
    arguments: Box<RawValue>,
}

/// What a line asks for.
pub(super) enum ProgramOperation {
    Open { spec: Box<Spec>, mode: Option<Mode>, waits: Waits, ignored: Ignored },
    Replay { reference: String, ignored: Ignored },
    Step(u64, SessionStep),
}

/// What a line asks of a session that is open.
pub(super) enum SessionStep {
    Request(ModelRequest),
    SealReply { ticket: u64, reply: ModelReply },
    Call(CallRequest),
    SealResult { call: CallId, value: String, failed: bool },
    AbandonRequest { ticket: u64, error: Option<String> },
    AbandonCall(CallId),
    Close { completed: bool },
}

fn minified(value: &RawValue) -> Result<String> {
    minify(value.get()).map_err(|fault| Error::new(ErrorKind::Request, format!("a value is {fault}")))
}

impl ProgramFields {
    pub(super) fn into_operation(self) -> Result<ProgramOperation> {
        let session = self.session;
        let step = match self.op {
            ProgramOp::Open => return self.into_open(),
            ProgramOp::Request => SessionStep::Request(self.into_request()?),
            ProgramOp::SealReply => {
                SessionStep::SealReply { ticket: needed(self.ticket, "ticket")?, reply: self.into_reply()? }
            }
            ProgramOp::Call => SessionStep::Call(CallRequest {
                inside: self.parent,
                name: needed(self.name, "name")?,
                arguments: minified(&needed(self.arguments, "arguments")?)?,
                effect: self.effect.unwrap_or_default(),
                provider_id: self.provider_id.filter(|id| !id.is_empty()),
                is_resumed: self.resumed == Some(true),
            }),
            ProgramOp::SealResult => SessionStep::SealResult {
                call: needed(self.call, "call")?,
                value: minified(&needed(self.value, "value")?)?,
                failed: self.failed.unwrap_or(false),
            },
            ProgramOp::Abandon => match self.ticket {
                Some(ticket) => SessionStep::AbandonRequest { ticket, error: self.error },
                None => SessionStep::AbandonCall(needed(self.call, "call")?),
            },
            ProgramOp::Close => SessionStep::Close { completed: needed(self.completed, "completed")? },
        };
        Ok(ProgramOperation::Step(needed(session, "session")?, step))
    }

    fn into_open(self) -> Result<ProgramOperation> {
        let ignored = Ignored::new(&self.ignore.unwrap_or_default())?;
        if let Some(reference) = self.replay {
            return Ok(ProgramOperation::Replay { reference, ignored });
        }
        let mut outside = Outside::default();
        outside.ask = self.ask.unwrap_or_default();
        outside.effects = self.effects.unwrap_or_default();
        let mut spec = Spec::outside(outside);
        for (limit, amount) in self.limits.unwrap_or_default() {
            spec.limits.set(limit, parse_amount(limit, &Raw::parse(amount.get()).string_or_json())?);
        }
        spec.price = self.price.as_ref().map(price).transpose()?;
        spec.erasable = self.erasable.unwrap_or(false);
        let mut waits = Waits { for_person: self.wait.unwrap_or(false), ..Waits::default() };
        if let Some(seconds) = self.patience {
            waits.patience = Duration::try_from_secs_f64(seconds).map_err(|_| {
                Error::new(ErrorKind::Request, format!("`patience` is {seconds}")).with_hint("give seconds, such as 30")
            })?;
        }
        Ok(ProgramOperation::Open { spec: Box::new(spec), mode: self.mode, waits, ignored })
    }

    fn into_request(self) -> Result<ModelRequest> {
        let messages = needed(self.messages, "messages")?.iter().map(|text| minified(text)).collect::<Result<_>>()?;
        let mut fields = Vec::new();
        for (name, value) in self.fields.unwrap_or_default() {
            fields.push(Object::new().with(&name, minified(&value)?).to_string());
        }
        Ok(ModelRequest {
            inside: self.parent,
            messages,
            fields,
            follows: self.follows,
            is_resumed: self.resumed == Some(true),
        })
    }

    fn into_reply(self) -> Result<ModelReply> {
        let text_of = |value: &RawValue| Raw::parse(value.get()).string_or_json();
        let text = self.text.as_deref().map(text_of).unwrap_or_default();
        let mut message = Object::new().with_text("role", "assistant").with_text("content", &text);
        if let Some(thinking) = &self.thinking {
            message.set("reasoning_content", Quoted(&text_of(thinking)));
        }
        let call_json = |call: &WrittenCall| {
            let function =
                Object::new().with_text("name", &call.name).with_text("arguments", &text_of(&call.arguments));
            let id = call.id.as_deref().unwrap_or_default();
            Object::new().with_text("id", id).with_text("type", "function").with("function", function)
        };
        if let Some(calls) = self.calls.filter(|calls| !calls.is_empty()) {
            message.set("tool_calls", list(calls.iter().map(call_json)));
        }
        Ok(ModelReply {
            value: minified(&needed(self.value, "value")?)?,
            message: message.to_string(),
            input: self.input.as_deref().map(text_of),
            usage: self.usage,
        })
    }
}
