//! The kernel's errors. An event that is refused with one of them changes nothing.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use crate::{Cid, Limit};

/// Why the kernel refused a request. A model's mistake is not an error: it is sealed together with a correction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel needs these blocks. Supply them and ask again.
    #[error("missing block {}", .0.iter().map(Cid::to_string).collect::<Vec<_>>().join(", "))]
    Missing(Vec<Cid>),
    /// A block does not match its CID, or is not the kind of block that the link to it requires.
    #[error("block {cid} is damaged: {why}")]
    Damaged {
        /// The block.
        cid: Cid,
        /// What is wrong with it.
        why: String,
    },
    /// A block was written by a later release.
    #[error("{0}, so it is newer than this build; upgrade Reseal to read it")]
    Newer(String),
    /// An agent cannot be defined this way.
    #[error("{0}")]
    Definition(String),
    /// The registered tools are not the stamped ones.
    #[error("tool {tool:?} {why}")]
    Binding {
        /// The tool's name.
        tool: String,
        /// How it differs.
        why: String,
    },
    /// Something is larger than a limit allows.
    #[error("{limit} allows {allowed}, and found {found}")]
    OverLimit {
        /// The limit.
        limit: Limit,
        /// Its value.
        allowed: u64,
        /// The value found.
        found: u64,
    },
    /// The event was meant for a step that is not the run's head.
    #[error("this answers step {answers}, but the run is at step {head}; read its status again")]
    Stale {
        /// The step that the event was meant for.
        answers: u64,
        /// The run's step.
        head: u64,
    },
    /// The run is not waiting for this event.
    #[error("{0}")]
    OutOfTurn(String),
    /// The event is not well formed.
    #[error("{0}")]
    Event(String),
    /// A person's edited arguments do not fit the tool.
    #[error("the edited arguments were refused: {0}")]
    Arguments(String),
    /// The model spent its output tokens and said nothing, so asking again would not help.
    #[error(
        "the model used up its token limit (max_tokens) before it said anything; \
         raise max_tokens in the model's parameters"
    )]
    TokenLimit,
}

impl Error {
    /// A stable name for programs to match on.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Missing(_) => "missing_block",
            Self::Damaged { .. } => "damaged",
            Self::Newer(_) => "newer",
            Self::Definition(_) => "definition",
            Self::Binding { .. } => "binding",
            Self::OverLimit { .. } => "over_limit",
            Self::Stale { .. } => "stale",
            Self::OutOfTurn(_) => "out_of_turn",
            Self::Event(_) => "event",
            Self::Arguments(_) => "arguments",
            Self::TokenLimit => "token_limit",
        }
    }

    pub(crate) fn damaged(cid: Cid, why: impl ToString) -> Self {
        Self::Damaged { cid, why: why.to_string() }
    }
}
