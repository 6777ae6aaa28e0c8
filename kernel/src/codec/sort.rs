//! Puts the entries of every map in an encoded item in DAG-CBOR's order.

use alloc::vec::Vec;
use core::ops::Range;

use super::reader::{ARRAY, BYTES, Fault, MAP, Reader, TAG, TEXT};

pub(super) fn sort_maps(bytes: &mut [u8]) -> Result<(), Fault> {
    Sorter { bytes, entries: Vec::with_capacity(32), sorted: Vec::with_capacity(512) }.item(0).map(drop)
}

struct Sorter<'a> {
    bytes: &'a mut [u8],
    /// Those of the maps that are open, innermost last.
    entries: Vec<Range<usize>>,
    sorted: Vec<u8>,
}

impl Sorter<'_> {
    /// Sorts the item at `offset`, and returns its end.
    fn item(&mut self, offset: usize) -> Result<usize, Fault> {
        let mut reader = Reader::new(self.bytes);
        reader.offset = offset;
        match reader.header()? {
            (BYTES | TEXT, length) => reader.take(length).map(|_| reader.offset),
            (TAG, _) => {
                let start = reader.offset;
                self.item(start)
            }
            (ARRAY, count) => (0..count).try_fold(reader.offset, |end, _| self.item(end)),
            (MAP, count) => {
                let start = reader.offset;
                self.map(start, count)
            }
            _ => Ok(reader.offset),
        }
    }

    fn map(&mut self, start: usize, count: u64) -> Result<usize, Fault> {
        let (first, mut end) = (self.entries.len(), start);
        for _ in 0..count {
            let value = self.item(end)?;
            let entry = end..self.item(value)?;
            end = entry.end;
            // An entry starts with its key's length, so byte order is length first, and one byte often decides.
            let order = |range: &Range<usize>| (self.bytes[range.start], &self.bytes[range.clone()]);
            let at = self.entries[first..].partition_point(|other| order(other) < order(&entry));
            self.entries.insert(first + at, entry);
        }
        self.sorted.clear();
        self.entries.drain(first..).for_each(|entry| self.sorted.extend_from_slice(&self.bytes[entry]));
        self.bytes[start..end].copy_from_slice(&self.sorted);
        Ok(end)
    }
}
