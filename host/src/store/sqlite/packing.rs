//! Moves blocks out of the log and the loose table, and into packs.
//!
//! This is never part of a commit. It has transactions of its own, and if one fails the blocks stay where they were.

use super::{
    packs::{PACKED_BLOCK_BYTES_MAX, Packer},
    session::Session,
    tables::{Tables, loose_block_in},
};
use crate::Result;

/// A process packs when this much has gathered. More would make each pause longer, and each new connection slower.
pub(super) const DUE_BYTES: u64 = 512 << 10;
/// When a process ends, it packs if there is at least this much.
const WORTHWHILE_BYTES: u64 = 64 << 10;
/// One transaction packs about this much, so that other writers do not wait long.
const ROUND_BYTES: u64 = 4 << 20;

/// Packs the oldest loose blocks, in rounds, until about `bytes` are packed.
///
/// This leaves the log empty. Its blocks are packed if no older ones are left, and otherwise become loose.
pub(super) fn pack(session: &mut Session, bytes: u64) -> Result<()> {
    for _ in 0..=bytes / ROUND_BYTES {
        if session.write(pack_round)? {
            return Ok(());
        }
    }
    // The log must not grow while a backlog, such as a store of release 1, waits its turn.
    session.write(|tables| tables.unload_log())
}

/// Says whether all was packed.
fn pack_round(tables: &mut Tables<'_>) -> Result<bool> {
    let mut packer = Packer::new(tables.connection)?;
    let size_max = PACKED_BLOCK_BYTES_MAX as i64;
    let query = "SELECT key, skip, bytes, rowid FROM blocks WHERE length(bytes) <= ? ORDER BY rowid";
    let mut query = tables.connection.prepare_cached(query)?;
    let mut rows = query.query([size_max])?;
    let mut packed_bytes = 0;
    let mut last_row = i64::MIN;
    while packed_bytes < ROUND_BYTES
        && let Some(row) = rows.next()?
    {
        let (key, block) = loose_block_in(row)?;
        packer.add(key, &block)?;
        packed_bytes += block.size() as u64;
        last_row = row.get(3)?;
    }
    drop(rows);
    tables.execute("DELETE FROM blocks WHERE rowid <= ? AND length(bytes) <= ?", [last_row, size_max])?;

    let is_all = packed_bytes < ROUND_BYTES;
    if is_all {
        for (key, block) in tables.log.blocks() {
            packer.add(*key, block)?;
        }
        tables.store_logged_heads()?;
        tables.log.end_lap(tables.connection)?;
    }
    packer.finish()?;
    // Smaller gaps are soon filled again.
    if packed_bytes >= DUE_BYTES {
        release_free_pages(tables)?;
    }
    Ok(is_all)
}

/// Leaves the store as small as is quickly possible, and with no log for the next process to read.
pub(super) fn tidy(session: &mut Session) -> Result<()> {
    session.write(|tables| {
        if is_worth_packing(tables)? {
            pack_round(tables)?;
        }
        tables.remove_log()?;
        release_free_pages(tables)
    })
}

fn release_free_pages(tables: &Tables<'_>) -> Result<()> {
    tables.rows("PRAGMA incremental_vacuum", [], |_| Ok(())).map(drop)
}

fn is_worth_packing(tables: &Tables<'_>) -> Result<bool> {
    let mut bytes: u64 = tables.log.blocks().iter().map(|(_, block)| block.size() as u64).sum();
    let mut query = tables.connection.prepare("SELECT length(bytes) FROM blocks WHERE length(bytes) <= ?")?;
    let mut sizes = query.query_map([PACKED_BLOCK_BYTES_MAX as i64], |row| row.get::<_, u32>(0))?;
    while bytes < WORTHWHILE_BYTES
        && let Some(size) = sizes.next()
    {
        bytes += u64::from(size?);
    }
    Ok(bytes >= WORTHWHILE_BYTES)
}
