//! Reads the latest episode of a chain: a prompt, the calls that followed with their outcomes, and an answer.
//!
//! The chain may be a run of our own, or a conversation that was observed elsewhere. An observed result names its call
//! by the provider's id, whereas our own events use the kernel's.

use reseal_kernel::{CallId, Code, Event, Role};
use reseal_wire::message::MessageView;

use crate::{LogEntry, LogNote, Result, Snapshot, store::source::ERASED};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum CallOutcome {
    /// The call has no result yet.
    Open,
    Succeeded(String),
    /// The call failed or was denied, or its result was erased.
    Failed,
    /// The kernel did not run the call, because it was invalid or a duplicate.
    NotRun,
}

impl CallOutcome {
    fn of_result(entry: &LogEntry) -> Self {
        let text = entry.text.as_deref().unwrap_or_default();
        if entry.error || text == ERASED { Self::Failed } else { Self::Succeeded(text.into()) }
    }

    /// The outcome of a call that the kernel answered itself.
    fn of_note(note: &LogNote) -> Self {
        if note.code.is_correction() || note.code == Code::DuplicateCall {
            Self::NotRun
        } else if note.code.is_error() {
            Self::Failed
        } else {
            Self::Succeeded(note.text.clone())
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct RecordedCall {
    pub(super) id: CallId,
    pub(super) tool: String,
    /// The arguments that it ran with, which a person may have edited.
    pub(super) arguments: String,
    pub(super) outcome: CallOutcome,
    provider_id: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Episode {
    /// The step of its input.
    pub(super) input_step: u64,
    pub(super) prompt: String,
    /// Whether its input or a result has an image or a PDF. Only a model can read one.
    pub(super) has_files: bool,
    pub(super) calls: Vec<RecordedCall>,
    /// The text of the latest reply, if that reply made no calls.
    pub(super) answer: Option<String>,
    /// For each reply, what wrote it in place of the model, if anything did.
    pub(super) reply_sources: Vec<Option<String>>,
}

impl Episode {
    /// Reads back from `head` to the latest input.
    ///
    /// Returns `None` if there is no input, or as soon as `accepts` refuses one of the events after it.
    pub(super) fn read(head: &Snapshot, accepts: impl Fn(&Event) -> bool) -> Result<Option<Self>> {
        let mut roots = Vec::new();
        let mut root = head.root;
        loop {
            roots.push(root);
            let checkpoint = head.source().checkpoint(root)?;
            if matches!(checkpoint.event, Event::Input { .. } | Event::Observed { role: Role::User, .. }) {
                break;
            }
            match checkpoint.parent {
                Some(parent) if accepts(&checkpoint.event) => root = parent,
                _ => return Ok(None),
            }
        }
        let mut episode = Self::default();
        for root in roots.into_iter().rev() {
            episode.add(&head.at_root(root).entry()?);
        }
        Ok(Some(episode))
    }

    fn add(&mut self, entry: &LogEntry) {
        self.has_files |= !entry.attachments.is_empty();
        match (entry.kind, entry.role) {
            ("input", _) | (_, Some(Role::User)) => {
                self.input_step = entry.step;
                self.prompt = entry.text.clone().unwrap_or_default();
            }
            ("reply", _) | (_, Some(Role::Assistant)) => self.add_reply(entry),
            (_, Some(Role::Tool)) => self.add_observed_result(entry),
            _ => self.add_call_event(entry),
        }
        for note in &entry.notes {
            if let Some(call) = self.call_mut(note.call) {
                call.outcome = CallOutcome::of_note(note);
            }
        }
    }

    fn add_reply(&mut self, entry: &LogEntry) {
        self.answer = entry.calls.is_empty().then(|| entry.text.clone().unwrap_or_default());
        self.reply_sources.push(entry.source.clone());
        for (call, written) in entry.calls.iter().zip(MessageView::parse(&entry.message).calls()) {
            self.calls.push(RecordedCall {
                id: call.id,
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
                outcome: CallOutcome::Open,
                provider_id: written.id(),
            });
        }
    }

    /// A provider's ids may repeat, so the result goes to the first open call that has its id.
    fn add_observed_result(&mut self, entry: &LogEntry) {
        let id = MessageView::parse(&entry.message).answered_call_id();
        let answered = self.calls.iter_mut().find(|call| call.outcome == CallOutcome::Open && call.provider_id == id);
        if let Some(call) = answered {
            call.outcome = CallOutcome::of_result(entry);
        }
    }

    /// Applies a result, or a person's decision about a call.
    fn add_call_event(&mut self, entry: &LogEntry) {
        let Some(call) = self.call_mut(entry.call) else { return };
        match (entry.kind, &entry.text) {
            ("approve", Some(edited_arguments)) => call.arguments.clone_from(edited_arguments),
            ("deny", _) => call.outcome = CallOutcome::Failed,
            ("result" | "resolve", Some(_)) => call.outcome = CallOutcome::of_result(entry),
            _ => {}
        }
    }

    fn call_mut(&mut self, id: Option<CallId>) -> Option<&mut RecordedCall> {
        self.calls.iter_mut().rfind(|call| Some(call.id) == id)
    }
}
