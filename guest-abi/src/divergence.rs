//! Names the first field in which a replayed checkpoint differs from the recorded one.

use alloc::{
    format,
    string::{String, ToString},
};
use core::fmt;

use reseal_kernel::Checkpoint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
        let recorded_json = serde_json::to_value(recorded).unwrap_or_default();
        let replayed_json = serde_json::to_value(replayed).unwrap_or_default();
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

/// The first key or index at which two objects, or two arrays of one length, differ, and their values there.
fn first_difference<'a>(left: &'a Value, right: &'a Value) -> Option<(String, &'a Value, &'a Value)> {
    match (left, right) {
        (Value::Object(ours), Value::Object(theirs)) => {
            // Taking the least key keeps the answer independent of `serde_json`'s `preserve_order` feature.
            let key = ours.keys().chain(theirs.keys()).filter(|key| left[*key] != right[*key]).min()?;
            Some((key.clone(), &left[key], &right[key]))
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            let index = (0..ours.len()).find(|index| ours[*index] != theirs[*index])?;
            Some((index.to_string(), &ours[index], &theirs[index]))
        }
        _ => None,
    }
}
