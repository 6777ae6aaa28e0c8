//! JSON as the rules read it. Numbers keep their digits, and a repeated key is an error.
//!
//! There are two ways to read text. A [`Span`] checks the grammar and gives access to parts of the text as they were
//! written. [`Json::parse`] builds a tree, with a limit on its depth.
//!
//! What is accepted here is frozen with the rules version, so it does not depend on any JSON library.

mod number;
mod parse;
mod scan;

use alloc::{string::String, vec::Vec};
use core::fmt::{self, Write};

pub(crate) use number::{Decimal, Divisor};
pub use scan::{Fault, Span, minify};

/// A JSON value. It prints in canonical form: no spaces, keys sorted, numbers as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number, as written.
    Number(String),
    /// A string.
    String(String),
    /// An array.
    Array(Vec<Json>),
    /// An object, whose keys must be sorted and unique.
    Object(Vec<(String, Json)>),
}

impl Json {
    /// Applies a JSON Merge Patch (RFC 7396).
    #[must_use]
    pub fn merge(self, patch: &Self) -> Self {
        let Self::Object(changes) = patch else { return patch.clone() };
        let old_members = match self {
            Self::Object(members) => members,
            _ => Vec::new(),
        };
        let mut merged = Vec::with_capacity(old_members.len() + changes.len());
        // Both lists are sorted by key, so one pass over each gives a sorted result.
        let mut old_members = old_members.into_iter().peekable();
        for (key, change) in changes {
            while let Some(unchanged) = old_members.next_if(|(name, _)| name < key) {
                merged.push(unchanged);
            }
            let old_value = match old_members.next_if(|(name, _)| name == key) {
                Some((_, value)) => value,
                None => Self::Null,
            };
            // A null in the patch removes the member.
            if *change != Self::Null {
                merged.push((key.clone(), old_value.merge(change)));
            }
        }
        merged.extend(old_members);
        Self::Object(merged)
    }

    /// The member named `key`, if this is an object that has one.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let members = self.as_object()?;
        let index = members.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok()?;
        Some(&members[index].1)
    }

    pub(crate) fn as_object(&self) -> Option<&[(String, Self)]> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    pub(crate) fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The value, if it is a non-negative integer. One that does not fit 64 bits saturates.
    pub(crate) fn as_count(&self) -> Option<u64> {
        self.as_decimal()?.to_count()
    }

    pub(crate) fn as_decimal(&self) -> Option<Decimal> {
        if let Self::Number(text) = self { Some(Decimal::parse(text)) } else { None }
    }

    /// A string that two values share exactly when they are equal. `1.0` and `1` have the same identity.
    pub(crate) fn identity(&self) -> String {
        alloc::format!("{self:#}")
    }
}

/// The alternate form, `{:#}`, normalizes numbers, so that equal values print the same text.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(text) if f.alternate() => Decimal::parse(text).fmt(f),
            Self::Number(text) => f.write_str(text),
            Self::String(text) => Quoted(text).fmt(f),
            Self::Array(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        f.write_char(',')?;
                    }
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (index, (key, value)) in members.iter().enumerate() {
                    if index > 0 {
                        f.write_char(',')?;
                    }
                    write!(f, "{}:", Quoted(key))?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

/// Prints text as a JSON string.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        let mut rest = self.0;
        while let Some(at) = rest.bytes().position(scan::needs_escape) {
            f.write_str(&rest[..at])?;
            match rest.as_bytes()[at] {
                b'"' => f.write_str("\\\""),
                b'\\' => f.write_str("\\\\"),
                b'\n' => f.write_str("\\n"),
                b'\r' => f.write_str("\\r"),
                b'\t' => f.write_str("\\t"),
                control => write!(f, "\\u{control:04x}"),
            }?;
            rest = &rest[at + 1..];
        }
        f.write_str(rest)?;
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;

    use super::*;

    fn parse(text: &str) -> Json {
        Json::parse(text, 8).unwrap()
    }

    #[test]
    fn merges_patches() {
        let merge = |target: &str, patch: &str| parse(target).merge(&parse(patch)).to_string();
        assert_eq!(merge(r#"{"a":1,"c":3,"e":5}"#, r#"{"b":2,"c":null}"#), r#"{"a":1,"b":2,"e":5}"#);
        assert_eq!(merge(r#"{"a":{"x":1}}"#, r#"{"a":{"y":2}}"#), r#"{"a":{"x":1,"y":2}}"#);
        assert_eq!(merge("[1]", r#"{"a":{"b":null}}"#), r#"{"a":{}}"#);
        assert_eq!(merge(r#"{"a":1}"#, "[null]"), "[null]");
    }

    #[test]
    fn equal_values_have_the_same_identity() {
        assert_eq!(parse(r#"{"b":[1.0],"a":0}"#).identity(), parse(r#"{"a":-0,"b":[10e-1]}"#).identity());
        assert_ne!(parse("1").identity(), parse("10").identity());
    }

    #[test]
    fn quoting_escapes_only_what_it_must() {
        assert_eq!(Quoted("\"\\\n\u{8}\u{1f} /é").to_string(), r#""\"\\\n\u0008\u001f /é""#);
    }
}
