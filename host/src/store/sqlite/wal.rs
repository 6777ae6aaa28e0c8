//! Starts and empties SQLite's write-ahead log (WAL).

use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};

use super::connections::BUSY_TIMEOUT;
use crate::Result;

/// Writers wait for as long as this does, and another program, such as a backup, can read for hours.
const READER_PATIENCE: Duration = Duration::from_secs(5);

/// SQLite ignores its busy timeout when it changes the journal mode, so this does the waiting.
pub(super) fn switch_to_wal(connection: &Connection) -> Result<()> {
    // The change is committed only after the last row, so stopping at the first would hide a failed sync.
    let switch = || connection.pragma(None, "journal_mode", "WAL", |_| Ok(()));
    let start = Instant::now();
    loop {
        let Err(cause) = switch() else { return Ok(()) };
        let is_busy = cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if !is_busy || start.elapsed() >= BUSY_TIMEOUT {
            return Err(cause.into());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Moves the WAL into the database, and gives its room back. Says whether no reader was in the way.
pub(super) fn empty_wal(connection: &Connection) -> Result<bool> {
    connection.busy_timeout(READER_PATIENCE)?;
    let is_blocked = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!is_blocked?)
}

/// Passes on the outcome of a commit, and if its sync failed, first takes its pages out of the WAL.
///
/// Linux keeps such pages readable, and never writes them. If this process were killed, the next one would take the
/// commit for stored, and add its own after it. A power cut would then leave a hole, and lose all that followed.
pub(super) fn discard_if_unsynced<T>(connection: &Connection, committed: rusqlite::Result<T>) -> Result<()> {
    let Err(cause) = committed else { return Ok(()) };
    if cause.sqlite_error().is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_FSYNC) {
        // SQLite has rolled back. The commit's own error is the one that helps, so a second is only logged.
        if !matches!(empty_wal(connection), Ok(true)) {
            tracing::warn!(
                "the store could not discard a commit whose sync failed; restart the machine before you go on"
            );
        }
    }
    Err(cause.into())
}
