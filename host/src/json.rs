//! Reads and edits foreign JSON as text, so that its key order and its digits survive.

use std::fmt::{self, Write};

pub(crate) use reseal_kernel::json::{Quoted, Span, minify};

/// A place in a document. One that is absent, null or of the wrong type reads as empty.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Raw<'a>(Option<Span<'a>>);

impl<'a> Raw<'a> {
    /// Text that is not JSON is absent.
    pub(crate) fn parse(text: &'a str) -> Self {
        Span::whole(text).map(Self::from).unwrap_or_default()
    }

    pub(crate) fn get(self, key: &str) -> Self {
        Self(self.0.and_then(|span| span.fields([key])?[0]))
    }

    /// Follows a JSON Pointer.
    pub(crate) fn pointer(self, pointer: &str) -> Self {
        pointer.split('/').skip(1).fold(self, |value, token| {
            let item = token.parse().ok().and_then(|index| value.items().nth(index));
            item.unwrap_or_else(|| value.get(&token.replace("~1", "/").replace("~0", "~")))
        })
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    /// The value as written.
    pub(crate) fn json(self) -> Option<&'a str> {
        self.0.map(Span::text)
    }

    pub(crate) fn span(self) -> Option<Span<'a>> {
        self.0
    }

    pub(crate) fn exists(self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn is_object(self) -> bool {
        self.json().is_some_and(|text| text.starts_with('{'))
    }

    pub(crate) fn is_list(self) -> bool {
        self.json().is_some_and(|text| text.starts_with('['))
    }

    pub(crate) fn string(self) -> Option<String> {
        self.0?.string().map(String::from)
    }

    pub(crate) fn text(self) -> String {
        self.string().unwrap_or_default()
    }

    /// A string's content, or any other value as written.
    pub(crate) fn string_or_json(self) -> String {
        self.string().unwrap_or_else(|| self.json().unwrap_or_default().into())
    }

    /// A message's content as text, with the text parts of a list joined.
    pub(crate) fn content_text(self) -> String {
        self.string().unwrap_or_else(|| self.items().map(|part| part.get("text").or(part).text()).collect())
    }

    /// A count, also where a server wrote it as a string or a float.
    pub(crate) fn count(self) -> Option<u64> {
        let number: f64 = self.string_or_json().trim().parse().ok()?;
        (number >= 0.0).then(|| (number as u64).min(reseal_kernel::COUNT_MAX))
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        self.0.and_then(Span::items).into_iter().flatten().map(Self::from)
    }

    pub(crate) fn members(self) -> impl Iterator<Item = (String, Self)> {
        self.0.and_then(Span::members).into_iter().flatten().map(|(key, value)| (key.into(), value.into()))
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

/// An object under construction. Each value is JSON text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object(indexmap::IndexMap<String, String>);

impl Object {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn set(&mut self, key: &str, json: impl fmt::Display) {
        self.0.insert(key.into(), json.to_string());
    }

    #[must_use]
    pub(crate) fn with(mut self, key: &str, json: impl fmt::Display) -> Self {
        self.set(key, json);
        self
    }

    #[must_use]
    pub(crate) fn with_text(self, key: &str, text: &str) -> Self {
        self.with(key, Quoted(text))
    }

    pub(crate) fn get(&self, key: &str) -> Raw<'_> {
        self.0.get(key).map(|json| Raw::parse(json)).unwrap_or_default()
    }

    /// Sets every member of `other`.
    pub(crate) fn extend(&mut self, other: Raw<'_>) {
        other.members().for_each(|(key, value)| self.set(&key, value));
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<String> {
        self.0.shift_remove(key)
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    pub(crate) fn is_empty(&self) -> bool {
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
        for (at, (key, value)) in self.0.iter().enumerate() {
            write!(f, "{}{}:{value}", if at > 0 { "," } else { "" }, Quoted(key))?;
        }
        f.write_str("}")
    }
}

/// A JSON array of values that print as JSON.
pub(crate) fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut text = String::from("[");
    for (at, item) in items.into_iter().enumerate() {
        _ = write!(text, "{}{item}", if at > 0 { "," } else { "" });
    }
    text + "]"
}

/// A message in OpenAI's form.
pub(crate) fn message(role: &str, content: &str) -> Object {
    Object::new().with_text("role", role).with_text("content", content)
}

/// A tool call in OpenAI's form.
pub(crate) fn tool_call(id: &str, name: &str, arguments: &str) -> Object {
    let function = Object::new().with_text("name", name).with_text("arguments", arguments);
    Object::new().with_text("id", id).with_text("type", "function").with("function", function)
}

/// A call's arguments as a JSON object, for readers that take nothing else.
pub(crate) fn arguments_object(written: &str) -> String {
    match written.trim() {
        "" => "{}".into(),
        text if Raw::parse(text).is_object() => written.into(),
        _ => Object::new().with_text("unparsed_arguments", written).to_string(),
    }
}
