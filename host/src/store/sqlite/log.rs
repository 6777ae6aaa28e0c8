//! The log, to which a step is appended: its blocks and its run's new head, in one record with no index.
//!
//! Each row of the table is a **slot** that fills one page, and a record takes one or more. When the log has been packed,
//! a new **lap** overwrites the same slots. Overwriting a row with one of equal size changes its page and no other,
//! whereas a new row also changes its parent, the list of free pages and the file's header.
//!
//! The log consists of the slots from 0 on that have slot 0's lap, which is a random number. Later slots still hold the
//! bytes of earlier laps, so an erasure must delete them all. Each connection keeps the log in memory, and catches up at
//! the start of each transaction.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
};

use reseal_kernel::Cid;
use rusqlite::{Connection, Row, params};

use super::{
    heads::HeadRow,
    stored_block::{Key, StoredBlock},
};
use crate::{Error, ErrorKind, Result, store::source::Position};

type Lap = [u8; 8];
type Checksum = [u8; 4];
const SLOT_HEADER_BYTES: usize = size_of::<Checksum>() + size_of::<Lap>() + 1;
/// What SQLite needs of a page besides the slot. A larger slot would spill into a second page.
const PAGE_OVERHEAD_BYTES: usize = 48;

/// The log, as of this connection's latest transaction.
#[derive(Debug, Default)]
pub(super) struct Log {
    /// SQLite's count of other connections' commits, when this last caught up.
    data_version: Option<i64>,
    /// An empty log has none.
    lap: Option<Lap>,
    next_slot: i64,
    /// The size of the slots in use.
    bytes: usize,
    /// In the order of their commits.
    blocks: Vec<(Key, StoredBlock)>,
    /// The rest of each later record, until [`Self::read_blocks`]. A busy process reads heads far more often than blocks.
    unread_blocks: Vec<Vec<u8>>,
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

/// A row of the log. Without its checksum, damage could pass for the end of the log, and steps would vanish unnoticed.
struct Slot<'a> {
    lap: Lap,
    ends_record: bool,
    content: &'a [u8],
}

impl<'a> Slot<'a> {
    fn read(row: &'a Row<'_>) -> Result<Self> {
        let bytes = row.get_ref(0)?.as_blob().map_err(|_| damaged())?;
        let (checksum, checked) = bytes.split_first_chunk().ok_or_else(damaged)?;
        match checked.split_first_chunk() {
            Some((lap, [ends_record, content @ ..])) if *checksum == checksum_of(checked) => {
                Ok(Self { lap: *lap, ends_record: *ends_record == 1, content })
            }
            _ => Err(damaged()),
        }
    }

    /// Its bytes, padded with zeros to `size`.
    fn encode(&self, size: usize) -> Vec<u8> {
        let mut bytes = [&Checksum::default()[..], &self.lap, &[self.ends_record.into()], self.content].concat();
        bytes.resize(size, 0);
        let (checksum, checked) = bytes.split_at_mut(size_of::<Checksum>());
        checksum.copy_from_slice(&checksum_of(checked));
        bytes
    }
}

fn checksum_of(bytes: &[u8]) -> Checksum {
    crc32fast::hash(bytes).to_be_bytes()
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

    /// Reads the heads that other connections have appended.
    pub(super) fn catch_up(&mut self, connection: &Connection) -> Result<()> {
        let data_version = connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
        if self.data_version != Some(data_version) {
            self.read_new_slots(connection)?;
            self.data_version = Some(data_version);
        }
        Ok(())
    }

    fn read_new_slots(&mut self, connection: &Connection) -> Result<()> {
        let mut read_first = connection.prepare_cached("SELECT bytes FROM log WHERE slot = 0")?;
        let lap = read_first.query([])?.next()?.map(Slot::read).transpose()?.map(|slot| slot.lap);
        if lap != self.lap {
            *self = Self { lap, ..Self::default() };
        }
        let Some(lap) = lap else { return Ok(()) };
        let mut read_slots = connection.prepare_cached("SELECT bytes FROM log WHERE slot >= ? ORDER BY slot")?;
        let mut rows = read_slots.query([self.next_slot])?;
        let mut record = Vec::new();
        while let Some(slot) = rows.next()?.map(Slot::read).transpose()?
            && slot.lap == lap
        {
            record.extend_from_slice(slot.content);
            self.next_slot += 1;
            self.bytes += SLOT_HEADER_BYTES + slot.content.len();
            if slot.ends_record {
                let (head, blocks) = postcard::take_from_bytes::<HeadRow>(&record).map_err(|_| damaged())?;
                self.heads.insert(head.name.clone(), head);
                self.unread_blocks.push(blocks.into());
                record.clear();
            }
        }
        if record.is_empty() { Ok(()) } else { Err(damaged()) }
    }

    /// Reads the blocks of the records that [`Self::catch_up`] has found.
    pub(super) fn read_blocks(&mut self) -> Result<()> {
        for encoded in std::mem::take(&mut self.unread_blocks) {
            let blocks: Vec<(Key, StoredBlock)> = postcard::from_bytes(&encoded).map_err(|_| damaged())?;
            blocks.into_iter().for_each(|(key, block)| self.add_block(key, block));
        }
        Ok(())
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
        let lap = self.lap.map_or_else(crate::random, Ok)?;
        self.lap = Some(lap);
        let record = (&head, &self.blocks[first_block..]);
        let record = postcard::to_extend(&record, Vec::with_capacity(page_bytes)).map_err(|_| damaged())?;
        let slot_bytes = page_bytes - PAGE_OVERHEAD_BYTES;
        let mut write = connection
            .prepare_cached("INSERT INTO log VALUES (?, ?) ON CONFLICT (slot) DO UPDATE SET bytes = excluded.bytes")?;
        let mut pieces = record.chunks(slot_bytes - SLOT_HEADER_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let slot = Slot { lap, ends_record: pieces.peek().is_none(), content: piece };
            write.execute(params![self.next_slot, slot.encode(slot_bytes)])?;
            self.next_slot += 1;
            self.bytes += slot_bytes;
        }
        self.heads.insert(head.name.clone(), head);
        Ok(())
    }

    /// Empties the log, whose contents must have been stored elsewhere. All slots but the first stay, for reuse.
    pub(super) fn end_lap(&mut self, connection: &Connection) -> Result<()> {
        if self.lap.is_some() {
            connection.prepare_cached("DELETE FROM log WHERE slot = 0")?.execute([])?;
        }
        *self = Self::default();
        Ok(())
    }
}
