//! Content addresses: CIDv1 over BLAKE3-256.

use alloc::string::String;
use core::{fmt, str::FromStr};

use ciborium::tag::Required;
use data_encoding::BASE32_NOPAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const VERSION: u8 = 1;
const BLAKE3: u8 = 0x1e;
const DIGEST_BYTES: u8 = 32;
pub(crate) const LINK_TAG: u64 = 42;

/// How a block's bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    /// A payload: someone else's bytes.
    Raw = 0x55,
    /// A structured block.
    DagCbor = 0x71,
}

/// The address of a block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cid {
    codec: Codec,
    digest: [u8; 32],
}

/// Text or bytes that are not a CID of the one kind that Reseal uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a CIDv1 of a raw or DAG-CBOR block under BLAKE3-256")]
pub struct InvalidCid;

impl Cid {
    /// The length of the binary form.
    pub const BYTES: usize = 36;

    /// Hashes `bytes`.
    pub fn of(codec: Codec, bytes: &[u8]) -> Self {
        let digest = *blake3::hash(bytes).as_bytes();
        Self { codec, digest }
    }

    /// How the block is read.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The BLAKE3 hash of the block.
    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    /// The binary form.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..4].copy_from_slice(&[VERSION, self.codec as u8, BLAKE3, DIGEST_BYTES]);
        bytes[4..].copy_from_slice(&self.digest);
        bytes
    }

    /// Reads the binary form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, InvalidCid> {
        let [VERSION, codec, BLAKE3, DIGEST_BYTES, digest @ ..] = bytes else {
            return Err(InvalidCid);
        };
        let codec = [Codec::Raw, Codec::DagCbor].into_iter().find(|known| *known as u8 == *codec);
        Ok(Self { codec: codec.ok_or(InvalidCid)?, digest: digest.try_into().map_err(|_| InvalidCid)? })
    }

    /// Reads the byte string inside a DAG-CBOR link.
    pub(crate) fn from_link(bytes: &[u8]) -> Result<Self, InvalidCid> {
        Self::from_bytes(bytes.strip_prefix(&[0]).ok_or(InvalidCid)?)
    }
}

impl fmt::Display for Cid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b{}", BASE32_NOPAD.encode(&self.to_bytes()).to_ascii_lowercase())
    }
}

impl fmt::Debug for Cid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Cid {
    type Err = InvalidCid;

    fn from_str(text: &str) -> Result<Self, InvalidCid> {
        let digits = text.strip_prefix('b').ok_or(InvalidCid)?.to_ascii_uppercase();
        Self::from_bytes(&BASE32_NOPAD.decode(digits.as_bytes()).map_err(|_| InvalidCid)?)
    }
}

struct LinkBytes(Cid);

impl Serialize for LinkBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = [0; Cid::BYTES + 1];
        bytes[1..].copy_from_slice(&self.0.to_bytes());
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for LinkBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = LinkBytes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a link")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<LinkBytes, E> {
                Cid::from_link(bytes).map(LinkBytes).map_err(E::custom)
            }
        }
        deserializer.deserialize_bytes(Visitor)
    }
}

impl Serialize for Cid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.collect_str(self);
        }
        Required::<_, LINK_TAG>(LinkBytes(*self)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(de::Error::custom);
        }
        Required::<LinkBytes, LINK_TAG>::deserialize(deserializer).map(|link| link.0.0)
    }
}
