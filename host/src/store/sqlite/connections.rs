//! The connections to a SQLite store: one that writes, and a few that read beside it.
//!
//! With SQLite's write-ahead log (WAL), a reader never waits for a writer. A read uses the writing connection when that
//! is free, because its cache holds the newest pages. Otherwise it takes a read-only connection, so it does not wait for
//! a sync or a `gc`.

use std::{
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError, TryLockError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior, config::DbConfig};

use super::{
    schema::{SCHEMA_1, schema_2},
    session::{Session, schema_version},
    tables::Tables,
    wal::{discard_if_unsynced, switch_to_wal},
};
use crate::{
    Error, ErrorKind, Result, atomic_file,
    store::{SCHEMA_VERSION, newer_schema},
};

pub(super) const DATABASE_FILE: &str = "store.sqlite";
const WAL_FILE: &str = "store.sqlite-wal";
/// Half the usual size makes a small store smaller, and a step no slower. Release 1's stores keep their 4 KiB.
const PAGE_BYTES: i64 = 2048;
/// The WAL is moved into the database when it has this size.
const WAL_BYTES: i64 = 800 << 10;
/// Long enough to wait out a `gc`: a writer that gave up could lose a tool's result.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(600);
/// Lets `gc` shorten the file without a second copy of it. It takes effect when the file is made or rewritten.
pub(super) const SHRINKS_IN_PLACE: &str = "PRAGMA auto_vacuum = INCREMENTAL";
/// There is a reader for each core, up to this many. Each keeps a few megabytes of cache, and must follow the whole log.
const READERS_MAX: usize = 8;
const READ_ONLY: OpenFlags =
    OpenFlags::SQLITE_OPEN_READ_ONLY.union(OpenFlags::SQLITE_OPEN_URI).union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

// Hidden, or that crate's version would be part of the API.
#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let hint = match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => "free some space on its disk, then resume",
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                "restore it from a backup, or name another with --store"
            }
            _ => "check its folder's permissions, or name another with --store",
        };
        Self::new(ErrorKind::Store, format!("the store failed: {cause}")).with_hint(hint)
    }
}

#[derive(Debug)]
pub(super) struct Connections {
    /// These are dropped first. The last connection to close removes the WAL, and a read-only one cannot.
    readers: OnceLock<Vec<Mutex<Option<Session>>>>,
    writer: Mutex<Session>,
    /// The database's path, or its URI.
    address: PathBuf,
    /// Counts the reads that found every connection in use, to share them out.
    waits: AtomicUsize,
}

impl Connections {
    /// Opens the database in `folder`, and makes its tables if it has none.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let had_wal = folder.join(WAL_FILE).exists();
        let address = address_of(folder, had_wal);
        let writer = connect(&address, OpenFlags::default())?;
        // With a WAL this is the same as FULL. It also keeps commits durable if another program has turned the WAL off.
        writer.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;
        if schema_version(&writer)? == 0 {
            // Whoever made the folder may not have synced it. This comes first, so a store with tables can always be found.
            atomic_file::sync_path_to(folder).map_err(|cause| Error::io("sync the path to", folder, cause))?;
            create_tables(&writer)?;
        }
        let version = schema_version(&writer)?;
        if !(1..=SCHEMA_VERSION).contains(&version) {
            // Closing would otherwise move the WAL of that release into its database.
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)?;
            return Err(newer_schema(&format!("in {}", folder.display()), version));
        }
        // By default the WAL alone would grow to 4 MB, and never shrink.
        let page_bytes: i64 = writer.pragma_query_value(None, "page_size", |row| row.get(0))?;
        writer.pragma_update(None, "wal_autocheckpoint", WAL_BYTES / page_bytes)?;
        writer.execute_batch("PRAGMA journal_size_limit = 1000000")?;
        let writer = Session::new(writer)?.writing_in(folder);
        Ok(Self { readers: Default::default(), writer: Mutex::new(writer), address, waits: 0.into() })
    }

    /// Waits for the connection that writes, and brings the database to the current schema in one transaction.
    pub(super) fn migrated_writer(&self) -> Result<MutexGuard<'_, Session>> {
        let mut writer = self.writer();
        if !writer.is_migrated {
            writer.write(|tables| if tables.is_migrated { Ok(()) } else { migrate(tables.connection) })?;
        }
        Ok(writer)
    }

    /// Waits for the connection that writes.
    pub(super) fn writer(&self) -> MutexGuard<'_, Session> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads what has been committed, without waiting for a writer.
    pub(super) fn read<T>(&self, read: impl FnOnce(&Tables<'_>) -> Result<T>) -> Result<T> {
        self.with_reader(|session| session.read(read))
    }

    pub(super) fn with_reader<T>(&self, read: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        if let Some(mut writer) = lock_if_free(&self.writer) {
            return read(&mut writer);
        }
        let readers = self.readers.get_or_init(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            (0..cores.min(READERS_MAX)).map(|_| Mutex::default()).collect()
        });
        let mut reader = readers.iter().find_map(lock_if_free).unwrap_or_else(|| {
            let turn = self.waits.fetch_add(1, Ordering::Relaxed) % readers.len();
            readers[turn].lock().unwrap_or_else(PoisonError::into_inner)
        });
        match &mut *reader {
            Some(session) => read(session),
            unopened => read(unopened.insert(Session::new(connect(&self.address, READ_ONLY)?)?)),
        }
    }
}

fn lock_if_free<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// WAL mode needs to write even to read, unless SQLite is told that the file cannot change.
fn address_of(folder: &Path, has_wal: bool) -> PathBuf {
    let file = folder.join(DATABASE_FILE);
    let is_read_only = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err();
    match reqwest::Url::from_file_path(&file) {
        Ok(url) if is_read_only && !has_wal => format!("{url}?immutable=1&mode=ro").into(),
        _ => file,
    }
}

fn connect(address: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(address, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // A store may come from someone else, and its schema must not be able to call functions.
    connection.execute_batch("PRAGMA trusted_schema = OFF")?;
    Ok(connection)
}

fn create_tables(connection: &Connection) -> Result<()> {
    connection.pragma_update(None, "page_size", PAGE_BYTES)?;
    connection.execute_batch(SHRINKS_IN_PLACE)?;
    switch_to_wal(connection)?;
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    // Another process may have made them while this one waited for the lock.
    if schema_version(&transaction)? == 0 {
        transaction.execute_batch(SCHEMA_1)?;
        migrate(&transaction)?;
    }
    discard_if_unsynced(connection, transaction.commit())
}

fn migrate(transaction: &Connection) -> Result<()> {
    let version = schema_version(transaction)?;
    if version > SCHEMA_VERSION {
        return Err(newer_schema("that is open", version));
    }
    transaction.execute_batch(&schema_2())?;
    Ok(transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?)
}
