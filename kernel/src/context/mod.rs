//! What the model sees: a plan of literals and payload ranges, which the host splices.
//!
//! A plan is made from checkpoints alone, so no input or result has to enter the kernel.

mod planner;
mod trim;

use alloc::{string::String, vec::Vec};

use planner::Planner;
use serde::{Deserialize, Serialize};
pub(crate) use trim::FRAME_BYTES;

use crate::{Blocks, CallId, Checkpoint, Cid, Error, Event, Limit, Payload, Phase, definition::Definition, wording};

/// On the safe side for most text, where a provider reports no usage.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;

/// How many bytes of the model's context things may take.
pub(crate) struct Room {
    pub(crate) context: u64,
    /// For one result.
    pub(crate) result: u64,
    pub(crate) summary: u64,
    /// For the input that is carried over with a summary.
    pub(crate) input: u64,
    /// For memory, which no summary can shorten.
    pub(crate) memory: u64,
}

impl Room {
    pub(crate) fn of(definition: &Definition) -> Self {
        let context = definition.context_tokens.map_or(u64::MAX, |tokens| tokens.saturating_mul(BYTES_PER_TOKEN));
        let [result, memory] = [Limit::ResultBytesShown, Limit::MemoryBytes]
            .map(|limit| definition.limits.allowed(limit).min(context / 4));
        Self { context, result, summary: context / 6, input: context / 3, memory }
    }
}

/// A piece of text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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

    /// The start and the end of a long range, with a mark between them.
    fn clipped(self, shown: u64) -> Vec<Self> {
        match self {
            Self::Range { payload, start, end } if end - start > shown => Vec::from([
                Self::Range { payload, start, end: start + shown - shown / 4 },
                Self::Literal(wording::omitted(end - start - shown, payload.content_bytes())),
                Self::Range { payload, start: end - shown / 4, end },
            ]),
            whole => Vec::from([whole]),
        }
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

impl Checkpoint {
    /// Whether the plan here cannot extend an earlier one.
    pub fn restarts_context(&self) -> bool {
        // A request for a summary is no part of the window, so no plan may extend one that holds it.
        self.changes_prefix() || self.phase == Phase::Summary || (self.event == Event::Cancel && self.fill.is_some())
    }

    pub(crate) fn asks_again_for_summary(&self) -> bool {
        self.emitted.iter().any(|note| note.code == crate::Code::EmptySummary)
    }

    fn changes_prefix(&self) -> bool {
        self.starts_anew() || self.emitted.iter().any(|note| note.code == crate::Code::ToolsFound)
    }

    /// Whether the model is shown its memory here.
    fn starts_anew(&self) -> bool {
        self.step == self.window || matches!(self.event, Event::Amend { .. })
    }
}

impl Plan {
    /// Plans the context at `root`, from the checkpoints of its window.
    ///
    /// `since` may name an earlier root with nothing pending. Then only the checkpoints after it
    /// are read, unless one of them changed what came before.
    pub fn at(root: Cid, since: Option<Cid>, blocks: &Blocks) -> Result<Self, Error> {
        let head = blocks.get(root)?.checkpoint()?;
        let definition = Definition::load(head.definition, blocks)?;
        let since = since.filter(|_| head.phase != Phase::Summary);
        let mut plan = Self::from_step(head.window, (root, &head), since, &definition, blocks)?;
        if head.phase == Phase::Summary {
            let overflows = head.fill.map_or(0, |fill| fill.overflows);
            plan.ask_for_summary(Room::of(&definition).context, overflows, head.asks_again_for_summary());
        }
        Ok(plan)
    }

    /// Every message from step 0 to `root`, whatever has been summarised since.
    pub fn transcript(root: Cid, blocks: &Blocks) -> Result<Self, Error> {
        let head = blocks.get(root)?.checkpoint()?;
        Self::from_step(0, (root, &head), None, &Definition::load(head.definition, blocks)?, blocks)
    }

    fn from_step(
        first: u64,
        (root, head): (Cid, &Checkpoint),
        mut since: Option<Cid>,
        definition: &Definition,
        blocks: &Blocks,
    ) -> Result<Self, Error> {
        let (mut chain, mut next) = (Vec::<Checkpoint>::new(), Some(root));
        while let Some(cid) = next.filter(|cid| Some(*cid) != since) {
            let checkpoint = blocks.get(cid)?.checkpoint()?;
            since.take_if(|_| checkpoint.restarts_context());
            next = checkpoint.parent.filter(|_| checkpoint.step > first);
            chain.push(checkpoint);
        }
        let latest = |is: fn(&Checkpoint) -> bool| {
            chain.iter().find(|checkpoint| is(checkpoint)).map(|checkpoint| checkpoint.step)
        };
        let mut planner = Planner::new(
            definition,
            definition.offer(&head.found),
            latest(Checkpoint::changes_prefix),
            latest(Checkpoint::starts_anew),
        );
        if next.is_none() {
            planner.open()?;
        }
        chain.iter().rev().try_for_each(|checkpoint| planner.add(checkpoint, blocks))?;
        Ok(Self { extends: next.is_some(), ..planner.finish() })
    }
}
