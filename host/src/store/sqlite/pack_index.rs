//! The index of packed blocks: from a key to a place in a pack.
//!
//! Keys are random, so adding a batch to one large index would rewrite a page for each key. This index therefore has
//! **levels**, each eight times as large as the one before. New entries go into level 0, and a level that is full is
//! merged into the next. So every page that is rewritten gains many entries, and a search reads one page of each level.
//!
//! A row is a **chunk** of sorted entries. Its id is its level followed by its last key.

use std::ops::{ControlFlow, RangeInclusive};

use rusqlite::{Connection, OptionalExtension, params};

use super::stored_block::{KEY_BITS, KEY_MAX, Key};
use crate::Result;

/// Six bytes of key, four of pack and two of position, all big-endian.
const ENTRY_BYTES: usize = 12;
/// This many fit one page. Entries with the same key are never parted, so a chunk can have more.
const CHUNK_ENTRIES: usize = 160;
const LEVEL_0_CHUNKS_MAX: i64 = 64;
const LEVEL_GROWTH: i64 = 8;
/// A merge holds this many chunks in memory.
const MERGE_CHUNKS: i64 = 256;

/// Where a packed block is. A later place holds a block that was stored later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) pack: u32,
    pub(super) position: u16,
}

pub(super) type Entry = (Key, Place);

fn encode(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * ENTRY_BYTES);
    for (key, place) in entries {
        bytes.extend(&key.to_be_bytes()[2..]);
        bytes.extend(place.pack.to_be_bytes());
        bytes.extend(place.position.to_be_bytes());
    }
    bytes
}

fn decode_entry(bytes: &[u8; ENTRY_BYTES]) -> Entry {
    let [k0, k1, k2, k3, k4, k5, p0, p1, p2, p3, position @ ..] = *bytes;
    let key = Key::from_be_bytes([0, 0, k0, k1, k2, k3, k4, k5]) & KEY_MAX;
    (key, Place { pack: u32::from_be_bytes([p0, p1, p2, p3]), position: u16::from_be_bytes(position) })
}

fn decode(chunk: &[u8]) -> impl Iterator<Item = Entry> {
    chunk.as_chunks().0.iter().map(decode_entry)
}

fn chunk_id(level: i64, key: Key) -> i64 {
    (level << KEY_BITS) | key
}

/// The table `pack_index`.
#[derive(Clone, Copy)]
pub(super) struct PackIndex<'a>(pub(super) &'a Connection);

