//! The log, to which a step is appended: its blocks and its run's new head, in one record with no index.
//!
//! Each row of the table is a **slot** that fills one page, and a record takes one or more. When the log has been packed,
//! a new **lap** overwrites the same slots. Overwriting a row with one of equal size changes its page and no other,
//! whereas a new row also changes its parent, the list of free pages and the file's header.
//!
//! A slot starts with the random number of its lap, and a byte that says whether it ends a record. The log consists of
//! the slots from 0 on that have slot 0's lap. Each connection keeps an index of it in memory, and catches up at the
//! start of each transaction.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
};

use reseal_kernel::Cid;
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    heads::HeadRow,
    stored_block::{Key, StoredBlock},
};
use crate::{Error, ErrorKind, Result, store::source::Position};

type Lap = [u8; 8];
/// In slot 0, this says that the log is empty.
const NO_LAP: Lap = [0; 8];
const SLOT_HEADER_BYTES: usize = size_of::<Lap>() + 1;
/// What SQLite needs of a page besides the slot. A larger slot would spill into a second page.
const PAGE_OVERHEAD_BYTES: usize = 48;

/// The log, as of this connection's latest transaction.
#[derive(Debug, Default)]
pub(super) struct Log {
    /// SQLite's count of other connections' commits, when this last caught up.
    data_version: Option<i64>,
    lap: Lap,
    next_slot: i64,
    /// The size of the slots in use.
    bytes: usize,
    /// In the order of their commits.
    blocks: Vec<(Key, StoredBlock)>,
    /// Each block's key, with its index in `blocks`.
    indexes: BTreeSet<(Key, usize)>,
    /// The steps and parents of the checkpoints and journal entries that this connection appended. They save reading
    /// those blocks again to work out a skip.
    pub(super) positions: HashMap<Cid, Position>,
    /// The latest head that was logged under each name. Its run may have been removed since.
    heads: HashMap<String, HeadRow>,
}

fn damaged() -> Error {
    Error::new(ErrorKind::Store, "the store's log of recent steps is damaged")
        .with_hint("restore it from a backup, or name another with --store")
}

impl Log {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn blocks(&self) -> &[(Key, StoredBlock)] {
        &self.blocks
    }

    pub(super) fn blocks_in(&self, keys: &RangeInclusive<Key>) -> impl Iterator<Item = &(Key, StoredBlock)> {
        let found = self.indexes.range((*keys.start(), 0)..=(*keys.end(), usize::MAX));
        found.map(|(_, index)| &self.blocks[*index])
    }

    pub(super) fn heads(&self) -> &HashMap<String, HeadRow> {
        &self.heads
    }

    /// Reads the records that other connections have appended.
    pub(super) fn catch_up(&mut self, connection: &Connection) -> Result<()> {
        let data_version = connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        if self.data_version != Some(data_version) {
            self.read_new_slots(connection)?;
            self.data_version = Some(data_version);
        }
        Ok(())
    }

    fn read_new_slots(&mut self, connection: &Connection) -> Result<()> {
        let mut read_lap = connection.prepare_cached("SELECT substr(bytes, 1, 8) FROM log WHERE slot = 0")?;
        let lap = read_lap.query_row([], |row| row.get(0)).optional()?.unwrap_or(NO_LAP);
        if lap != self.lap {
            *self = Self { lap, ..Self::default() };
        }
        if lap == NO_LAP {
            return Ok(());
        }
        let mut read_slots = connection.prepare_cached("SELECT bytes FROM log WHERE slot >= ? ORDER BY slot")?;
        let mut rows = read_slots.query([self.next_slot])?;
        let mut record = Vec::new();
        while let Some(row) = rows.next()? {
            let slot = row.get_ref(0)?.as_blob().map_err(|_| damaged())?;
            let Some([is_last, content @ ..]) = slot.strip_prefix(&lap) else { break };
            record.extend_from_slice(content);
            self.next_slot += 1;
            self.bytes += slot.len();
            if *is_last == 1 {
                let (head, blocks): (HeadRow, Vec<(Key, StoredBlock)>) =
                    postcard::from_bytes(&record).map_err(|_| damaged())?;
                blocks.into_iter().for_each(|(key, block)| self.add_block(key, block));
                self.heads.insert(head.name.clone(), head);
                record.clear();
            }
        }
        if record.is_empty() { Ok(()) } else { Err(damaged()) }
    }

    /// Adds a block in memory. [`Self::append`] must follow in the same transaction.
    pub(super) fn add_block(&mut self, key: Key, block: StoredBlock) {
        self.indexes.insert((key, self.blocks.len()));
        self.blocks.push((key, block));
    }

    /// Writes a record of `head`, and of the blocks from the index `first_block` on.
    pub(super) fn append(
        &mut self,
        connection: &Connection,
        page_bytes: usize,
        head: HeadRow,
        first_block: usize,
    ) -> Result<()> {
        while self.lap == NO_LAP {
            self.lap = crate::random()?;
        }
        let record = (&head, &self.blocks[first_block..]);
        let record = postcard::to_extend(&record, Vec::with_capacity(page_bytes)).map_err(|_| damaged())?;
        let slot_bytes = page_bytes - PAGE_OVERHEAD_BYTES;
        let mut write = connection
            .prepare_cached("INSERT INTO log VALUES (?, ?) ON CONFLICT (slot) DO UPDATE SET bytes = excluded.bytes")?;
        let mut pieces = record.chunks(slot_bytes - SLOT_HEADER_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let is_last = u8::from(pieces.peek().is_none());
            let mut slot = [&self.lap[..], &[is_last], piece].concat();
            slot.resize(slot_bytes, 0);
            write.execute(params![self.next_slot, slot])?;
            self.next_slot += 1;
            self.bytes += slot_bytes;
        }
        self.heads.insert(head.name.clone(), head);
        Ok(())
    }

    /// Empties the log, whose contents must have been stored elsewhere. The other slots keep their bytes, for reuse.
    pub(super) fn end_lap(&mut self, connection: &Connection) -> Result<()> {
        if self.lap != NO_LAP {
            connection.prepare_cached("UPDATE log SET bytes = zeroblob(length(bytes)) WHERE slot = 0")?.execute([])?;
        }
        *self = Self::default();
        Ok(())
    }
}
