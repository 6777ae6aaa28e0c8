//! One connection with what it keeps in memory, and its transactions.

use std::{
    cell::RefCell,
    fs::File,
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use super::{log::Log, packs::PackCache, tables::Tables, wal::discard_if_unsynced};
use crate::{Error, ErrorKind, Head, Result, atomic_file, store::SCHEMA_VERSION};

/// More than the store has statements that it repeats.
const CACHED_STATEMENTS: usize = 64;

#[derive(Debug)]
pub(super) struct Session {
    pub(super) connection: Connection,
    log: Log,
    packs: RefCell<PackCache>,
    /// Whether the latest transaction began with the current schema. Another process may migrate it at any time.
    pub(super) is_migrated: bool,
    page_bytes: usize,
    /// The store's folder, until this connection has synced it.
    unsynced_folder: Option<PathBuf>,
}

pub(super) fn schema_version(connection: &Connection) -> Result<i64> {
    Ok(connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
}

impl Session {
    pub(super) fn new(connection: Connection) -> Result<Self> {
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let page_bytes: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
        let page_bytes = page_bytes as usize;
        Ok(Self {
            connection,
            log: Log::default(),
            packs: RefCell::default(),
            is_migrated: false,
            page_bytes,
            unsynced_folder: None,
        })
    }

    /// Makes this the connection that writes the store in `folder`.
    pub(super) fn writing_in(self, folder: &Path) -> Self {
        Self { unsynced_folder: Some(folder.into()), ..self }
    }

    /// Makes the WAL's name durable, which must happen before the first write.
    ///
    /// SQLite syncs the folder too, but ignores a failure. Once is enough, since the WAL stays while a connection is open.
    pub(super) fn sync_folder_once(&mut self) -> Result<()> {
        if let Some(folder) = &self.unsynced_folder {
            let failed = |cause| Error::io("sync", folder, cause).with_kind(ErrorKind::Store);
            atomic_file::sync_folder(File::open(folder)).map_err(failed)?;
            self.unsynced_folder = None;
        }
        Ok(())
    }

    /// The size of the log at the end of the latest transaction.
    pub(super) fn log_bytes(&self) -> usize {
        self.log.bytes()
    }

    /// Runs `read` on one state of the store.
    pub(super) fn read<T>(&mut self, read: impl FnOnce(&Tables<'_>) -> Result<T>) -> Result<T> {
        self.in_transaction("BEGIN", |tables| {
            tables.log.read_blocks()?;
            read(tables)
        })
    }

    /// Reads one head, without the cost of reading the log's blocks.
    pub(super) fn head(&mut self, name: &str) -> Result<Option<Head>> {
        self.in_transaction("BEGIN", |tables| tables.head(name))
    }

    /// Runs `write` in a transaction, which is durable if this succeeds.
    pub(super) fn write<T>(&mut self, write: impl FnOnce(&mut Tables<'_>) -> Result<T>) -> Result<T> {
        self.sync_folder_once()?;
        self.in_transaction("BEGIN IMMEDIATE", |tables| {
            tables.log.read_blocks()?;
            write(tables)
        })
    }

    fn in_transaction<T>(&mut self, begin: &str, work: impl FnOnce(&mut Tables<'_>) -> Result<T>) -> Result<T> {
        self.connection.prepare_cached(begin)?.execute([])?;
        let mut open = OpenTransaction { session: self, is_committed: false };
        let Self { connection, log, packs, is_migrated, page_bytes, .. } = &mut *open.session;
        *is_migrated = *is_migrated || schema_version(connection)? == SCHEMA_VERSION;
        if *is_migrated {
            log.catch_up(connection)?;
        }
        let outcome = work(&mut Tables { connection, log, packs, is_migrated: *is_migrated, page_bytes: *page_bytes })?;
        let committed = connection.prepare_cached("COMMIT")?.execute([]);
        discard_if_unsynced(connection, committed)?;
        open.is_committed = true;
        Ok(outcome)
    }
}

/// Rolls back if it is dropped before the commit, even by a panic.
struct OpenTransaction<'a> {
    session: &'a mut Session,
    is_committed: bool,
}

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        if !self.is_committed {
            // This fails if SQLite has rolled back by itself.
            _ = self.session.connection.execute_batch("ROLLBACK");
            // These may hold what was never committed.
            self.session.log = Log::default();
            self.session.packs = RefCell::default();
        }
    }
}