impl PackIndex<'_> {
    /// Visits the entries whose keys are in `keys`, until `visit` breaks.
    pub(super) fn visit<T>(
        self,
        keys: &RangeInclusive<Key>,
        mut visit: impl FnMut(Entry) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        let mut read = self.0.prepare_cached("SELECT id, entries FROM pack_index WHERE id >= ? ORDER BY id")?;
        let mut next_id = Some(*keys.start());
        while let Some(first_id) = next_id.take() {
            let mut rows = read.query([first_id])?;
            while let Some(row) = rows.next()? {
                let id: i64 = row.get(0)?;
                let (level, last_key) = (id >> KEY_BITS, id & KEY_MAX);
                // The rows have run on into the start of a later level.
                if last_key < *keys.start() {
                    next_id = Some(chunk_id(level, *keys.start()));
                    break;
                }
                let (entries, _) = row.get_ref(1)?.as_blob().unwrap_or_default().as_chunks();
                let first = entries.partition_point(|entry| decode_entry(entry).0 < *keys.start());
                for entry in entries[first..].iter().map(decode_entry).take_while(|(key, _)| key <= keys.end()) {
                    if let ControlFlow::Break(found) = visit(entry)? {
                        return Ok(Some(found));
                    }
                }
                if last_key >= *keys.end() {
                    next_id = chunk_id(level, *keys.start()).checked_add(chunk_id(1, 0));
                    break;
                }
            }
        }
        Ok(None)
    }

    pub(super) fn entries(self, keys: &RangeInclusive<Key>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.visit::<()>(keys, |entry| {
            entries.push(entry);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(entries)
    }

    pub(super) fn add(self, mut entries: Vec<Entry>) -> Result<()> {
        entries.sort_unstable();
        self.add_to_level(0, &entries)?;
        let mut level = 0;
        while self.chunk_count(level)? > LEVEL_0_CHUNKS_MAX * LEVEL_GROWTH.pow(level as u32) {
            self.merge_down(level)?;
            level += 1;
        }
        Ok(())
    }

    pub(super) fn remove(self, mut entries: Vec<Entry>) -> Result<()> {
        entries.sort_unstable();
        let last_id: Option<i64> = self.0.query_row("SELECT max(id) FROM pack_index", [], |row| row.get(0))?;
        for level in 0..=last_id.unwrap_or(0) >> KEY_BITS {
            self.edit(level, &entries, |held, unwanted| held.retain(|entry| unwanted.binary_search(entry).is_err()))?;
        }
        Ok(())
    }

    fn chunk_count(self, level: i64) -> Result<i64> {
        let mut count = self.0.prepare_cached("SELECT count(*) FROM pack_index WHERE id BETWEEN ? AND ?")?;
        Ok(count.query_row([chunk_id(level, 0), chunk_id(level, KEY_MAX)], |row| row.get(0))?)
    }

    fn merge_down(self, level: i64) -> Result<()> {
        let mut take = self.0.prepare_cached(
            "DELETE FROM pack_index WHERE id IN (SELECT id FROM pack_index WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?)
            RETURNING entries",
        )?;
        loop {
            let mut entries = Vec::new();
            let bounds = [chunk_id(level, 0), chunk_id(level, KEY_MAX), MERGE_CHUNKS];
            for chunk in take.query_map(bounds, |row| row.get::<_, Vec<u8>>(0))? {
                entries.extend(decode(&chunk?));
            }
            if entries.is_empty() {
                return Ok(());
            }
            entries.sort();
            self.add_to_level(level + 1, &entries)?;
        }
    }

    fn add_to_level(self, level: i64, sorted: &[Entry]) -> Result<()> {
        self.edit(level, sorted, |held, added| {
            held.extend(added);
            held.sort();
        })
    }

    /// Lets `change` edit each chunk in which some of `sorted` belong. It is given the chunk's entries, and those.
    fn edit(self, level: i64, mut sorted: &[Entry], change: impl Fn(&mut Vec<Entry>, &[Entry])) -> Result<()> {
        let mut find =
            self.0.prepare_cached("SELECT id, entries FROM pack_index WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 1")?;
        while let Some((first_key, _)) = sorted.first() {
            let ids = [chunk_id(level, *first_key), chunk_id(level, KEY_MAX)];
            let chunk = find.query_row(ids, |row| <(i64, Vec<u8>)>::try_from(row)).optional()?;
            // Entries beyond the level's last chunk start a new one.
            let (id, bytes) = chunk.unwrap_or((chunk_id(level, KEY_MAX), Vec::new()));
            let (own, later) = sorted.split_at(sorted.partition_point(|(key, _)| *key <= id & KEY_MAX));
            let mut entries: Vec<Entry> = decode(&bytes).collect();
            change(&mut entries, own);
            if entries.len() * ENTRY_BYTES != bytes.len() {
                self.0.prepare_cached("DELETE FROM pack_index WHERE id = ?")?.execute([id])?;
                self.write_chunks(level, &entries)?;
            }
            sorted = later;
        }
        Ok(())
    }

    /// Writes `sorted` as chunks of about equal size.
    fn write_chunks(self, level: i64, mut sorted: &[Entry]) -> Result<()> {
        let mut insert = self.0.prepare_cached("INSERT INTO pack_index VALUES (?, ?)")?;
        while !sorted.is_empty() {
            let even_share = sorted.len().div_ceil(sorted.len().div_ceil(CHUNK_ENTRIES));
            let (last_key, _) = sorted[even_share - 1];
            let (chunk, rest) = sorted.split_at(sorted.partition_point(|(key, _)| *key <= last_key));
            insert.execute(params![chunk_id(level, last_key), encode(chunk)])?;
            sorted = rest;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{
        super::schema::{SCHEMA_1, schema_2},
        *,
    };

    #[test]
    fn it_finds_what_a_plain_set_finds_as_entries_come_and_go() {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(&format!("{SCHEMA_1} {}", schema_2())).unwrap();
        let (index, mut rng, mut model) = (PackIndex(&connection), fastrand::Rng::with_seed(1), BTreeSet::new());
        for pack in 0..48 {
            // The extremes, and one key that more entries share than a chunk holds.
            let mut keys = vec![0, KEY_MAX, 77, 77, 77, 77, 77, 77];
            keys.extend((0..2500).map(|_| rng.i64(0..=KEY_MAX)));
            let added: Vec<Entry> = (0..).zip(keys).map(|(position, key)| (key, Place { pack, position })).collect();
            model.extend(added.iter().copied());
            index.add(added.clone()).unwrap();
            if pack % 12 == 5 {
                let removed: Vec<Entry> = model.extract_if(.., |_| rng.u8(..10) == 0).collect();
                index.remove(removed).unwrap();
            }

            let (start, any_key) = (rng.i64(0..KEY_MAX / 2), model.iter().nth(rng.usize(..model.len())).unwrap().0);
            for keys in [0..=0, 77..=77, 78..=78, KEY_MAX..=KEY_MAX, any_key..=any_key, start..=start + KEY_MAX / 50] {
                let mut found = index.entries(&keys).unwrap();
                found.sort();
                assert!(found.iter().eq(model.iter().filter(|(key, _)| keys.contains(key))), "{pack}: {keys:?}");
            }
        }
        assert!(index.chunk_count(2).unwrap() > 0, "three levels were in use");
        assert_eq!(BTreeSet::from_iter(index.entries(&(0..=KEY_MAX)).unwrap()), model);
        index.remove(model.into_iter().collect()).unwrap();
        assert_eq!(index.entries(&(0..=KEY_MAX)).unwrap(), []);
    }
}
