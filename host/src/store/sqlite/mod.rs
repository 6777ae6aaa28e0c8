//! The default store: one SQLite file, in WAL mode with every commit synced.
//!
//! Start reading at `schema`, which says where a block can be, and then `writing`.

mod connections;
mod garbage;
mod heads;
mod locks;
mod log;
mod pack_index;
mod packing;
mod packs;
mod reclaim;
mod schema;
mod session;
mod space;
mod stored_block;
mod tables;
mod wal;
mod writing;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use connections::{Connections, DATABASE_FILE};
use reseal_kernel::{Block, Cid};
use session::Session;
use space::Space;
use writing::SmallCommit;

use super::{
    Extras, Freed, Head, HeadsPage, HeadsQuery, Lock, Store,
    commit::{self, Gathered, Transaction},
    group::Groups,
    maintenance::{self, BlockReader},
};
use crate::{Erasure, Error, Result, Source, atomic_file};

/// When a store is closed, it waits this long for other writers. After that, it leaves the tidying to them.
const TIDYING_PATIENCE: Duration = Duration::from_millis(100);

/// A store in a folder.
#[derive(Debug)]
pub struct SqliteStore {
    connections: Connections,
    groups: Groups<SmallCommit>,
    folder: PathBuf,
    /// Whether this process has committed. A reader leaves the store as it is.
    has_committed: AtomicBool,
    /// The size of the blocks that it has made loose since it last packed.
    loose_bytes: AtomicU64,
    /// This comes after the connections, so that it is dropped after they have closed the WAL.
    space: Space,
}

impl SqliteStore {
    /// Opens the store in `folder`, and makes it if there is none.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let cannot_make = |cause| Error::io("make a store in", folder, cause);
        atomic_file::make_private_folder(folder).map_err(cannot_make)?;
        let folder = folder.canonicalize().map_err(cannot_make)?;
        let space = Space::new(&folder);
        // Even a reader needs room, for the WAL's index.
        space.make_room();
        let connections = Connections::open(&folder)?;
        Ok(Self {
            connections,
            groups: Groups::new(),
            folder,
            has_committed: false.into(),
            loose_bytes: 0.into(),
            space,
        })
    }

    /// Whether `folder` holds a store.
    pub fn exists(folder: &Path) -> bool {
        folder.join(DATABASE_FILE).exists()
    }

    /// Whether `path` names a store's database. Closing any handle to one would drop its locks.
    pub(crate) fn is_own_file(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DATABASE_FILE))
    }

    fn store_group(&self, commits: &[SmallCommit]) -> Vec<Result<()>> {
        let mut writer = match self.connections.migrated_writer() {
            Ok(writer) => writer,
            Err(error) => return vec![Err(error); commits.len()],
        };
        let (outcomes, loose_bytes) = writing::store_together(&mut writer, &self.space, commits);
        if outcomes.iter().any(Result::is_ok) {
            self.after_commit(&mut writer, loose_bytes);
        }
        outcomes
    }

    /// Packs, if enough has gathered. The commit is durable, so nothing here may fail it.
    fn after_commit(&self, writer: &mut Session, added_loose_bytes: u64) {
        self.has_committed.store(true, Relaxed);
        let loose_bytes = self.loose_bytes.fetch_add(added_loose_bytes, Relaxed) + added_loose_bytes;
        if loose_bytes + writer.log_bytes() as u64 >= packing::DUE_BYTES && self.space.room().is_ample() {
            self.loose_bytes.store(0, Relaxed);
            if let Err(error) = packing::pack(writer, loose_bytes) {
                tracing::warn!("the store could not pack its blocks, and keeps them as they are: {error}");
                // Or every later commit would find the log full, and try again.
                _ = writer.write(|tables| tables.unload_log());
            }
        }
    }
}

impl Drop for SqliteStore {
    /// If tidying fails, the store is as sound as after a crash.
    fn drop(&mut self) {
        let mut writer = self.connections.writer();
        if !self.has_committed.load(Relaxed) || writer.connection.busy_timeout(TIDYING_PATIENCE).is_err() {
            return;
        }
        if self.space.room().is_ample() {
            if packing::tidy(&mut writer).is_ok() {
                self.space.release_log_reserve();
            }
        } else if writer.log_bytes() > 0 {
            // The WAL has room for this now, and may have none once it is closed.
            _ = writer.write(|tables| tables.remove_log());
        }
    }
}

impl Source for SqliteStore {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        self.connections.read(|tables| tables.block(cid))
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        self.connections.read(|tables| tables.erasure(cid))
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        self.connections.read(|tables| tables.skip(root))
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        self.connections.read(|tables| tables.signatures(root))
    }

    fn starts_at(&self, root: Cid, _step: u64) -> Result<bool> {
        self.connections.read(|tables| tables.starts_at(root))
    }
}

impl Store for SqliteStore {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        self.connections.with_reader(|session| session.head(name))
    }

    fn heads(&self) -> Result<Vec<Head>> {
        self.connections.read(|tables| tables.heads())
    }

    fn heads_matching(&self, query: &HeadsQuery, after: Option<u64>, count: NonZeroUsize) -> Result<HeadsPage> {
        let rows =
            self.connections.read(|tables| tables.heads_matching(query, after, count.get().saturating_add(1)))?;
        Ok(HeadsPage::new(rows, count))
    }

    fn keeps_journals(&self) -> bool {
        true
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        let first_blocks = match commit::gather(blocks)? {
            Gathered::All(blocks) => {
                let commit = SmallCommit { head: head.clone(), blocks, extras: extras.clone() };
                return self.groups.commit(commit, |commits| self.store_group(commits));
            }
            Gathered::First(first_blocks) => first_blocks,
        };
        let mut writer = self.connections.migrated_writer()?;
        let mut blocks = first_blocks.into_iter().map(Ok).chain(blocks);
        let loose_bytes = writing::store_alone(&mut writer, &self.space, head, &mut blocks, extras)?;
        self.after_commit(&mut writer, loose_bytes);
        Ok(())
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        locks::take(&self.folder, name)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        Ok(locks::is_taken(&self.folder, name))
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.folder)
    }

    fn roots_starting_with(&self, prefix: &str) -> Result<Vec<Cid>> {
        let Some(range) = maintenance::roots_with_prefix(prefix) else { return Ok(Vec::new()) };
        self.connections.read(|tables| tables.first_two_roots_in(&range))
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.connections.writer().write(|tables| tables.add_signature(root, signature))
    }

    fn remove(&self, name: &str) -> Result<()> {
        reclaim::remove(&mut self.connections.writer(), &self.space, name)
    }

    fn collect(&self, keep: Option<u64>) -> Result<Freed> {
        reclaim::collect(&mut self.connections.writer(), &self.space, keep)
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        self.erase_and_record(&[], &[], payloads)
    }

    fn erase_and_record(&self, heads: &[Head], blocks: &[Block], payloads: &[Cid]) -> Result<()> {
        reclaim::erase(&mut *self.connections.migrated_writer()?, heads, blocks, payloads)
    }

    fn has_pending_erasure(&self) -> Result<bool> {
        let pending = self.connections.read(|tables| tables.pending_erasures())?;
        Ok(!pending.is_empty())
    }
}
