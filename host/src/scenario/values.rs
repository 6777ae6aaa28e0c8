//! The JSON values that a scenario captures from prompts and results.

use std::collections::BTreeMap;

use reseal_wire::json::{Quoted, Raw};

/// From each name to its value, as JSON text.
pub(super) type Values = BTreeMap<String, String>;

/// The type of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JsonType {
    Object,
    List,
    String,
    Number,
    /// `true`, `false`, `null`, or an absent value.
    Flag,
}

impl JsonType {
    pub(super) fn of(value: Raw<'_>) -> Self {
        match value.json().and_then(|json| json.bytes().next()) {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::List,
            Some(b'"') => Self::String,
            Some(b'-' | b'0'..=b'9') => Self::Number,
            _ => Self::Flag,
        }
    }

    /// The type of `values`, if they all have the same one.
    pub(super) fn shared_by(values: &[Raw<'_>]) -> Option<Self> {
        let first = Self::of(*values.first()?);
        values.iter().all(|value| Self::of(*value) == first).then_some(first)
    }
}

/// A string's content, or any other value as written. An absent value reads as `null`.
pub(super) fn as_text(value: Raw<'_>) -> String {
    value.string().unwrap_or_else(|| value.to_string())
}

/// A tool's result as JSON. Any result that is not an object or a list becomes a string.
pub(super) fn result_as_json(result: &str) -> String {
    let parsed = Raw::parse(result);
    if parsed.is_object() || parsed.is_list() { parsed.to_string() } else { Quoted(result.trim()).to_string() }
}

pub(super) fn is_empty_container(json: &str) -> bool {
    matches!(json, "[]" | "{}")
}

pub(super) fn all_equal(values: &[String]) -> bool {
    values.windows(2).all(|pair| pair[0] == pair[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_or_a_list_is_read_as_json() {
        assert_eq!(result_as_json(r#"{"a": 1.50}"#), r#"{"a": 1.50}"#);
        assert_eq!(result_as_json(" 12\n"), r#""12""#);
        assert_eq!(result_as_json("[1,"), r#""[1,""#);
    }

    #[test]
    fn an_absent_value_is_null() {
        let absent = Raw::parse("{}").get("a");
        assert_eq!(as_text(absent), "null");
        assert_eq!(JsonType::shared_by(&[absent, Raw::parse("true")]), Some(JsonType::Flag));
        assert_eq!(JsonType::shared_by(&[absent, Raw::parse("-1")]), None);
    }
}
