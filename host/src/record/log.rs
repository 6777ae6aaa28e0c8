//! A chain, read as a conversation.

use reseal_kernel::{
    Agent, Blocks, CallId, Checkpoint, Cid, Code, Effect, Event, Finish, LocalTools, Mode, Note, Payload, Resolution,
    Role, Spec, Tool, Usage,
};
use serde::Serialize;

use crate::{Change, Error, ErrorKind, Result, Snapshot, Source, json::Raw, store::source::ERASED};

/// One step, with its payloads read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its number.
    pub step: u64,
    /// Its checkpoint.
    pub root: Cid,
    /// Its kind of event.
    pub kind: &'static str,
    /// Who wrote an observed message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The call that it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// What wrote a reply in place of the model, or decided in place of a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What was said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// A reply's thinking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    /// A reply's calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<LogCall>,
    /// Whether a call or a check failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub error: bool,
    /// What a reply used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the kernel told the model. For an observed reply, what it would have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<LogNote>,
    /// Why the run was halted after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<String>,
    #[serde(skip)]
    pub(crate) message: String,
}

/// A call as the model wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LogCall {
    /// The kernel's number for it.
    pub id: CallId,
    /// The tool.
    pub name: String,
    /// The text of its arguments.
    pub arguments: String,
}

/// A local result or a correction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LogNote {
    /// The call that it answers, unless it answers the whole reply.
    pub call: Option<CallId>,
    /// Its kind.
    pub code: Code,
    /// Its words.
    pub text: String,
}

fn worded(note: &Note, reply_step: u64, body: &str) -> LogNote {
    LogNote {
        call: note.call.map(|index| CallId { step: reply_step, index }),
        code: note.code,
        text: note.code.frame().join(body),
    }
}

impl LogEntry {
    /// What failed in this step, and why. A fault with no call is one of the whole reply.
    pub(crate) fn faults(&self) -> impl Iterator<Item = (Option<CallId>, &str)> {
        let noted = self.notes.iter().filter(|note| note.code.is_error()).map(|note| (note.call, note.text.as_str()));
        self.text.as_deref().filter(|_| self.error).map(|why| (self.call, why)).into_iter().chain(noted)
    }

    fn read_message(&mut self, json: String) {
        let message = Raw::parse(&json);
        let text = if message.exists() { message.get("content").content_text() } else { json.clone() };
        self.text = Some(text).filter(|text| !text.is_empty());
        self.thinking =
            message.get("reasoning_content").or(message.get("reasoning")).string().filter(|text| !text.is_empty());
        self.calls.extend((0..).zip(message.get("tool_calls").items()).map(|(index, call)| LogCall {
            id: CallId { step: self.step, index },
            name: call.get("function").get("name").text(),
            arguments: call.get("function").get("arguments").string_or_json(),
        }));
        self.message = json;
    }
}

/// An agent with an observed conversation's tools, waiting for a reply. Nothing of it is stored.
struct Judge {
    blocks: Blocks,
    root: Cid,
}

impl Judge {
    fn new(envelope: &str) -> Option<Self> {
        let tool = |tool: Raw<'_>| {
            let function = tool.get("function").or(tool);
            Tool::new(
                &function.get("name").text(),
                "",
                function.get("parameters").json().unwrap_or("true"),
                Effect::Read,
            )
        };
        let (mut spec, mut blocks) = (Spec::default(), Blocks::new());
        (spec.mode, spec.planes, spec.tools) =
            (Mode::Auto, Vec::new(), Raw::parse(envelope).get("tools").items().map(tool).collect());
        let mut agent = Agent::create(&spec, &mut blocks).ok()?;
        let sealed = agent.feed(Event::input(blocks.put("")), &blocks).ok()?;
        blocks.extend(sealed.blocks);
        Some(Self { blocks, root: sealed.root })
    }

    fn notes(&self, entry: &LogEntry) -> Option<Vec<LogNote>> {
        let mut blocks = self.blocks.clone();
        let mut agent = Agent::restore(self.root, &blocks, LocalTools::new()).ok()?;
        let reply = Event::reply(blocks.put(&entry.message), Finish::Stop, None);
        let sealed = agent.feed(reply, &blocks).ok()?;
        blocks.extend(sealed.blocks);
        let body = |note: &Note| note.body.and_then(|body| blocks.text(&body).ok()).unwrap_or_default();
        Some(agent.checkpoint().emitted.iter().map(|note| worded(note, entry.step, body(note))).collect())
    }
}

fn text_of(source: &dyn Source, payload: Payload) -> Result<String> {
    Ok(source.text(payload)?.unwrap_or_else(|| ERASED.into()))
}

