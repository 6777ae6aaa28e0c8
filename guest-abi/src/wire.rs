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

    /// Decodes a response. Fields that a later guest has added to a status or a plan are passed over.
    pub fn decode_response(self, bytes: &[u8]) -> Result<Response, String> {
        self.decode(bytes, |response| matches!(response, Response::Ok(Answer::Status(_) | Answer::Context(_))))
    }

    fn decode<T: DeserializeOwned>(self, bytes: &[u8], may_go_on: fn(&T) -> bool) -> Result<T, String> {
        match self {
            Self::Postcard => match postcard::take_from_bytes(bytes) {
                Ok((message, rest)) if rest.is_empty() || may_go_on(&message) => Ok(message),
                Ok(_) => Err("trailing bytes".into()),
                Err(error) => Err(error.to_string()),
            },
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        }
    }
}

/// Bytes: base64 in JSON, and themselves in postcard.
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

/// A value that leaves fields out, which postcard cannot: plain in JSON, DAG-CBOR bytes in postcard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Structured<T>(pub T);

impl<T: Serialize> Serialize for Structured<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.serialize_bytes(&codec::encode(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de, T: Serialize + DeserializeOwned> Deserialize<'de> for Structured<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Self);
        }
        codec::decode(&Bytes::deserialize(deserializer)?.0).map(Self).map_err(de::Error::custom)
    }
}

/// A value that may gain fields, and may be larger than a block: plain in JSON, JSON text in postcard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonText<T>(pub T);

impl<T: Serialize> Serialize for JsonText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.serialize_bytes(&serde_json::to_vec(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for JsonText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return T::deserialize(deserializer).map(Self);
        }
        serde_json::from_slice(&Bytes::deserialize(deserializer)?.0).map(Self).map_err(de::Error::custom)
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
