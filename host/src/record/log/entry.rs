//! Reads one step of a chain, with the payloads that it links.

use reseal_kernel::{CallId, Checkpoint, Cid, Code, Event, Note, Payload, Resolution, Role, Usage};
use reseal_wire::{content, message::MessageView};
use serde::Serialize;

use super::{LogAttachment, LogFiles, LogRequest};
use crate::{ErrorKind, Result, Snapshot, store::source::ERASED};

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
    /// The files that came with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<LogAttachment>,
    /// What changed in the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<LogFiles>,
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
    /// The step of the message that an observed one follows, unless that is the latest. Step 0 starts a conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<u64>,
    /// The system prompt of an observed reply, where its API keeps that apart from the messages and it has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The earlier messages that the request for an observed reply had in other words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<String>,
    /// In an outside loop, the user's text that a reply answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// In an outside loop, the request that a reply answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<LogRequest>,
    /// In an outside loop, the call inside which a request or a call was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<CallId>,
    /// In an outside loop, the call of a reply that the program carries out with this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_by: Option<CallId>,
    /// In an outside loop, the failed read that this call tries again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<CallId>,
    /// A reply or an observed message, as its JSON text.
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
    /// Its text, as the model sees it.
    pub text: String,
}

impl LogNote {
    /// Puts a note about the reply at `reply_step` into words. `body` is the text of its payload.
    pub(super) fn new(note: &Note, reply_step: u64, body: &str) -> Self {
        Self {
            call: note.call.map(|index| CallId { step: reply_step, index }),
            code: note.code,
            text: note.code.frame().join(body),
        }
    }
}

impl LogEntry {
    /// An entry with only what the checkpoint itself holds.
    fn without_payloads(root: Cid, checkpoint: &Checkpoint) -> Self {
        Self {
            step: checkpoint.step,
            root,
            kind: checkpoint.event.kind(),
            role: None,
            call: checkpoint.event.call(),
            source: None,
            text: None,
            attachments: Vec::new(),
            files: None,
            thinking: None,
            calls: Vec::new(),
            error: false,
            usage: None,
            notes: Vec::new(),
            halt: checkpoint.halt.as_ref().map(ToString::to_string),
            follows: checkpoint.event.follows(),
            system: None,
            rewritten: Vec::new(),
            input: None,
            request: None,
            inside: None,
            asked_by: None,
            replaces: None,
            message: String::new(),
        }
    }

    /// What failed in this step, and why. A fault with no call applies to the whole reply.
    pub(crate) fn faults(&self) -> impl Iterator<Item = (Option<CallId>, &str)> {
        let event_fault = self.text.as_deref().filter(|_| self.error).map(|why| (self.call, why));
        let corrections = self.notes.iter().filter(|note| note.code.is_error());
        event_fault.into_iter().chain(corrections.map(|note| (note.call, note.text.as_str())))
    }

    pub(super) fn read_message(&mut self, json: String) {
        let message = MessageView::parse(&json);
        // What is not JSON, such as the marker of an erased payload, is shown as it is.
        let text = if message.raw().exists() { message.text() } else { json.clone() };
        self.text = Some(text).filter(|text| !text.is_empty());
        self.attachments = content::files(message.content()).map(LogAttachment::from).collect();
        self.thinking = message.thinking();
        for (index, call) in (0..).zip(message.calls()) {
            let id = CallId { step: self.step, index };
            self.calls.push(LogCall { id, name: call.name(), arguments: call.arguments() });
        }
        self.message = json;
    }
}

impl Snapshot {
    /// This step alone.
    pub fn entry(&self) -> Result<LogEntry> {
        let checkpoint = self.checkpoint()?;
        let mut entry = LogEntry::without_payloads(self.root, &checkpoint);
        self.read_event(&checkpoint.event, &mut entry)?;
        entry.files = self.files_of_step(&checkpoint)?;
        if checkpoint.emitted.iter().any(|note| note.code == Code::Summary) {
            // No call in a summary is run.
            return Ok(LogEntry { kind: "summary", calls: Vec::new(), ..entry });
        }
        for note in &checkpoint.emitted {
            let reply_step = self.noted_reply_step(&checkpoint);
            let body = match note.body {
                Some(body) => self.text_or_marker(body)?,
                None => String::new(),
            };
            entry.notes.push(LogNote::new(note, reply_step, &body));
        }
        Ok(entry)
    }

    /// Fills in the fields of `entry` that depend on the kind of event.
    fn read_event(&self, event: &Event, entry: &mut LogEntry) -> Result<()> {
        if let Event::Reply { source: Some(source), .. } | Event::Approve { source: Some(source), .. } = *event {
            entry.source = Some(self.text_or_marker(source)?);
        }
        for file in event.attachments() {
            entry.attachments.push(self.describe_attachment(file)?);
        }
        match *event {
            Event::Start | Event::Amend { .. } => {
                entry.text = Some(self.prompt_or_marker()?).filter(|prompt| !prompt.is_empty());
            }
            Event::Reply { message, usage, .. } => {
                entry.usage = usage;
                entry.read_message(self.text_or_marker(message)?);
            }
            Event::ProgramReply(ref reply) => self.read_program_reply(reply, entry)?,
            Event::ProgramCall(ref call) => self.read_program_call(call, entry)?,
            Event::Child { root, .. } => entry.text = Some(format!("ended at {root}")),
            Event::OversizeReply { usage, .. } => entry.usage = usage,
            Event::Observed { role, message, .. } => self.read_observed(event, role, message, entry)?,
            Event::Aside(ref aside) => self.read_aside(event, aside, entry)?,
            Event::Input { text, .. }
            | Event::Approve { arguments: Some(text), .. }
            | Event::Deny { reason: Some(text), .. }
            | Event::Resolve { outcome: Resolution::Done(text), .. } => entry.text = Some(self.text_or_marker(text)?),
            Event::Resolve { outcome: Resolution::Failed(why), .. } => {
                entry.text = Some(self.text_or_marker(why)?);
                entry.error = true;
            }
            Event::Result { content, error, .. } => {
                entry.text = Some(self.text_or_marker(content)?);
                entry.error = error;
            }
            Event::Check { passed, output, .. } => {
                entry.text = Some(self.text_or_marker(output)?);
                entry.error = !passed;
            }
            Event::Grant { limit, amount, .. } => entry.text = Some(format!("{limit} + {}", limit.show(amount))),
            _ => {}
        }
        Ok(())
    }

    /// The step of the reply that a checkpoint's notes are about: its own, or else the one that its parent had open.
    fn noted_reply_step(&self, checkpoint: &Checkpoint) -> u64 {
        if let Event::Launch { call, .. } = checkpoint.event {
            return call.step;
        }
        if !matches!(checkpoint.event.kind(), "reply" | "call")
            && let Some(parent) = checkpoint.parent
            && let Ok(parent) = self.source().checkpoint(parent)
            && let Some(turn) = parent.turn
        {
            return turn.step;
        }
        checkpoint.step
    }

    /// The text of a payload, or the marker if it was erased.
    pub(in crate::record) fn text_or_marker(&self, payload: Payload) -> Result<String> {
        Ok(self.source().text(payload)?.unwrap_or_else(|| ERASED.into()))
    }

    /// The system prompt in force, or the marker if part of the definition was erased.
    fn prompt_or_marker(&self) -> Result<String> {
        match self.spec() {
            Ok(spec) => Ok(spec.persona_in_force().map_or(&spec.prompt, |persona| &persona.prompt).clone()),
            Err(error) if error.has_kind(ErrorKind::Erased) => Ok(ERASED.into()),
            Err(error) => Err(error),
        }
    }
}
