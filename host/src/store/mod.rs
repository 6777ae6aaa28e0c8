//! Where runs are kept: immutable blocks by CID, and one head for each run.
//!
//! Three mechanisms keep concurrent processes apart:
//!
//! - A **commit** stores blocks and moves a head in one durable transaction. The `commit` module has its sequence.
//! - A head's **generation** makes that move a compare-and-swap. This alone keeps a chain from being overwritten.
//! - A run's **lock** says that a living process is driving it. Without it, nobody could tell a write that is still
//!   running from one whose process has died.

mod commit;
mod group;
mod head;
mod location;
mod maintenance;
#[cfg(test)]
pub(crate) mod memory;
pub(crate) mod name;
pub(crate) mod overlay;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
pub(crate) mod source;
mod sqlite;
mod working_folder;

use std::{num::NonZeroUsize, path::Path, time::Duration};

pub use head::{Head, HeadsPage, RunNotes};
pub use location::Location;
pub(crate) use location::{DEFAULT_FOLDER, FORKS_FOLDER};
pub(crate) use maintenance::is_checkpoint;
pub use query::HeadsQuery;
use reseal_kernel::{Block, Cid};
use serde::Serialize;
pub use source::{Erasure, Source};
pub use sqlite::SqliteStore;
pub use working_folder::{SnapshotLimits, WorkingFolder};

#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
use crate::{Error, ErrorKind, Result};

/// Schema 2 has an index of runs by state, and journals, which release 1 would take for garbage. On SQLite it also has
/// the log and the packs. A store of schema 1 is read as it is, and is migrated by the first commit or erasure.
const SCHEMA_VERSION: i64 = 2;
/// Names the check that refuses the commits of a release 1 process which outlived the migration. Its error shows this.
const FENCE_CONSTRAINT: &str = "store_was_migrated_so_upgrade_reseal";

pub(crate) fn busy(name: &str) -> Error {
    Error::new(ErrorKind::Busy, format!("another process is driving run {name}"))
        .with_hint("wait for it to end, or stop it")
}

fn newer_schema(place: &str, version: i64) -> Error {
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

impl Extras {
    fn is_empty(&self) -> bool {
        let Self { erased, signatures, start, replaces } = self;
        erased.is_empty() && signatures.is_empty() && start.is_none() && replaces.is_none()
    }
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

impl std::ops::AddAssign for Freed {
    fn add_assign(&mut self, more: Self) {
        self.blocks += more.blocks;
        self.bytes += more.bytes;
    }
}

/// A durable home for runs.
pub trait Store: Source {
    /// The head of a run.
    fn head(&self, name: &str) -> Result<Option<Head>>;

    /// Every head, oldest run first.
    fn heads(&self) -> Result<Vec<Head>>;

    /// At most `count` of the heads that `query` admits. `after` is the [`HeadsPage::next`] of the previous page.
    ///
    /// The built-in stores list each run exactly once, unless it is made or removed between the first page and the
    /// last. This default reads every head for each page, and shifts if an earlier run is removed.
    fn heads_matching(&self, query: &HeadsQuery, after: Option<u64>, count: NonZeroUsize) -> Result<HeadsPage> {
        let mut numbered_heads: Vec<(u64, Head)> = (1..).zip(self.heads()?).collect();
        if query.newest_first {
            numbered_heads.reverse();
        }
        numbered_heads.retain(|(number, head)| query.is_past(after, *number) && query.admits(head));
        Ok(HeadsPage::new(numbered_heads, count))
    }

    /// Whether it keeps [`RunNotes::journal`], and every block that this leads to. If not, no journal is written.
    fn keeps_journals(&self) -> bool {
        false
    }

    /// Those of `cids` that it does not hold.
    fn lacking(&self, cids: &[Cid]) -> Result<Vec<Cid>> {
        let is_held = |cid: Cid| matches!(self.intact_size(cid), Ok(Some(_)));
        Ok(cids.iter().copied().filter(|cid| !is_held(*cid)).collect())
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
    ///
    /// `blocks` are the journal entries that `heads` have gained, and are stored in the same transaction. This default
    /// drops them, so a store that [keeps journals](Self::keeps_journals) must override it.
    fn erase_and_record(&self, heads: &[Head], _blocks: &[Block], payloads: &[Cid]) -> Result<()> {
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
