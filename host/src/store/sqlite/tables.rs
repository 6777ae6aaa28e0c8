//! What one transaction can read and write: blocks wherever they are, and the notes on them.

use std::{
    cell::RefCell,
    ops::{ControlFlow, RangeInclusive},
};

use reseal_guest_abi::Bytes;
use reseal_kernel::{Block, Cid, Codec};
use rusqlite::{
    Connection, OptionalExtension, Params, Row, params,
    types::{FromSql, FromSqlError},
};

use super::{
    heads::HeadRow,
    log::Log,
    pack_index::{PackIndex, Place},
    packs::PackCache,
    stored_block::{Key, StoredBlock, codec_of, key_of},
};
use crate::{
    Erasure, Head, Result,
    store::{
        commit::Transaction,
        maintenance::{self, BlockReader},
        source::Position,
    },
};

pub(super) fn cid_at(row: &Row<'_>, column: usize) -> rusqlite::Result<Cid> {
    let bytes: Vec<u8> = row.get(column)?;
    Ok(Cid::from_bytes(&bytes).map_err(FromSqlError::other)?)
}

/// Reads a row that starts with the columns of `blocks`.
pub(super) fn loose_block_in(row: &Row<'_>) -> rusqlite::Result<(Key, StoredBlock)> {
    let skip = row.get(1).ok().map(Bytes);
    Ok((row.get(0)?, StoredBlock { skip, bytes: Bytes(row.get(2)?) }))
}

/// How far a search for blocks goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Log,
    Everywhere,
}

/// The tables, as an open transaction sees them.
pub(super) struct Tables<'a> {
    pub(super) connection: &'a Connection,
    pub(super) log: &'a mut Log,
    pub(super) packs: &'a RefCell<PackCache>,
    /// If not, the store has release 1's tables alone.
    pub(super) is_migrated: bool,
    pub(super) page_bytes: usize,
}

impl Tables<'_> {
    /// The first column of the first row, for a query whose only parameter is a CID.
    fn value_for<T: FromSql>(&self, query: &str, cid: Cid) -> Result<Option<T>> {
        let mut query = self.connection.prepare_cached(query)?;
        Ok(query.query_row([cid.to_bytes()], |row| row.get(0)).optional()?)
    }

    pub(super) fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read_row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut query = self.connection.prepare_cached(query)?;
        Ok(query.query_map(parameters, read_row)?.collect::<Result<_, _>>()?)
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub(super) fn execute(&self, statement: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(statement)?.execute(parameters)?)
    }

    /// Release 1's stores have none.
    pub(super) fn pack_index(&self) -> Option<PackIndex<'_>> {
        self.is_migrated.then_some(PackIndex(self.connection))
    }

    /// A block in a damaged pack reads as empty. Like any damaged block, it then does not match its key.
    pub(super) fn packed_block(&self, place: Place) -> Result<StoredBlock> {
        Ok(self.packs.borrow_mut().block(self.connection, place)?.unwrap_or_default())
    }

    /// Gives `pick` each copy of a block under these keys and of this codec, until it picks something.
    fn find<T>(
        &self,
        keys: RangeInclusive<Key>,
        codec: Codec,
        reach: Reach,
        mut pick: impl FnMut(Key, StoredBlock) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut logged = self.log.blocks_in(&keys).filter(|(key, _)| codec_of(*key) == codec);
        if let Some(found) = logged.find_map(|(key, block)| pick(*key, block.clone())) {
            return Ok(Some(found));
        }
        if reach == Reach::Log {
            return Ok(None);
        }

        let query = "SELECT key, skip, bytes FROM blocks WHERE key BETWEEN ?1 AND ?2 AND key & 1 = ?3";
        let mut query = self.connection.prepare_cached(query)?;
        for row in query.query_map(params![keys.start(), keys.end(), codec == Codec::DagCbor], loose_block_in)? {
            let (key, block) = row?;
            if let Some(found) = pick(key, block) {
                return Ok(Some(found));
            }
        }

        let Some(index) = self.pack_index() else { return Ok(None) };
        index.visit(&keys, |(key, place)| {
            let found = if codec_of(key) == codec { pick(key, self.packed_block(place)?) } else { None };
            Ok(found.map_or(ControlFlow::Continue(()), ControlFlow::Break))
        })
    }

    /// The same, for the copies under the key of `cid`.
    fn find_copy<T>(
        &self,
        cid: Cid,
        reach: Reach,
        pick: impl FnMut(Key, StoredBlock) -> Option<T>,
    ) -> Result<Option<T>> {
        self.find(key_of(cid)..=key_of(cid), cid.codec(), reach, pick)
    }

    /// Whether there is an intact copy of `block`.
    pub(super) fn holds(&self, block: &Block, reach: Reach) -> Result<bool> {
        let copy = self.find_copy(block.cid(), reach, |_, copy| (copy.bytes.0 == block.bytes()).then_some(()))?;
        Ok(copy.is_some())
    }

    /// Two are enough to tell that a prefix is ambiguous.
    pub(super) fn first_two_roots_in(&self, range: &RangeInclusive<Cid>) -> Result<Vec<Cid>> {
        let keys = key_of(*range.start())..=key_of(*range.end());
        let mut roots = Vec::new();
        self.find(keys, Codec::DagCbor, Reach::Everywhere, |key, copy| {
            let block = copy.into_block(key)?;
            if range.contains(&block.cid()) && !roots.contains(&block.cid()) && maintenance::is_checkpoint(&block) {
                roots.push(block.cid());
            }
            (roots.len() == 2).then_some(())
        })?;
        Ok(roots)
    }

    pub(super) fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        let query = "SELECT signature FROM signatures WHERE root = ? ORDER BY signature";
        self.rows(query, [root.to_bytes()], |row| row.get(0))
    }

    pub(super) fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        let is_claimed = self.value_for("SELECT claimed FROM erased WHERE cid = ?", cid)?;
        Ok(is_claimed.map(|is_claimed| if is_claimed { Erasure::Claimed } else { Erasure::Local }))
    }

    /// The keys of the erasures that have begun and not finished.
    pub(super) fn pending_erasures(&self) -> Result<Vec<Vec<u8>>> {
        self.rows("SELECT cid FROM erased WHERE cid > ?", [maintenance::PENDING_PREFIX], |row| row.get(0))
    }

    fn insert_loose(&self, key: Key, skip: Option<&[u8]>, bytes: &[u8]) -> Result<()> {
        self.execute("INSERT INTO blocks VALUES (?, ?, ?)", params![key, skip, bytes]).map(drop)
    }

    /// Moves the log's blocks and heads into `blocks` and `runs`. This must come before any other write to those
    /// tables that depends on their being complete, or on their order.
    pub(super) fn unload_log(&mut self) -> Result<()> {
        for (key, block) in self.log.blocks() {
            let mut find_copy = self.connection.prepare_cached("SELECT 1 FROM blocks WHERE key = ? AND bytes = ?")?;
            if !find_copy.exists(params![key, block.bytes.0])? {
                self.insert_loose(*key, block.skip.as_ref().map(|skip| &skip.0[..]), &block.bytes.0)?;
            }
        }
        self.store_logged_heads()?;
        self.log.end_lap(self.connection)
    }

    /// The same, and it deletes the log's slots, which still hold the bytes of earlier laps.
    pub(super) fn remove_log(&mut self) -> Result<()> {
        // The slots go first, so that the blocks can have their pages.
        if self.is_migrated {
            self.execute("DELETE FROM log WHERE slot >= 0", [])?;
        }
        self.unload_log()
    }
}

