//! Blocks, references to payloads, and the pool that the kernel reads from.
//!
//! A *structured* block is DAG-CBOR and may link to other blocks. A *payload* is a raw block that holds content such as
//! an input or a result, after an optional salt. The kernel has no store. It reads from a [`Blocks`] pool that its
//! caller fills, and returns [`Error::Missing`] when it needs more.

use alloc::{collections::BTreeSet, format, string::ToString, vec::Vec};
use core::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Cid, Codec, Error,
    codec::{self, Defect},
    gather::Gather,
};

/// The length of a salt. Its 128 bits are too many to guess.
pub const SALT_BYTES: usize = 16;

/// Bytes and their address. Every constructor hashes the bytes, so the two always match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    cid: Cid,
    bytes: Vec<u8>,
}

impl Block {
    /// Hashes `bytes`.
    pub fn new(codec: Codec, bytes: Vec<u8>) -> Self {
        Self { cid: Cid::of(codec, &bytes), bytes }
    }

    /// Checks `bytes` against the address that they were found under.
    pub fn checked(cid: Cid, bytes: Vec<u8>) -> Result<Self, Error> {
        let block = Self::new(cid.codec(), bytes);
        if block.cid != cid {
            return Err(Error::damaged(cid, "its bytes do not match its CID"));
        }
        Ok(block)
    }

    /// Encodes a structured block.
    pub fn encode<T: Serialize>(value: &T) -> Result<Self, Error> {
        Self::structured(codec::encode(value))
    }

    /// Encodes one of the kernel's own records, as [`codec::encode_record`] does.
    pub(crate) fn encode_record<T: Serialize>(record: &T) -> Result<Self, Error> {
        Self::structured(codec::encode_record(record))
    }

    fn structured(encoded: Result<Vec<u8>, Defect>) -> Result<Self, Error> {
        let bytes = encoded.map_err(|defect| Error::Event(defect.to_string()))?;
        Ok(Self::new(Codec::DagCbor, bytes))
    }

    /// Decodes a structured block.
    pub fn decode<T: Serialize + DeserializeOwned>(&self) -> Result<T, Error> {
        self.read(codec::decode)
    }

    /// Decodes a structured block. `Mark` has the fields that this kind of block has in every release.
    ///
    /// An unknown field means that a later release wrote the block, but only if the block is of the right kind. One
    /// that lacks the fields of `Mark` is reported as damaged instead.
    #[doc(hidden)]
    pub fn decode_if<T: Serialize + DeserializeOwned, Mark: DeserializeOwned>(&self) -> Result<T, Error> {
        let decoded = self.decode::<T>();
        if decoded.is_err() {
            self.peek::<Mark>()?;
        }
        decoded
    }

    /// Reads some fields of a structured block, as [`codec::peek`] does.
    #[doc(hidden)]
    pub fn peek<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.read(codec::peek)
    }

    fn read<T>(&self, decode: fn(&[u8]) -> Result<T, Defect>) -> Result<T, Error> {
        if self.cid.codec() != Codec::DagCbor {
            return Err(Error::damaged(self.cid, "it is a payload where a structured block belongs"));
        }
        decode(&self.bytes).map_err(|defect| match defect {
            Defect::Unknown(what) => Error::Newer(format!("block {} has an {what}", self.cid)),
            other => Error::damaged(self.cid, other),
        })
    }

    /// The blocks that this one links to, in the order of its encoding.
    pub fn links(&self) -> Result<Vec<codec::Link>, Error> {
        match self.cid.codec() {
            Codec::Raw => Ok(Vec::new()),
            Codec::DagCbor => codec::links(&self.bytes).map_err(|defect| Error::damaged(self.cid, defect)),
        }
    }

    /// The address.
    pub fn cid(&self) -> Cid {
        self.cid
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Consumes the block, and returns its bytes.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// A reference to content, such as an input or a result, that a raw block holds after an optional salt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "(Cid, u64, u8)", into = "(Cid, u64, u8)")]
pub struct Payload {
    cid: Cid,
    /// The size of the block, including the salt.
    size: u64,
    /// The length of the salt: 0 or [`SALT_BYTES`], and never more than `size`.
    salt: u8,
}

impl Payload {
    /// Makes the block for `content`, and the reference to it.
    ///
    /// A salt keeps an erased payload from being guessed from its CID.
    pub fn new(content: &[u8], salt: Option<[u8; SALT_BYTES]>) -> (Self, Block) {
        let salt: &[u8] = match &salt {
            Some(salt) => salt,
            None => &[],
        };
        let block = Block::new(Codec::Raw, [salt, content].concat());
        let payload = Self { cid: block.cid, size: block.bytes.len() as u64, salt: salt.len() as u8 };
        (payload, block)
    }

    /// The block's address.
    pub fn cid(&self) -> Cid {
        self.cid
    }

    /// The size of the content, without the salt.
    pub fn content_bytes(&self) -> u64 {
        self.size - u64::from(self.salt)
    }

    /// Checks that `block` is the one referred to, and returns its content without the salt.
    pub fn content<'a>(&self, block: &'a Block) -> Result<&'a [u8], Error> {
        let found = block.bytes.len();
        if block.cid != self.cid || found as u64 != self.size {
            return Err(Error::damaged(self.cid, format!("it has {found} bytes, not the declared {}", self.size)));
        }
        Ok(&block.bytes[self.salt.into()..])
    }
}

