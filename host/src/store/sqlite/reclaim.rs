//! Takes bytes out of a SQLite store: those that no run needs, and those that must be forgotten.
//!
//! Deleting a row leaves its bytes in the file, so an erasure has two parts. One transaction deletes the blocks and
//! notes that an erasure is pending. Then the file is rewritten, and only after that is the note removed.

use reseal_kernel::{Block, Cid};
use rusqlite::Connection;

use super::{
    connections::SHRINKS_IN_PLACE,
    garbage::{self, Garbage, IfDamaged, SparsePack},
    packing,
    session::Session,
    space::Space,
    tables::Tables,
    wal::{discard_if_unsynced, empty_wal},
};
use crate::{
    Error, ErrorKind, Freed, Head, Result,
    store::{
        commit::{self, Transaction as _},
        maintenance,
    },
};

/// The most rows, or pages, that one transaction takes on a full disk. More would save few syncs.
const BATCH_MAX: usize = 65_536;

/// The log need not be unloaded, because a logged head is ignored once its run has no row.
pub(super) fn remove(session: &mut Session, space: &Space, name: &str) -> Result<()> {
    space.make_room();
    session.sync_folder_once()?;
    let connection = &session.connection;
    let delete = || discard_if_unsynced(connection, connection.execute("DELETE FROM runs WHERE name = ?", [name]));
    match delete() {
        // Earlier removals may have filled the little room that the WAL has.
        Err(_) if space.is_tight() => {
            empty_wal(connection)?;
            delete()
        }
        outcome => outcome,
    }
}

pub(super) fn collect(session: &mut Session, space: &Space, keep: Option<u64>) -> Result<Freed> {
    space.make_room();
    let collected = match collect_at_once(session, keep) {
        Err(error) if error.has_kind(ErrorKind::Store) && space.is_tight() => collect_in_batches(session, keep),
        collected => collected,
    };
    // A damaged run stops the sweep, and must not keep erased text in the file.
    maintenance::unless_damaged(&collected)?;
    let has_room_to_rewrite = !space.is_tight();
    // The damage may be in the index, and then a block that it lacks is no garbage.
    let shrunk = if collected.is_ok() { shrink(session, space, has_room_to_rewrite) } else { Ok(()) };
    if !session.read(|tables| tables.pending_erasures())?.is_empty() {
        finish_erasure(session)?;
    } else if has_room_to_rewrite && is_worth_compacting(&session.connection, &collected)? {
        compact(&session.connection)?;
    }
    shrunk.and(collected)
}

fn shrink(session: &mut Session, space: &Space, has_room_to_rewrite: bool) -> Result<()> {
    if !has_room_to_rewrite {
        purge_packs_singly(session)?;
        shorten_in_place(session)
    } else if session.is_migrated {
        repack(session, space)
    } else {
        Ok(())
    }
}

fn is_worth_compacting(connection: &Connection, collected: &Result<Freed>) -> Result<bool> {
    let free_pages: i64 = connection.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
    Ok(collected.as_ref().is_ok_and(|freed| freed.blocks > 0 || free_pages > 0))
}

/// Marks and sweeps in one write transaction, so that no writer can commit in between.
fn collect_at_once(session: &mut Session, keep: Option<u64>) -> Result<Freed> {
    session.write(|tables| {
        tables.remove_log()?;
        garbage::sweep(tables, keep)
    })
}

/// Packs what is loose, and takes what is not needed out of the packs.
fn repack(session: &mut Session, space: &Space) -> Result<()> {
    if space.room().is_ample() {
        packing::pack(session, u64::MAX)?;
    }
    session.write(|tables| {
        garbage::forget_second_copies(tables)?;
        garbage::purge_packs(tables, IfDamaged::Keep)
    })
}

/// Marks and sweeps in transactions that are small enough for the room that is left.
fn collect_in_batches(session: &mut Session, keep: Option<u64>) -> Result<Freed> {
    let mut freed = Freed::default();
    let mut marked: Option<(i64, Garbage)> = None;
    let mut done = 0;
    in_batches(session, |session, count| {
        let (freed_now, batch_length, is_last) = session.write(|tables| {
            tables.remove_log()?;
            // This number changes when another connection commits. That may have made a block needed again.
            let version: i64 = tables.connection.pragma_query_value(None, "data_version", |row| row.get(0))?;
            let (_, garbage) = match marked.take_if(|(marked_at, _)| *marked_at == version) {
                Some(unchanged) => marked.insert(unchanged),
                None => {
                    done = 0;
                    marked.insert((version, Garbage::find(tables, keep)?))
                }
            };
            delete_batch(tables, garbage, done, count)
        })?;
        done += batch_length;
        freed += freed_now;
        Ok(is_last)
    })?;
    Ok(freed)
}

