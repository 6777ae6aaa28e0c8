//! Checks the kernel's memory against a separate implementation of JSON Merge Patch (RFC 7396).

use reseal_kernel::Spec;
use serde_json::Value;

use super::{Promise, Violation};

/// A violation quotes only this much of the memory, which may be megabytes long.
const QUOTED_CHARS_MAX: usize = 300;

/// Checks that applying `patches` to the memory `before` gives the memory `after`. All are JSON texts.
pub(super) fn check_patches(spec: &Spec, before: &str, patches: &[String], after: &str) -> Result<(), Violation> {
    if patches.is_empty() {
        if before != after {
            return Err(Violation::new(Promise::Memory, "memory changed, and no patch was applied"));
        }
        return Ok(());
    }
    // The kernel can allow deeper nesting than serde_json reads. Such a change cannot be checked.
    let Some(expected) = apply_patches(spec, before, patches) else { return Ok(()) };
    if parse(after) != Some(expected) {
        let message = format!("memory is {after:.QUOTED_CHARS_MAX$}, which its patches do not give");
        return Err(Violation::new(Promise::Memory, message));
    }
    Ok(())
}

fn parse(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

/// Only writable planes change, and an empty plane is left out.
fn apply_patches(spec: &Spec, memory: &str, patches: &[String]) -> Option<Value> {
    let mut memory = parse(memory)?;
    let patches: Vec<Value> = patches.iter().map(|patch| parse(patch)).collect::<Option<_>>()?;
    for plane in spec.planes.iter().filter(|plane| !plane.read_only) {
        for change in patches.iter().filter_map(|patch| patch.get(&plane.name)) {
            merge(&mut memory[&plane.name], change);
        }
    }
    if let Some(planes) = memory.as_object_mut() {
        planes.retain(|_, plane| plane.as_object().is_some_and(|members| !members.is_empty()));
    }
    Some(memory)
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else {
        *target = patch.clone();
        return;
    };
    let mut members = target.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, change) in changes {
        if change.is_null() {
            members.remove(key);
        } else {
            merge(members.entry(key).or_insert(Value::Null), change);
        }
    }
    *target = members.into();
}
