//! Blocks, references to payloads, and the pool that the kernel reads from.

use alloc::{collections::BTreeSet, format, string::ToString, vec::Vec};
use core::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Cid, Codec, Error,
    codec::{self, Defect},
    gather::Gather,
};

/// The length of a salt.
pub const SALT_BYTES: usize = 16;

/// Bytes and their address. It cannot be built with the wrong one.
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
        let bytes = codec::encode(value).map_err(|defect| Error::Event(defect.to_string()))?;
        Ok(Self::new(Codec::DagCbor, bytes))
    }

    /// Decodes a structured block.
    pub fn decode<T: Serialize + DeserializeOwned>(&self) -> Result<T, Error> {
        self.read(codec::decode)
    }

    /// Decodes a structured block whose kind has the fields of `Mark` in every release.
    ///
    /// An unknown field shows a later release only in a block of the right kind. A link to any other is damage.
    #[doc(hidden)]
    pub fn decode_if<T: Serialize + DeserializeOwned, Mark: DeserializeOwned>(&self) -> Result<T, Error> {
        self.decode().or_else(|error| self.peek::<Mark>().and(Err(error)))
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

    /// The blocks that this one names.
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

    /// Gives up the bytes.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// A reference to someone else's bytes, held in a raw block after an optional salt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "(Cid, u64, u8)", into = "(Cid, u64, u8)")]
pub struct Payload {
    cid: Cid,
    size: u64,
    salt: u8,
}

impl Payload {
    /// Makes the block for `content`, and the reference to it.
    ///
    /// A salt keeps an erased payload from being guessed from its CID.
    pub fn new(content: &[u8], salt: Option<[u8; SALT_BYTES]>) -> (Self, Block) {
        let salt = salt.as_ref().map_or(&[][..], |salt| salt);
        let block = Block::new(Codec::Raw, [salt, content].concat());
        (Self { cid: block.cid, size: block.bytes.len() as u64, salt: salt.len() as u8 }, block)
    }

    /// The block's address.
    pub fn cid(&self) -> Cid {
        self.cid
    }

    /// The size of the content, without the salt.
    pub fn content_bytes(&self) -> u64 {
        self.size - u64::from(self.salt)
    }

    /// The content of `block`, once that is checked against this reference.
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
        let salt_fits = [0, SALT_BYTES].contains(&salt.into()) && u64::from(salt) <= size;
        if cid.codec() != Codec::Raw || !salt_fits || size > crate::COUNT_MAX {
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

/// Keys are BLAKE3 digests already, so a fixed mix is enough and needs no entropy.
#[derive(Default)]
struct DigestHasher(u64);

impl Hasher for DigestHasher {
    fn write(&mut self, bytes: &[u8]) {
        for word in bytes.as_chunks().0 {
            self.0 = (self.0 ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Blocks by address. It cannot be iterated, so its order cannot reach a block.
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

    /// Names every absent block at once, which saves the host round trips.
    pub(crate) fn require(&self, cids: impl IntoIterator<Item = Cid>) -> Result<(), Error> {
        let missing: BTreeSet<Cid> = cids.into_iter().filter(|cid| !self.0.contains_key(cid)).gather();
        if missing.is_empty() { Ok(()) } else { Err(Error::Missing(missing.into_iter().collect())) }
    }

    pub(crate) fn salt(&self, payload: &Payload) -> Result<Salt, Error> {
        let block = self.get(payload.cid)?;
        payload.content(block)?;
        Ok(Salt(block.bytes[..payload.salt.into()].try_into().ok()))
    }
}

impl Extend<Block> for Blocks {
    fn extend<I: IntoIterator<Item = Block>>(&mut self, blocks: I) {
        self.0.extend(blocks.into_iter().map(|block| (block.cid, block)));
    }
}

/// The salt of a payload, which passes to whatever the kernel derives from that payload.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Salt(Option<[u8; SALT_BYTES]>);

impl Salt {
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
