//! Reads CBOR items, and refuses those that strict DAG-CBOR does not allow.
//!
//! Every item starts with a header (RFC 8949, section 3). The top three bits of its first byte are the *major type*,
//! and the low five are the *additional information*. The header also carries one number, the *argument*: an integer's
//! value, a string's length, a collection's size or a tag. An argument below 24 is the additional information itself.
//! A larger one follows in 1, 2, 4 or 8 big-endian bytes.

use alloc::boxed::Box;

use super::{BLOCK_BYTES_MAX, DEPTH_MAX, Defect, Link};
use crate::cid::{Cid, Codec, LINK_TAG};

// The major types.
pub(super) const UNSIGNED: u8 = 0;
pub(super) const NEGATIVE: u8 = 1;
pub(super) const BYTES: u8 = 2;
pub(super) const TEXT: u8 = 3;
pub(super) const ARRAY: u8 = 4;
pub(super) const MAP: u8 = 5;
pub(super) const TAG: u8 = 6;
pub(super) const SIMPLE: u8 = 7;

// The only arguments of `SIMPLE` that are allowed.
pub(super) const FALSE: u64 = 20;
pub(super) const TRUE: u64 = 21;
pub(super) const NULL: u64 = 22;

/// How many low bits of a header's first byte are the additional information.
pub(super) const INFO_BITS: u32 = 5;

// The values of the additional information that say how long the argument is.
pub(super) const ONE_BYTE_FOLLOWS: u8 = 24;
pub(super) const TWO_BYTES_FOLLOW: u8 = 25;
pub(super) const FOUR_BYTES_FOLLOW: u8 = 26;
pub(super) const EIGHT_BYTES_FOLLOW: u8 = 27;

/// A payload reference is the list `[link, size, salt length]`.
const PAYLOAD_ITEMS: u64 = 3;

#[inline(always)]
fn major_type(first_byte: u8) -> u8 {
    first_byte >> INFO_BITS
}

#[inline(always)]
fn additional_info(first_byte: u8) -> u8 {
    first_byte & ((1 << INFO_BITS) - 1)
}

/// A boxed [`Defect`], which keeps every `Result` in the reader small.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct Fault(pub(super) Box<Defect>);

impl From<Fault> for Defect {
    fn from(fault: Fault) -> Self {
        *fault.0
    }
}

