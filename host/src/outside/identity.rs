//! Says when two requests, or two calls, are the same.

use std::borrow::Cow;

use regex_lite::{NoExpand, Regex};
use reseal_kernel::{Limit, json::Json};
use reseal_wire::json::{Quoted, canonical};

use crate::{Error, ErrorKind, Result};

/// A hash that two things share exactly if they match.
pub(super) type Identity = blake3::Hash;

/// What stands in for ignored text, in identities and in diffs.
const IGNORED_MARK: &str = "[ignored]";

/// The text that may differ between a sealed request and the same request now, such as a date.
#[derive(Clone, Debug, Default)]
pub struct Ignored(Vec<Regex>);

impl Ignored {
    /// Compiles regular expressions.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|cause| {
                Error::new(ErrorKind::Request, format!("{pattern:?} in `ignore` is no regular expression: {cause}"))
                    .with_hint(r"write one such as \d{4}-\d{2}-\d{2}, with no look-around or back-reference")
            })
        };
        Ok(Self(patterns.iter().map(compile).collect::<Result<_>>()?))
    }

    /// `json` with a mark in place of each ignored text. A pattern is matched within each string, and never across two.
    pub(super) fn mask<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() {
            return json.into();
        }
        // What has no tree, because it is nested too deeply, must match exactly.
        let Ok(mut value) = Json::parse(json, Limit::JsonDepth.ceiling()) else { return json.into() };
        self.mask_strings(&mut value);
        value.to_string().into()
    }

    fn mask_strings(&self, value: &mut Json) {
        match value {
            Json::String(text) => {
                for pattern in &self.0 {
                    *text = pattern.replace_all(text, NoExpand(IGNORED_MARK)).into_owned();
                }
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.mask_strings(item)),
            Json::Object(members) => members.iter_mut().for_each(|(_, member)| self.mask_strings(member)),
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
    }

    /// The identity of one message or field.
    pub(super) fn identity_of_part(&self, json: &str) -> Identity {
        blake3::hash(canonical(&self.mask(json)).as_bytes())
    }
}

/// The identity of a request, from those of its parts. The order of the fields does not count.
pub(super) fn of_request(messages: impl Iterator<Item = Identity>, fields: impl Iterator<Item = Identity>) -> Identity {
    let mut fields: Vec<[u8; blake3::OUT_LEN]> = fields.map(Into::into).collect();
    fields.sort_unstable();
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("request with {} fields\n", fields.len()).as_bytes());
    hasher.update(fields.as_flattened());
    for message in messages {
        hasher.update(message.as_bytes());
    }
    hasher.finalize()
}

/// The identity of a call. Nothing in it is ever ignored, since an approval covers the exact arguments.
pub(super) fn of_call(name: &str, arguments: &str) -> Identity {
    blake3::hash(format!("call {}{}", Quoted(name), canonical(arguments)).as_bytes())
}

/// An identity that nothing matches, for something that was erased.
pub(super) fn of_erased() -> Identity {
    blake3::hash(b"\0erased")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_stays_inside_its_string_and_leaves_numbers_alone() {
        let ignored = Ignored::new(&[r"Today is .*".into(), r"\d+".into()]).unwrap();
        let masked = ignored.mask(r#"{"a": "Today is Monday\nPay", "b": "keep", "c": 5}"#);
        assert_eq!(masked, r#"{"a":"[ignored]\nPay","b":"keep","c":5}"#);
    }

    #[test]
    fn key_order_and_escapes_do_not_count() {
        assert_eq!(of_call("pay", r#"{"a":"é","b":1}"#), of_call("pay", r#"{"b":1,"a":"\u00e9"}"#));
        assert_ne!(of_call("pay", r#"{"a":1}"#), of_call("pay", r#"{"a":"1"}"#));
    }
}
