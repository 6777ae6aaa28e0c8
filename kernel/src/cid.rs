//! Content addresses: CIDv1 over BLAKE3-256.
//!
//! A CID has three forms. The binary form is a prefix of four bytes (version, codec, hash function, digest length) and
//! then the digest. The text form, used in JSON, is `b` and then the binary form in lower-case base32. A link, used in
//! blocks, is CBOR's tag 42 on a byte string that holds a zero and then the binary form.

use alloc::string::String;
use core::{fmt, str::FromStr};

use ciborium::tag::Required;
use data_encoding::BASE32_NOPAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const VERSION: u8 = 1;
/// The multihash code of BLAKE3.
const BLAKE3: u8 = 0x1e;
const DIGEST_BYTES: u8 = 32;
/// The bytes before the digest: the version, the codec, the hash function and the digest's length.
const PREFIX_BYTES: usize = 4;
/// The multibase prefix of lower-case base32 without padding.
const BASE32_PREFIX: char = 'b';
/// The multibase prefix of plain bytes, which DAG-CBOR requires at the start of a link.
const LINK_PREFIX: u8 = 0;
/// The CBOR tag that marks a link in DAG-CBOR.
pub(crate) const LINK_TAG: u64 = 42;

/// How a block's bytes are read. The discriminants are the multicodec codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    /// A payload: bytes from outside the kernel, such as an input, a reply or a result.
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
        bytes[..PREFIX_BYTES].copy_from_slice(&[VERSION, self.codec as u8, BLAKE3, DIGEST_BYTES]);
        bytes[PREFIX_BYTES..].copy_from_slice(&self.digest);
        bytes
    }

    /// Reads the binary form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, InvalidCid> {
        let [VERSION, codec, BLAKE3, DIGEST_BYTES, digest @ ..] = bytes else {
            return Err(InvalidCid);
        };
        let known_codecs = [Codec::Raw, Codec::DagCbor];
        let codec = known_codecs.into_iter().find(|known| *known as u8 == *codec).ok_or(InvalidCid)?;
        let digest = digest.try_into().map_err(|_| InvalidCid)?;
        Ok(Self { codec, digest })
    }

    /// Reads the byte string inside a DAG-CBOR link.
    pub(crate) fn from_link(bytes: &[u8]) -> Result<Self, InvalidCid> {
        Self::from_bytes(bytes.strip_prefix(&[LINK_PREFIX]).ok_or(InvalidCid)?)
    }
}

impl fmt::Display for Cid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{BASE32_PREFIX}{}", BASE32_NOPAD.encode(&self.to_bytes()).to_ascii_lowercase())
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
        let digits = text.strip_prefix(BASE32_PREFIX).ok_or(InvalidCid)?.to_ascii_uppercase();
        let bytes = BASE32_NOPAD.decode(digits.as_bytes()).map_err(|_| InvalidCid)?;
        Self::from_bytes(&bytes)
    }
}

/// The byte string inside a link, without its tag.
struct LinkBytes(Cid);

impl Serialize for LinkBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = [LINK_PREFIX; 1 + Cid::BYTES];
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
        let Required(LinkBytes(cid)) = Required::<LinkBytes, LINK_TAG>::deserialize(deserializer)?;
        Ok(cid)
    }
}

#[cfg(test)]
mod tests {
    use alloc::{format, string::ToString};

    use super::*;
    use crate::codec;

    /// The example root in docs/format.md.
    const ROOT: &str = "bafyr4ihffo3evmiabzlnwck5r5swj2ypbkyia4rbj427cgn5ygdxxmxrtm";

    #[test]
    fn text_round_trips() {
        let cid: Cid = ROOT.parse().unwrap();
        assert_eq!(cid.codec(), Codec::DagCbor);
        assert_eq!(cid.to_string(), ROOT);
    }

    #[test]
    fn refuses_malformed_text() {
        for text in ["", "b", &ROOT[1..], &ROOT[..ROOT.len() - 1]] {
            assert_eq!(text.parse::<Cid>(), Err(InvalidCid), "{text}");
        }
        assert_eq!(format!("{ROOT}=").parse::<Cid>(), Err(InvalidCid));
        assert_eq!(ROOT.to_ascii_uppercase().parse::<Cid>(), Err(InvalidCid));
    }

    #[test]
    fn the_binary_form_has_a_fixed_prefix_and_length() {
        let cid = Cid::of(Codec::Raw, b"");
        let bytes = cid.to_bytes();
        assert_eq!(bytes[..PREFIX_BYTES], [0x01, 0x55, 0x1e, 0x20]);
        assert_eq!(Cid::from_bytes(&bytes), Ok(cid));

        for index in 0..PREFIX_BYTES {
            let mut changed = bytes;
            changed[index] += 1;
            assert_eq!(Cid::from_bytes(&changed), Err(InvalidCid), "byte {index}");
        }
        let mut longer = bytes.to_vec();
        longer.push(0);
        assert_eq!(Cid::from_bytes(&longer), Err(InvalidCid));
        assert_eq!(Cid::from_bytes(&bytes[..Cid::BYTES - 1]), Err(InvalidCid));
    }

    #[test]
    fn a_link_is_tagged_and_starts_with_a_zero() {
        let cid = Cid::of(Codec::Raw, b"");
        let bytes = codec::encode(&cid).unwrap();
        assert_eq!(bytes[..5], [0xd8, 0x2a, 0x58, 0x25, 0x00]);
        assert_eq!(codec::decode::<Cid>(&bytes), Ok(cid));
        assert_eq!(Cid::from_link(&cid.to_bytes()), Err(InvalidCid));
    }
}
