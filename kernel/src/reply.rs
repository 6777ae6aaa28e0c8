//! Reads a model's reply. The kernel knows only one format: an assistant message in OpenAI's form.

use alloc::{format, string::String, vec::Vec};

use crate::{Error, json::Span};

/// The parts of a reply that the rules read. Any other keys stay in its payload and are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// Its text. If the content is a list of parts, this is their text joined together.
    pub text: String,
    /// Its calls, in order.
    pub calls: Vec<ReplyCall>,
}

/// A call as the model wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplyCall {
    /// The provider's id, which may be empty or repeated.
    pub id: String,
    /// The tool's name, which may be empty.
    pub name: String,
    /// The arguments as written. Absent or blank ones are `{}`.
    pub arguments: String,
}

impl Reply {
    /// Reads an assistant message. A malformed call is not an error here, because the rules correct the model for it.
    pub fn parse(message: &str) -> Result<Self, Error> {
        let refuse =
            |why: &str| Error::Event(format!("a reply must be an assistant message in OpenAI's form, but {why}"));
        let whole = Span::whole(message).map_err(|fault| refuse(&format!("it is {fault}")))?;
        let [role, content, calls] =
            whole.fields(["role", "content", "tool_calls"]).ok_or_else(|| refuse("it is not an object"))?;
        if role.is_some_and(|role| role.string().as_deref() != Some("assistant")) {
            return Err(refuse("its role is not \"assistant\""));
        }
        let text = match content {
            Some(content) => text_of(content).ok_or_else(|| refuse("its content is not text, a list or null"))?,
            None => String::new(),
        };
        let calls = match calls {
            Some(calls) => calls.items().ok_or_else(|| refuse("its tool_calls is not a list"))?.map(call_of).collect(),
            None => Vec::new(),
        };
        Ok(Self { text, calls })
    }
}

/// The content of a JSON string. Anything else, or nothing, counts as empty.
fn string_or_empty(span: Option<Span<'_>>) -> String {
    span.and_then(Span::string).unwrap_or_default().into_owned()
}

/// The text of a message's content, if that is a string or a list of parts.
fn text_of(content: Span<'_>) -> Option<String> {
    match content.string() {
        Some(text) => Some(text.into_owned()),
        None => Some(content.items()?.map(text_of_part).collect()),
    }
}

/// A part is either an object, which may have a `text`, or a bare string.
fn text_of_part(part: Span<'_>) -> String {
    match part.fields(["text"]) {
        Some([text]) => string_or_empty(text),
        None => string_or_empty(Some(part)),
    }
}

fn call_of(call: Span<'_>) -> ReplyCall {
    let [id, function] = call.fields(["id", "function"]).unwrap_or_default();
    let [name, arguments] = function.and_then(|function| function.fields(["name", "arguments"])).unwrap_or_default();
    ReplyCall { id: string_or_empty(id), name: string_or_empty(name), arguments: arguments_of(arguments) }
}

/// Arguments are normally a string that holds JSON. Any other value is taken as the JSON itself.
fn arguments_of(arguments: Option<Span<'_>>) -> String {
    let text = arguments.map(|given| given.string().unwrap_or(given.text().into())).unwrap_or_default();
    if text.trim_ascii().is_empty() { "{}".into() } else { text.into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_the_text_of_parts() {
        let reply = Reply::parse(r#"{"content":[{"text":"a"},{"type":"image"},"b",7]}"#).unwrap();
        assert_eq!(reply.text, "ab");
        assert_eq!(Reply::parse(r#"{"content":null,"tool_calls":null}"#), Ok(Reply::default()));
    }

    #[test]
    fn keeps_arguments_as_written_even_if_they_are_broken() {
        let message = r#"{"tool_calls":[
            {"function":{"arguments":"{broken"}},
            {"function":{"arguments":{"a": 1.0}}},
            {"function":{"arguments":" "}},
            7
        ]}"#;
        let reply = Reply::parse(message).unwrap();
        let arguments: Vec<&str> = reply.calls.iter().map(|call| call.arguments.as_str()).collect();
        assert_eq!(arguments, ["{broken", r#"{"a": 1.0}"#, "{}", "{}"]);
    }

    #[test]
    fn refuses_what_is_not_an_assistant_message() {
        for message in ["{", "[]", r#"{"role":"user"}"#, r#"{"content":7}"#, r#"{"tool_calls":{}}"#] {
            assert!(matches!(Reply::parse(message), Err(Error::Event(_))), "{message}");
        }
    }
}
