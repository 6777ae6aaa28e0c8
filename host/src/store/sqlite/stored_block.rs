//! A block as a SQLite store keeps it.
//!
//! Its CID is not kept, since its bytes give it. It is found by a short key, which two blocks may share.

use reseal_guest_abi::Bytes;
use reseal_kernel::{Block, Cid, Codec};
use serde::{Deserialize, Serialize};

/// SQLite keeps a signed integer of 48 bits in six bytes. One of those bits is the sign, and one is the codec.
const KEY_DIGEST_BITS: u32 = 46;
pub(super) const KEY_BITS: u32 = KEY_DIGEST_BITS + 1;

/// The first bits of a block's digest, followed by a bit that is set for a DAG-CBOR block.
pub(super) type Key = i64;
pub(super) const KEY_MAX: Key = (1 << KEY_BITS) - 1;

pub(super) fn key_of(cid: Cid) -> Key {
    let (digest_words, _) = cid.digest().as_chunks();
    let digest_bits = u64::from_be_bytes(digest_words[0]) >> (u64::BITS - KEY_DIGEST_BITS);
    let codec_bit = u64::from(cid.codec() == Codec::DagCbor);
    ((digest_bits << 1) | codec_bit) as Key
}

pub(super) fn codec_of(key: Key) -> Codec {
    if key & 1 == 1 { Codec::DagCbor } else { Codec::Raw }
}

/// What is kept under a key. The log and the packs hold this in postcard, so its fields must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredBlock {
    /// The binary form of its skip's CID, if it has one.
    pub(super) skip: Option<Bytes>,
    pub(super) bytes: Bytes,
}

impl StoredBlock {
    pub(super) fn new(block: &Block, skip: Option<Cid>) -> Self {
        Self { skip: skip.map(|root| Bytes(root.to_bytes().into())), bytes: Bytes(block.bytes().into()) }
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.0.len()
    }

    /// A skip only makes seeking faster, so one that cannot be read counts as none.
    pub(super) fn skip(&self) -> Option<Cid> {
        Cid::from_bytes(&self.skip.as_ref()?.0).ok()
    }

    /// Hashes it. Gives `None` if it no longer has the bytes that gave it its key.
    pub(super) fn into_block(self, key: Key) -> Option<Block> {
        let block = Block::new(codec_of(key), self.bytes.0);
        (key_of(block.cid()) == key).then_some(block)
    }
}
