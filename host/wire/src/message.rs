//! A typed view of a message in OpenAI's form, which is the form that Reseal stores.
//!
//! A view borrows the message's JSON text, and reads only what it is asked for. Whatever is absent or of the wrong
//! type reads as empty, since a conversation that was recorded elsewhere can hold anything.

use std::fmt::Display;

use reseal_kernel::Role;

use crate::json::{self, Object, Raw};

/// One message.
#[derive(Clone, Copy, Debug, Default)]
pub struct MessageView<'a>(Raw<'a>);

impl<'a> MessageView<'a> {
    /// Views JSON text.
    pub fn parse(json: &'a str) -> Self {
        Self(Raw::parse(json))
    }

    /// The whole message, for members that have no method here.
    pub fn raw(self) -> Raw<'a> {
        self.0
    }

    /// The role as written, which is empty if there is none.
    pub fn role_name(self) -> String {
        self.0.get("role").text()
    }

    /// Whether the message names a role. A reply need not.
    pub fn has_role(self) -> bool {
        self.0.get("role").exists()
    }

    /// The role, with its older and newer names taken as one.
    pub fn role(self) -> Role {
        match self.role_name().as_str() {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "tool" | "function" => Role::Tool,
            _ => Role::Other,
        }
    }

    /// Whether it is the result of an entry in some reply's calls. The older role `function` answers no such entry.
    pub fn is_result(self) -> bool {
        self.role_name() == "tool"
    }

    /// The content as written: a string, or a list of parts.
    pub fn content(self) -> Raw<'a> {
        self.0.get("content")
    }

    /// The content as text, with the text parts of a list joined.
    pub fn text(self) -> String {
        text_of_content(self.content())
    }

    /// The model's thinking, under either of the names that servers give it.
    pub fn thinking(self) -> Option<String> {
        let thinking = self.0.get("reasoning_content").or(self.0.get("reasoning"));
        thinking.string().filter(|thinking| !thinking.is_empty())
    }

    /// A reply's calls.
    pub fn calls(self) -> impl Iterator<Item = CallView<'a>> {
        self.0.get("tool_calls").items().map(CallView)
    }

    /// In a result, the id of the call that it answers.
    pub fn answered_call_id(self) -> String {
        self.0.get("tool_call_id").text()
    }

    /// In a result, the name of the tool. In another message, the name of its author.
    pub fn name(self) -> Option<String> {
        self.0.get("name").string()
    }
}

impl<'a> From<Raw<'a>> for MessageView<'a> {
    fn from(message: Raw<'a>) -> Self {
        Self(message)
    }
}

/// One call in a reply.
#[derive(Clone, Copy, Debug)]
pub struct CallView<'a>(Raw<'a>);

impl<'a> CallView<'a> {
    /// The whole call.
    pub fn raw(self) -> Raw<'a> {
        self.0
    }

    /// The id that the model gave it, which may be empty or repeated.
    pub fn id(self) -> String {
        self.0.get("id").text()
    }

    /// The tool's name.
    pub fn name(self) -> String {
        self.0.get("function").get("name").text()
    }

    /// The text of its arguments, whether the model wrote them as a string or as an object.
    pub fn arguments(self) -> String {
        self.0.get("function").get("arguments").string_or_json()
    }

    /// The same call under another id.
    pub fn with_id(self, id: &str) -> Object {
        Object::from(self.0).with_text("id", id)
    }
}

/// One tool that a request offers.
#[derive(Clone, Copy, Debug)]
pub struct ToolView<'a>(Raw<'a>);

impl<'a> ToolView<'a> {
    /// Views JSON text.
    pub fn parse(json: &'a str) -> Self {
        Self(Raw::parse(json))
    }

    /// The tools of a request, or of a conversation's envelope.
    pub fn all_in(request: Raw<'a>) -> impl Iterator<Item = Self> {
        request.get("tools").items().map(Self)
    }

    /// The whole tool.
    pub fn raw(self) -> Raw<'a> {
        self.0
    }

    /// The object with its name, description and parameters.
    pub fn function(self) -> Raw<'a> {
        self.0.get("function")
    }

    /// Its name.
    pub fn name(self) -> String {
        self.function().get("name").text()
    }

    /// The schema of its arguments.
    pub fn parameters(self) -> Raw<'a> {
        self.function().get("parameters")
    }
}

pub(crate) fn text_of_content(content: Raw<'_>) -> String {
    content.string().unwrap_or_else(|| content.items().map(|part| part.get("text").or(part).text()).collect())
}

/// Makes a message that holds only text.
pub fn text(role: &str, content: &str) -> Object {
    Object::new().with_text("role", role).with_text("content", content)
}

/// Makes a call, for [`with_calls`].
pub fn call(id: &str, name: &str, arguments: &str) -> Object {
    let function = Object::new().with_text("name", name).with_text("arguments", arguments);
    Object::new().with_text("id", id).with_text("type", "function").with("function", function)
}

/// Sets the calls of a reply.
pub fn with_calls(message: Object, calls: impl IntoIterator<Item = impl Display>) -> Object {
    message.with("tool_calls", json::list(calls))
}

/// Makes the result of a call.
pub fn result(call_id: &str, tool: &str, content: &str) -> Object {
    Object::new()
        .with_text("role", "tool")
        .with_text("tool_call_id", call_id)
        .with_text("name", tool)
        .with_text("content", content)
}

/// Makes a reply from its parts, and leaves out the thinking and the calls where there are none.
pub(crate) fn reply(content: &str, thinking: &str, calls: &[Object]) -> Object {
    let mut message = text("assistant", content);
    if !thinking.is_empty() {
        message = message.with_text("reasoning_content", thinking);
    }
    if calls.is_empty() { message } else { with_calls(message, calls) }
}

/// The same call, to a tool of another name.
pub(crate) fn renamed(call: Raw<'_>, name: &str) -> Object {
    let function = Object::from(call.get("function")).with_text("name", name);
    Object::from(call).with("function", function)
}

/// A call's arguments as a JSON object, for readers that take nothing else.
pub(crate) fn arguments_object(written: &str) -> String {
    match written.trim() {
        "" => "{}".into(),
        text if Raw::parse(text).is_object() => written.into(),
        _ => Object::new().with_text("unparsed_arguments", written).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_however_its_server_wrote_it() {
        let reply = MessageView::parse(
            r#"{"content": [{"type": "text", "text": "One"}, " two"], "reasoning": "Hm",
                "tool_calls": [{"id": "a", "function": {"name": "pay", "arguments": {"cents": 1.50}}}]}"#,
        );
        assert_eq!((reply.has_role(), reply.role()), (false, Role::Other));
        assert_eq!(reply.text(), "One two");
        assert_eq!(reply.thinking().as_deref(), Some("Hm"));
        let calls: Vec<_> = reply.calls().map(|call| [call.id(), call.name(), call.arguments()]).collect();
        assert_eq!(calls, [["a", "pay", r#"{"cents": 1.50}"#]]);
    }

    #[test]
    fn a_result_names_its_call() {
        let json = result("a", "pay", "receipt").to_string();
        let view = MessageView::parse(&json);
        assert!(view.is_result());
        assert_eq!([view.answered_call_id(), view.name().unwrap(), view.text()], ["a", "pay", "receipt"]);
    }

    #[test]
    fn arguments_that_are_no_object_are_wrapped_and_not_lost() {
        assert_eq!(arguments_object(" "), "{}");
        assert_eq!(arguments_object(r#"{"a": 1}"#), r#"{"a": 1}"#);
        assert_eq!(arguments_object("[1"), r#"{"unparsed_arguments":"[1"}"#);
    }
}
