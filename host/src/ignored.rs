//! What may differ between two requests that count as the same, such as a date in a prompt.

use std::borrow::Cow;

use regex_lite::{NoExpand, Regex};
use reseal_kernel::{Limit, json::Json};

use crate::{Error, ErrorKind, Result, relocation::Relocation};

/// What stands in for ignored text, in identities and in diffs.
const IGNORED_MARK: &str = "[ignored]";

/// Texts and fields that do not count when two JSON values are compared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignored {
    texts: Vec<Regex>,
    /// Each is the keys that lead to a member, from any object.
    fields: Vec<Vec<String>>,
    folders: Relocation,
}

impl Ignored {
    /// Compiles regular expressions.
    pub(crate) fn new(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|cause| {
                Error::new(
                    ErrorKind::Request,
                    format!("{pattern:?}, a text to ignore, is no regular expression: {cause}"),
                )
                .with_hint(r"write one such as \d{4}-\d{2}-\d{2}, with no look-around or back-reference")
            })
        };
        Ok(Self { texts: patterns.iter().map(compile).collect::<Result<_>>()?, ..Self::default() })
    }

    /// Also ignores the members that have these names, at any depth. A name such as `thinking.display` is a path.
    #[must_use]
    pub(crate) fn with_fields(self, names: &[String]) -> Self {
        let paths = names.iter().flat_map(|name| [vec![name.clone()], name.split('.').map(String::from).collect()]);
        Self { fields: paths.collect(), ..self }
    }

    /// Also takes the old and the new path of each of these folders to be the same.
    #[must_use]
    pub(crate) fn with_moved_folders(self, moves: &[(&str, &str)]) -> Self {
        Self { folders: Relocation::to_marks(moves), ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.fields.is_empty() && self.folders.is_empty()
    }

    /// `json` without the ignored fields, and with a mark in place of each ignored text. A pattern is matched within
    /// each string, and never across two.
    pub(crate) fn mask<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.is_empty() {
            return json.into();
        }
        // What has no tree, because it is nested too deeply, must match exactly.
        let Ok(mut value) = Json::parse(json, Limit::JsonDepth.ceiling()) else { return json.into() };
        self.mask_value(&mut value, &mut Vec::new());
        self.folders.applied_to(value.to_string()).into()
    }

    /// `path` has the keys that lead to the value.
    fn mask_value(&self, value: &mut Json, path: &mut Vec<String>) {
        match value {
            Json::String(text) => {
                for pattern in &self.texts {
                    if let Cow::Owned(masked) = pattern.replace_all(text, NoExpand(IGNORED_MARK)) {
                        *text = masked;
                    }
                }
            }
            Json::Array(items) => {
                items.iter_mut().for_each(|item| self.mask_value(item, path));
                items.retain(|item| !is_wholly_ignored_part(item));
            }
            Json::Object(members) => members.retain_mut(|(key, member)| {
                path.push(key.clone());
                let is_kept = !self.fields.iter().any(|field| path.ends_with(field));
                self.mask_value(member, path);
                path.pop();
                is_kept
            }),
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
    }
}

/// A part of a message that has nothing but ignored text may be absent from the other message.
fn is_wholly_ignored_part(part: &Json) -> bool {
    let Json::Object(members) = part else { return false };
    members
        .iter()
        .any(|(key, value)| key == "text" && matches!(value, Json::String(text) if text.trim() == IGNORED_MARK))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_stays_inside_its_string_and_leaves_numbers_alone() {
        let ignored = Ignored::new(&[r"Today is .*".into(), r"\d+".into()]).unwrap();
        let masked = ignored.mask(r#"{"a": "Today is Monday\nPay", "b": [{"text": "5"}, "keep"], "c": 5}"#);
        assert_eq!(masked, r#"{"a":"[ignored]\nPay","b":["keep"],"c":5}"#);
    }

    #[test]
    fn a_field_is_named_alone_or_by_the_end_of_its_path() {
        let ignored = Ignored::default().with_fields(&["seed".into(), "a.id".into()]);
        let masked = ignored.mask(r#"{"seed":1,"id":2,"x":{"a":[{"id":3,"seed":4,"n":5}]}}"#);
        assert_eq!(masked, r#"{"id":2,"x":{"a":[{"n":5}]}}"#);
    }
}
