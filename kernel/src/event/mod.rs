//! Events: the inputs, replies, results and decisions that advance a run.
//!
//! An event refers to its content by [`Payload`]. The kernel reads only the payload that [`Event::reads`] names.

mod constructors;
mod observed;

use alloc::{boxed::Box, vec::Vec};

pub use observed::{Api, Aside, Exchange, Provenance, Role};
use serde::{Deserialize, Serialize};

use crate::{Attached, CallId, Cid, Limit, Payload, Price, ProgramCall, ProgramReply, codec::is_default};

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It was done.
    #[default]
    Stop,
    /// It reached its token limit.
    Length,
    /// The provider paused the turn, and wants it sent back.
    Pause,
    /// The provider could not read the call that the model wrote.
    Malformed,
}

/// Tokens as the provider reported them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, thinking included.
    pub output: u64,
    /// The part of `input` that was read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_read: u64,
    /// The part of `input` that was written to that cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write: u64,
}

impl Usage {
    /// A usage of `input` tokens read and `output` tokens written.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, cache_read: 0, cache_write: 0 }
    }

    /// Says how much of the input was read from a cache, and how much was written to one.
    ///
    /// A provider's counts may not add up. Each is then lowered until they fit the input.
    #[must_use]
    pub fn with_cache(self, read: u64, written: u64) -> Self {
        let cache_read = read.min(self.input);
        Self { cache_read, cache_write: written.min(self.input - cache_read), ..self }
    }

    /// The usage as a run with this price seals it. The cache counts are kept only where they change the cost, so
    /// that any other run has the same roots whether or not its provider reports them.
    fn sealed_under(self, price: Option<Price>) -> Self {
        if price.is_some_and(|price| price.has_cache_prices()) {
            self.with_cache(self.cache_read, self.cache_write)
        } else {
            Self::new(self.input, self.output)
        }
    }
}

/// What a person says became of an unknown call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resolution {
    /// It ran, with this result.
    Done(Payload),
    /// It failed, for this reason.
    Failed(Payload),
    /// It should run again, under the same key.
    Retry,
}

