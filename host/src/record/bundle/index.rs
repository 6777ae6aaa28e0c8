//! Scans a CAR once, and remembers where each of its blocks lies.

use std::io::BufRead;

use reseal_kernel::Cid;

use super::car::{self, Roots, damaged};
use crate::{
    Result,
    store::source::{ShortKey, short_key},
};

/// Where a block lies. It holds a short key and not the CID, because a bundle may hold millions of blocks.
#[derive(Clone, Copy)]
pub(super) struct IndexEntry {
    pub(super) key: ShortKey,
    pub(super) size: u32,
    pub(super) offset: u64,
}

/// The roots and the blocks of a CAR.
pub(super) struct Index {
    pub(super) roots: Roots,
    /// Sorted by key.
    entries: Vec<IndexEntry>,
    /// Where each bucket of keys starts in `entries`, and then where the last ends. Searching one bucket touches far less
    /// memory than searching them all.
    bucket_starts: Vec<usize>,
}

/// Keys are hashes, so buckets of equal width hold about this many each.
const BUCKET_ENTRIES: usize = 8;

fn bucket_of(key: &ShortKey, bucket_count: usize) -> usize {
    ((u64::from(key[0]) * bucket_count as u64) >> u32::BITS) as usize
}

fn bucket_starts(entries: &[IndexEntry]) -> Vec<usize> {
    let bucket_count = entries.len() / BUCKET_ENTRIES + 1;
    let mut starts = Vec::with_capacity(bucket_count + 1);
    for (position, entry) in entries.iter().enumerate() {
        starts.resize(bucket_of(&entry.key, bucket_count) + 1, position);
    }
    starts.resize(bucket_count + 1, entries.len());
    starts
}

impl Index {
    /// Reads a whole CAR. Every block must match its CID, and none may be there twice.
    pub(super) fn scan(input: impl BufRead) -> Result<Self> {
        let mut reader = car::Reader::new(input);
        let roots = reader.header()?;
        let mut entries = Vec::new();
        while let Some(section) = reader.section()? {
            entries.push(IndexEntry { key: short_key(section.cid), size: section.size, offset: section.offset });
            // Checking each time the index doubles refuses a flood of one small block before it fills memory.
            if entries.len().is_power_of_two() {
                sort_and_refuse_repeats(&mut entries)?;
            }
        }
        sort_and_refuse_repeats(&mut entries)?;
        entries.shrink_to_fit();
        Ok(Self { roots, bucket_starts: bucket_starts(&entries), entries })
    }

    pub(super) fn find(&self, cid: Cid) -> Option<&IndexEntry> {
        let key = short_key(cid);
        let bucket = bucket_of(&key, self.bucket_starts.len() - 1);
        let entries = &self.entries[self.bucket_starts[bucket]..self.bucket_starts[bucket + 1]];
        Some(&entries[entries.binary_search_by_key(&key, |entry| entry.key).ok()?])
    }

    pub(super) fn entries(&self) -> &[IndexEntry] {
        &self.entries
    }
}

fn sort_and_refuse_repeats(entries: &mut [IndexEntry]) -> Result<()> {
    // This sort keeps copies in the order of the file, and merges with the half that is sorted already.
    entries.sort_by_key(|entry| entry.key);
    match entries.windows(2).find(|pair| pair[0].key == pair[1].key) {
        Some(pair) => Err(damaged(pair[1].offset, "a block is repeated")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use reseal_kernel::{Block, Codec};

    use super::*;

    fn cid_of(text: &str) -> Cid {
        Cid::of(Codec::Raw, text.as_bytes())
    }

    fn car_of(texts: &[&str]) -> Vec<u8> {
        let mut file = Vec::new();
        car::write_header(&mut file, Roots { head: cid_of("head"), manifest: cid_of("manifest") }).unwrap();
        for text in texts {
            car::write_block(&mut file, &Block::new(Codec::Raw, text.as_bytes().to_vec())).unwrap();
        }
        file
    }

    #[test]
    fn each_block_is_found_at_its_offset() {
        let texts = ["one", "two", "three"];
        let file = car_of(&texts);
        let index = Index::scan(file.as_slice()).unwrap();
        for text in texts {
            let entry = index.find(cid_of(text)).unwrap();
            assert_eq!(&file[entry.offset as usize..][..entry.size as usize], text.as_bytes());
        }
        assert!(index.find(cid_of("four")).is_none());
    }

    #[test]
    fn a_repeated_block_is_refused_at_its_second_copy() {
        let file = car_of(&["one", "two", "one"]);
        let second_copy = (file.len() - "one".len()) as u64;
        assert_eq!(Index::scan(file.as_slice()).err(), Some(damaged(second_copy, "a block is repeated")));
    }
}
