//! Finds what no run needs, and deletes it. The log must have been unloaded.
//!
//! A packed block is deleted in two steps. Removing its entry from the index makes it absent. Its bytes go when its pack
//! is purged, which on a full disk may be a later clean-up's work.

use std::collections::{BTreeMap, HashSet};

use reseal_kernel::Cid;

use super::{
    pack_index::Entry,
    packs::{self, PACKED_BLOCK_BYTES_MAX},
    stored_block::{KEY_MAX, Key, StoredBlock, key_of},
    tables::{Tables, cid_at, loose_block_in},
};
use crate::{
    Freed, Result,
    store::{commit::Transaction as _, maintenance},
};

/// One thing to delete.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Loose { row: i64, bytes: u64 },
    Packed(Entry),
}

/// What no run needs.
pub(super) struct Garbage {
    /// The checkpoints whose parents are among it.
    pub(super) starts: Vec<Cid>,
    /// The newest comes first. A block is stored after those that it links, so deleting in this order never leaves one
    /// that links a deleted block.
    pub(super) items: Vec<Item>,
    live_keys: HashSet<Key>,
}

impl Garbage {
    pub(super) fn find(tables: &Tables<'_>, keep: Option<u64>) -> Result<Self> {
        // Blocks are kept by key, so that a damaged copy of a needed one stays for someone to repair.
        let mut live_keys = HashSet::new();
        let starts = maintenance::mark(tables, &tables.heads()?, keep, &mut |cid| _ = live_keys.insert(key_of(cid)))?;

        let mut items = Vec::new();
        // These are never packed, so a block in a pack may link one.
        let mut oversize = Vec::new();
        let query = "SELECT rowid, key, length(bytes) FROM blocks ORDER BY rowid DESC";
        for (row, key, bytes) in tables.rows(query, [], |row| <(i64, Key, i64)>::try_from(row))? {
            if !live_keys.contains(&key) {
                let list = if bytes as usize > PACKED_BLOCK_BYTES_MAX { &mut oversize } else { &mut items };
                list.push(Item::Loose { row, bytes: bytes as u64 });
            }
        }

        let mut dead = all_entries(tables)?;
        dead.retain(|(key, _)| !live_keys.contains(key));
        dead.sort_unstable_by_key(|(_, place)| std::cmp::Reverse(*place));
        items.extend(dead.into_iter().map(Item::Packed));
        items.extend(oversize);
        Ok(Self { starts, items, live_keys })
    }

    pub(super) fn delete_notes_on_dead_roots(&self, tables: &Tables<'_>) -> Result<()> {
        for table in ["starts", "signatures"] {
            for root in tables.rows(&format!("SELECT root FROM {table}"), [], |row| cid_at(row, 0))? {
                if !self.live_keys.contains(&key_of(root)) {
                    tables.execute(&format!("DELETE FROM {table} WHERE root = ?"), [root.to_bytes()])?;
                }
            }
        }
        Ok(())
    }
}

fn all_entries(tables: &Tables<'_>) -> Result<Vec<Entry>> {
    tables.pack_index().map_or(Ok(Vec::new()), |index| index.entries(&(0..=KEY_MAX)))
}

fn remove_entries(tables: &Tables<'_>, entries: Vec<Entry>) -> Result<()> {
    tables.pack_index().map_or(Ok(()), |index| index.remove(entries))
}

pub(super) fn sweep(tables: &Tables<'_>, keep: Option<u64>) -> Result<Freed> {
    let garbage = Garbage::find(tables, keep)?;
    tables.add_starts(&garbage.starts)?;
    let freed = delete(tables, &garbage.items)?;
    garbage.delete_notes_on_dead_roots(tables)?;
    Ok(freed)
}

pub(super) fn delete(tables: &Tables<'_>, items: &[Item]) -> Result<Freed> {
    let mut freed = Freed::default();
    let mut entries = Vec::new();
    for item in items {
        match *item {
            Item::Loose { row, bytes } => {
                tables.execute("DELETE FROM blocks WHERE rowid = ?", [row])?;
                freed += Freed { blocks: 1, bytes };
            }
            Item::Packed(entry @ (_, place)) => {
                entries.push(entry);
                freed += Freed { blocks: 1, bytes: tables.packed_block(place)?.size() as u64 };
            }
        }
    }
    remove_entries(tables, entries)?;
    Ok(freed)
}