/// Something that happened outside the kernel. Each event that is accepted produces one checkpoint.
///
/// Events may gain fields, so they are built with constructors such as [`Event::input`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Event {
    /// Step 0: the definition alone.
    Start,
    /// A message that starts an episode.
    #[non_exhaustive]
    Input {
        /// Its text.
        text: Payload,
        /// The files that come with it.
        #[serde(default, skip_serializing_if = "is_default")]
        attachments: Vec<Attached>,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A model's reply.
    #[non_exhaustive]
    Reply {
        /// An assistant message in OpenAI's form.
        message: Payload,
        /// Why the model stopped.
        #[serde(default, skip_serializing_if = "is_default")]
        finish: Finish,
        /// What it used. `None` is unknown, not zero.
        #[serde(default, skip_serializing_if = "is_default")]
        usage: Option<Usage>,
        /// The provider's own form, where the message alone would lose something.
        #[serde(default, skip_serializing_if = "is_default")]
        original: Option<Payload>,
        /// What wrote it, if the model did not. No rule reads this.
        #[serde(default, skip_serializing_if = "is_default")]
        source: Option<Payload>,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A reply exceeded `reply_bytes`. The kernel seals this event in place of that reply.
    #[non_exhaustive]
    OversizeReply {
        /// Its size, or as much as was read.
        size: u64,
        /// What it used.
        #[serde(default, skip_serializing_if = "is_default")]
        usage: Option<Usage>,
    },
    /// An external tool's result.
    #[non_exhaustive]
    Result {
        /// The call that it answers.
        call: CallId,
        /// The tool's output.
        content: Payload,
        /// Whether the tool failed.
        #[serde(default, skip_serializing_if = "is_default")]
        error: bool,
        /// The files that come with it.
        #[serde(default, skip_serializing_if = "is_default")]
        attachments: Vec<Attached>,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A result exceeded `result_bytes`. The kernel seals this event in place of that result.
    #[non_exhaustive]
    OversizeResult {
        /// The call that it answers.
        call: CallId,
        /// Its size, or as much as was read.
        size: u64,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A wasm tool ran out of fuel, memory or stack. A replay cannot confirm this.
    #[non_exhaustive]
    Exhausted {
        /// The call that it answers.
        call: CallId,
    },
    /// A person lets one call run.
    #[non_exhaustive]
    Approve {
        /// The call.
        call: CallId,
        /// Arguments to run it with in place of the model's.
        #[serde(default, skip_serializing_if = "is_default")]
        arguments: Option<Payload>,
        /// The earlier permission that applied, if the host approved on the person's behalf. No rule reads this.
        #[serde(default, skip_serializing_if = "is_default")]
        source: Option<Payload>,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A person refuses one call.
    #[non_exhaustive]
    Deny {
        /// The call.
        call: CallId,
        /// What the model is told.
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<Payload>,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A person settles an unknown call.
    #[non_exhaustive]
    Resolve {
        /// The call.
        call: CallId,
        /// What became of it.
        outcome: Resolution,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A copy of a run gives up its claim to calls that the original may run.
    Adopt,
    /// A person raises a budget for the rest of the episode.
    #[non_exhaustive]
    Grant {
        /// The budget.
        limit: Limit,
        /// What is added to it.
        amount: u64,
    },
    /// A person lets a run continue after a repeated failure.
    Resume,
    /// A person ends the episode.
    Cancel,
    /// The run continues under another definition.
    #[non_exhaustive]
    Amend {
        /// The new definition.
        definition: Cid,
    },
    /// A check's verdict on the final answer.
    #[non_exhaustive]
    Check {
        /// Whether the answer stands.
        passed: bool,
        /// What the check said.
        output: Payload,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// A message of a conversation that the run only observes.
    #[non_exhaustive]
    Observed {
        /// Who wrote it.
        role: Role,
        /// The message, in OpenAI's form unless its provenance names another.
        message: Payload,
        /// For a reply that a proxy forwarded, the rest of the request and the response.
        #[serde(default, skip_serializing_if = "is_default")]
        exchange: Option<Exchange>,
        /// Where it comes from, and which conversation it belongs to.
        #[serde(default, skip_serializing_if = "is_default")]
        provenance: Box<Provenance>,
    },
    /// The provider found the request too long for the model's context.
    Overflow,
    /// A child has finished, halted or been cancelled.
    #[non_exhaustive]
    Child {
        /// The child.
        child: CallId,
        /// The last checkpoint of its chain.
        root: Cid,
        /// See [`Event::workspace`].
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Cid>,
    },
    /// The program of an outside loop wants a reply. This is accepted only if it halts the run, for lack of budget.
    ProgramRequest,
    /// The program got a reply.
    ProgramReply(Box<ProgramReply>),
    /// The program asks to start a new call.
    ProgramCall(ProgramCall),
    /// The program asks again to start a call, which is queued after an approval, a retry or a halt.
    #[non_exhaustive]
    Launch {
        /// The call.
        call: CallId,
    },
    /// The program has reached its end.
    #[non_exhaustive]
    ProgramEnd {
        /// The message of its last reply.
        #[serde(default, skip_serializing_if = "is_default")]
        answer: Option<Payload>,
    },
    /// An observed program made a request that is no part of a conversation.
    Aside(Box<Aside>),
    /// The files of an observed program have changed.
    #[non_exhaustive]
    Snapshot {
        /// See [`Event::workspace`].
        workspace: Cid,
    },
}

impl Event {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Input { .. } => "input",
            Self::Reply { .. } | Self::OversizeReply { .. } | Self::ProgramReply(_) => "reply",
            Self::Result { .. } | Self::OversizeResult { .. } | Self::Exhausted { .. } => "result",
            Self::Approve { .. } => "approve",
            Self::Deny { .. } => "deny",
            Self::Resolve { .. } => "resolve",
            Self::Adopt => "adopt",
            Self::Grant { .. } => "grant",
            Self::Resume => "resume",
            Self::Cancel => "cancel",
            Self::Amend { .. } => "amend",
            Self::Check { .. } => "check",
            Self::Observed { .. } => "observed",
            Self::Overflow => "overflow",
            Self::Child { .. } => "child",
            Self::ProgramRequest => "request",
            Self::ProgramCall(_) => "call",
            Self::Launch { .. } => "launch",
            Self::ProgramEnd { .. } => "end",
            Self::Aside(_) => "aside",
            Self::Snapshot { .. } => "snapshot",
        }
    }

    /// The call or the child that this event answers.
    pub fn call(&self) -> Option<CallId> {
        match *self {
            Self::Result { call, .. }
            | Self::OversizeResult { call, .. }
            | Self::Exhausted { call }
            | Self::Approve { call, .. }
            | Self::Deny { call, .. }
            | Self::Child { child: call, .. }
            | Self::Launch { call }
            | Self::Resolve { call, .. } => Some(call),
            _ => None,
        }
    }

    /// The files that come with an input or a result.
    pub fn attachments(&self) -> &[Attached] {
        match self {
            Self::Input { attachments, .. } | Self::Result { attachments, .. } => attachments,
            _ => &[],
        }
    }

    /// The tree of the workspace's files as the host found it at this event, if it has changed.
    ///
    /// No rule reads the tree. The checkpoint carries the latest link, so that every step has its files.
    pub fn workspace(&self) -> Option<Cid> {
        match *self {
            Self::Input { workspace, .. }
            | Self::Reply { workspace, .. }
            | Self::Result { workspace, .. }
            | Self::OversizeResult { workspace, .. }
            | Self::Approve { workspace, .. }
            | Self::Deny { workspace, .. }
            | Self::Resolve { workspace, .. }
            | Self::Check { workspace, .. }
            | Self::Child { workspace, .. } => workspace,
            Self::Snapshot { workspace } => Some(workspace),
            _ => None,
        }
    }

    /// See [`Provenance::follows`].
    pub fn follows(&self) -> Option<u64> {
        match self {
            Self::Observed { provenance, .. } => provenance.follows,
            _ => None,
        }
    }

    /// Drops the cache counts from a reply's usage, unless they change its cost at this price.
    #[doc(hidden)]
    pub fn seal_usage_under(&mut self, price: Option<Price>) {
        let usage = match self {
            Self::Reply { usage, .. } | Self::OversizeReply { usage, .. } => usage,
            Self::ProgramReply(reply) => &mut reply.usage,
            _ => return,
        };
        *usage = usage.map(|usage| usage.sealed_under(price));
    }

    /// The payload that the kernel reads to judge this event. For any other payload, it needs only the size.
    pub fn reads(&self) -> Option<Payload> {
        match *self {
            Self::Reply { message, .. } => Some(message),
            Self::Approve { arguments, .. } => arguments,
            Self::ProgramCall(call) => Some(call.name),
            Self::ProgramEnd { answer } => answer,
            _ => None,
        }
    }
}
