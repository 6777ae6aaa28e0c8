//! Reads the keys of an object in another program's settings, and accounts for those that are left over.

use indexmap::IndexMap;
use serde_json::Value;

use super::super::invalid;
use crate::{Error, Result};

/// A key with one of these in its name may turn something off, so ignoring it could run what should not run.
const SWITCH_WORDS: [&str; 8] = ["disable", "enable", "exclude", "include", "allow", "deny", "denied", "block"];

/// The members of an object that have not been read yet. A null counts as absent.
pub(super) struct Keys(IndexMap<String, (String, Value)>);

/// Programs spell one key as `disabledTools`, `disabled_tools` or `disabled-tools`.
fn normalised(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

fn wrong_type(key: &str, expected: &str) -> Error {
    invalid(format!("{key:?} is not {expected}")).with_hint("correct it")
}

/// A string, or the text of a number or a boolean, as people write ports and flags.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Keys {
    pub(super) fn of(object: Value) -> Result<Self> {
        let Value::Object(members) = object else { return Err(invalid("it is not an object")) };
        let mut keys = IndexMap::new();
        for (key, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
            // A second spelling of a key stays under its own, and so is reported as unread.
            let name =
                Some(normalised(&key)).filter(|name| !keys.contains_key(name)).unwrap_or_else(|| format!(" {key}"));
            keys.insert(name, (key, value));
        }
        Ok(Self(keys))
    }

    /// Takes the value of a key.
    pub(super) fn take(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(&normalised(key)).map(|(_, value)| value)
    }

    /// Takes each of these keys, and returns those that had a value other than `false` or an empty list.
    pub(super) fn take_those_in_use<'a>(&mut self, keys: &[&'a str]) -> Vec<&'a str> {
        let is_in_use = |value: Value| value != false && value.as_array().is_none_or(|items| !items.is_empty());
        keys.iter().copied().filter(|key| self.take(key).is_some_and(is_in_use)).collect()
    }

    pub(super) fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.take(key).map(|value| scalar(&value).ok_or_else(|| wrong_type(key, "a string"))).transpose()
    }

    pub(super) fn switch(&mut self, key: &str) -> Result<Option<bool>> {
        let read = |value: Value| match scalar(&value).map(|text| text.to_lowercase()).as_deref() {
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            _ => Err(wrong_type(key, "true or false")),
        };
        self.take(key).map(read).transpose()
    }

    /// Takes a list of strings. One string by itself counts as a list of one.
    pub(super) fn list(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        let items = match self.take(key) {
            None => return Ok(None),
            Some(Value::Array(items)) => items,
            Some(only) => vec![only],
        };
        items.iter().map(scalar).collect::<Option<_>>().map(Some).ok_or_else(|| wrong_type(key, "a list of strings"))
    }

    /// Takes an object of strings. A member that is null is left out.
    pub(super) fn map(&mut self, key: &str) -> Result<Vec<(String, String)>> {
        let Some(value) = self.take(key) else { return Ok(Vec::new()) };
        let members = value.as_object().ok_or_else(|| wrong_type(key, "an object"))?;
        let present = members.iter().filter(|(_, value)| !value.is_null());
        Ok(present.map(|(name, value)| (name.clone(), scalar(value).unwrap_or_else(|| value.to_string()))).collect())
    }

    /// A warning about the keys that were not read. It fails if one of those that `may_be_switch` looks like a switch.
    pub(super) fn into_warning(self, may_be_switch: impl Fn(&str) -> bool) -> Result<Option<String>> {
        let mut unread = Vec::new();
        for (key, _) in self.0.into_values() {
            let name = normalised(&key);
            if may_be_switch(&name) && SWITCH_WORDS.iter().any(|word| name.contains(word)) {
                return Err(invalid(format!("{key:?} is not understood, and may turn something off"))
                    .with_hint(r#"use "disabled", "includeTools" or "excludeTools" in a server's entry"#));
            }
            unread.push(format!("{key:?}"));
        }
        Ok((!unread.is_empty())
            .then(|| format!("these keys are not understood, and have no effect: {}", unread.join(", "))))
    }
}
