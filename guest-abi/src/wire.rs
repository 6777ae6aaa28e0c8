//! The two encodings of a message, and the values whose form differs between them.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::fmt;

use data_encoding::BASE64;
use reseal_kernel::{Block, Cid, Error, codec};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, de::DeserializeOwned, ser};

use crate::{Answer, Request, Response};

/// How a message is encoded. The number is the argument of `reseal_call`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// [Postcard](https://postcard.jamesmunns.com/wire-format).
    Postcard = 0,
    /// UTF-8 JSON.
    Json = 1,
}

impl Format {
    /// The format that has this number in `reseal_call`.
    pub(crate) fn from_number(number: u32) -> Option<Self> {
        [Self::Postcard, Self::Json].into_iter().find(|format| *format as u32 == number)
    }

    /// Encodes a message.
    pub fn encode<T: Serialize>(self, message: &T) -> Result<Vec<u8>, String> {
        match self {
            Self::Postcard => postcard::to_allocvec(message).map_err(|error| error.to_string()),
            Self::Json => serde_json::to_vec(message).map_err(|error| error.to_string()),
        }
    }

    /// Decodes a request.
    pub fn decode_request(self, bytes: &[u8]) -> Result<Request, String> {
        self.decode(bytes, |_| false)
    }

    /// Decodes a response. Fields that a later guest has added to a status or a plan are ignored.
    pub fn decode_response(self, bytes: &[u8]) -> Result<Response, String> {
        self.decode(bytes, |response| matches!(response, Response::Ok(Answer::Status(_) | Answer::Context(_))))
    }

    /// Bytes after a postcard message are an error, unless a later release may have added fields to that message.
    fn decode<T: DeserializeOwned>(self, bytes: &[u8], may_have_more_fields: fn(&T) -> bool) -> Result<T, String> {
        match self {
            Self::Postcard => match postcard::take_from_bytes(bytes) {
                Ok((message, rest)) if rest.is_empty() || may_have_more_fields(&message) => Ok(message),
                Ok(_) => Err("trailing bytes".into()),
                Err(error) => Err(error.to_string()),
            },
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        }
    }
}

/// A byte string. It is base64 text in JSON, and plain bytes in postcard.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&BASE64.encode(&self.0))
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Bytes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("bytes, or base64 text")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Bytes, E> {
                Ok(Bytes(bytes.into()))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Bytes, E> {
                BASE64.decode(text.as_bytes()).map(Bytes).map_err(E::custom)
            }
        }
        if deserializer.is_human_readable() {
            deserializer.deserialize_str(Visitor)
        } else {
            deserializer.deserialize_bytes(Visitor)
        }
    }
}

/// Wraps a value that omits its default fields, which postcard cannot represent.
///
/// In JSON it is the value itself. In postcard it is a byte string that holds the value as DAG-CBOR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Structured<T>(pub T);

impl<T: Serialize> Serialize for Structured<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let bytes = codec::encode(&self.0).map_err(ser::Error::custom)?;
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de, T: Serialize + DeserializeOwned> Deserialize<'de> for Structured<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Self);
        }
        let Bytes(bytes) = Bytes::deserialize(deserializer)?;
        codec::decode(&bytes).map(Self).map_err(de::Error::custom)
    }
}

/// Wraps a value that may gain fields, and may be too large for a structured block.
///
/// In JSON it is the value itself. In postcard it is a byte string that holds the value as JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonText<T>(pub T);

impl<T: Serialize> Serialize for JsonText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let bytes = serde_json::to_vec(&self.0).map_err(ser::Error::custom)?;
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for JsonText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Self);
        }
        let Bytes(bytes) = Bytes::deserialize(deserializer)?;
        serde_json::from_slice(&bytes).map(Self).map_err(de::Error::custom)
    }
}

/// A block that has not yet been checked against its CID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WireBlock {
    /// The address that it claims.
    pub cid: Cid,
    /// Its bytes.
    pub bytes: Bytes,
}

impl From<Block> for WireBlock {
    fn from(block: Block) -> Self {
        Self { cid: block.cid(), bytes: Bytes(block.into_bytes()) }
    }
}

impl TryFrom<WireBlock> for Block {
    type Error = Error;

    fn try_from(block: WireBlock) -> Result<Self, Error> {
        Self::checked(block.cid, block.bytes.0)
    }
}
