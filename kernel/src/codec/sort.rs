//! Sorts the entries of every map in an encoded item into DAG-CBOR's order: by key length, and then by key bytes.
//!
//! Sorting changes no item's size, so it is done in place, with inner maps before the maps that hold them.

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    BUFFER_BYTES,
    reader::{ARRAY, BYTES, Fault, MAP, Reader, TAG, TEXT},
};

/// The starting capacity of [`Sorter::entries`]. It only saves reallocations.
const ENTRIES_CAPACITY: usize = 32;

pub(super) fn sort_maps(bytes: &mut [u8]) -> Result<(), Fault> {
    let mut sorter =
        Sorter { bytes, entries: Vec::with_capacity(ENTRIES_CAPACITY), scratch: Vec::with_capacity(BUFFER_BYTES) };
    sorter.sort_item(0)?;
    Ok(())
}

struct Sorter<'a> {
    bytes: &'a mut [u8],
    /// The entries read so far from each map that is still open, innermost map last. Each map's are in sorted order.
    entries: Vec<Range<usize>>,
    /// Holds one map's entries while they are reordered.
    scratch: Vec<u8>,
}

impl Sorter<'_> {
    /// Sorts the maps in the item at `offset`, and returns where the item ends.
    fn sort_item(&mut self, offset: usize) -> Result<usize, Fault> {
        let mut reader = Reader::new(self.bytes);
        reader.offset = offset;
        let header = reader.header()?;
        let content_start = reader.offset;
        match header {
            (BYTES | TEXT, length) => {
                reader.take(length)?;
                Ok(reader.offset)
            }
            (TAG, _) => self.sort_item(content_start),
            (ARRAY, count) => {
                let mut end = content_start;
                for _ in 0..count {
                    end = self.sort_item(end)?;
                }
                Ok(end)
            }
            (MAP, count) => self.sort_map(content_start, count),
            _ => Ok(content_start),
        }
    }

    /// Sorts the `count` entries that begin at `start`, and returns where they end.
    fn sort_map(&mut self, start: usize, count: u64) -> Result<usize, Fault> {
        let first_entry = self.entries.len();
        let mut end = start;
        for _ in 0..count {
            let key_start = end;
            let value_start = self.sort_item(key_start)?;
            end = self.sort_item(value_start)?;
            let entry = key_start..end;
            // An entry starts with its key's length, so comparing its bytes orders by length first. The first byte
            // often decides, and comparing it separately then avoids comparing the slices.
            let order = |range: &Range<usize>| (self.bytes[range.start], &self.bytes[range.clone()]);
            let position = self.entries[first_entry..].partition_point(|other| order(other) < order(&entry));
            self.entries.insert(first_entry + position, entry);
        }
        self.scratch.clear();
        for entry in self.entries.drain(first_entry..) {
            self.scratch.extend_from_slice(&self.bytes[entry]);
        }
        self.bytes[start..end].copy_from_slice(&self.scratch);
        Ok(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_key_comes_first() {
        // {"aa": 1, "z": 2}
        let mut bytes = [0xa2, 0x62, b'a', b'a', 1, 0x61, b'z', 2];
        sort_maps(&mut bytes).unwrap();
        assert_eq!(bytes, [0xa2, 0x61, b'z', 2, 0x62, b'a', b'a', 1]);
    }

    #[test]
    fn sorts_nested_maps_and_keeps_the_order_of_lists() {
        // {"b": [{"d": 1, "c": 2}, 0], "a": 3}
        let mut bytes = [0xa2, 0x61, b'b', 0x82, 0xa2, 0x61, b'd', 1, 0x61, b'c', 2, 0, 0x61, b'a', 3];
        sort_maps(&mut bytes).unwrap();
        assert_eq!(bytes, [0xa2, 0x61, b'a', 3, 0x61, b'b', 0x82, 0xa2, 0x61, b'c', 2, 0x61, b'd', 1, 0]);
    }
}
