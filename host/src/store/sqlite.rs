//! The default store: one SQLite file, in WAL mode with every commit synced.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use reseal_kernel::{Block, Checkpoint, Cid, Codec};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior, params, types::FromSql};

use super::{Claim, Claims, Freed, Head, Store, reclaim};
use crate::{Erasure, Error, Result, Source};

const FILE: &str = "store.sqlite";
const SCHEMA_VERSION: i64 = 1;
/// Long enough to wait out a `gc`: a writer that gave up could lose a tool's result.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

const SCHEMA: &str = "
    CREATE TABLE blocks (cid BLOB NOT NULL UNIQUE, step INTEGER, skip BLOB, bytes BLOB NOT NULL) STRICT;
    CREATE TABLE runs (
        name TEXT NOT NULL UNIQUE, id TEXT NOT NULL, root BLOB NOT NULL, generation INTEGER NOT NULL, notes TEXT NOT NULL
    ) STRICT;
    CREATE TABLE erased (cid BLOB PRIMARY KEY, claimed INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE starts (root BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
    CREATE TABLE signatures (root BLOB NOT NULL, signature TEXT NOT NULL, UNIQUE (root, signature)) STRICT;
";

/// A store in a folder.
#[derive(Debug)]
pub struct SqliteStore {
    connection: Mutex<Connection>,
    folder: PathBuf,
}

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
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder.join("claims"));
        let made = made.or_else(|cause| if Self::exists(folder) { Ok(()) } else { Err(cause) });
        let folder =
            made.and_then(|()| folder.canonicalize()).map_err(|cause| Error::io("make a store in", folder, cause))?;
        let mut connection = connect(&folder)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF")?;
        // By default the log alone would grow to 4 MB, and never shrink.
        connection.execute_batch("PRAGMA wal_autocheckpoint = 200; PRAGMA journal_size_limit = 1000000")?;
        if version(&connection)? == 0 {
            use_wal(&connection)?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if version(&transaction)? == 0 {
                transaction.execute_batch(SCHEMA)?;
                transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
            }
            transaction.commit()?;
        }
        match version(&connection)? {
            SCHEMA_VERSION => Ok(Self { connection: Mutex::new(connection), folder }),
            other => Err(Error::new(
                "newer",
                format!(
                    "the store in {} has schema version {other}, which is newer than this build; upgrade Reseal",
                    folder.display()
                ),
            )),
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

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// WAL mode needs to write even to read, unless SQLite is told that the file cannot change.
fn connect(folder: &Path) -> Result<Connection> {
    let file = folder.join(FILE);
    let is_frozen = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err()
        && !folder.join(format!("{FILE}-wal")).exists();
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

/// The tables, as a connection or an open transaction sees them.
pub(super) struct Tables<'a>(pub(super) &'a Connection);

pub(super) fn cid_at(row: &Row<'_>, column: usize) -> rusqlite::Result<Cid> {
    Cid::from_bytes(&row.get::<_, Vec<u8>>(column)?).map_err(|cause| rusqlite::types::FromSqlError::other(cause).into())
}

impl Tables<'_> {
    fn value<T: FromSql>(&self, query: &str, cid: Cid) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(query)?.query_row([cid.to_bytes()], |row| row.get(0)).optional()?)
    }

    pub(super) fn rows<T>(
        &self,
        query: &str,
        with: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(query)?.query_map(with, read)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn run(&self, statement: &str, with: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(statement)?.execute(with)?)
    }

    pub(super) fn heads(&self, name: Option<&str>) -> Result<Vec<Head>> {
        let filter = if name.is_some() { "WHERE name = ?" } else { "ORDER BY rowid" };
        self.rows(
            &format!("SELECT name, id, root, generation, notes FROM runs {filter}"),
            rusqlite::params_from_iter(name),
            |row| {
                let notes =
                    serde_json::from_str(&row.get::<_, String>(4)?).map_err(rusqlite::types::FromSqlError::other)?;
                Ok(Head {
                    name: row.get(0)?,
                    id: row.get(1)?,
                    root: cid_at(row, 2)?,
                    generation: row.get::<_, i64>(3)? as u64,
                    notes,
                })
            },
        )
    }

    fn insert(&self, block: &Block) -> Result<()> {
        let checkpoint = (block.cid().codec() == Codec::DagCbor).then(|| block.decode::<Checkpoint>().ok()).flatten();
        let mut skip = checkpoint.as_ref().and_then(|checkpoint| checkpoint.parent);
        // From the parent, each skip clears one of the low bits that this step's own skip clears.
        for _ in 0..checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.step.trailing_zeros()) {
            skip = skip.map(|root| self.skip(root)).transpose()?.flatten();
        }
        let (step, skip) = (checkpoint.map(|checkpoint| checkpoint.step as i64), skip.map(|root| root.to_bytes()));
        // The update heals a stored copy that has been damaged.
        let statement = "INSERT INTO blocks VALUES (?, ?, ?, ?)
            ON CONFLICT (cid) DO UPDATE SET bytes = excluded.bytes WHERE bytes != excluded.bytes";
        self.run(statement, params![block.cid().to_bytes(), step, skip, block.bytes()]).map(drop)
    }

    fn move_head(&self, head: &Head) -> Result<()> {
        let Head { name, id, generation, .. } = head;
        let notes = serde_json::to_string(&head.notes)
            .map_err(|cause| Error::new("store", format!("{cause}; use a path that is UTF-8")))?;
        let statement = match generation {
            0 => "INSERT OR IGNORE INTO runs VALUES (?1, ?2, ?3, ?4, ?5)",
            _ => {
                "UPDATE runs SET root = ?3, generation = ?4, notes = ?5 WHERE name = ?1 AND id = ?2 AND generation = ?4 - 1"
            }
        };
        match (self.run(statement, params![name, id, head.root.to_bytes(), *generation as i64, notes])?, generation) {
            (0, 0) => {
                Err(Error::new("name_taken", format!("there is a run named {name} already; choose another name")))
            }
            (0, _) => Err(Error::new(
                "conflict",
                format!("another process moved or removed run {name}; read its status again"),
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn block(&self, cid: Cid) -> Result<Option<Block>> {
        Ok(self
            .value("SELECT bytes FROM blocks WHERE cid = ?", cid)?
            .map(|bytes| Block::checked(cid, bytes))
            .transpose()?)
    }

    pub(super) fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        let claimed = self.value("SELECT claimed FROM erased WHERE cid = ?", cid)?;
        Ok(claimed.map(|claimed| if claimed { Erasure::Claimed } else { Erasure::Local }))
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        let skip: Option<Vec<u8>> = self.value("SELECT skip FROM blocks WHERE cid = ?", root)?.flatten();
        Ok(skip.and_then(|bytes| Cid::from_bytes(&bytes).ok()))
    }

    pub(super) fn starts_at(&self, root: Cid) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM starts WHERE root = ?", root)?.is_some())
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO signatures VALUES (?, ?)", params![root.to_bytes(), signature]).map(drop)
    }
}

impl Source for SqliteStore {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        Tables(&self.lock()).block(cid)
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        Tables(&self.lock()).erasure(cid)
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        Tables(&self.lock()).skip(root)
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        Tables(&self.lock()).rows(
            "SELECT signature FROM signatures WHERE root = ? ORDER BY signature",
            [root.to_bytes()],
            |row| row.get(0),
        )
    }

    fn starts_at(&self, root: Cid, _step: u64) -> Result<bool> {
        Tables(&self.lock()).starts_at(root)
    }
}

