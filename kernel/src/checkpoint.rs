//! A checkpoint: an event and the state after it.
//!
//! It holds only integers, enums and links. All text is in payloads, so content can be erased without changing a root.
//! A field at its default is left out of the block, so a later release can add a field and keep every existing root.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::{Block, CallId, Cid, Error, Event, Limit, OpenProgramCall, Payload, codec::is_default};

/// One step of a run's chain. Its CID is called a root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its number in the chain.
    pub step: u64,
    /// The checkpoint before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<Cid>,
    /// What happened.
    pub event: Event,
    /// The definition in force.
    pub definition: Cid,
    /// What the run waits for.
    pub phase: Phase,
    /// Why the run cannot continue, if it has halted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub halt: Option<Halt>,
    /// A map from each plane that is not empty to its payload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<Cid>,
    /// The step at which the model's window starts. No earlier step is needed to continue the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: u64,
    /// The number of replies in the whole chain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replies: u64,
    /// What this episode has used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Spent,
    /// What was added to budgets in this episode.
    #[serde(default, skip_serializing_if = "is_default")]
    pub granted: BTreeMap<Limit, u64>,
    /// The latest reply, for as long as the rules need it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: Option<Turn>,
    /// The calls that failed in the previous reply, which are kept to detect a repeated failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: Option<Failures>,
    /// How full the window is, if compaction is on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fill: Option<Fill>,
    /// The tools that a search has revealed, by their indices in the definition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found: BTreeSet<u32>,
    /// The list of tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Option<Cid>,
    /// The children that have not ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: Vec<Child>,
    /// In a child's chain from step 2 on, the root of its step 1, which the parent run computed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<Cid>,
    /// In an outside loop, the calls that have no result yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub program_calls: Vec<OpenProgramCall>,
    /// The latest tree of the workspace's files, if the host records them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<Cid>,
    /// What the kernel told the model in this step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub emitted: Vec<Note>,
}

/// A checkpoint's position in its chain, for [`Block::peek`](crate::Block::peek).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Position {
    /// Its number.
    pub step: u64,
    /// The checkpoint before it.
    pub parent: Option<Cid>,
}

/// The one field that a checkpoint has in every release, for [`Block::peek`](crate::Block::peek).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Stamped {
    /// The definition in force.
    pub definition: Cid,
}

impl Block {
    /// Decodes a checkpoint.
    #[doc(hidden)]
    pub fn checkpoint(&self) -> Result<Checkpoint, Error> {
        self.decode_if::<Checkpoint, Stamped>()
    }
}

/// The fields from which a replay recomputes the rest of a checkpoint, for [`Block::peek`](crate::Block::peek).
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// Its number.
    pub step: u64,
    /// The checkpoint before it.
    pub parent: Option<Cid>,
    /// What happened.
    pub event: Event,
    /// The definition in force.
    pub definition: Cid,
}

/// What a run waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// An input.
    Idle,
    /// A reply.
    Model,
    /// Results or decisions.
    Tools,
    /// A check's verdict.
    Check,
    /// The next input, after a final answer.
    Finished,
    /// The next message of a conversation that the run only observes.
    Observed,
    /// A reply that summarises the window.
    Summary,
    /// The end of its children. A final answer is held back until then.
    Children,
    /// The next step of the program that owns an outside loop.
    Program,
}

/// How much of the model's context the window takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Fill {
    /// The bytes that the window started with.
    #[serde(skip_serializing_if = "is_default")]
    pub opening: u64,
    /// The bytes added since.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: u64,
    /// The tokens that the provider last reported, and an estimate of those added since.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: u64,
    /// Whether the window holds a reply or a cancelled episode. Until it does there is nothing to summarise.
    #[serde(skip_serializing_if = "is_default")]
    pub replied: bool,
    /// How often the provider has found the window too long.
    #[serde(skip_serializing_if = "is_default")]
    pub overflows: u32,
    /// The episode's input, which is carried over with a summary.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<Payload>,
    /// The list of that input's files, which are carried over too.
    #[serde(skip_serializing_if = "is_default")]
    pub attachments: Option<Cid>,
}

/// A child that has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Child {
    /// Its id. The index continues after those of the calls in the reply that spawned it.
    pub id: CallId,
    /// The root of step 1 of its chain.
    pub start: Cid,
    /// What it was given of each budget.
    pub share: BTreeMap<Limit, u64>,
    /// Whether another run may have run it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown: bool,
}

/// Why a run halted before it finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Halt {
    /// Continuing would exceed a budget.
    Budget {
        /// The budget.
        limit: Limit,
        /// Its value, grants included.
        allowed: u64,
        /// What was spent, or would be.
        found: u64,
    },
    /// A provider did not report usage, so this budget cannot be enforced.
    Unmetered(Limit),
    /// The same call failed in two replies in a row.
    RepeatedFailure,
}

impl Halt {
    /// The budget that a grant must raise.
    pub fn limit(&self) -> Option<Limit> {
        match *self {
            Self::Budget { limit, .. } | Self::Unmetered(limit) => Some(limit),
            Self::RepeatedFailure => None,
        }
    }

