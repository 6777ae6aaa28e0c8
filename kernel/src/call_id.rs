//! The two names of a tool call: an id that is unique within its run, and an idempotency key for outside systems.

use alloc::{format, string::String};
use core::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// How many hex digits of the hash make up a key. The format fixes this at 128 bits.
const KEY_DIGITS: usize = 32;

/// The kernel's own number for a call, written `STEP.INDEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    /// The step of the reply that made the call.
    pub step: u64,
    /// The call's position among all the calls of that reply, counting from 0.
    pub index: u32,
}

impl CallId {
    /// The call's idempotency key in the run `run_id`. The key of a child is also the id of the child's run.
    pub fn key(self, run_id: &str) -> String {
        let hash = blake3::hash(format!("reseal 1 call key {self} {run_id}").as_bytes());
        hash.to_hex()[..KEY_DIGITS].into()
    }

    fn parse(text: &str) -> Option<Self> {
        let (step, index) = text.split_once('.')?;
        Some(Self { step: step.parse().ok()?, index: index.parse().ok()? })
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.step, self.index)
    }
}

impl FromStr for CallId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| {
            Error::Event(format!("{text:?} is no call id; one looks like 2.0, and the run's status lists them"))
        })
    }
}

// An id is the text `STEP.INDEX` in JSON, and the list `[step, index]` in a block.
impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.step, self.index).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for CallId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return String::deserialize(deserializer)?.parse().map_err(de::Error::custom);
        }
        Deserialize::deserialize(deserializer).map(|(step, index)| Self { step, index })
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;

    use super::*;
    use crate::codec;

    const ID: CallId = CallId { step: 2, index: 10 };

    #[test]
    fn text_round_trips() {
        assert_eq!(ID.to_string(), "2.10");
        assert_eq!("2.10".parse::<CallId>(), Ok(ID));
        let largest = CallId { step: u64::MAX, index: u32::MAX };
        assert_eq!(largest.to_string().parse::<CallId>(), Ok(largest));
    }

    #[test]
    fn refuses_malformed_text() {
        for text in ["", "2", "2.", ".0", "2.0.1", "-2.0", " 2.0", "a.b", "2.4294967296"] {
            assert!(matches!(text.parse::<CallId>(), Err(Error::Event(_))), "{text}");
        }
    }

    #[test]
    fn is_a_pair_in_a_block() {
        assert_eq!(codec::encode(&ID).unwrap(), [0x82, 2, 10]);
        assert_eq!(codec::decode::<CallId>(&[0x82, 2, 10]), Ok(ID));
    }

    #[test]
    fn a_key_hashes_the_id_and_the_run() {
        let hash = blake3::hash(b"reseal 1 call key 2.10 run").to_hex();
        assert_eq!(ID.key("run").as_str(), &hash.as_str()[..32]);
    }
}
