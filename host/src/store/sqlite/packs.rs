//! Packs: blocks that were stored at about the same time, in one zstd frame.
//!
//! Reading a block unpacks its whole pack, so a pack is kept small. But versions of a memory plane or of a file cost
//! almost nothing beside the first, so a pack that holds a large block may grow to several times that block's size.

use std::{collections::VecDeque, io::Write};

use reseal_kernel::codec::BLOCK_BYTES_MAX;
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    pack_index::{Entry, PackIndex, Place},
    stored_block::{KEY_MAX, Key, StoredBlock},
};
use crate::{Error, ErrorKind, Result};

/// A larger block stays loose. Only a payload can be larger, and that links nothing, so the order of blocks still holds.
pub(super) const PACKED_BLOCK_BYTES_MAX: usize = BLOCK_BYTES_MAX;
/// A pack is full at this compressed size, which is about 120 KB of text.
const PACK_BYTES: usize = 32 << 10;
/// Or at this many times the compressed size of its largest piece, if that is more.
const PACK_PIECES: usize = 4;
/// But at this size in any case. To take a block out of a pack, `gc` needs room for the rest, even on a full disk.
const LARGE_PACK_BYTES: usize = 512 << 10;
/// It is also full when it unpacks to this size. That is the distance over which zstd finds a repeat.
const UNPACKED_BYTES_FULL: usize = 1 << WINDOW_BITS;
const WINDOW_BITS: u32 = 22;
/// No sound pack unpacks to more.
const UNPACKED_BYTES_MAX: usize = UNPACKED_BYTES_FULL + 2 * PACKED_BLOCK_BYTES_MAX;
/// A later round of packing continues a pack that is smaller than this. That means compressing it again.
const SMALL_PACK_BYTES: usize = 8 << 10;
/// The compressor is flushed after each piece of at least this size, which shows how large the pack has become.
const PIECE_BYTES: usize = 16 << 10;
const COMPRESSION_LEVEL: i32 = 3;
/// Each connection keeps the packs that it read last, up to this size.
const CACHE_BYTES: usize = 4 << 20;

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Store, format!("the store failed to pack blocks: {cause}")).with_hint("free some memory")
}

/// A pack's blocks, by position. The position of one that was removed holds an empty block.
#[derive(Debug, Default)]
pub(super) struct Pack {
    blocks: Vec<StoredBlock>,
    unpacked_bytes: usize,
}

impl Pack {
    /// Gives `None` if the pack is damaged or absent.
    fn read(connection: &Connection, id: u32) -> Result<Option<Self>> {
        let mut query = connection.prepare_cached("SELECT unpacked_bytes, bytes FROM packs WHERE id = ?")?;
        let row = query.query_row([id], |row| <(i64, Vec<u8>)>::try_from(row)).optional()?;
        let Some((size, packed)) = row else { return Ok(None) };
        // This comes apart from the unpacking, so that a lack of memory is never taken for damage.
        let mut decompressor = zstd::bulk::Decompressor::new().map_err(failed)?;
        let unpacked = decompressor.decompress(&packed, (size as usize).min(UNPACKED_BYTES_MAX));
        Ok(unpacked.ok().and_then(|unpacked| Self::parse(&unpacked)))
    }

    fn parse(unpacked: &[u8]) -> Option<Self> {
        let mut blocks = Vec::new();
        let mut rest = unpacked;
        while !rest.is_empty() && blocks.len() < u16::MAX.into() {
            let (block, after) = postcard::take_from_bytes(rest).ok()?;
            blocks.push(block);
            rest = after;
        }
        Some(Self { blocks, unpacked_bytes: unpacked.len() })
    }
}

/// The packs that a connection has read lately, the latest first.
///
/// A pack's row can change, but a position in it holds the same block for as long as the index has an entry for it. So
/// a copy that has the position is good.
#[derive(Debug, Default)]
pub(super) struct PackCache(VecDeque<(u32, Pack)>);

impl PackCache {
    /// The block at a place that the index has just given. Gives `None` if its pack is damaged.
    pub(super) fn block(&mut self, connection: &Connection, place: Place) -> Result<Option<StoredBlock>> {
        let position = usize::from(place.position);
        let cached = self.0.iter().position(|(id, _)| *id == place.pack).and_then(|index| self.0.remove(index));
        let pack = match cached {
            Some((_, pack)) if position < pack.blocks.len() => pack,
            _ => {
                self.make_room();
                let Some(pack) = Pack::read(connection, place.pack)? else { return Ok(None) };
                pack
            }
        };
        let block = pack.blocks.get(position).cloned();
        self.0.push_front((place.pack, pack));
        Ok(block)
    }

    fn make_room(&mut self) {
        let mut bytes = 0;
        self.0.retain(|(_, pack)| {
            bytes += pack.unpacked_bytes;
            bytes <= CACHE_BYTES
        });
    }
}

/// One pack that is being compressed.
struct Draft {
    id: u32,
    encoder: zstd::Encoder<'static, Vec<u8>>,
    positions: u16,
    /// How many of the positions hold a block.
    blocks: u16,
    unpacked_bytes: usize,
    /// What has been added since the last flush.
    piece: Vec<u8>,
    largest_compressed_piece: usize,
    /// Whether it has a block of a whole piece or more, whose next version should join it.
    has_large_block: bool,
}

