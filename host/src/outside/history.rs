//! An index of the replies and calls in the chain of an outside loop. It holds links and hashes, and no content.

use std::collections::HashMap;

use reseal_kernel::{CallId, Checkpoint, Code, Effect, Event, Payload, ProgramCall, ProgramReply, Resolution};

use super::{
    identity::{self, Identity},
    parts::Parts,
};
use crate::{Error, ErrorKind, Result, Source, ignored::Ignored};

/// A position in [`History::entries`].
pub(super) type EntryNumber = usize;

/// Where a request or a call is made: inside the call with this entry, or else at the program's top level.
pub(super) type Scope = Option<EntryNumber>;

/// A sealed reply or call.
pub(super) struct Entry {
    pub(super) step: u64,
    /// How many episodes had finished before it.
    pub(super) episode: usize,
    pub(super) scope: Scope,
    pub(super) identity: Identity,
    pub(super) kind: EntryKind,
}

pub(super) enum EntryKind {
    Reply { message: Payload, original: Payload },
    Call { asked: ProgramCall, effect: Effect, outcome: Option<Outcome> },
}

/// How a call was closed.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Result { step: u64, content: Payload, failed: bool },
    Resolved { text: Payload, failed: bool },
    Denied { reason: Option<Payload> },
    RefusedByMode,
}

impl Entry {
    pub(super) fn call_id(&self) -> CallId {
        CallId { step: self.step, index: 0 }
    }

    /// The program's request for it, if it is a call.
    pub(super) fn call(&self) -> Option<&ProgramCall> {
        match &self.kind {
            EntryKind::Call { asked, .. } => Some(asked),
            EntryKind::Reply { .. } => None,
        }
    }
}

pub(super) struct History {
    pub(super) entries: Vec<Entry>,
    pub(super) parts: Parts,
    /// How many episodes have finished.
    pub(super) episodes: usize,
    /// The step of the latest reply or call.
    pub(super) latest_entry_step: u64,
    by_call: HashMap<CallId, EntryNumber>,
}

impl History {
    pub(super) fn new(ignored: Ignored) -> Self {
        Self { entries: Vec::new(), parts: Parts::new(ignored), episodes: 0, latest_entry_step: 0, by_call: [].into() }
    }

    /// Adds the next checkpoint of the chain.
    pub(super) fn add(&mut self, checkpoint: &Checkpoint, source: &dyn Source) -> Result<()> {
        let step = checkpoint.step;
        let outcome = match checkpoint.event {
            Event::ProgramReply(ref reply) => return self.add_reply(step, reply, source),
            Event::ProgramCall(ref call) => {
                self.add_call(checkpoint, call, source)?;
                refusal_in(checkpoint)
            }
            Event::Launch { call, .. } => {
                self.update_effect(checkpoint, call)?;
                refusal_in(checkpoint)
            }
            Event::Result { content, error, .. } => Some(Outcome::Result { step, content, failed: error }),
            Event::Resolve { outcome: Resolution::Done(text), .. } => Some(Outcome::Resolved { text, failed: false }),
            Event::Resolve { outcome: Resolution::Failed(text), .. } => Some(Outcome::Resolved { text, failed: true }),
            Event::Deny { reason, .. } => Some(Outcome::Denied { reason }),
            Event::ProgramEnd { .. } => {
                self.episodes += 1;
                None
            }
            _ => None,
        };
        if outcome.is_some() {
            let number = self.entry_of(checkpoint.event.call().unwrap_or(CallId { step, index: 0 }))?;
            if let EntryKind::Call { outcome: recorded, .. } = &mut self.entries[number].kind {
                *recorded = outcome;
            }
        }
        Ok(())
    }

    fn add_reply(&mut self, step: u64, reply: &ProgramReply, source: &dyn Source) -> Result<()> {
        let identity = self.parts.add(step, reply, source)?;
        let kind = EntryKind::Reply { message: reply.message, original: reply.original };
        self.entries.push(Entry { step, episode: self.episodes, scope: self.scope(reply.inside)?, identity, kind });
        self.latest_entry_step = step;
        Ok(())
    }

    fn add_call(&mut self, checkpoint: &Checkpoint, call: &ProgramCall, source: &dyn Source) -> Result<()> {
        let step = checkpoint.step;
        let identity = match (source.text(call.name)?, source.text(call.arguments)?) {
            (Some(name), Some(arguments)) => identity::of_call(&name, &arguments),
            _ => identity::of_erased(),
        };
        let open = checkpoint.program_calls.iter().rfind(|open| open.step == step);
        let kind = EntryKind::Call { asked: *call, effect: open.map_or(call.effect, |it| it.effect), outcome: None };
        let entry = Entry { step, episode: self.episodes, scope: self.scope(call.inside)?, identity, kind };
        let id = entry.call_id();
        // A second try takes over the entry of the first, so that what was sealed inside the first is not done again.
        let number = match call.replaces {
            Some(replaced) => {
                let number = self.entry_of(replaced)?;
                self.entries[number] = entry;
                number
            }
            None => {
                self.entries.push(entry);
                self.entries.len() - 1
            }
        };
        self.by_call.insert(id, number);
        self.latest_entry_step = step;
        Ok(())
    }

    /// A launch gives a call the effect that an amendment has listed for its tool.
    fn update_effect(&mut self, checkpoint: &Checkpoint, call: CallId) -> Result<()> {
        let number = self.entry_of(call)?;
        let open = checkpoint.program_calls.iter().find(|open| open.id() == call);
        if let (EntryKind::Call { effect, .. }, Some(open)) = (&mut self.entries[number].kind, open) {
            *effect = open.effect;
        }
        Ok(())
    }

    pub(super) fn entry_of(&self, call: CallId) -> Result<EntryNumber> {
        self.by_call.get(&call).copied().ok_or_else(|| {
            Error::new(ErrorKind::Damaged, format!("the run refers to call {call}, which it does not hold"))
                .with_hint("get a whole copy of the run")
        })
    }

    fn scope(&self, inside: Option<CallId>) -> Result<Scope> {
        inside.map(|call| self.entry_of(call)).transpose()
    }

    /// The latest reply at the program's top level.
    pub(super) fn last_reply(&self) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.scope.is_none() && entry.call().is_none())
    }
}

fn refusal_in(checkpoint: &Checkpoint) -> Option<Outcome> {
    checkpoint.emitted.iter().any(|note| note.code == Code::ModeRefusal).then_some(Outcome::RefusedByMode)
}