    /// The budget's name, or `repeated_failure`.
    pub fn reason(&self) -> &'static str {
        self.limit().map_or("repeated_failure", Limit::name)
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget { limit, allowed, found } => {
                write!(f, "{limit} allows {}, and the run needs {}", limit.show(*allowed), limit.show(*found))
            }
            Self::Unmetered(limit) => write!(f, "the provider reported no usage, so {limit} cannot be kept"),
            Self::RepeatedFailure => f.write_str("the same call failed twice in a row (repeated_failure)"),
        }
    }
}

/// The counters of an episode and of its current activation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spent {
    /// Replies in the episode.
    #[serde(skip_serializing_if = "is_default")]
    pub model: u64,
    /// Replies in the activation.
    #[serde(skip_serializing_if = "is_default")]
    pub activation: u64,
    /// Local calls in the activation.
    #[serde(skip_serializing_if = "is_default")]
    pub local: u64,
    /// External calls released.
    #[serde(skip_serializing_if = "is_default")]
    pub external: u64,
    /// Tokens that were reported.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: u64,
    /// Their cost, in millionths.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: u64,
    /// Whether a reply came with no usage, and no grant has accepted that since.
    #[serde(skip_serializing_if = "is_default")]
    pub unmetered: bool,
    /// Faulty replies.
    #[serde(skip_serializing_if = "is_default")]
    pub corrections: u64,
    /// Answers that failed the check.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_checks: u64,
    /// Nudges about open tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub task_nudges: u64,
    /// Nudges about live children.
    #[serde(skip_serializing_if = "is_default")]
    pub child_nudges: u64,
    /// Children spawned.
    #[serde(skip_serializing_if = "is_default")]
    pub children: u64,
}

/// A reply, and what is left to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Turn {
    /// The reply's step.
    pub step: u64,
    /// The reply.
    pub reply: Payload,
    /// The calls that have no result yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open: Vec<OpenCall>,
    /// The indices of the calls that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Vec<u32>,
    /// Whether it has already cost a correction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub faulty: bool,
}

/// A call that has no result yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OpenCall {
    /// Its index among the reply's calls.
    pub index: u32,
    /// The index of its tool in the definition. `None` means `memory_patch`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<u32>,
    /// How far it has progressed.
    pub stage: Stage,
    /// The arguments that a person gave in place of the model's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edited: Option<Payload>,
}

/// How far a call has progressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// It waits for a decision.
    Approval,
    /// It waits for its turn or its budget.
    Queued,
    /// A host may have started it.
    Released,
    /// Another run may have run it.
    Unknown,
    /// It is a `wait`, and children have not ended.
    Waiting,
}

/// The failed calls of one reply. They are stored by index, because a hash of their arguments would outlive an erasure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Failures {
    /// The reply that made them.
    pub reply: Payload,
    /// Their indices among that reply's calls.
    pub calls: Vec<u32>,
}

/// Something that the kernel itself tells the model, such as a local tool's result or a correction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Note {
    /// The index of the call that it answers. `None` answers the whole reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: Option<u32>,
    /// What it says.
    pub code: Code,
    /// The details, which the model sees inside the words of [`Code::frame`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<Payload>,
}

/// What a note says. The rules version fixes the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    // The order matters, because `is_error` and `is_correction` compare positions.
    /// A local tool's result.
    LocalResult,
    /// This call was not run, because an equal call in the same reply answers it.
    DuplicateCall,
    /// A search revealed these tools.
    ToolsFound,
    /// A `wait` is over.
    Waited,
    /// A child ended with this answer.
    ChildFinished,
    /// A child ended without an answer.
    ChildFailed,
    /// A nudge: tasks are open.
    OpenTasks,
    /// A nudge: children are running.
    LiveChildren,
    /// The summary that a new window starts with.
    Summary,

    // Every code from here on is an error.
    /// A local tool failed.
    LocalError,
    /// The mode allows only reads.
    ModeRefusal,
    /// A result exceeded `result_bytes`.
    OversizeResult,
    /// A wasm tool ran out of fuel or memory.
    Exhausted,
    /// The call was closed before it ran.
    NotRun,
    /// The call was closed while it may have been running.
    Abandoned,

    // Every code from here on is also a correction.
    /// No such tool is offered.
    UnknownTool,
    /// The tool must first be found by a search.
    HiddenTool,
    /// A summary was asked for, and the reply has no text or was cut off.
    EmptySummary,
    /// The arguments are not JSON.
    BrokenJson,
    /// The arguments repeat a key.
    DuplicateKey,
    /// The arguments exceed a limit.
    OverLimit,
    /// The arguments break the schema.
    SchemaViolation,
    /// A memory patch was refused.
    BadPatch,
    /// The token limit cut the reply off.
    CutOff,
    /// The provider could not read the model's call.
    MalformedCall,
    /// The final answer is empty.
    EmptyAnswer,
    /// The answer imitates a tool's result.
    ForgedResult,
    /// The reply exceeded `reply_bytes` or `calls_per_reply`, and the model is not shown it again.
    OversizeReply,
    /// The final answer is not JSON that fits the output schema.
    WrongAnswer,
}

impl Code {
    /// Whether this is a correction, which counts against `corrections`.
    pub fn is_correction(self) -> bool {
        self as u8 >= Self::UnknownTool as u8
    }

    /// The words that the model is shown before and after a note's body.
    pub fn frame(self) -> [&'static str; 2] {
        crate::wording::frame(self)
    }

    /// Whether the model is told that its call failed.
    pub fn is_error(self) -> bool {
        self as u8 >= Self::LocalError as u8
    }
}
