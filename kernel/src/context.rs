//! What the model sees: a plan of literals and payload ranges, which the host splices.
//!
//! A plan is made from checkpoints alone, so no input or result has to enter the kernel.

use alloc::{collections::BTreeMap, string::String, vec, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{
    Blocks, CallId, Checkpoint, Cid, Code, Error, Event, Limit, Note, Outcome, Payload, Phase, Role,
    definition::{Definition, descriptor},
    memory::Memory,
    wording,
};

/// A piece of text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The kernel's own words.
    Literal(String),
    /// Bytes `start..end` of a payload's content. A character that either end splits is dropped.
    Range {
        /// The payload.
        payload: Payload,
        /// The first byte.
        start: u64,
        /// The byte after the last.
        end: u64,
    },
}

impl Part {
    pub(crate) fn whole(payload: Payload) -> Self {
        Self::Range { payload, start: 0, end: payload.content_bytes() }
    }

    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Literal(text) => text.len() as u64,
            Self::Range { start, end, .. } => end - start,
        }
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Literal(text.into())
    }
}

/// One message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// The prompt.
    System(Vec<Part>),
    /// An input, or the kernel speaking outside a call.
    User(Vec<Part>),
    /// A reply.
    Assistant {
        /// Its step.
        step: u64,
        /// The reply in OpenAI's form.
        message: Payload,
        /// The provider's own form.
        original: Option<Payload>,
        /// Whether the messages before it have changed since, which voids its signed thinking.
        stale: bool,
    },
    /// The result of a call in the reply before it.
    Result {
        /// The call.
        call: CallId,
        /// What the model is told.
        content: Vec<Part>,
        /// Whether the call failed.
        error: bool,
    },
    /// Someone else's message, in OpenAI's form.
    Observed(Payload),
}

/// The messages and tools of the next request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// Whether `entries` follow those of the earlier plan that was named, rather than replace them.
    pub extends: bool,
    /// The messages. Every call among them has its result.
    pub entries: Vec<Entry>,
    /// A reply whose calls are still open, with the results so far. It belongs in no request.
    pub pending: Vec<Entry>,
    /// The tools in OpenAI's form. A plan that extends another leaves them out.
    pub tools: Vec<Part>,
}

impl Plan {
    /// Plans the context at `root`, from the checkpoints of its chain.
    ///
    /// `since` may name an earlier root with nothing pending. Then only the checkpoints after it
    /// are read, unless one of them changed what came before.
    pub fn at(root: Cid, since: Option<Cid>, blocks: &Blocks) -> Result<Self, Error> {
        let head: Checkpoint = blocks.get(root)?.decode()?;
        let definition = Definition::load(head.definition, blocks)?;
        let (mut chain, mut since, mut next) = (Vec::<Checkpoint>::new(), since, Some(root));
        while let Some(cid) = next.filter(|cid| Some(*cid) != since) {
            let checkpoint: Checkpoint = blocks.get(cid)?.decode()?;
            since.take_if(|_| matches!(checkpoint.event, Event::Amend { .. }));
            next = checkpoint.parent;
            chain.push(checkpoint);
        }
        let amended =
            chain.iter().find(|checkpoint| matches!(checkpoint.event, Event::Amend { .. })).map_or(0, |it| it.step);
        let mut planner = Planner { definition: &definition, amended, plan: Self::default(), turn: None };
        planner.plan.extends = next.is_some();
        if next.is_none() {
            planner.open()?;
        }
        for checkpoint in chain.iter().rev() {
            planner.add(checkpoint, blocks)?;
        }
        planner.plan.pending = planner.turn.map(OpenTurn::entries).unwrap_or_default();
        Ok(planner.plan)
    }
}

struct OpenTurn {
    step: u64,
    reply: Entry,
    edits: BTreeMap<u32, Payload>,
    results: BTreeMap<u32, (Vec<Part>, bool)>,
}

impl OpenTurn {
    /// The reply, then its results in call order, however they finished.
    fn entries(self) -> Vec<Entry> {
        let results = self.results.into_iter().map(|(index, (mut content, error))| {
            if let Some(edited) = self.edits.get(&index) {
                content.splice(..0, [wording::EDITED[0].into(), Part::whole(*edited), wording::EDITED[1].into()]);
            }
            Entry::Result { call: CallId { step: self.step, index }, content, error }
        });
        [self.reply].into_iter().chain(results).collect()
    }
}

struct Planner<'a> {
    definition: &'a Definition,
    /// The step of the latest amendment.
    amended: u64,
    plan: Plan,
    turn: Option<OpenTurn>,
}

