//! Strict DAG-CBOR without floats: one value has one encoding, and any other is refused.
//!
//! `ciborium` maps values to CBOR but is not canonical. So encoding sorts its map keys afterwards,
//! and decoding walks the bytes first.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::cid::{Cid, Codec, LINK_TAG};

/// The size of the largest structured block.
pub const BLOCK_BYTES_MAX: usize = 4 << 20;
/// The deepest nesting in a structured block.
pub const DEPTH_MAX: usize = 32;

const BYTES: u8 = 2;
const TEXT: u8 = 3;
const ARRAY: u8 = 4;
const MAP: u8 = 5;
const TAG: u8 = 6;
const SIMPLE: u8 = 7;

/// Why bytes are not a structured block.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Defect {
    /// The bytes are not strict DAG-CBOR.
    #[error("{why} at byte {offset}")]
    Encoding {
        /// Where reading stopped.
        offset: usize,
        /// The broken rule.
        why: &'static str,
    },
    /// A field or variant that this build does not know.
    #[error("{0}")]
    Unknown(String),
    /// Well-formed, but not the kind of block that was expected.
    #[error("{0}")]
    Shape(String),
}

/// A link found in a structured block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The block linked to.
    pub cid: Cid,
    /// Its declared size, where the link is a payload reference.
    pub size: Option<u64>,
}

/// Encodes `value`, refusing what lies outside the data model.
pub fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Defect> {
    let bytes = encode_sorted(value)?;
    links(&bytes)?;
    Ok(bytes)
}

/// Decodes `bytes`, which must be the one encoding of their value.
pub fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, Defect> {
    links(bytes)?;
    let value: T = ciborium::from_reader(bytes).map_err(|error| match error {
        ciborium::de::Error::Semantic(_, why) if why.starts_with("unknown ") => Defect::Unknown(why),
        ciborium::de::Error::Semantic(_, why) => Defect::Shape(why),
        other => Defect::Shape(other.to_string()),
    })?;
    // The walk cannot see a field that is written out although it holds its default.
    if encode_sorted(&value)? != bytes {
        return Err(Defect::Shape("a value is not in its one encoding".into()));
    }
    Ok(value)
}

/// Checks that `bytes` are strict DAG-CBOR, and lists their links in order.
pub fn links(bytes: &[u8]) -> Result<Vec<Link>, Defect> {
    let mut reader = Reader { bytes, offset: 0 };
    if bytes.len() > BLOCK_BYTES_MAX {
        return Err(reader.defect("a structured block larger than 4 MiB"));
    }
    let mut links = Vec::new();
    reader.walk(0, &mut links)?;
    if reader.offset < bytes.len() {
        return Err(reader.defect("trailing bytes"));
    }
    Ok(links)
}

fn encode_sorted<T: Serialize>(value: &T) -> Result<Vec<u8>, Defect> {
    let mut bytes = Vec::with_capacity(512);
    ciborium::into_writer(value, &mut bytes).map_err(|error| Defect::Shape(error.to_string()))?;
    sort_maps(&mut bytes, 0)?;
    Ok(bytes)
}

/// Sorts every map in the item at `offset`, and returns the item's end.
fn sort_maps(bytes: &mut [u8], offset: usize) -> Result<usize, Defect> {
    let mut reader = Reader { bytes, offset };
    let (major, argument) = reader.header()?;
    if matches!(major, BYTES | TEXT) {
        reader.take(argument)?;
    }
    let mut end = reader.offset;
    match major {
        TAG => end = sort_maps(bytes, end)?,
        ARRAY => end = (0..argument).try_fold(end, |end, _| sort_maps(bytes, end))?,
        MAP => {
            let start = end;
            let mut entries = Vec::new();
            for _ in 0..argument {
                let key_end = sort_maps(bytes, end)?;
                let value_end = sort_maps(bytes, key_end)?;
                entries.push(end..value_end);
                end = value_end;
            }
            // An entry starts with its key's length, so byte order is length first.
            let mut entries: Vec<&[u8]> = entries.into_iter().map(|entry| &bytes[entry]).collect();
            entries.sort_unstable();
            let sorted = entries.concat();
            bytes[start..end].copy_from_slice(&sorted);
        }
        _ => {}
    }
    Ok(end)
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    fn defect(&self, why: &'static str) -> Defect {
        Defect::Encoding { offset: self.offset, why }
    }

    fn take(&mut self, count: u64) -> Result<&'a [u8], Defect> {
        let rest = &self.bytes[self.offset..];
        let taken = usize::try_from(count).ok().and_then(|count| rest.get(..count));
        let taken = taken.ok_or_else(|| self.defect("an item that is cut short"))?;
        self.offset += taken.len();
        Ok(taken)
    }

    fn header(&mut self) -> Result<(u8, u64), Defect> {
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

    fn text(&mut self, length: u64) -> Result<&'a str, Defect> {
        str::from_utf8(self.take(length)?).map_err(|_| self.defect("text that is not UTF-8"))
    }

    fn link(&mut self) -> Result<Cid, Defect> {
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

    fn walk(&mut self, depth: usize, links: &mut Vec<Link>) -> Result<(), Defect> {
        match self.header()? {
            (ARRAY | MAP, _) if depth == DEPTH_MAX => return Err(self.defect("nesting deeper than 32")),
            (BYTES, length) => _ = self.take(length)?,
            (TEXT, length) => _ = self.text(length)?,
            (ARRAY, 3) if let Some(payload) = self.payload() => links.push(payload),
            (ARRAY, count) => (0..count).try_for_each(|_| self.walk(depth + 1, links))?,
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
                    self.walk(depth + 1, links)?;
                }
            }
            (TAG, LINK_TAG) => links.push(Link { cid: self.link()?, size: None }),
            (TAG, _) => return Err(self.defect("a tag other than 42")),
            _ => {}
        }
        Ok(())
    }
}

/// Whether a field is left out of its block.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
