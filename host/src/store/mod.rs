//! Where runs are kept: blocks by CID, and one head for each run.

mod location;
pub(crate) mod name;
pub(crate) mod overlay;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod source;
mod sqlite;
mod upkeep;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
pub(crate) use location::DEFAULT_FOLDER;
pub use location::Location;
use reseal_kernel::{Block, Cid};
use serde::{Deserialize, Serialize};
pub use source::{Erasure, Source};
pub use sqlite::SqliteStore;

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

    fn next_generation(&self) -> Self {
        Self { generation: self.generation + 1, ..self.clone() }
    }

    /// Why a commit of this head changed no row.
    fn not_moved(&self) -> Error {
        let name = &self.name;
        match self.generation {
            0 => Error::new(ErrorKind::NameTaken, format!("there is a run named {name} already"))
                .with_hint("choose another name"),
            _ => Error::new(ErrorKind::Conflict, format!("another process moved or removed run {name}"))
                .with_hint("read its status again"),
        }
    }
}

/// Facts beside a run. None of them reaches a block or a bundle.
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
}

impl RunNotes {
    fn to_json(&self) -> Result<String> {
        serde_json::to_string(self)
            .map_err(|cause| Error::new(ErrorKind::Store, cause).with_hint("use a path that is UTF-8"))
    }
}

pub(crate) fn busy(name: &str) -> Error {
    Error::new(ErrorKind::Busy, format!("another process is driving run {name}"))
        .with_hint("wait for it to end, or stop it")
}

fn newer(place: &str, version: i64) -> Error {
    Error::new(
        ErrorKind::Newer,
        format!("the store {place} has schema version {version}, which is newer than this build"),
    )
    .with_hint("upgrade Reseal")
}

/// What a copy of a run brings with it besides blocks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Extras {
    /// Blocks that are said to have been erased.
    pub erased: Vec<Cid>,
    /// Signatures of the head.
    pub signatures: Vec<String>,
    /// The oldest checkpoint, where its parent is not held.
    pub start: Option<Cid>,
    /// The run of the same name that it takes the place of, unless that has moved since.
    pub replaces: Option<Head>,
}

/// The sole right to drive a run, until it is dropped or its process ends.
pub type Lock = Box<dyn Send + Sync>;

/// What a clean-up freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Freed {
    /// Blocks removed.
    pub blocks: u64,
    /// Their size.
    pub bytes: u64,
}

/// A durable home for runs.
pub trait Store: Source {
    /// The head of a run.
    fn head(&self, name: &str) -> Result<Option<Head>>;

    /// Every head, oldest run first.
    fn heads(&self) -> Result<Vec<Head>>;

    /// Those of `cids` that it does not hold.
    fn lacking(&self, cids: &[Cid]) -> Result<Vec<Cid>> {
        Ok(cids.iter().copied().filter(|cid| !matches!(self.intact_size(*cid), Ok(Some(_)))).collect())
    }

    /// Stores `blocks`, parents first, and moves the head: all of it durably, or none.
    ///
    /// Generation 0 makes a run, and fails with the kind `name_taken` if there is one. Any other
    /// must be one more than the stored generation under the same id, or fails with `conflict`.
    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()>;

    /// Takes the right to drive a run, or fails with the kind `busy`.
    fn lock(&self, name: &str) -> Result<Lock>;

    /// Whether someone holds that right now. Asking must not get in their way.
    fn is_locked(&self, _name: &str) -> Result<bool> {
        Ok(false)
    }

    /// For a store whose locks can be lost while their holder lives: how long a holder needs to take its lock back.
    fn lock_recovery_time(&self) -> Option<Duration> {
        None
    }

    /// The folder on this machine that holds the store, if there is one.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// At most two roots whose text starts with `prefix`.
    fn roots_starting_with(&self, prefix: &str) -> Result<Vec<Cid>>;

    /// Keeps a signature of a root.
    fn add_signature(&self, root: Cid, signature: &str) -> Result<()>;

    /// Forgets a run. Its blocks stay until [`Store::collect`].
    fn remove(&self, name: &str) -> Result<()>;

    /// Frees the blocks that no run needs. With `keep`, a run needs only that many steps, and its window.
    fn collect(&self, keep: Option<u64>) -> Result<Freed>;

    /// Removes every trace of these payloads' bytes, and remembers that they were erased.
    fn erase(&self, payloads: &[Cid]) -> Result<()>;

    /// The same, unless one of `heads` has moved, which fails with the kind `conflict`. Each of them counts one commit
    /// more, so that a process that has the run open drops what it has cached.
    fn erase_from(&self, heads: &[Head], payloads: &[Cid]) -> Result<()> {
        for head in heads {
            self.commit(&head.next_generation(), &mut std::iter::empty(), &Extras::default())?;
        }
        self.erase(payloads)
    }

    /// Whether an erasure was cut short, so that its bytes may remain. [`Store::erase`] or [`Store::collect`] finishes it.
    fn has_pending_erasure(&self) -> Result<bool> {
        Ok(false)
    }
}
