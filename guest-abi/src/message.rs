//! The requests that a host sends to a guest, and their responses.
//!
//! A guest has no store. When an op needs blocks that it lacks, it responds with [`Response::Need`], and the host sends
//! the same op again with those blocks.
//!
//! Postcard encodes fields and variants by position, so a new variant must go last. Only a `Status`, a `Plan`, and a
//! value inside [`Structured`] or [`JsonText`] can gain a field.

use alloc::{boxed::Box, string::String, vec::Vec};

use reseal_kernel::{Checkpoint, Cid, Event, Finish, Link, Payload, Plan, Spec, Status, Tool, Usage};
use serde::{Deserialize, Serialize};

use crate::{Bytes, Divergence, JsonText, Manifest, Structured, WireBlock};

/// One call into the guest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// What to do.
    pub op: Op,
    /// Blocks that it may need. They are kept until a response other than [`Response::Need`].
    #[serde(default)]
    pub blocks: Vec<WireBlock>,
}

/// What a guest can do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Op {
    /// Asks for the guest's rules version and local tools.
    Hello,
    /// Makes a payload, for a host that has no BLAKE3 of its own.
    Put {
        /// The content.
        content: Bytes,
        /// Sixteen random bytes, for an erasable run.
        salt: Option<Bytes>,
    },
    /// Checks a block and lists its links.
    Links(Cid),
    /// Stamps an agent.
    Define(Box<JsonText<Spec>>),
    /// Reads a definition back.
    Spec(Cid),
    /// Checks that the host's tools are exactly the stamped ones.
    Bind {
        /// The definition.
        definition: Cid,
        /// The registered tools, the guest's local ones included.
        tools: JsonText<Vec<Tool>>,
    },
    /// Seals step 0 of a definition, and makes that the session's agent.
    Start(Cid),
    /// Restores the agent at a root, and makes it the session's agent.
    Restore(Cid),
    /// Gives the session's agent an event.
    Feed {
        /// The step of the head that the event answers.
        step: u64,
        /// The event.
        event: Structured<Event>,
    },
    /// Reads the head of the session's agent.
    Status {
        /// The run's own random id.
        run_id: String,
        /// Leaves out a finished run's answer, which may have been erased.
        #[serde(default)]
        without_answer: bool,
    },
    /// Plans what the model sees.
    Context {
        /// The checkpoint to plan for.
        root: Cid,
        /// An earlier root, with nothing pending, whose plan the host still has.
        since: Option<Cid>,
    },
    /// Reads the memory at a root.
    Memory(Cid),
    /// Decodes the checkpoint at a root.
    Checkpoint(Cid),
    /// Runs the event of the checkpoint at a root again, on the session's agent, and compares.
    Replay(Cid),
    /// Decodes a bundle's manifest.
    Manifest(Cid),
    /// Encodes a bundle's manifest.
    PutManifest(Structured<Manifest>),
    /// Plans every message from step 0 to a root, including those that have been summarised.
    Transcript(Cid),
    /// Reads a reply in OpenAI's form, for the `finish` and the `usage` of its event.
    ReadReply {
        /// The JSON text of the assistant message.
        message: String,
        /// Why the provider says that the model stopped.
        finish_reason: Option<String>,
        /// The JSON text of the provider's `usage`.
        usage: Option<String>,
    },
    /// Does [`Op::Replay`] for each root in turn, and stops at the first that does not give its recorded root.
    ReplayAll(Vec<Cid>),
    /// Does [`Op::Links`] and [`Op::Checkpoint`] for each block, for a host whose calls into a guest are slow.
    Inspect(Vec<Cid>),
}

/// The guest's response to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// The op succeeded.
    Ok(Answer),
    /// Nothing has changed. Send the same op again, with these blocks.
    Need(Vec<Cid>),
    /// The op failed, and sealed nothing.
    Error {
        /// A stable name.
        kind: String,
        /// The cause, for people.
        message: String,
    },
}

/// The result of an op.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// For `bind` and `restore`.
    Done,
    /// For `hello`.
    Hello {
        /// The newest rules version that the guest knows.
        rules: u32,
        /// Its local tools.
        tools: JsonText<Vec<Tool>>,
    },
    /// For `put`. The block is the salt and then the content.
    Payload(Payload),
    /// For `links`.
    Links(Vec<Link>),
    /// For `define`.
    Defined {
        /// The definition's CID.
        definition: Cid,
        /// The definition and its payloads.
        blocks: Vec<WireBlock>,
        /// Schema keywords that will not be checked.
        unchecked: Vec<String>,
    },
    /// For `spec`.
    Spec(Box<JsonText<Spec>>),
    /// For `start` and `feed`.
    Sealed {
        /// The new head.
        root: Cid,
        /// The blocks that the kernel made, with the checkpoint last.
        blocks: Vec<WireBlock>,
    },
    /// For `status`.
    Status(Box<Status>),
    /// For `context` and `transcript`.
    Context(Plan),
    /// For `memory`: canonical JSON.
    Memory(String),
    /// For `checkpoint`.
    Checkpoint(Box<Structured<Checkpoint>>),
    /// For `replay`. It is `None` if the replay produced the recorded root.
    Replayed(Option<Divergence>),
    /// For `manifest`.
    Manifest(Structured<Manifest>),
    /// For `put_manifest`.
    Block(WireBlock),
    /// For `read_reply`.
    Reply {
        /// Why the model stopped.
        finish: Finish,
        /// What it used, if that is known.
        usage: Option<Structured<Usage>>,
    },
    /// For `replay_all`: how many of the roots were produced again. `replay` says what is wrong with the next.
    Reproduced(u64),
    /// For `inspect`, in the order of its blocks.
    Inspected(Vec<Inspection>),
}

/// What one block holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Its links.
    pub links: Vec<Link>,
    /// Its fields, if it can be read as a checkpoint. If not, `checkpoint` says why.
    pub checkpoint: Option<Structured<Checkpoint>>,
}
