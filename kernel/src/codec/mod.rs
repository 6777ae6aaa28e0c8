//! Strict DAG-CBOR without floats. Each value has exactly one encoding, and any other is refused, so equal values
//! always have equal CIDs.
//!
//! `writer` and `reader` deal in CBOR's items, and `serialize` and `deserialize` connect them to serde. Encoding writes
//! the value, and checks the result. Decoding checks the bytes, deserializes them, and then encodes the value again to
//! confirm that it gives the same bytes.

mod deserialize;
mod reader;
mod serialize;
mod writer;

use alloc::{string::String, vec::Vec};

use reader::Reader;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use writer::Writer;

use crate::cid::Cid;

/// The size of the largest structured block. The format fixes it, and an error in `reader` quotes it.
pub const BLOCK_BYTES_MAX: usize = 4 << 20;
/// The deepest nesting of lists and maps in a structured block. It bounds the recursion of whatever reads a checked
/// block. The format fixes it, and an error in `reader` quotes it.
pub const DEPTH_MAX: usize = 32;

/// `ciborium` presents a tagged item to serde as an enum variant of this name, whose fields are the tag and the item.
const TAGGED: &str = "@@TAGGED@@";
/// The variant for an item that could have had a tag, and has none.
const UNTAGGED: &str = "@@UNTAGGED@@";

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
    /// The bytes are well formed, but are not the kind of block that was expected.
    #[error("{0}")]
    Shape(String),
}

/// A link found in a structured block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Link {
    /// The block linked to.
    pub cid: Cid,
    /// Its declared size, where the link is a payload reference.
    pub size: Option<u64>,
    /// How many of those bytes are salt. The guest ABI does not carry this.
    #[serde(skip)]
    pub salt_bytes: u64,
}

impl From<Cid> for Link {
    fn from(cid: Cid) -> Self {
        Self { cid, size: None, salt_bytes: 0 }
    }
}

/// Encodes `value`. Anything that strict DAG-CBOR cannot hold, such as a float, is refused.
pub fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Defect> {
    let bytes = encode_sorted(value)?;
    Reader::new(&bytes).check(&mut drop)?;
    Ok(bytes)
}

/// The same for one of the kernel's own types, whose keys and depth are right by construction.
pub(crate) fn encode_record<T: Serialize>(record: &T) -> Result<Vec<u8>, Defect> {
    let bytes = encode_sorted(record)?;
    Reader::new(&bytes).check_size()?;
    Ok(bytes)
}

/// Decodes `bytes`, which must be the canonical encoding of their value.
pub fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, Defect> {
    Reader::new(bytes).check(&mut drop)?;
    let value: T = peek(bytes)?;
    // The check above knows no types, so it cannot see a field that was written out although it holds its default.
    if encode_sorted(&value)? != bytes {
        return Err(Defect::Shape("a value is not in its one encoding".into()));
    }
    Ok(value)
}

/// Checks that `bytes` are strict DAG-CBOR, and lists their links in order.
pub fn links(bytes: &[u8]) -> Result<Vec<Link>, Defect> {
    let mut links = Vec::new();
    Reader::new(bytes).check(&mut |link| links.push(link))?;
    Ok(links)
}

/// Reads the fields that `T` has and skips any others, without checking that the encoding is canonical.
///
/// `T` must not be recursive, since nothing here bounds the depth.
pub fn peek<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Defect> {
    T::deserialize(&mut Reader::new(bytes)).map_err(Defect::from)
}

fn encode_sorted<T: Serialize>(value: &T) -> Result<Vec<u8>, Defect> {
    let mut writer = Writer::new();
    value.serialize(&mut writer)?;
    Ok(writer.bytes)
}

/// Whether a field holds its default, in which case it is left out of its block.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