impl BlockReader for Tables<'_> {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        let mut is_damaged = false;
        let intact = self.find_copy(cid, Reach::Everywhere, |key, copy| {
            let block = copy.into_block(key);
            is_damaged |= block.is_none();
            block.filter(|block| block.cid() == cid)
        })?;
        if intact.is_none() && is_damaged {
            // This check fails, with the error that names the damage.
            Block::checked(cid, Vec::new())?;
        }
        Ok(intact)
    }

    fn skip(&self, root: Cid) -> Result<Option<Cid>> {
        self.find_copy(root, Reach::Everywhere, |key, copy| {
            let skip = copy.skip()?;
            (copy.into_block(key)?.cid() == root).then_some(skip)
        })
    }

    fn known_position(&self, root: Cid) -> Option<Position> {
        self.log.positions.get(&root).copied()
    }

    fn starts_at(&self, root: Cid) -> Result<bool> {
        Ok(self.value_for::<bool>("SELECT 1 FROM starts WHERE root = ?", root)?.is_some())
    }
}

/// These write to `runs` and `blocks`, so [`Tables::unload_log`] must come first.
impl Transaction for Tables<'_> {
    fn insert_head(&self, head: &Head) -> Result<bool> {
        self.write_head("INSERT OR IGNORE INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?4)", &HeadRow::of(head)?)
    }

    fn update_head(&self, head: &Head) -> Result<bool> {
        let statement = "UPDATE runs SET root = ?3, generation = ?4, notes = ?5, fence = ?4
            WHERE name = ?1 AND id = ?2 AND generation = ?4 - 1";
        self.write_head(statement, &HeadRow::of(head)?)
    }

    fn delete_head(&self, head: &Head) -> Result<()> {
        let statement = "DELETE FROM runs WHERE name = ? AND id = ? AND generation = ?";
        self.execute(statement, params![head.name, head.id, head.generation as i64])?;
        Ok(())
    }

    fn insert_block(&mut self, block: Block) -> Result<()> {
        if !self.holds(&block, Reach::Everywhere)? {
            let skip = maintenance::skip_for(self, &block).map(|root| root.to_bytes());
            self.insert_loose(key_of(block.cid()), skip.as_ref().map(|skip| &skip[..]), block.bytes())?;
        }
        Ok(())
    }

    fn add_claimed_erasures(&self, cids: &[Cid]) -> Result<()> {
        for cid in cids {
            if self.block(*cid)?.is_none() {
                self.execute("INSERT OR IGNORE INTO erased VALUES (?, 1)", [cid.to_bytes()])?;
            }
        }
        Ok(())
    }

    fn add_starts(&self, roots: &[Cid]) -> Result<()> {
        for root in roots {
            self.execute("INSERT OR IGNORE INTO starts VALUES (?)", [root.to_bytes()])?;
        }
        Ok(())
    }

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO signatures VALUES (?, ?)", params![root.to_bytes(), signature])?;
        Ok(())
    }
}