impl Store for SqliteStore {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        Ok(Tables(&self.lock()).heads(Some(name))?.pop())
    }

    fn heads(&self) -> Result<Vec<Head>> {
        Tables(&self.lock()).heads(None)
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, claims: &Claims) -> Result<()> {
        let mut connection = self.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let tables = Tables(&transaction);
        tables.move_head(head)?;
        for block in blocks {
            let block = block?;
            // A new run may name a parent that a clean-up took since it was read.
            let parent = (head.generation == 0 && claims.start != Some(block.cid()))
                .then(|| block.decode::<Checkpoint>().ok()?.parent);
            if let Some(parent) = parent.flatten() {
                tables.block(parent)?.ok_or_else(|| Error::missing(parent))?;
            }
            tables.insert(&block)?;
        }
        if head.generation == 0 {
            tables.block(head.root)?.ok_or_else(|| Error::missing(head.root))?;
        }
        for cid in &claims.erased {
            let claim =
                "INSERT OR IGNORE INTO erased SELECT ?1, 1 WHERE NOT EXISTS (SELECT 1 FROM blocks WHERE cid = ?1)";
            tables.run(claim, [cid.to_bytes()])?;
        }
        if let Some(start) = claims.start {
            tables.run("INSERT OR IGNORE INTO starts VALUES (?)", [start.to_bytes()])?;
        }
        claims.signatures.iter().try_for_each(|signature| tables.add_signature(head.root, signature))?;
        Ok(transaction.commit()?)
    }

    fn claim(&self, name: &str) -> Result<Claim> {
        // Hashed, since a file system may fold the case of names.
        let path = self.folder.join("claims").join(&blake3::hash(name.as_bytes()).to_hex()[..32]);
        let file = fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(&path)
            .map_err(|cause| Error::io("open", &path, cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Box::new(Lock(file))),
            Err(TryLockError::WouldBlock) => Err(Error::new(
                "busy",
                format!("another process is driving run {name}; wait for it to end, or stop it"),
            )),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", &path, cause)),
        }
    }

    fn roots_starting_with(&self, prefix: &str) -> Result<Vec<Cid>> {
        // In base32, `a` is the lowest digit and `7` the highest. The last digit holds three bits.
        let bound = |digit: &str, last: char| {
            format!("{prefix}{}{last}", digit.repeat(58usize.saturating_sub(prefix.len()))).parse::<Cid>()
        };
        let (false, Ok(low), Ok(high)) = (prefix.is_empty(), bound("a", 'a'), bound("7", '4')) else {
            return Ok(Vec::new());
        };
        let query = "SELECT cid FROM blocks WHERE cid BETWEEN ? AND ? AND step IS NOT NULL LIMIT 2";
        Tables(&self.lock()).rows(query, [low.to_bytes(), high.to_bytes()], |row| cid_at(row, 0))
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        Tables(&self.lock()).add_signature(root, signature)
    }

    fn remove(&self, name: &str) -> Result<()> {
        Tables(&self.lock()).run("DELETE FROM runs WHERE name = ?", [name]).map(drop)
    }

    fn collect(&self, keep: Option<u64>) -> Result<Freed> {
        reclaim::collect(&mut self.lock(), keep)
    }

    fn erase(&self, payloads: &[Cid]) -> Result<()> {
        reclaim::erase(&mut self.lock(), payloads)
    }
}

struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough: a child that another thread is starting may still share the file.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
