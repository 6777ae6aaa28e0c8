//! Names the first field in which a replayed checkpoint differs from the recorded one.

use alloc::{
    format,
    string::{String, ToString},
};
use core::fmt;

use reseal_kernel::{Checkpoint, json::Json};
use serde::{Deserialize, Serialize};

/// How a recorded checkpoint differs from the result of replaying its event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Divergence {
    /// The step.
    pub step: u64,
    /// A dotted path into the checkpoint.
    pub field: String,
    /// What the chain holds there.
    pub recorded: String,
    /// What running the event again gave.
    pub replayed: String,
}

impl Divergence {
    /// Compares two checkpoints as JSON, and descends to the innermost value that differs.
    pub(crate) fn between(recorded: &Checkpoint, replayed: &Checkpoint) -> Self {
        let recorded_json = as_json(recorded);
        let replayed_json = as_json(replayed);
        let mut field = String::new();
        let mut left = &recorded_json;
        let mut right = &replayed_json;
        while let Some((name, inner_left, inner_right)) = first_difference(left, right) {
            if !field.is_empty() {
                field.push('.');
            }
            field.push_str(&name);
            left = inner_left;
            right = inner_right;
        }
        Self { step: replayed.step, field, recorded: left.to_string(), replayed: right.to_string() }
    }

    /// The divergence of a step whose recorded event the kernel refuses.
    pub(crate) fn refused(step: u64, recorded: &Checkpoint, why: impl fmt::Display) -> Self {
        Self {
            step,
            field: "event".into(),
            recorded: recorded.event.kind().into(),
            replayed: format!("refused: {why}"),
        }
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "step {} differs in {}: recorded {}, replayed {}",
            self.step, self.field, self.recorded, self.replayed
        )
    }
}

/// This goes through text, since a second serializer and its kind of value would add 70 KB to the guest.
fn as_json(checkpoint: &Checkpoint) -> Json {
    let text = serde_json::to_string(checkpoint).unwrap_or_default();
    Json::parse(&text, u64::MAX).unwrap_or(Json::Null)
}

/// The first key or index at which two objects, or two arrays of one length, differ, and their values there.
fn first_difference<'a>(left: &'a Json, right: &'a Json) -> Option<(String, &'a Json, &'a Json)> {
    match (left, right) {
        (Json::Object(ours), Json::Object(theirs)) => {
            let keys = ours.iter().chain(theirs).map(|(key, _)| key);
            let key = keys.filter(|key| member(ours, key) != member(theirs, key)).min()?;
            Some((key.clone(), member(ours, key), member(theirs, key)))
        }
        (Json::Array(ours), Json::Array(theirs)) if ours.len() == theirs.len() => {
            let index = (0..ours.len()).find(|index| ours[*index] != theirs[*index])?;
            Some((index.to_string(), &ours[index], &theirs[index]))
        }
        _ => None,
    }
}

/// The value under `key`, or null if there is none.
fn member<'a>(members: &'a [(String, Json)], key: &str) -> &'a Json {
    members.iter().find(|(name, _)| name == key).map_or(&Json::Null, |(_, value)| value)
}
