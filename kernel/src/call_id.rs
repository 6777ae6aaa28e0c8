//! How a call is named: inside its run by an id, and to the world by a key.

use alloc::{format, string::String};
use core::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

const KEY_DIGITS: usize = 32;

/// The kernel's own number for a call, written `STEP.INDEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    /// The step of the reply that made the call.
    pub step: u64,
    /// Its place among all the calls of that reply, from 0.
    pub index: u32,
}

impl CallId {
    /// The call's idempotency key in the run with this id. A child's is the id of its own run.
    pub fn key(self, run_id: &str) -> String {
        blake3::hash(format!("reseal 1 call key {self} {run_id}").as_bytes()).to_hex()[..KEY_DIGITS].into()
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
        let parts = text.split_once('.');
        let id = parts.and_then(|(step, index)| Some(Self { step: step.parse().ok()?, index: index.parse().ok()? }));
        id.ok_or_else(|| {
            Error::Event(format!("{text:?} is no call id; one looks like 2.0, and the run's status lists them"))
        })
    }
}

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
