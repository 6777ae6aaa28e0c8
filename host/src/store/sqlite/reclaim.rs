//! Takes bytes out of a SQLite store: those that no run needs, and those that must be forgotten.

use std::collections::HashSet;

use reseal_kernel::Cid;
use rusqlite::{Connection, TransactionBehavior};

use super::tables::{Tables, cid_at, key_of};
use crate::{Error, Freed, Result, store::upkeep};

/// Marks and sweeps in one write transaction, so that no writer can commit in between.
pub(super) fn collect(connection: &mut Connection, keep: Option<u64>) -> Result<Freed> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let freed = sweep(&Tables(&transaction), keep)?;
    transaction.commit()?;
    if freed.blocks > 0 {
        compact(connection)?;
    }
    Ok(freed)
}

pub(super) fn erase(connection: &mut Connection, payloads: &[Cid]) -> Result<()> {
    connection.pragma_update(None, "secure_delete", true)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let tables = Tables(&transaction);
    // A removed run may have left a copy of the text behind.
    sweep(&tables, None)?;
    for cid in payloads {
        for (row, block) in tables.near(*cid)? {
            if block.cid() == *cid || key_of(block.cid()) != key_of(*cid) {
                tables.run("DELETE FROM blocks WHERE rowid = ?", [row])?;
            }
        }
        tables.run("INSERT OR REPLACE INTO erased VALUES (?, 0)", [cid.to_bytes()])?;
    }
    transaction.commit()?;
    if compact(connection)? {
        return Ok(());
    }
    Err(Error::new(
        "busy",
        "the blocks are erased, but a reader holds the write-ahead log, which may still have their bytes; close it and erase again",
    ))
}

/// Rewrites the file without its free pages and empties the log. Says whether the log was free.
fn compact(connection: &Connection) -> Result<bool> {
    connection.execute_batch("VACUUM")?;
    Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, i64>(0))? == 0)
}

fn sweep(tables: &Tables<'_>, keep: Option<u64>) -> Result<Freed> {
    // By key, so that a damaged copy of a block that is needed stays for someone to mend.
    let mut live = HashSet::new();
    for root in upkeep::mark(tables, &tables.heads(None)?, keep, &mut |cid| _ = live.insert(key_of(cid)))? {
        tables.run("INSERT OR IGNORE INTO starts VALUES (?)", [root.to_bytes()])?;
    }
    let mut freed = Freed::default();
    let sizes = "SELECT rowid, key, length(bytes) FROM blocks";
    for (row, key, bytes) in tables.rows(sizes, [], |row| <(i64, i64, i64)>::try_from(row))? {
        if !live.contains(&key) {
            tables.run("DELETE FROM blocks WHERE rowid = ?", [row])?;
            freed = Freed { blocks: freed.blocks + 1, bytes: freed.bytes + bytes as u64 };
        }
    }
    for table in ["starts", "signatures"] {
        for root in tables.rows(&format!("SELECT root FROM {table}"), [], |row| cid_at(row, 0))? {
            if !live.contains(&key_of(root)) {
                tables.run(&format!("DELETE FROM {table} WHERE root = ?"), [root.to_bytes()])?;
            }
        }
    }
    Ok(freed)
}
