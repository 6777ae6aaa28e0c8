//! Writes CBOR items in their shortest form, with each map's entries in DAG-CBOR's order.
//!
//! That order is by key length, and then by key bytes. Serde gives a struct's fields as they are declared, so the writer
//! notes where each entry belongs as it is written, and moves the entries into place when their map ends.

use alloc::vec::Vec;
use core::ops::Range;

use super::reader::{EIGHT_BYTES_FOLLOW, FOUR_BYTES_FOLLOW, INFO_BITS, MAP, ONE_BYTE_FOLLOWS, TEXT, TWO_BYTES_FOLLOW};

/// The starting capacities of a [`Writer`]. They only save reallocations.
const BUFFER_BYTES: usize = 1024;
const ENTRIES_CAPACITY: usize = 32;

pub(super) struct Writer {
    pub(super) bytes: Vec<u8>,
    /// The entries written so far of each map that is still open, innermost map last. Each map's are in sorted order.
    entries: Vec<Range<usize>>,
}

/// A map whose header has been written.
#[derive(Clone, Copy)]
pub(super) struct OpenMap {
    /// Where its first entry starts in [`Writer::bytes`].
    start: usize,
    /// Where its entries start in [`Writer::entries`].
    first_entry: usize,
}

impl Writer {
    pub(super) fn new() -> Self {
        Self { bytes: Vec::with_capacity(BUFFER_BYTES), entries: Vec::with_capacity(ENTRIES_CAPACITY) }
    }

    #[inline(never)]
    pub(super) fn header(&mut self, major_type: u8, argument: u64) {
        let first_byte = |additional_info: u8| (major_type << INFO_BITS) | additional_info;
        if argument < u64::from(ONE_BYTE_FOLLOWS) {
            return self.bytes.push(first_byte(argument as u8));
        }
        let (additional_info, width) = match argument {
            ..=0xff => (ONE_BYTE_FOLLOWS, 1),
            0x100..=0xffff => (TWO_BYTES_FOLLOW, 2),
            0x1_0000..=0xffff_ffff => (FOUR_BYTES_FOLLOW, 4),
            _ => (EIGHT_BYTES_FOLLOW, 8),
        };
        self.bytes.push(first_byte(additional_info));
        for place in (0..width).rev() {
            self.bytes.push((argument >> (place * u8::BITS)) as u8);
        }
    }

    /// Writes a text or a byte string.
    #[inline(never)]
    pub(super) fn string(&mut self, major_type: u8, content: &[u8]) {
        self.header(major_type, content.len() as u64);
        self.bytes.extend_from_slice(content);
    }

    /// Changes the major type of the item at `offset`, which is that of a count, and so zero.
    pub(super) fn set_major_type(&mut self, offset: usize, major_type: u8) {
        self.bytes[offset] |= major_type << INFO_BITS;
    }

    /// Starts the map of one entry that holds an enum variant's fields.
    #[inline(never)]
    pub(super) fn variant(&mut self, name: &str) {
        self.header(MAP, 1);
        self.string(TEXT, name.as_bytes());
    }

    #[inline(never)]
    pub(super) fn open_map(&mut self, count: usize) -> OpenMap {
        self.header(MAP, count as u64);
        OpenMap { start: self.bytes.len(), first_entry: self.entries.len() }
    }

    /// Notes that the bytes from `start` on are an entry of `map`.
    #[inline(never)]
    pub(super) fn end_entry(&mut self, map: OpenMap, start: usize) {
        let entry = start..self.bytes.len();
        let new = &self.bytes[start..];
        // An entry starts with its key's length, so comparing its bytes orders by length first.
        let comes_earlier = |other: &Range<usize>| self.bytes[other.clone()].iter().lt(new);
        let position = self.entries[map.first_entry..].partition_point(comes_earlier);
        self.entries.insert(map.first_entry + position, entry);
    }

    /// Puts the entries of `map` in order.
    #[inline(never)]
    pub(super) fn close_map(&mut self, map: OpenMap) {
        let entries = &self.entries[map.first_entry..];
        if !entries.is_sorted_by_key(|entry| entry.start) {
            // The sorted copy is built behind the map, and then takes its place.
            let end = self.bytes.len();
            for entry in entries {
                self.bytes.extend_from_within(entry.clone());
            }
            self.bytes.copy_within(end.., map.start);
            self.bytes.truncate(end);
        }
        self.entries.truncate(map.first_entry);
    }
}

#[cfg(test)]
mod tests {
    use alloc::{collections::BTreeMap, vec};

    use serde::Serialize;

    use crate::codec::encode;

    #[test]
    fn a_shorter_key_comes_first() {
        let map = BTreeMap::from([("aa", 1), ("z", 2)]);
        assert_eq!(encode(&map).unwrap(), [0xa2, 0x61, b'z', 2, 0x62, b'a', b'a', 1]);
    }

    #[test]
    fn sorts_nested_maps_and_keeps_the_order_of_lists() {
        #[derive(Serialize)]
        struct Inner {
            d: u8,
            c: u8,
        }
        #[derive(Serialize)]
        struct Outer {
            b: (Inner, u8),
            a: u8,
        }
        let sorted = [0xa2, 0x61, b'a', 3, 0x61, b'b', 0x82, 0xa2, 0x61, b'c', 2, 0x61, b'd', 1, 0];
        assert_eq!(encode(&Outer { b: (Inner { d: 1, c: 2 }, 0), a: 3 }).unwrap(), sorted);
    }

    #[test]
    fn each_width_of_integer_is_written_as_ciborium_writes_it() {
        let edges = [0, 23, 24, 0xff, 0x100, 0xffff, 0x1_0000, 0xffff_ffff, 0x1_0000_0000, i128::from(u64::MAX)];
        for number in edges.into_iter().flat_map(|edge| [edge, -1 - edge]) {
            let mut expected = vec![];
            ciborium::into_writer(&number, &mut expected).unwrap();
            assert_eq!(encode(&number).unwrap(), expected, "{number}");
        }
        assert!(encode(&(i128::from(u64::MAX) + 1)).is_err());
    }
}