impl TryFrom<(Cid, u64, u8)> for Payload {
    type Error = &'static str;

    fn try_from((cid, size, salt): (Cid, u64, u8)) -> Result<Self, Self::Error> {
        let salt_is_valid = matches!(usize::from(salt), 0 | SALT_BYTES) && u64::from(salt) <= size;
        if cid.codec() != Codec::Raw || !salt_is_valid || size > crate::COUNT_MAX {
            return Err("a payload reference needs a raw CID, a size, and a salt length of 0 or 16");
        }
        Ok(Self { cid, size, salt })
    }
}

impl From<Payload> for (Cid, u64, u8) {
    fn from(payload: Payload) -> Self {
        (payload.cid, payload.size, payload.salt)
    }
}

/// Hashes CIDs for [`Blocks`]. They hold BLAKE3 digests already, so a fixed mix is enough and needs no entropy.
#[derive(Default)]
struct DigestHasher(u64);

impl DigestHasher {
    /// 2^64 divided by the golden ratio, the usual multiplier of Fibonacci hashing.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    /// Multiplying mixes the high bits best. Rotating moves some of them to the low bits, which choose the bucket.
    const ROTATION: u32 = 23;
}

impl Hasher for DigestHasher {
    fn write(&mut self, bytes: &[u8]) {
        for word in bytes.as_chunks().0 {
            let combined = self.0 ^ u64::from_le_bytes(*word);
            self.0 = combined.wrapping_mul(Self::MULTIPLIER).rotate_left(Self::ROTATION);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// A pool of blocks by address. It cannot be iterated, so the hash table's order can never affect a root.
#[derive(Clone, Debug, Default)]
pub struct Blocks(hashbrown::HashMap<Cid, Block, BuildHasherDefault<DigestHasher>>);

impl Blocks {
    /// An empty pool.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a block.
    pub fn insert(&mut self, block: Block) -> Cid {
        let cid = block.cid;
        self.0.insert(cid, block);
        cid
    }

    /// Adds `content` as an unsalted payload.
    pub fn put(&mut self, content: impl AsRef<[u8]>) -> Payload {
        let (payload, block) = Payload::new(content.as_ref(), None);
        self.insert(block);
        payload
    }

    /// Looks a block up.
    pub fn get(&self, cid: Cid) -> Result<&Block, Error> {
        self.0.get(&cid).ok_or_else(|| Error::Missing([cid].into()))
    }

    /// Looks a payload up, and reads it as text.
    pub fn text(&self, payload: &Payload) -> Result<&str, Error> {
        let content = payload.content(self.get(payload.cid)?)?;
        str::from_utf8(content).map_err(|_| Error::damaged(payload.cid, "it is not UTF-8 text"))
    }

    /// Checks that all of `cids` are present. The error lists every missing block, which saves the host round trips.
    pub(crate) fn require(&self, cids: impl IntoIterator<Item = Cid>) -> Result<(), Error> {
        let missing: BTreeSet<Cid> = cids.into_iter().filter(|cid| !self.0.contains_key(cid)).gather();
        if missing.is_empty() { Ok(()) } else { Err(Error::Missing(missing.into_iter().collect())) }
    }

    /// Looks a payload up, and reads its salt.
    pub(crate) fn salt(&self, payload: &Payload) -> Result<Salt, Error> {
        let block = self.get(payload.cid)?;
        // This checks the block's size, so the slice below is in bounds.
        payload.content(block)?;
        Ok(Salt(block.bytes[..payload.salt.into()].try_into().ok()))
    }
}

impl Extend<Block> for Blocks {
    fn extend<I: IntoIterator<Item = Block>>(&mut self, blocks: I) {
        self.0.extend(blocks.into_iter().map(|block| (block.cid, block)));
    }
}

/// The salt of a payload, if it has one.
///
/// Text that the kernel derives from a salted payload is salted too, or its CID would help to guess erased content.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Salt(Option<[u8; SALT_BYTES]>);

impl Salt {
    /// Makes a payload for `content`. The kernel has no entropy, so the new salt is a hash of this one and the content.
    pub(crate) fn derive(self, content: &str) -> (Payload, Block) {
        let salt = self.0.map(|parent| {
            let mut hasher = blake3::Hasher::new_derive_key("reseal 1 derived salt");
            let mut salt = [0; SALT_BYTES];
            hasher.update(&parent).update(content.as_bytes()).finalize_xof().fill(&mut salt);
            salt
        });
        Payload::new(content.as_bytes(), salt)
    }
}
