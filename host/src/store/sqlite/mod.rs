//! The default store: one SQLite file, in WAL mode with every commit synced.

mod locks;
mod reclaim;
mod space;
mod tables;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use reseal_kernel::{Block, Cid, Codec, Position};
use rusqlite::{Connection, ErrorCode, TransactionBehavior, config::DbConfig};
use space::Space;
use tables::{SCHEMA, Tables, key_of};

use super::{
    Extras, Freed, Head, Lock, Store,
    upkeep::{self, Held},
};
use crate::{Erasure, Error, Result, Source, atomic_file};

const FILE: &str = "store.sqlite";
const LOG: &str = "store.sqlite-wal";
const SCHEMA_VERSION: i64 = 1;
/// Long enough to wait out a `gc`: a writer that gave up could lose a tool's result.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);
/// Lets `gc` shorten the file without a second copy of it. It takes effect when the file is made or rewritten.
const SHRINKS_IN_PLACE: &str = "PRAGMA auto_vacuum = INCREMENTAL";

/// A store in a folder.
#[derive(Debug)]
pub struct SqliteStore {
    connection: Mutex<Connection>,
    folder: PathBuf,
    /// After the connection, so that it is dropped after that has closed its log.
    space: Space,
}

// Hidden, or that crate's version would be part of the API.
#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let next = match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "free some space on its disk, then resume",
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                "restore it from a backup, or name another with --store"
            }
            _ => "check its folder's permissions, or name another with --store",
        };
        Self::new("store", format!("the store failed: {cause}; {next}"))
    }
}

impl SqliteStore {
    /// Opens the store in `folder`, and makes it if there is none.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let made = atomic_file::make_private_folder(folder);
        let folder =
            made.and_then(|()| folder.canonicalize()).map_err(|cause| Error::io("make a store in", folder, cause))?;
        let had_log = folder.join(LOG).exists();
        // Even a reader needs room, for the log's index.
        let space = Space::new(&folder);
        space.make_room();
        let mut connection = connect(&folder, had_log)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF")?;
        // By default the log alone would grow to 4 MB, and never shrink.
        connection.execute_batch("PRAGMA wal_autocheckpoint = 200; PRAGMA journal_size_limit = 1000000")?;
        if version(&connection)? == 0 {
            connection.execute_batch(SHRINKS_IN_PLACE)?;
            use_wal(&connection)?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if version(&transaction)? == 0 {
                transaction.execute_batch(SCHEMA)?;
                transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
            }
            transaction.commit()?;
        }
        match version(&connection)? {
            SCHEMA_VERSION => Ok(Self { connection: Mutex::new(connection), folder, space }),
            other => {
                // Closing would otherwise move the log of that release into its database.
                connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log)?;
                Err(super::newer(&format!("in {}", folder.display()), other))
            }
        }
    }

    /// Whether `folder` holds a store.
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// Whether `path` names a store's database. Closing any handle to one would drop its locks.
    pub(crate) fn is_own_file(path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(FILE))
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// WAL mode needs to write even to read, unless SQLite is told that the file cannot change.
fn connect(folder: &Path, has_log: bool) -> Result<Connection> {
    let file = folder.join(FILE);
    let is_frozen = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err() && !has_log;
    Ok(match reqwest::Url::from_file_path(&file) {
        Ok(url) if is_frozen => Connection::open(format!("{url}?immutable=1&mode=ro"))?,
        _ => Connection::open(file)?,
    })
}

/// SQLite does not wait on a busy file when it changes the journal mode.
fn use_wal(connection: &Connection) -> Result<()> {
    let start = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(cause)
                if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && start.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            done => return Ok(done?),
        }
    }
}

impl Source for SqliteStore {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        Tables(&self.connection()).block(cid)
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        Tables(&self.connection()).erasure(cid)
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        Tables(&self.connection()).skip(root)
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        Tables(&self.connection()).rows(
            "SELECT signature FROM signatures WHERE root = ? ORDER BY signature",
            [root.to_bytes()],
            |row| row.get(0),
        )
    }

    fn starts_at(&self, root: Cid, _step: u64) -> Result<bool> {
        Tables(&self.connection()).starts_at(root)
    }
}

impl Store for SqliteStore {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        Ok(Tables(&self.connection()).heads(Some(name))?.pop())
    }

    fn heads(&self) -> Result<Vec<Head>> {
        Tables(&self.connection()).heads(None)
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        let mut connection = self.connection();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let tables = Tables(&transaction);
        if let Some(Head { name, id, generation, .. }) = &extras.replaces {
            tables
                .run("DELETE FROM runs WHERE name = ? AND id = ? AND generation = ?", (name, id, *generation as i64))?;
        }
        tables.move_head(head)?;
        let mut added_bytes = 0;
        for block in blocks {
            let block = block?;
            added_bytes += block.bytes().len() as u64;
            upkeep::expect_parent(&tables, head, &block, extras)?;
            tables.insert(&block)?;
        }
        if head.generation == 0 {
            upkeep::require(&tables, head.root)?;
        }
        for cid in &extras.erased {
            if tables.block(*cid)?.is_none() {
                tables.run("INSERT OR IGNORE INTO erased VALUES (?, 1)", [cid.to_bytes()])?;
            }
        }
        tables.add_starts(extras.start.as_slice())?;
        extras.signatures.iter().try_for_each(|signature| tables.add_signature(head.root, signature))?;
        self.space.admit(&transaction, added_bytes)?;
        Ok(transaction.commit()?)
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
        let Some((low, high)) = upkeep::prefix_bounds(prefix) else { return Ok(Vec::new()) };
        let (connection, mut roots) = (self.connection(), Vec::new());
        let mut query = connection.prepare("SELECT bytes FROM blocks WHERE key BETWEEN ? AND ? AND key & 1")?;
        let mut rows = query.query([key_of(low), key_of(high)])?;
        while roots.len() < 2
            && let Some(row) = rows.next()?
        {
            let block = Block::new(Codec::DagCbor, row.get(0)?);
            roots.extend(
                Some(block.cid()).filter(|root| (low..=high).contains(root) && block.peek::<Position>().is_ok()),
            );
        }
        Ok(roots)
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        Tables(&self.connection()).add_signature(root, signature)
    }

    fn remove(&self, name: &str) -> Result<()> {
        reclaim::remove(&self.connection(), &self.space, name)
    }

    fn collect(&self, keep: Option<u64>) -> Result<Freed> {
        reclaim::collect(&mut self.connection(), &self.space, keep)
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        self.erase_from(&[], payloads)
    }

    fn erase_from(&self, heads: &[Head], payloads: &[Cid]) -> Result<()> {
        reclaim::erase(&mut self.connection(), heads, payloads)
    }

    fn has_pending_erasure(&self) -> Result<bool> {
        Ok(!Tables(&self.connection()).pending_erasures()?.is_empty())
    }
}