impl Draft {
    fn new(id: u32) -> Result<Self> {
        let mut encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL).map_err(failed)?;
        encoder.window_log(WINDOW_BITS).map_err(failed)?;
        Ok(Self {
            id,
            encoder,
            positions: 0,
            blocks: 0,
            unpacked_bytes: 0,
            piece: Vec::new(),
            largest_compressed_piece: 0,
            has_large_block: false,
        })
    }

    fn add(&mut self, block: &StoredBlock) -> Result<Place> {
        let length_before = self.piece.len();
        self.piece = postcard::to_extend(block, std::mem::take(&mut self.piece)).map_err(failed)?;
        self.unpacked_bytes += self.piece.len() - length_before;
        self.has_large_block |= block.size() >= PIECE_BYTES;
        if self.piece.len() >= PIECE_BYTES {
            self.compress_piece()?;
        }
        let place = Place { pack: self.id, position: self.positions };
        self.positions += 1;
        self.blocks += 1;
        Ok(place)
    }

    fn compress_piece(&mut self) -> Result<()> {
        let size_before = self.compressed_bytes();
        self.encoder.write_all(&self.piece).and_then(|()| self.encoder.flush()).map_err(failed)?;
        self.piece.clear();
        self.largest_compressed_piece = self.largest_compressed_piece.max(self.compressed_bytes() - size_before);
        Ok(())
    }

    fn compressed_bytes(&self) -> usize {
        self.encoder.get_ref().len()
    }

    fn has_room(&self) -> bool {
        let compressed_bytes_max = (PACK_PIECES * self.largest_compressed_piece).clamp(PACK_BYTES, LARGE_PACK_BYTES);
        self.compressed_bytes() < compressed_bytes_max
            && self.unpacked_bytes < UNPACKED_BYTES_FULL
            && self.positions < u16::MAX
    }

    fn store(mut self, connection: &Connection) -> Result<()> {
        self.compress_piece()?;
        let is_open = self.has_room() && (self.has_large_block || self.compressed_bytes() < SMALL_PACK_BYTES);
        let packed = self.encoder.finish().map_err(failed)?;
        let columns = params![self.id, self.blocks, is_open, self.unpacked_bytes as i64, packed];
        // A replacement would take its new pages before it freed the old ones, which a full disk cannot afford.
        connection.prepare_cached("DELETE FROM packs WHERE id = ?")?.execute([self.id])?;
        connection.prepare_cached("INSERT INTO packs VALUES (?, ?, ?, ?, ?)")?.execute(columns)?;
        Ok(())
    }
}

/// Adds blocks to the packs, in order.
pub(super) struct Packer<'a> {
    connection: &'a Connection,
    draft: Option<Draft>,
    last_id: u32,
    entries: Vec<Entry>,
}

impl<'a> Packer<'a> {
    /// The last pack is continued if it is open, so that a few blocks at a time do not each start a new one.
    pub(super) fn new(connection: &'a Connection) -> Result<Self> {
        // The sequence remembers deleted packs, but a tool that recovers a database may not keep it.
        let last_id = "SELECT ifnull(max(id), 0) FROM
            (SELECT seq AS id FROM sqlite_sequence WHERE name = 'packs' UNION ALL SELECT max(id) FROM packs)";
        let last_id: u32 = connection.prepare_cached(last_id)?.query_row([], |row| row.get(0))?;
        let mut open_pack = connection.prepare_cached("SELECT blocks FROM packs WHERE id = ? AND is_open")?;
        let mut draft = None;
        if let Some(blocks) = open_pack.query_row([last_id], |row| row.get(0)).optional()?
            && let Some(pack) = Pack::read(connection, last_id)?
        {
            let mut continued = Draft::new(last_id)?;
            for block in &pack.blocks {
                continued.add(block)?;
            }
            continued.blocks = blocks;
            draft = continued.has_room().then_some(continued);
        }
        Ok(Self { connection, draft, last_id, entries: Vec::new() })
    }

    pub(super) fn add(&mut self, key: Key, block: &StoredBlock) -> Result<()> {
        let mut draft = match self.draft.take() {
            Some(draft) => draft,
            None => {
                self.last_id = self.last_id.checked_add(1).ok_or_else(|| failed("it has no more numbers for packs"))?;
                Draft::new(self.last_id)?
            }
        };
        // Only damage can have given a key more bits.
        self.entries.push((key & KEY_MAX, draft.add(block)?));
        if draft.has_room() {
            self.draft = Some(draft);
            Ok(())
        } else {
            draft.store(self.connection)
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        if let Some(draft) = self.draft {
            draft.store(self.connection)?;
        }
        PackIndex(self.connection).add(self.entries)
    }
}

/// Rewrites a pack with only the blocks at `kept`, which is sorted. Returns `false` if it is damaged, and leaves it.
pub(super) fn keep_only(connection: &Connection, id: u32, kept: &[u16]) -> Result<bool> {
    let Some(pack) = Pack::read(connection, id)? else { return Ok(false) };
    let mut draft = Draft::new(id)?;
    let removed = StoredBlock::default();
    for (block, position) in pack.blocks.iter().zip(0..) {
        draft.add(if kept.binary_search(&position).is_ok() { block } else { &removed })?;
    }
    draft.blocks = kept.len() as u16;
    draft.store(connection)?;
    Ok(true)
}
