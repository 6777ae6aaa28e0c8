//! A run's head: the one mutable record that says where its chain ends.

use std::path::{Path, PathBuf};

use reseal_kernel::{CallId, Cid, State};
use serde::{Deserialize, Serialize};

use super::WorkingFolder;
use crate::{Error, ErrorKind, Result};

/// A run's place in its chain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Head {
    /// The run's name.
    pub name: String,
    /// Its random id, which no copy of it shares.
    pub id: String,
    /// Its latest checkpoint.
    pub root: Cid,
    /// How many commits have moved it. Racing drivers compute the same root, so only this can
    /// tell which of them won.
    pub generation: u64,
    /// What is known about it outside the chain.
    pub notes: RunNotes,
}

impl Head {
    /// A head with no notes, for a store written outside this crate to fill in.
    pub fn new(name: String, id: String, root: Cid, generation: u64) -> Self {
        Self { name, id, root, generation, notes: RunNotes::default() }
    }

    /// The same head, as the next commit must give it.
    pub(crate) fn next_generation(&self) -> Self {
        Self { generation: self.generation + 1, ..self.clone() }
    }

    /// Why a commit of this head changed no row.
    pub(crate) fn not_moved(&self) -> Error {
        let name = &self.name;
        match self.generation {
            0 => Error::new(ErrorKind::NameTaken, format!("there is a run named {name} already"))
                .with_hint("choose another name"),
            _ => Error::new(ErrorKind::Conflict, format!("another process moved or removed run {name}"))
                .with_hint("read its status again"),
        }
    }
}

/// Facts beside a run. None of them reaches its chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunNotes {
    /// The agent file that supplies its bindings.
    pub agent: Option<PathBuf>,
    /// Whether another program calls its model and runs its tools.
    pub driven: bool,
    /// The hash of the guest that last sealed it.
    pub guest: Option<Cid>,
    /// Where that guest is, unless it is the stock one.
    pub guest_file: Option<PathBuf>,
    /// The run whose child it is.
    pub parent: Option<String>,
    /// The step at which it was forked or imported.
    pub copied_at: Option<u64>,
    /// If the proxy records it, the name that its client gave, which may be empty.
    pub conversation: Option<String>,
    /// Whether it comes from a bundle that claimed that blocks were erased.
    pub claims_erasure: bool,
    /// When it last moved, in seconds since 1970.
    pub updated: u64,
    /// A write that is released and that nobody has been told to run. See [`Run::claim`](crate::Run::claim).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unclaimed: Option<CallId>,
    /// The environment variable that holds the model's key, for blanking it where no agent file is noted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_variable: Option<String>,
    /// The folder in which its tools work, if its agent has a workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<WorkingFolder>,
    /// The latest entry of its journal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<Cid>,
    /// What it waited for at its last commit. This only narrows a search, and release 1 did not note it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// The name under which `reseal serve` has its agent, if a server is to continue the run after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served: Option<String>,
}

impl RunNotes {
    /// The notes for another run, without those that are true of this run alone.
    pub(crate) fn for_another_run(self) -> Self {
        Self { parent: None, unclaimed: None, journal: None, state: None, ..self }
    }

    /// Notes the agent file that now supplies the bindings. A server of another file must not take the run back.
    pub(crate) fn bind_to(&mut self, agent: &Path) {
        if self.agent.as_deref() != Some(agent) {
            self.served = None;
        }
        self.agent = Some(agent.into());
        self.driven = false;
    }

    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self)
            .map_err(|cause| Error::new(ErrorKind::Store, cause).with_hint("use a path that is UTF-8"))
    }
}

/// Some of a store's heads, in the order that a query asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeadsPage {
    /// The heads.
    pub heads: Vec<Head>,
    /// What to pass as `after` for the next page. It is `None` on the last page.
    pub next: Option<u64>,
}

impl HeadsPage {
    /// Makes a page of at most `count` heads. `rows` are in order, each with its cursor. A row beyond `count` is not
    /// returned, and shows that there is another page.
    pub fn new(rows: impl IntoIterator<Item = (u64, Head)>, count: std::num::NonZeroUsize) -> Self {
        let mut page = Self::default();
        let mut last_cursor = None;
        for (cursor, head) in rows {
            if page.heads.len() == count.get() {
                page.next = last_cursor;
                break;
            }
            page.heads.push(head);
            last_cursor = Some(cursor);
        }
        page
    }
}
