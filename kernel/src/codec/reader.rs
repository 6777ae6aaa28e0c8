//! Reads CBOR's items, and refuses those that strict DAG-CBOR leaves out.

use alloc::boxed::Box;

use super::{BLOCK_BYTES_MAX, DEPTH_MAX, Defect, Link};
use crate::cid::{Cid, Codec, LINK_TAG};

pub(super) const UNSIGNED: u8 = 0;
pub(super) const NEGATIVE: u8 = 1;
pub(super) const BYTES: u8 = 2;
pub(super) const TEXT: u8 = 3;
pub(super) const ARRAY: u8 = 4;
pub(super) const MAP: u8 = 5;
pub(super) const TAG: u8 = 6;
pub(super) const SIMPLE: u8 = 7;

/// A defect behind a pointer, which keeps every result small.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct Fault(pub(super) Box<Defect>);

impl From<Fault> for Defect {
    fn from(fault: Fault) -> Self {
        *fault.0
    }
}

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

    /// Checks that the bytes are one item, and tells `found` of each link.
    pub(super) fn check(mut self, found: &mut dyn FnMut(Link)) -> Result<(), Fault> {
        if self.bytes.len() > BLOCK_BYTES_MAX {
            return Err(self.defect("a structured block larger than 4 MiB"));
        }
        self.walk(0, found)?;
        if self.offset < self.bytes.len() { Err(self.defect("trailing bytes")) } else { Ok(()) }
    }

    /// Passes over one item, however deep.
    pub(super) fn skip(&mut self) -> Result<(), Fault> {
        let mut left: u64 = 1;
        while left > 0 {
            let inside = match self.header()? {
                (BYTES | TEXT, length) => self.take(length).map(|_| 0)?,
                (ARRAY, count) => count,
                (MAP, count) => count.saturating_mul(2),
                (major, _) => (major == TAG).into(),
            };
            left = (left - 1).saturating_add(inside);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn take(&mut self, count: u64) -> Result<&'a [u8], Fault> {
        let rest = &self.bytes[self.offset..];
        let taken = usize::try_from(count).ok().and_then(|count| rest.get(..count));
        let taken = taken.ok_or_else(|| self.defect("an item that is cut short"))?;
        self.offset += taken.len();
        Ok(taken)
    }

    #[inline(always)]
    pub(super) fn header(&mut self) -> Result<(u8, u64), Fault> {
        match self.bytes.get(self.offset) {
            Some(first @ ..0xc0) if first & 31 < 24 => {
                self.offset += 1;
                Ok((first >> 5, (first & 31).into()))
            }
            _ => self.long_header(),
        }
    }

    fn long_header(&mut self) -> Result<(u8, u64), Fault> {
        let first = self.take(1)?[0];
        let (major, info) = (first >> 5, first & 31);
        if major == SIMPLE && !(20..=22).contains(&info) {
            return Err(self.defect("a float or an unknown simple value"));
        }
        let (width, least) = match info {
            0..24 => return Ok((major, info.into())),
            24 => (1, 24),
            25 => (2, 1 << 8),
            26 => (4, 1 << 16),
            27 => (8, 1 << 32),
            _ => return Err(self.defect("an indefinite or reserved length")),
        };
        let argument = self.take(width)?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        if argument < least {
            return Err(self.defect("a number that is not in its shortest form"));
        }
        Ok((major, argument))
    }

    pub(super) fn text(&mut self, length: u64) -> Result<&'a str, Fault> {
        str::from_utf8(self.take(length)?).map_err(|_| self.defect("text that is not UTF-8"))
    }

    fn link(&mut self) -> Result<Cid, Fault> {
        let (BYTES, length) = self.header()? else {
            return Err(self.defect("a link that is not a byte string"));
        };
        Cid::from_link(self.take(length)?).map_err(|_| self.defect("a link that is not a BLAKE3 CIDv1"))
    }

    /// Reads the items of a payload reference, `[link, size, salt length]`, if they come next.
    fn payload(&mut self) -> Option<Link> {
        let mut ahead = *self;
        let (TAG, LINK_TAG) = ahead.header().ok()? else { return None };
        let cid = ahead.link().ok().filter(|cid| cid.codec() == Codec::Raw)?;
        let ((0, size), (0, _)) = (ahead.header().ok()?, ahead.header().ok()?) else { return None };
        *self = ahead;
        Some(Link { cid, size: Some(size) })
    }

    fn walk(&mut self, depth: usize, found: &mut dyn FnMut(Link)) -> Result<(), Fault> {
        match self.header()? {
            (ARRAY | MAP, _) if depth == DEPTH_MAX => return Err(self.defect("nesting deeper than 32")),
            (BYTES, length) => _ = self.take(length)?,
            (TEXT, length) => _ = self.text(length)?,
            (ARRAY, 3) if let Some(payload) = self.payload() => found(payload),
            (ARRAY, count) => (0..count).try_for_each(|_| self.walk(depth + 1, found))?,
            (MAP, count) => {
                let mut previous = None;
                for _ in 0..count {
                    let (TEXT, length) = self.header()? else {
                        return Err(self.defect("a map key that is not text"));
                    };
                    let key = Some((length, self.text(length)?));
                    if key <= previous {
                        return Err(self.defect("a map key that is repeated or out of order"));
                    }
                    previous = key;
                    self.walk(depth + 1, found)?;
                }
            }
            (TAG, LINK_TAG) => found(Link { cid: self.link()?, size: None }),
            (TAG, _) => return Err(self.defect("a tag other than 42")),
            _ => {}
        }
        Ok(())
    }
}