impl Snapshot {
    /// The steps that are held from step `from` to here, oldest first.
    pub fn log(&self, from: u64) -> Result<impl Iterator<Item = Result<LogEntry>> + '_> {
        let mut chain = self.source().chain_lazily(self.root, from)?.peekable();
        let first = chain.peek().cloned().transpose()?.unwrap_or(self.root);
        let envelope = self.at_root(first).spec().ok().and_then(|spec| spec.observed);
        let (mut judge, mut request) = (envelope.as_deref().and_then(Judge::new), None);
        let is_past_end = from > self.source().position(self.root)?.step;
        Ok(chain.filter(move |_| !is_past_end).map(move |root| {
            let root = root?;
            let mut entry = self.at_root(root).entry()?;
            if entry.role == Some(Role::Assistant) {
                if let Event::Observed { exchange: Some(exchange), .. } = self.source().checkpoint(root)?.event
                    && request.replace(exchange.request) != Some(exchange.request)
                {
                    judge = self.source().text(exchange.request)?.as_deref().and_then(Judge::new);
                }
                entry.notes = judge.as_ref().and_then(|judge| judge.notes(&entry)).unwrap_or_default();
            }
            Ok(entry)
        }))
    }

    /// This step alone.
    pub fn entry(&self) -> Result<LogEntry> {
        let Checkpoint { step, event, halt, emitted, parent, .. } = self.checkpoint()?;
        let text = |payload: Payload| text_of(self.source(), payload);
        let (role, thinking, calls, usage, notes, message) = Default::default();
        let (root, kind, call, halt) = (self.root, event.kind(), event.call(), halt.map(|halt| halt.to_string()));
        let mut entry = LogEntry {
            step,
            root,
            kind,
            role,
            call,
            source: None,
            text: None,
            thinking,
            calls,
            error: false,
            usage,
            notes,
            halt,
            message,
        };
        if let Event::Reply { source: Some(source), .. } | Event::Approve { source: Some(source), .. } = event {
            entry.source = Some(text(source)?);
        }
        match event {
            Event::Start | Event::Amend { .. } => {
                let prompt = self
                    .spec()
                    .map(|spec| spec.persona_in_force().map_or(&spec.prompt, |persona| &persona.prompt).clone());
                let prompt = prompt
                    .or_else(|error| if error.has_kind(ErrorKind::Erased) { Ok(ERASED.into()) } else { Err(error) })?;
                entry.text = Some(prompt).filter(|prompt| !prompt.is_empty());
            }
            Event::Reply { message, usage, .. } => {
                entry.usage = usage;
                entry.read_message(text(message)?);
            }
            Event::Child { root, .. } => entry.text = Some(format!("ended at {root}")),
            Event::OversizeReply { usage, .. } => entry.usage = usage,
            Event::Observed { role, message, exchange, .. } => {
                let response = exchange.map(|exchange| text(exchange.response)).transpose()?.unwrap_or_default();
                (entry.role, entry.usage) = (Some(role), crate::model::usage(Raw::parse(&response).get("usage")));
                entry.read_message(text(message)?);
            }
            Event::Input { text: said, .. }
            | Event::Approve { arguments: Some(said), .. }
            | Event::Deny { reason: Some(said), .. }
            | Event::Resolve { outcome: Resolution::Done(said), .. } => entry.text = Some(text(said)?),
            Event::Resolve { outcome: Resolution::Failed(why), .. } => {
                (entry.text, entry.error) = (Some(text(why)?), true)
            }
            Event::Result { content, error, .. } => (entry.text, entry.error) = (Some(text(content)?), error),
            Event::Check { passed, output, .. } => (entry.text, entry.error) = (Some(text(output)?), !passed),
            Event::Grant { limit, amount, .. } => entry.text = Some(format!("{limit} + {}", limit.show(amount))),
            _ => {}
        }
        if emitted.iter().any(|note| note.code == Code::Summary) {
            return Ok(LogEntry { kind: "summary", calls: Vec::new(), ..entry });
        }
        for note in &emitted {
            let before = parent.filter(|_| kind != "reply").and_then(|parent| self.source().checkpoint(parent).ok());
            let reply_step = before.and_then(|before| before.turn).map_or(step, |turn| turn.step);
            entry.notes.push(worded(note, reply_step, &note.body.map(text).transpose()?.unwrap_or_default()));
        }
        Ok(entry)
    }

    /// The steps that changed the value at a JSON Pointer into memory, each with the change.
    pub fn memory_changes(&self, pointer: &str) -> Result<Vec<(LogEntry, Change)>> {
        self.each_memory_change(pointer)?.collect()
    }

    /// The same, one at a time.
    pub(crate) fn each_memory_change<'a>(
        &'a self,
        pointer: &'a str,
    ) -> Result<impl Iterator<Item = Result<(LogEntry, Change)>> + 'a> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(Error::new(ErrorKind::Usage, format!("{pointer:?} is no JSON Pointer"))
                .with_hint("write one such as /intents/goal"));
        }
        let (mut memory, mut value) = (None, None::<String>);
        let mut change_at = move |root: Cid| {
            let here = self.at_root(root);
            let link = here.checkpoint()?.memory;
            if std::mem::replace(&mut memory, link) == link {
                return Ok(None);
            }
            let whole = here.memory()?;
            let plane = Raw::parse(&whole).pointer(&pointer.split('/').take(2).collect::<Vec<_>>().join("/"));
            // Only the marker of an erased plane is a string.
            let now = if plane.string().is_some() { plane } else { Raw::parse(&whole).pointer(pointer) }
                .json()
                .map(String::from);
            if now == value {
                return Ok(None);
            }
            let change = Change::new(pointer, value.as_deref(), now.as_deref());
            value = now;
            Ok(Some((here.entry()?, change)))
        };
        Ok(self.source().chain(self.root, 0)?.into_iter().filter_map(move |root| change_at(root).transpose()))
    }
}
