//! The tables of a SQLite store.
//!
//! A block's CID is not kept, since its bytes give it. Rows are found by a short key, which two blocks may share.

use reseal_kernel::{Block, Cid, Codec};
use rusqlite::{Connection, OptionalExtension, Params, Row, params, types::FromSql};

use crate::{
    Erasure, Head, Result,
    store::upkeep::{self, Held},
};

pub(super) const SCHEMA: &str = "
    CREATE TABLE blocks (key INTEGER NOT NULL, skip BLOB, bytes BLOB NOT NULL) STRICT;
    CREATE INDEX blocks_by_key ON blocks (key);
    CREATE TABLE runs (
        name TEXT NOT NULL UNIQUE, id TEXT NOT NULL, root BLOB NOT NULL, generation INTEGER NOT NULL, notes TEXT NOT NULL
    ) STRICT;
    CREATE TABLE erased (cid BLOB PRIMARY KEY, claimed INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE starts (root BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
    CREATE TABLE signatures (root BLOB NOT NULL, signature TEXT NOT NULL, UNIQUE (root, signature)) STRICT;
";

/// 46 bits of the digest and one for the codec, which SQLite keeps in six bytes.
pub(super) fn key_of(cid: Cid) -> i64 {
    let start = cid.digest()[..6].iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte));
    start >> 2 << 1 | i64::from(cid.codec() == Codec::DagCbor)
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

    pub(super) fn insert(&self, block: &Block) -> Result<()> {
        let (key, bytes) = (key_of(block.cid()), block.bytes());
        if !self.0.prepare_cached("SELECT 1 FROM blocks WHERE key = ? AND bytes = ?")?.exists(params![key, bytes])? {
            let skip = upkeep::skip_for(self, block).map(|root| root.to_bytes());
            self.run("INSERT INTO blocks VALUES (?, ?, ?)", params![key, skip, bytes])?;
        }
        Ok(())
    }

    /// The blocks under the key of `cid`, each with its row. One that has another key has been damaged.
    pub(super) fn near(&self, cid: Cid) -> Result<Vec<(i64, Block)>> {
        let read = |row: &Row<'_>| Ok((row.get(0)?, Block::new(cid.codec(), row.get(1)?)));
        self.rows("SELECT rowid, bytes FROM blocks WHERE key = ?", [key_of(cid)], read)
    }

    pub(super) fn move_head(&self, head: &Head) -> Result<()> {
        let Head { name, id, generation, .. } = head;
        let notes = head.notes.to_json()?;
        let statement = match generation {
            0 => "INSERT OR IGNORE INTO runs VALUES (?1, ?2, ?3, ?4, ?5)",
            _ => {
                "UPDATE runs SET root = ?3, generation = ?4, notes = ?5 WHERE name = ?1 AND id = ?2 AND generation = ?4 - 1"
            }
        };
        let moved = self.run(statement, params![name, id, head.root.to_bytes(), *generation as i64, notes])?;
        if moved == 0 { Err(head.not_moved()) } else { Ok(()) }
    }

    pub(super) fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        let claimed = self.value("SELECT claimed FROM erased WHERE cid = ?", cid)?;
        Ok(claimed.map(|claimed| if claimed { Erasure::Claimed } else { Erasure::Local }))
    }

    /// The keys of the erasures that have begun and not finished.
    pub(super) fn pending_erasures(&self) -> Result<Vec<Vec<u8>>> {
        self.rows("SELECT cid FROM erased WHERE cid > ?", [upkeep::PENDING_PREFIX], |row| row.get(0))
    }

    pub(super) fn add_starts(&self, roots: &[Cid]) -> Result<()> {
        roots
            .iter()
            .try_for_each(|root| self.run("INSERT OR IGNORE INTO starts VALUES (?)", [root.to_bytes()]).map(drop))
    }

    pub(super) fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO signatures VALUES (?, ?)", params![root.to_bytes(), signature]).map(drop)
    }
}

impl Held for Tables<'_> {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        let (mut own, others): (Vec<_>, Vec<_>) =
            self.near(cid)?.into_iter().map(|it| it.1).partition(|it| it.cid() == cid);
        match others.into_iter().find(|other| own.is_empty() && key_of(other.cid()) != key_of(cid)) {
            Some(damaged) => Ok(Some(Block::checked(cid, damaged.into_bytes())?)),
            None => Ok(own.pop()),
        }
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        let query = "SELECT skip, bytes FROM blocks WHERE key = ? AND skip IS NOT NULL";
        let read = |row: &Row<'_>| Ok(cid_at(row, 0).ok().zip(row.get::<_, Vec<u8>>(1).ok()));
        let mut found = self.rows(query, [key_of(root)], read)?.into_iter().flatten();
        Ok(found.find(|(_, bytes)| Cid::of(Codec::DagCbor, bytes) == root).map(|(skip, _)| skip))
    }

    fn starts_at(&self, root: Cid) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM starts WHERE root = ?", root)?.is_some())
    }
}
