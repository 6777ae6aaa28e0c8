//! Looks into JSON text without copying it.

use std::fmt;

use reseal_kernel::{COUNT_MAX, json::Span};

/// A place in a document. One that is absent, null or of the wrong type reads as empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Raw<'a>(Option<Span<'a>>);

impl<'a> Raw<'a> {
    /// Reads a whole document. Text that is not JSON is absent.
    pub fn parse(text: &'a str) -> Self {
        Span::whole(text).map(Self::from).unwrap_or_default()
    }

    /// A member of an object.
    #[must_use]
    pub fn get(self, key: &str) -> Self {
        Self(self.0.and_then(|span| span.fields([key])?[0]))
    }

    /// The member of an object whose key comes first in `keys`.
    #[must_use]
    pub fn first_of(self, keys: &[&str]) -> Self {
        let members = self.0.and_then(Span::members).into_iter().flatten().map(|(key, value)| (key, Self::from(value)));
        let ranked = members
            .filter(|(_, value)| value.exists())
            .filter_map(|(key, value)| Some((keys.iter().position(|wanted| *wanted == key)?, value)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, value)| value).unwrap_or_default()
    }

    /// Follows a JSON Pointer.
    #[must_use]
    pub fn pointer(self, pointer: &str) -> Self {
        let mut value = self;
        for token in pointer.split('/').skip(1) {
            let item = token.parse().ok().and_then(|index| value.items().nth(index));
            value = item.unwrap_or_else(|| value.get(&token.replace("~1", "/").replace("~0", "~")));
        }
        value
    }

    /// This value, or `other` if this one is absent.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    /// The value as written.
    pub fn json(self) -> Option<&'a str> {
        self.0.map(Span::text)
    }

    /// The value as the kernel's scanner has it.
    pub fn span(self) -> Option<Span<'a>> {
        self.0
    }

    /// Whether there is a value other than null.
    pub fn exists(self) -> bool {
        self.0.is_some()
    }

    /// Whether the value is an object.
    pub fn is_object(self) -> bool {
        self.json().is_some_and(|text| text.starts_with('{'))
    }

    /// Whether the value is an array.
    pub fn is_list(self) -> bool {
        self.json().is_some_and(|text| text.starts_with('['))
    }

    /// Whether the value is `true`.
    pub fn is_true(self) -> bool {
        self.json() == Some("true")
    }

    /// Whether the value is absent, null or the empty string.
    pub fn is_blank(self) -> bool {
        matches!(self.json(), None | Some("\"\""))
    }

    /// A string's content.
    pub fn string(self) -> Option<String> {
        self.0?.string().map(String::from)
    }

    /// A string's content, or else the empty string.
    pub fn text(self) -> String {
        self.string().unwrap_or_default()
    }

    /// A string's content, or any other value as written.
    pub fn string_or_json(self) -> String {
        self.string().unwrap_or_else(|| self.json().unwrap_or_default().into())
    }

    /// A count, also where a server wrote it as a string or a float.
    pub fn count(self) -> Option<u64> {
        let number: f64 = self.string_or_json().trim().parse().ok()?;
        (number >= 0.0).then(|| (number as u64).min(COUNT_MAX))
    }

    /// The items of an array.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.0.and_then(Span::items).into_iter().flatten().map(Self::from)
    }

    /// The members of an object, in their written order.
    pub fn members(self) -> impl Iterator<Item = (String, Self)> {
        let members = self.0.and_then(Span::members).into_iter().flatten();
        members.map(|(key, value)| (key.into(), value.into()))
    }

    /// The members of an object that are not null.
    pub(crate) fn present_members(self) -> impl Iterator<Item = (String, Self)> {
        self.members().filter(|(_, value)| value.exists())
    }
}

impl<'a> From<Span<'a>> for Raw<'a> {
    fn from(span: Span<'a>) -> Self {
        Self(Some(span).filter(|span| span.text() != "null"))
    }
}

impl fmt::Display for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json().unwrap_or("null"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absent_null_and_mistyped_values_read_as_empty() {
        let document = Raw::parse(r#"{"null": null, "number": 7}"#);
        assert!(!document.get("null").exists());
        assert!(!document.get("absent").get("deeper").exists());
        assert_eq!(document.get("number").text(), "");
        assert_eq!(document.get("number").items().count(), 0);
        assert!(!Raw::parse("{broken").exists());
    }

    #[test]
    fn a_number_keeps_its_digits() {
        let document = Raw::parse(r#"{"id": 12345678901234567890123, "price": 1.50}"#);
        assert_eq!(document.get("id").string_or_json(), "12345678901234567890123");
        assert_eq!(document.get("price").to_string(), "1.50");
    }

    #[test]
    fn a_pointer_follows_indexes_and_escaped_keys() {
        let document = Raw::parse(r#"{"a/b": [{"~": 1}, {"0": 2}]}"#);
        assert_eq!(document.pointer("/a~1b/0/~0").json(), Some("1"));
        assert_eq!(document.pointer("/a~1b/1/0").json(), Some("2"));
        assert!(!document.pointer("/a~1b/2").exists());
    }

    #[test]
    fn a_count_may_be_a_string_or_a_float_but_not_negative() {
        let counts: Vec<_> = Raw::parse(r#"[3, " 4", 5.0, -1, "many", 1e99]"#).items().map(Raw::count).collect();
        assert_eq!(counts, [Some(3), Some(4), Some(5), None, None, Some(COUNT_MAX)]);
    }
}