/// Deletes every copy of these payloads, and any damaged block that may be one.
pub(super) fn delete_payloads(tables: &Tables<'_>, payloads: &[Cid]) -> Result<()> {
    let mut items = Vec::new();
    for &cid in payloads {
        let key = key_of(cid);
        let may_be_copy = |copy: StoredBlock| copy.into_block(key).is_none_or(|block| block.cid() == cid);
        let query = "SELECT key, skip, bytes, rowid FROM blocks WHERE key = ?";
        for ((_, copy), row) in tables.rows(query, [key], |row| Ok((loose_block_in(row)?, row.get(3)?)))? {
            let bytes = copy.size() as u64;
            items.extend(may_be_copy(copy).then_some(Item::Loose { row, bytes }));
        }
        let entries = tables.pack_index().map_or(Ok(Vec::new()), |index| index.entries(&(key..=key)))?;
        for entry @ (_, place) in entries {
            items.extend(may_be_copy(tables.packed_block(place)?).then_some(Item::Packed(entry)));
        }
    }
    delete(tables, &items).map(drop)
}

/// Removes from the index all but the oldest copy of each packed block.
pub(super) fn forget_second_copies(tables: &Tables<'_>) -> Result<()> {
    let mut entries = all_entries(tables)?;
    entries.sort_unstable();
    let shared_keys = entries.chunk_by(|left, right| left.0 == right.0).filter(|copies| copies.len() > 1);
    let mut candidates: Vec<Entry> = shared_keys.flatten().copied().collect();
    // In this order each pack is read once.
    candidates.sort_unstable_by_key(|(_, place)| *place);
    let mut seen = HashSet::new();
    let mut second_copies = Vec::new();
    for (key, place) in candidates {
        if let Some(block) = tables.packed_block(place)?.into_block(key)
            && !seen.insert(block.cid())
        {
            second_copies.push((key, place));
        }
    }
    remove_entries(tables, second_copies)
}

/// What to do with a pack that must be rewritten and cannot be read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfDamaged {
    /// Someone may yet repair it.
    Keep,
    /// It may hold text that is being erased.
    Delete,
}

/// A pack that has the bytes of blocks that the index no longer has.
pub(super) struct SparsePack {
    id: u32,
    /// Its count of blocks, and its unpacked size. They show whether another process has changed it since.
    state: (u16, i64),
    /// The positions that the index has, in order.
    kept: Vec<u16>,
}

impl SparsePack {
    /// Those that keep the least come first, since they need the least room to rewrite.
    pub(super) fn all(tables: &Tables<'_>) -> Result<Vec<Self>> {
        if !tables.is_migrated {
            return Ok(Vec::new());
        }
        let mut indexed = BTreeMap::<u32, Vec<u16>>::new();
        for (_, place) in all_entries(tables)? {
            indexed.entry(place.pack).or_default().push(place.position);
        }
        let mut sparse = Vec::new();
        let query = "SELECT id, blocks, unpacked_bytes FROM packs";
        for (id, blocks, unpacked_bytes) in tables.rows(query, [], |row| <(u32, u16, i64)>::try_from(row))? {
            let mut kept = indexed.remove(&id).unwrap_or_default();
            if kept.len() < blocks.into() {
                kept.sort_unstable();
                sparse.push(Self { id, state: (blocks, unpacked_bytes), kept });
            }
        }
        sparse.sort_by_key(|pack| pack.kept.len());
        Ok(sparse)
    }

    /// Rewrites it with only the blocks that it keeps, or deletes it if there are none.
    pub(super) fn purge(&self, tables: &Tables<'_>, if_damaged: IfDamaged) -> Result<()> {
        let query = "SELECT blocks, unpacked_bytes FROM packs WHERE id = ?";
        if tables.rows(query, [self.id], |row| row.try_into())?.pop() != Some(self.state) {
            return Ok(());
        }
        let is_rewritten = !self.kept.is_empty() && packs::keep_only(tables.connection, self.id, &self.kept)?;
        if !is_rewritten && (self.kept.is_empty() || if_damaged == IfDamaged::Delete) {
            tables.execute("DELETE FROM packs WHERE id = ?", [self.id])?;
        }
        Ok(())
    }
}

pub(super) fn purge_packs(tables: &Tables<'_>, if_damaged: IfDamaged) -> Result<()> {
    SparsePack::all(tables)?.iter().try_for_each(|pack| pack.purge(tables, if_damaged))
}