/// A position in encoded bytes. To look ahead, read from a copy.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    pub(super) offset: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    #[cold]
    fn defect(&self, why: &'static str) -> Fault {
        Fault(Box::new(Defect::Encoding { offset: self.offset, why }))
    }

    /// Checks that the bytes are exactly one item of strict DAG-CBOR, and calls `on_link` for each link in it.
    pub(super) fn check(mut self, on_link: &mut dyn FnMut(Link)) -> Result<(), Fault> {
        self.check_size()?;
        self.check_item(0, on_link)?;
        if self.offset < self.bytes.len() {
            return Err(self.defect("trailing bytes"));
        }
        Ok(())
    }

    pub(super) fn check_size(&self) -> Result<(), Fault> {
        if self.bytes.len() > BLOCK_BYTES_MAX {
            return Err(self.defect("a structured block larger than 4 MiB"));
        }
        Ok(())
    }

    /// Skips one item. This counts items instead of recursing, so it is safe at any depth.
    pub(super) fn skip(&mut self) -> Result<(), Fault> {
        let mut items_left: u64 = 1;
        while items_left > 0 {
            let nested_items = match self.header()? {
                (BYTES | TEXT, length) => {
                    self.take(length)?;
                    0
                }
                (ARRAY, count) => count,
                // Each entry is a key and a value.
                (MAP, count) => count.saturating_mul(2),
                (TAG, _) => 1,
                _ => 0,
            };
            items_left = (items_left - 1).saturating_add(nested_items);
        }
        Ok(())
    }

    /// Reads the next `count` bytes.
    #[inline(always)]
    pub(super) fn take(&mut self, count: u64) -> Result<&'a [u8], Fault> {
        let rest = &self.bytes[self.offset..];
        let Some(taken) = usize::try_from(count).ok().and_then(|count| rest.get(..count)) else {
            return Err(self.defect("an item that is cut short"));
        };
        self.offset += taken.len();
        Ok(taken)
    }

    /// Reads a header, and returns its major type and its argument.
    ///
    /// Only the common case is inlined: a header of one byte that needs no further check.
    #[inline(always)]
    pub(super) fn header(&mut self) -> Result<(u8, u64), Fault> {
        match self.bytes.get(self.offset) {
            Some(&first) if major_type(first) < TAG && additional_info(first) < ONE_BYTE_FOLLOWS => {
                self.offset += 1;
                Ok((major_type(first), additional_info(first).into()))
            }
            _ => self.any_header(),
        }
    }

    fn any_header(&mut self) -> Result<(u8, u64), Fault> {
        let first = self.take(1)?[0];
        let major = major_type(first);
        let info = additional_info(first);
        if major == SIMPLE && !matches!(u64::from(info), FALSE | TRUE | NULL) {
            return Err(self.defect("a float or an unknown simple value"));
        }
        // `smallest` is the first argument that does not fit the next shorter form.
        let (width, smallest) = match info {
            0..ONE_BYTE_FOLLOWS => return Ok((major, info.into())),
            ONE_BYTE_FOLLOWS => (1, u64::from(ONE_BYTE_FOLLOWS)),
            TWO_BYTES_FOLLOW => (2, 1 << u8::BITS),
            FOUR_BYTES_FOLLOW => (4, 1 << u16::BITS),
            EIGHT_BYTES_FOLLOW => (8, 1 << u32::BITS),
            _ => return Err(self.defect("an indefinite or reserved length")),
        };
        let argument = from_big_endian(self.take(width)?);
        if argument < smallest {
            return Err(self.defect("a number that is not in its shortest form"));
        }
        Ok((major, argument))
    }

    /// Reads the content of a text item, after its header.
    pub(super) fn text(&mut self, length: u64) -> Result<&'a str, Fault> {
        str::from_utf8(self.take(length)?).map_err(|_| self.defect("text that is not UTF-8"))
    }

    /// Reads the content of a link, after its tag.
    fn link(&mut self) -> Result<Cid, Fault> {
        let (BYTES, length) = self.header()? else {
            return Err(self.defect("a link that is not a byte string"));
        };
        Cid::from_link(self.take(length)?).map_err(|_| self.defect("a link that is not a BLAKE3 CIDv1"))
    }

    /// Reads the three items of a payload reference if they come next, and otherwise reads nothing.
    ///
    /// The format guarantees that a list of a link to a raw block and two counts is always a payload reference.
    fn take_payload(&mut self) -> Option<Link> {
        let mut ahead = *self;
        let (TAG, LINK_TAG) = ahead.header().ok()? else { return None };
        let cid = ahead.link().ok().filter(|cid| cid.codec() == Codec::Raw)?;
        let (UNSIGNED, size) = ahead.header().ok()? else { return None };
        let (UNSIGNED, salt_bytes) = ahead.header().ok()? else { return None };
        *self = ahead;
        Some(Link { cid, size: Some(size), salt_bytes })
    }

    /// Checks one item, which is inside `depth` lists and maps.
    fn check_item(&mut self, depth: usize, on_link: &mut dyn FnMut(Link)) -> Result<(), Fault> {
        match self.header()? {
            (ARRAY | MAP, _) if depth == DEPTH_MAX => return Err(self.defect("nesting deeper than 32")),
            (BYTES, length) => _ = self.take(length)?,
            (TEXT, length) => _ = self.text(length)?,
            (ARRAY, PAYLOAD_ITEMS) if let Some(payload) = self.take_payload() => on_link(payload),
            (ARRAY, count) => {
                for _ in 0..count {
                    self.check_item(depth + 1, on_link)?;
                }
            }
            (MAP, count) => {
                let mut previous_key = None;
                for _ in 0..count {
                    let (TEXT, length) = self.header()? else {
                        return Err(self.defect("a map key that is not text"));
                    };
                    // Keys are ordered by length and then by bytes. `None` is below every key.
                    let key = Some((length, self.text(length)?));
                    if key <= previous_key {
                        return Err(self.defect("a map key that is repeated or out of order"));
                    }
                    previous_key = key;
                    self.check_item(depth + 1, on_link)?;
                }
            }
            (TAG, LINK_TAG) => on_link(Link::from(self.link()?)),
            (TAG, _) => return Err(self.defect("a tag other than 42")),
            // An integer, a boolean or null is all header.
            _ => {}
        }
        Ok(())
    }
}

