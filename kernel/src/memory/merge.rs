//! Predicts what a JSON Merge Patch would do, without applying it.
//!
//! A patch can then be refused before it changes anything. These functions read only what the patch touches.

use alloc::{string::ToString, vec::Vec};

use crate::json::{Json, Quoted};

/// Whether merging `patch` would change `old`. `None` is a member that does not exist.
pub(super) fn changes(old: Option<&Json>, patch: &Json) -> bool {
    match (old, patch) {
        (_, Json::Null) => old.is_some(),
        (Some(old @ Json::Object(_)), Json::Object(members)) => {
            members.iter().any(|(key, inner)| changes(old.get(key), inner))
        }
        _ => old != Some(patch),
    }
}

/// The bytes that a member takes besides its value: its key, a colon, and the comma or closing brace that follows.
pub(super) fn member_overhead(key: &str) -> i64 {
    (Quoted(key).to_string().len() + ":,".len()) as i64
}

fn canonical_size(value: &Json) -> i64 {
    value.to_string().len() as i64
}

/// The size of the value that `patch` creates where there is nothing to merge with. Its null members are dropped.
fn created_size(patch: &Json) -> i64 {
    canonical_size(&Json::Null.merge(patch))
}

/// How many bytes of canonical JSON merging `patch` would add to `old`. It is negative if `old` would shrink.
pub(super) fn growth(old: &Json, patch: &Json) -> i64 {
    let (Some(members), Some(touched)) = (old.as_object(), patch.as_object()) else {
        return created_size(patch) - canonical_size(old);
    };
    let mut member_count = members.len();
    let mut bytes = 0;
    for (key, change) in touched {
        match (old.get(key), change) {
            (None, Json::Null) => {}
            (Some(value), Json::Null) => {
                member_count -= 1;
                bytes -= member_overhead(key) + canonical_size(value);
            }
            (None, _) => {
                member_count += 1;
                bytes += member_overhead(key) + created_size(change);
            }
            (Some(value), _) => bytes += growth(value, change),
        }
    }
    // The closing brace is counted with the last member, so an object without members needs one more byte.
    bytes + i64::from(member_count == 0) - i64::from(members.is_empty())
}

/// The keys of the plane `old` that `patch` sets, followed by those that it removes. A null patch removes them all.
pub(super) fn changed_keys<'a>(old: &'a Json, patch: &'a Json) -> Vec<&'a str> {
    if *patch == Json::Null {
        return old.as_object().unwrap_or_default().iter().map(|(key, _)| key.as_str()).collect();
    }
    let mut keys = Vec::new();
    let mut removed = Vec::new();
    for (key, change) in patch.as_object().unwrap_or_default() {
        if !changes(old.get(key), change) {
            continue;
        }
        if *change == Json::Null {
            removed.push(key.as_str());
        } else {
            keys.push(key.as_str());
        }
    }
    keys.extend(removed);
    keys
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::JSON_DEPTH_MAX;

    fn json(text: &str) -> Json {
        Json::parse(text, JSON_DEPTH_MAX).unwrap()
    }

    #[test]
    fn predictions_agree_with_merging() {
        let objects = ["{}", r#"{"a":1}"#, r#"{"a":{},"b":[1]}"#, r#"{"a":{"c":"x"}}"#];
        let removals = [r#"{"a":null}"#, r#"{"a":{"c":null},"b":null}"#];
        for old in objects.map(json) {
            for patch in objects.into_iter().chain(removals).map(json) {
                let merged = old.clone().merge(&patch);
                assert_eq!(growth(&old, &patch), canonical_size(&merged) - canonical_size(&old), "{old} + {patch}");
                assert_eq!(changes(Some(&old), &patch), merged != old, "{old} + {patch}");
            }
        }
    }

    #[test]
    fn set_keys_come_before_removed_ones() {
        let old = json(r#"{"a":1,"b":2,"c":3}"#);
        assert_eq!(changed_keys(&old, &json(r#"{"a":null,"b":2,"c":4,"d":null}"#)), ["c", "a"]);
        assert_eq!(changed_keys(&old, &Json::Null), ["a", "b", "c"]);
    }
}
