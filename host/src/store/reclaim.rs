//! Takes bytes out of a SQLite store: those that no run needs, and those that must be forgotten.

use reseal_kernel::{Checkpoint, Cid, Codec};
use rusqlite::{Connection, TransactionBehavior};

use super::{
    Freed,
    sqlite::{Tables, cid_at},
};
use crate::{Error, Result, source::CidSet};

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
        tables.run("DELETE FROM blocks WHERE cid = ?", [cid.to_bytes()])?;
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
    let mut live = CidSet::default();
    let mut starts = Vec::new();
    for head in tables.heads(None)? {
        let start = mark_chain(tables, head.root, keep, &mut live);
        starts.extend(
            start
                .map_err(|error| error.within(format!("nothing was freed, since run {} cannot be read", head.name)))?,
        );
    }
    for root in starts {
        tables.run("INSERT OR IGNORE INTO starts VALUES (?)", [root.to_bytes()])?;
    }
    let mut freed = Freed::default();
    for (cid, bytes) in
        tables.rows("SELECT cid, length(bytes) FROM blocks", [], |row| Ok((cid_at(row, 0)?, row.get::<_, i64>(1)?)))?
    {
        if !live.contains(cid) {
            tables.run("DELETE FROM blocks WHERE cid = ?", [cid.to_bytes()])?;
            freed = Freed { blocks: freed.blocks + 1, bytes: freed.bytes + bytes as u64 };
        }
    }
    tables.run("DELETE FROM starts WHERE root NOT IN (SELECT cid FROM blocks)", [])?;
    tables.run("DELETE FROM signatures WHERE root NOT IN (SELECT cid FROM blocks)", [])?;
    Ok(freed)
}

/// Marks what the run at `root` needs, and returns the checkpoint at which it now starts short.
fn mark_chain(tables: &Tables<'_>, mut root: Cid, keep: Option<u64>, live: &mut CidSet) -> Result<Option<Cid>> {
    let load = |cid: Cid| tables.block(cid)?.ok_or_else(|| Error::missing(cid));
    let head: Checkpoint = load(root)?.decode()?;
    // A parent links the whole chain of its child.
    let oldest = keep
        .filter(|_| head.origin.is_none())
        .map_or(0, |keep| head.window.min((head.step + 1).saturating_sub(keep.max(1))));
    loop {
        let block = load(root)?;
        let checkpoint: Checkpoint = block.decode()?;
        live.insert(root);
        let mut pending: Vec<Cid> =
            block.links()?.iter().map(|link| link.cid).filter(|cid| Some(*cid) != checkpoint.parent).collect();
        while let Some(cid) = pending.pop() {
            if live.insert(cid) && cid.codec() == Codec::DagCbor {
                pending.extend(load(cid)?.links()?.iter().map(|link| link.cid));
            }
        }
        match checkpoint.parent {
            None => return Ok(None),
            Some(parent)
                if checkpoint.step <= oldest || (tables.starts_at(root)? && tables.block(parent)?.is_none()) =>
            {
                return Ok(Some(root));
            }
            Some(parent) => root = parent,
        }
    }
}
