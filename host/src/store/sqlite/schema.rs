//! The tables of a SQLite store.
//!
//! A block starts in one of the first two of these places, and most end in the last:
//!
//! | place | holds | why |
//! |---|---|---|
//! | `log` | the latest commits, each with its head | it has no index, so a step writes one page |
//! | `blocks` | **loose** blocks, one in each row | for new runs, large commits, and all that release 1 stored |
//! | `packs`, `pack_index` | the rest, compressed together | blocks of one run have much in common |
//!
//! Every block is stored after those that it links, and moving keeps that order.

use crate::store::{FENCE_CONSTRAINT, query::Columns};

pub(super) const SCHEMA_1: &str = "
    CREATE TABLE blocks (key INTEGER NOT NULL, skip BLOB, bytes BLOB NOT NULL) STRICT;
    CREATE INDEX blocks_by_key ON blocks (key);
    CREATE TABLE runs (
        name TEXT NOT NULL UNIQUE, id TEXT NOT NULL, root BLOB NOT NULL, generation INTEGER NOT NULL, notes TEXT NOT NULL
    ) STRICT;
    CREATE TABLE erased (cid BLOB PRIMARY KEY, claimed INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE starts (root BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
    CREATE TABLE signatures (root BLOB NOT NULL, signature TEXT NOT NULL, UNIQUE (root, signature)) STRICT;
";

pub(super) const COLUMNS: Columns = Columns {
    state: "ifnull(json_extract(notes, '$.state'), '')",
    updated: "ifnull(json_extract(notes, '$.updated'), 0)",
    place: "rowid",
};

/// What schema 2 adds.
///
/// A pack's id is never used again, so an entry of the index cannot come to mean another block. Its `blocks` counts those
/// whose bytes it holds, and `is_open` says whether later blocks may join it.
///
/// Release 1 checks the schema only when it starts, and cannot see the log. If it moved a head after the migration, it
/// could start a write a second time. It does not set `fence`, so the check on that column refuses its commits.
pub(super) fn schema_2() -> String {
    let Columns { state, updated, .. } = COLUMNS;
    format!(
        "ALTER TABLE runs ADD COLUMN fence INTEGER CONSTRAINT {FENCE_CONSTRAINT} CHECK (fence = generation);
        UPDATE runs SET fence = generation;
        CREATE INDEX runs_by_state ON runs ({state}, {updated});
        CREATE TABLE log (slot INTEGER PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
        CREATE TABLE packs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, blocks INTEGER NOT NULL, is_open INTEGER NOT NULL,
            unpacked_bytes INTEGER NOT NULL, bytes BLOB NOT NULL
        ) STRICT;
        CREATE TABLE pack_index (id INTEGER PRIMARY KEY, entries BLOB NOT NULL) STRICT;"
    )
}
