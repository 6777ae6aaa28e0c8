//! The stored form of the task list, which the model keeps with the `tasks` tool.
//!
//! Titles and notes are payloads of their own. The kernel never reads one back, so either can be erased.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::{Blocks, Cid, Error, Payload, codec::is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskState {
    Pending,
    InProgress,
    Done,
    NeedsUser,
}

impl TaskState {
    const ALL: [Self; 4] = [Self::Pending, Self::InProgress, Self::Done, Self::NeedsUser];

    /// The name that the model reads and writes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::InProgress => "in_progress",
            Self::Done => "done",
            Self::NeedsUser => "needs_user",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub(crate) id: u64,
    pub(crate) status: TaskState,
    pub(crate) title: Payload,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) note: Option<Payload>,
}

/// Loads the list that a checkpoint links, which is in order of id. No link means no tasks.
pub(crate) fn load(link: Option<Cid>, blocks: &Blocks) -> Result<Vec<Task>, Error> {
    match link {
        Some(cid) => blocks.get(cid)?.decode(),
        None => Ok(Vec::new()),
    }
}