/// Deletes at most `count` items from `first` on. Gives what that freed, how many they were, and whether they were the last.
fn delete_batch(tables: &Tables<'_>, garbage: &Garbage, first: usize, count: usize) -> Result<(Freed, usize, bool)> {
    if first == 0 {
        tables.add_starts(&garbage.starts)?;
    }
    let batch = &garbage.items[first..garbage.items.len().min(first + count)];
    let freed = garbage::delete(tables, batch)?;
    let is_last = first + batch.len() == garbage.items.len();
    if is_last {
        garbage.delete_notes_on_dead_roots(tables)?;
    }
    Ok((freed, batch.len(), is_last))
}

/// Purges each pack in a transaction of its own, and leaves any for which there is no room.
fn purge_packs_singly(session: &mut Session) -> Result<()> {
    for pack in session.read(SparsePack::all)? {
        empty_wal(&session.connection)?;
        match session.write(|tables| pack.purge(tables, IfDamaged::Keep)) {
            Err(error) if error.has_kind(ErrorKind::Store) => tracing::warn!("a pack keeps its size for now: {error}"),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Moves pages from the end of the file into its free ones, and cuts the end off.
///
/// In a store that release 1 made and nothing has rewritten since, this does nothing. New steps reuse its free pages.
fn shorten_in_place(session: &mut Session) -> Result<()> {
    in_batches(session, |session, count| {
        let shorten = format!("PRAGMA incremental_vacuum({count})");
        let moved = session.write(|tables| tables.rows(&shorten, [], |_| Ok(())))?.len();
        Ok(moved < count)
    })
}

/// Repeats `batch` until it says that it is done, with as large a count as the WAL has room for.
///
/// The count grows by a quarter after each success, and is halved when the disk fills.
fn in_batches(session: &mut Session, mut batch: impl FnMut(&mut Session, usize) -> Result<bool>) -> Result<()> {
    let mut count = 1;
    loop {
        empty_wal(&session.connection)?;
        match batch(session, count) {
            Ok(true) => return empty_wal(&session.connection).map(drop),
            Ok(false) => count = BATCH_MAX.min(count + count / 4 + 1),
            Err(error) if error.has_kind(ErrorKind::Store) && count > 1 => count /= 2,
            Err(error) => return Err(error),
        }
    }
}

pub(super) fn erase(session: &mut Session, heads: &[Head], blocks: &[Block], payloads: &[Cid]) -> Result<()> {
    // If the rewrite is cut short, this has at least overwritten the blocks' own pages.
    session.connection.pragma_update(None, "secure_delete", true)?;
    let deleted = session.write(|tables| {
        tables.remove_log()?;
        commit::advance_all(tables, heads, blocks)?;
        // A removed run may have left a copy of the text behind.
        maintenance::unless_damaged(&garbage::sweep(tables, None))?;
        garbage::delete_payloads(tables, payloads)?;
        garbage::purge_packs(tables, IfDamaged::Delete)?;
        for cid in payloads {
            tables.execute("INSERT OR REPLACE INTO erased VALUES (?, 0)", [cid.to_bytes()])?;
        }
        tables.execute("INSERT INTO erased VALUES (?, 0)", [maintenance::pending_erasure_key()?])
    });
    let finished = deleted.and_then(|_| finish_erasure(session));
    session.connection.pragma_update(None, "secure_delete", false)?;
    finished
}

fn finish_erasure(session: &mut Session) -> Result<()> {
    // An erasure that begins during the rewrite keeps its own note.
    let pending = session.read(|tables| tables.pending_erasures())?;
    if !compact(&session.connection).map_err(maintenance::still_pending)? {
        return Err(maintenance::still_pending(
            Error::new(ErrorKind::Busy, "a reader holds the write-ahead log").with_hint("close it"),
        ));
    }
    let forget = |tables: &mut Tables<'_>| {
        pending.iter().try_for_each(|key| tables.execute("DELETE FROM erased WHERE cid = ?", [key]).map(drop))
    };
    session.write(forget).map_err(maintenance::still_pending)
}

/// Rewrites the file without its free pages and empties the WAL. Says whether the WAL was free.
fn compact(connection: &Connection) -> Result<bool> {
    connection.execute_batch(SHRINKS_IN_PLACE)?;
    let rewritten = connection.execute_batch("VACUUM");
    // A rewrite that failed for lack of room has filled the disk with its WAL.
    let is_empty = empty_wal(connection);
    rewritten?;
    is_empty
}
