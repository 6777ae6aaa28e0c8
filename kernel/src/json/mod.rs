//! JSON as the rules read it: numbers keep their digits and a repeated key is a fault.
//!
//! The verdicts here are frozen with the rules version, so they rest on no JSON library.

mod number;
mod parse;
mod scan;

use alloc::{string::String, vec::Vec};
use core::fmt::{self, Write};

pub(crate) use number::Decimal;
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
        let mut old = if let Self::Object(members) = self { members } else { Vec::new() }.into_iter().peekable();
        let mut merged = Vec::with_capacity(old.len() + changes.len());
        for (key, change) in changes {
            merged.extend(core::iter::from_fn(|| old.next_if(|(name, _)| name < key)));
            let value = old.next_if(|(name, _)| name == key).map_or(Self::Null, |(_, value)| value);
            merged.extend((*change != Self::Null).then(|| (key.clone(), value.merge(change))));
        }
        merged.extend(old);
        Self::Object(merged)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let members = self.as_object()?;
        let at = members.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok()?;
        Some(&members[at].1)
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

    pub(crate) fn as_count(&self) -> Option<u64> {
        self.as_decimal()?.to_count()
    }

    pub(crate) fn as_decimal(&self) -> Option<Decimal> {
        if let Self::Number(text) = self { Some(Decimal::parse(text)) } else { None }
    }

    /// Text that is equal exactly when the values are, so `1.0` and `1` give the same.
    pub(crate) fn identity(&self) -> String {
        alloc::format!("{self:#}")
    }
}

/// The alternate form, `{:#}`, writes equal numbers alike.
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
                for (at, item) in items.iter().enumerate() {
                    f.write_str(if at > 0 { "," } else { "" })?;
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (at, (key, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:", if at > 0 { "," } else { "" }, Quoted(key))?;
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
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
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
