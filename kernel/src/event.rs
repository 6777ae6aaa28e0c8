//! Events: the things from outside that move a run.

use alloc::{format, string::String};
use core::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Cid, Error, Limit, Payload, codec::is_default};

/// The kernel's own number for a call, written `STEP.INDEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    /// The step of the reply that made the call.
    pub step: u64,
    /// Its place among all the calls of that reply, from 0.
    pub index: u32,
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.step, self.index)
    }
}

impl FromStr for CallId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('.');
        let id = parts.and_then(|(step, index)| Some(Self { step: step.parse().ok()?, index: index.parse().ok()? }));
        id.ok_or_else(|| {
            Error::Event(format!("{text:?} is no call id; one looks like 2.0, and the run's status lists them"))
        })
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.step, self.index).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for CallId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(de::Error::custom);
        }
        Deserialize::deserialize(deserializer).map(|(step, index)| Self { step, index })
    }
}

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
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, thinking included.
    pub output: u64,
}

/// Who wrote an observed message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The system or the developer.
    System,
    /// A person.
    User,
    /// The model.
    Assistant,
    /// A tool.
    Tool,
    /// Anyone else.
    Other,
}

/// A request to a model and its response, without the messages that the chain holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    /// The request in OpenAI's form, with no messages.
    pub request: Payload,
    /// The completion, without its first choice's message.
    pub response: Payload,
    /// How many equal requests were recorded before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat: u64,
}

/// What a person says became of an unknown call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It ran, with this result.
    Done(Payload),
    /// It failed, for this reason.
    Failed(Payload),
    /// It should run again, under the same key.
    Retry,
}

/// One thing from outside. Each that is accepted makes one checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Event {
    /// Step 0: the definition alone.
    Start,
    /// A message that starts an episode.
    Input {
        /// Its text.
        text: Payload,
    },
    /// A model's reply.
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
    },
    /// The fact of a reply past `reply_bytes`. The kernel seals this in place of such a reply.
    OversizeReply {
        /// Its size, or as much as was read.
        size: u64,
        /// What it used.
        #[serde(default, skip_serializing_if = "is_default")]
        usage: Option<Usage>,
    },
    /// An external tool's result.
    Result {
        /// The call that it answers.
        call: CallId,
        /// What the tool gave.
        content: Payload,
        /// Whether the tool failed.
        #[serde(default, skip_serializing_if = "is_default")]
        error: bool,
    },
    /// The fact of a result past `result_bytes`. The kernel seals this in place of such a result.
    OversizeResult {
        /// The call that it answers.
        call: CallId,
        /// Its size, or as much as was read.
        size: u64,
    },
    /// The fact that a module tool ran out of fuel or memory, which no replay can confirm.
    Exhausted {
        /// The call that it answers.
        call: CallId,
    },
    /// A person lets one call run.
    Approve {
        /// The call.
        call: CallId,
        /// Arguments to run it with in place of the model's.
        #[serde(default, skip_serializing_if = "is_default")]
        arguments: Option<Payload>,
        /// What the person allowed beforehand, if the host decided for them. No rule reads this.
        #[serde(default, skip_serializing_if = "is_default")]
        source: Option<Payload>,
    },
    /// A person refuses one call.
    Deny {
        /// The call.
        call: CallId,
        /// What the model is told.
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<Payload>,
    },
    /// A person settles an unknown call.
    Resolve {
        /// The call.
        call: CallId,
        /// What became of it.
        outcome: Outcome,
    },
    /// A copy of a run gives up its claim to calls that the original may run.
    Adopt,
    /// A person raises a budget for the rest of the episode.
    Grant {
        /// The budget.
        limit: Limit,
        /// What is added to it.
        amount: u64,
    },
    /// A person lets a run go on after a repeated failure.
    Resume,
    /// A person ends the episode.
    Cancel,
    /// The run goes on under another definition.
    Amend {
        /// The new definition.
        definition: Cid,
    },
    /// A check's verdict on the final answer.
    Check {
        /// Whether the answer stands.
        passed: bool,
        /// What the check said.
        output: Payload,
    },
    /// A message of someone else's conversation.
    Observed {
        /// Who wrote it.
        role: Role,
        /// The message in OpenAI's form.
        message: Payload,
        /// For a reply that a proxy passed on, the rest of what it saw.
        #[serde(default, skip_serializing_if = "is_default")]
        exchange: Option<Exchange>,
    },
    /// The provider found the request too long for the model's context.
    Overflow,
    /// A child has finished, halted or been cancelled.
    Child {
        /// The child.
        child: CallId,
        /// The last checkpoint of its chain.
        root: Cid,
    },
}

impl Event {
    /// The name of this kind of event.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Input { .. } => "input",
            Self::Reply { .. } | Self::OversizeReply { .. } => "reply",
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
            | Self::Resolve { call, .. } => Some(call),
            _ => None,
        }
    }

    /// The payload that the kernel reads to judge this event. Of the others it needs only the size.
    pub fn reads(&self) -> Option<Payload> {
        match *self {
            Self::Reply { message, .. } => Some(message),
            Self::Approve { arguments, .. } => arguments,
            _ => None,
        }
    }
}