impl Planner<'_> {
    fn open(&mut self) -> Result<(), Error> {
        self.plan.entries.extend(self.definition.prompt.map(|prompt| Entry::System(vec![Part::whole(prompt)])));
        self.plan.tools.extend(self.definition.tools.iter().map(|tool| Part::whole(tool.descriptor)));
        if !self.definition.planes.is_empty() {
            self.plan.tools.push(Part::Literal(descriptor(&wording::memory_tool(self.definition))?));
        }
        Ok(())
    }

    /// The start and the end of a long result, with a mark between them.
    fn bounded(&self, payload: Payload) -> Vec<Part> {
        let (size, shown) = (payload.content_bytes(), self.definition.limits.allowed(Limit::ResultBytesShown));
        if size <= shown {
            return vec![Part::whole(payload)];
        }
        let tail = shown / 4;
        vec![
            Part::Range { payload, start: 0, end: shown - tail },
            Part::Literal(wording::omitted(size - shown, size)),
            Part::Range { payload, start: size - tail, end: size },
        ]
    }

    fn answer(&mut self, index: u32, mut content: Vec<Part>, error: bool) {
        if error {
            content.insert(0, wording::ERROR_PREFIX.into());
        }
        if let Some(turn) = &mut self.turn {
            turn.results.insert(index, (content, error));
        }
    }

    fn worded(&self, note: &Note) -> Vec<Part> {
        let [before, after] = wording::frame(note.code).map(|words| (!words.is_empty()).then(|| Part::from(words)));
        before.into_iter().chain(note.body.into_iter().flat_map(|body| self.bounded(body))).chain(after).collect()
    }

    fn add_event(&mut self, checkpoint: &Checkpoint) {
        let step = checkpoint.step;
        match checkpoint.event {
            Event::Input { text } => self.plan.entries.push(Entry::User(vec![Part::whole(text)])),
            Event::Reply { .. } if checkpoint.emitted.iter().any(|note| note.code == Code::OversizeReply) => {}
            Event::Reply { message, original, .. } => {
                let reply = Entry::Assistant { step, message, original, stale: step < self.amended };
                self.turn = Some(OpenTurn { step, reply, edits: BTreeMap::new(), results: BTreeMap::new() });
            }
            Event::Result { call, content, error } => self.answer(call.index, self.bounded(content), error),
            Event::Resolve { call, outcome: Outcome::Done(content) } => {
                self.answer(call.index, self.bounded(content), false)
            }
            Event::Resolve { call, outcome: Outcome::Failed(content) } => {
                self.answer(call.index, self.bounded(content), true)
            }
            Event::Approve { call, arguments: Some(edited) } => {
                _ = self.turn.as_mut().map(|turn| turn.edits.insert(call.index, edited))
            }
            Event::Deny { call, reason } => {
                let reason =
                    reason.into_iter().flat_map(|reason| [wording::DENIED_BECAUSE.into(), Part::whole(reason)]);
                self.answer(call.index, [wording::DENIED.into()].into_iter().chain(reason).collect(), true);
            }
            Event::Check { passed: false, output } => {
                let content = [wording::CHECK_FAILED.into()].into_iter().chain(self.bounded(output)).collect();
                self.plan.entries.push(Entry::User(content));
            }
            // The agent's prompt stands in for the one that the conversation had.
            Event::Observed { role: Role::System, .. }
                if self.definition.prompt.is_some() && self.plan.entries.len() == 1 => {}
            Event::Observed { message, .. } => self.plan.entries.push(Entry::Observed(message)),
            _ => {}
        }
    }

    fn add(&mut self, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<(), Error> {
        self.add_event(checkpoint);
        for note in &checkpoint.emitted {
            if let Some(index) = note.call {
                self.answer(index, self.worded(note), note.code.is_error());
            }
        }
        if let Some(turn) = self.turn.take_if(|_| checkpoint.phase != Phase::Tools) {
            self.plan.entries.extend(turn.entries());
        }
        for note in checkpoint.emitted.iter().filter(|note| note.call.is_none()) {
            self.plan.entries.push(Entry::User(self.worded(note)));
        }
        let starts_anew = checkpoint.step == self.amended && !self.plan.extends;
        if starts_anew && checkpoint.memory.is_some() && !self.definition.planes.is_empty() {
            let memory = Memory::load(checkpoint.memory, blocks)?.parts();
            self.plan.entries.push(Entry::User([wording::MEMORY_SHOWN.into()].into_iter().chain(memory).collect()));
        }
        Ok(())
    }
}
