//! Builds JSON text from pieces that are JSON text already.

use std::fmt::{self, Write};

use indexmap::IndexMap;
use reseal_kernel::json::Quoted;

use super::raw::Raw;

/// An object under construction. Each value is JSON text, and each key stays where it was first set.
#[derive(Clone, Debug, Default)]
pub struct Object(IndexMap<String, String>);

impl Object {
    /// An empty object.
    pub fn new() -> Self {
        Self::default()
    }

    /// A copy of an object without its null members.
    pub(crate) fn without_nulls(object: Raw<'_>) -> Self {
        Self(object.present_members().map(|(key, value)| (key, value.to_string())).collect())
    }

    /// Sets a member to a value that prints as JSON.
    pub fn set(&mut self, key: &str, json: impl fmt::Display) {
        self.0.insert(key.into(), json.to_string());
    }

    /// Sets a member to a value that prints as JSON.
    #[must_use]
    pub fn with(mut self, key: &str, json: impl fmt::Display) -> Self {
        self.set(key, json);
        self
    }

    /// Sets a member to a string.
    #[must_use]
    pub fn with_text(self, key: &str, text: &str) -> Self {
        self.with(key, Quoted(text))
    }

    /// Sets a member of the object at `outer_key`, unless that has it already. The object is made if there is none.
    pub(crate) fn set_default_inside(&mut self, outer_key: &str, key: &str, json: impl fmt::Display) {
        let outer = self.get(outer_key);
        if !outer.get(key).exists() {
            self.set(outer_key, Self::from(outer).with(key, json));
        }
    }

    /// The object without these members.
    #[must_use]
    pub fn without(mut self, keys: &[&str]) -> Self {
        self.retain(|key| !keys.contains(&key));
        self
    }

    /// A member.
    pub fn get(&self, key: &str) -> Raw<'_> {
        self.0.get(key).map(|json| Raw::parse(json)).unwrap_or_default()
    }

    /// Sets every member of an object that is JSON text. Any other value has none.
    pub fn extend(&mut self, other: Raw<'_>) {
        for (key, value) in other.members() {
            self.set(&key, value);
        }
    }

    /// Sets every member of another object under construction.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Removes a member, and returns its JSON text.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.shift_remove(key)
    }

    /// Keeps only the members whose keys pass a test.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Raw<'_>> for Object {
    fn from(raw: Raw<'_>) -> Self {
        Self(raw.members().map(|(key, value)| (key, value.to_string())).collect())
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (key, value)) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            write!(f, "{}:{value}", Quoted(key))?;
        }
        f.write_str("}")
    }
}

/// A JSON array of values that print as JSON.
pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut text = String::from("[");
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        // Writing to a string cannot fail.
        _ = write!(text, "{item}");
    }
    text + "]"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_order_of_keys_and_the_text_of_other_values() {
        let edited = Object::from(Raw::parse(r#"{"z":1.50,"a":"\u00e9","gone":0}"#)).with("z", 2).with_text("n", "\"");
        assert_eq!(edited.without(&["gone"]).to_string(), r#"{"z":2,"a":"\u00e9","n":"\""}"#);
    }
}