#[inline(always)]
fn from_big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| (number << u8::BITS) | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use alloc::{vec, vec::Vec};

    use super::*;
    use crate::codec::links;

    #[track_caller]
    fn assert_refused(bytes: &[u8], offset: usize, why: &'static str) {
        assert_eq!(links(bytes), Err(Defect::Encoding { offset, why }));
    }

    /// Tag 42, the header of 37 bytes, the zero prefix and the CID.
    fn encoded_link(cid: Cid) -> Vec<u8> {
        let mut bytes = vec![0xd8, 0x2a, 0x58, 0x25, 0x00];
        bytes.extend(cid.to_bytes());
        bytes
    }

    /// A zero inside `depth` lists.
    fn nested_lists(depth: usize) -> Vec<u8> {
        let mut bytes = vec![0x81; depth];
        bytes.push(0x00);
        bytes
    }

    #[test]
    fn reads_the_smallest_argument_of_each_width() {
        let header = |bytes: &[u8]| Reader::new(bytes).header().unwrap();
        assert_eq!(header(&[0x17]), (UNSIGNED, 23));
        assert_eq!(header(&[0x18, 24]), (UNSIGNED, 24));
        assert_eq!(header(&[0x39, 1, 0]), (NEGATIVE, 256));
        assert_eq!(header(&[0x9a, 0, 1, 0, 0]), (ARRAY, 65_536));
        assert_eq!(header(&[0x1b, 0, 0, 0, 1, 0, 0, 0, 0]), (UNSIGNED, 4_294_967_296));
        assert_eq!(header(&[0xf6]), (SIMPLE, NULL));
    }

    #[test]
    fn refuses_an_argument_that_has_a_shorter_form() {
        let why = "a number that is not in its shortest form";
        assert_refused(&[0x18, 23], 2, why);
        assert_refused(&[0x19, 0, 0xff], 3, why);
        assert_refused(&[0x1a, 0, 0, 0xff, 0xff], 5, why);
        assert_refused(&[0x1b, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff], 9, why);
    }

    #[test]
    fn refuses_cbor_that_is_not_strict_dag_cbor() {
        assert_refused(&[0xf9, 0x3c, 0x00], 1, "a float or an unknown simple value");
        assert_refused(&[0xf7], 1, "a float or an unknown simple value");
        assert_refused(&[0x9f, 0xff], 1, "an indefinite or reserved length");
        assert_refused(&[0xc1, 0x00], 1, "a tag other than 42");
        assert_refused(&[0x61, 0xff], 2, "text that is not UTF-8");
        assert_refused(&[0xd8, 0x2a, 0x00], 3, "a link that is not a byte string");
        assert_refused(&[0xd8, 0x2a, 0x41, 0x00], 4, "a link that is not a BLAKE3 CIDv1");
    }

    #[test]
    fn requires_exactly_one_item() {
        assert_refused(&[], 0, "an item that is cut short");
        assert_refused(&[0x62, b'a'], 1, "an item that is cut short");
        assert_refused(&[0x82, 0x00], 2, "an item that is cut short");
        assert_refused(&[0x00, 0x00], 1, "trailing bytes");
    }

    #[test]
    fn map_keys_are_text_ordered_by_length_and_then_by_bytes() {
        assert!(links(&[0xa2, 0x61, b'z', 0, 0x62, b'a', b'a', 0]).is_ok());
        let why = "a map key that is repeated or out of order";
        assert_refused(&[0xa2, 0x62, b'a', b'a', 0, 0x61, b'z', 0], 7, why);
        assert_refused(&[0xa2, 0x61, b'a', 0, 0x61, b'a', 0], 6, why);
        assert_refused(&[0xa1, 0x01, 0], 2, "a map key that is not text");
    }

    #[test]
    fn limits_nesting() {
        assert!(links(&nested_lists(DEPTH_MAX)).is_ok());
        assert_refused(&nested_lists(DEPTH_MAX + 1), DEPTH_MAX + 1, "nesting deeper than 32");
    }

    #[test]
    fn limits_size() {
        // A byte string with a header of five bytes.
        let block = |size: usize| {
            let mut bytes = vec![0x5a];
            bytes.extend((size as u32 - 5).to_be_bytes());
            bytes.resize(size, 0);
            bytes
        };
        assert!(links(&block(BLOCK_BYTES_MAX)).is_ok());
        assert_refused(&block(BLOCK_BYTES_MAX + 1), 0, "a structured block larger than 4 MiB");
    }

    #[test]
    fn only_a_raw_link_with_two_counts_is_a_payload_reference() {
        let list = |cid: Cid, tail: [u8; 2]| [vec![0x83], encoded_link(cid), tail.to_vec()].concat();
        let raw = Cid::of(Codec::Raw, b"hello");
        let structured = Cid::of(Codec::DagCbor, b"hello");
        assert_eq!(links(&list(raw, [5, 0])), Ok(vec![Link { cid: raw, size: Some(5), salt_bytes: 0 }]));
        assert_eq!(links(&list(raw, [5, 0xf6])), Ok(vec![Link::from(raw)]));
        assert_eq!(links(&list(structured, [5, 0])), Ok(vec![Link::from(structured)]));
    }

    #[test]
    fn skips_one_item_at_any_depth() {
        let mut bytes = vec![0xa1, 0x61, b'a'];
        bytes.extend(nested_lists(1000));
        let end = bytes.len();
        bytes.push(0x00);
        let mut reader = Reader::new(&bytes);
        reader.skip().unwrap();
        assert_eq!(reader.offset, end);
    }
}
