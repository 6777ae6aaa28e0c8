//! The one form of a reply that the kernel reads: an assistant message in OpenAI's form.

use alloc::{format, string::String, vec::Vec};

use crate::{Error, json::Span};

/// What the rules read in a reply. Its other keys are kept, and ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// Its text, with the text parts of a list joined.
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
    /// Reads an assistant message. A fault in a call is left for the rules to correct.
    pub fn parse(message: &str) -> Result<Self, Error> {
        let refuse =
            |why: &str| Error::Event(format!("a reply must be an assistant message in OpenAI's form, but {why}"));
        let whole = Span::whole(message).map_err(|fault| refuse(&format!("it is {fault}")))?;
        let [role, content, calls] =
            whole.fields(["role", "content", "tool_calls"]).ok_or_else(|| refuse("it is not an object"))?;
        if role.is_some_and(|role| role.string().as_deref() != Some("assistant")) {
            return Err(refuse("its role is not \"assistant\""));
        }
        let text = content
            .map_or(Some(String::new()), text_of)
            .ok_or_else(|| refuse("its content is not text, a list or null"))?;
        let calls =
            calls.map(|calls| calls.items().ok_or_else(|| refuse("its tool_calls is not a list"))).transpose()?;
        Ok(Self { text, calls: calls.into_iter().flatten().map(call_of).collect() })
    }
}

fn string_of(span: Option<Span<'_>>) -> String {
    span.and_then(Span::string).unwrap_or_default().into_owned()
}

fn text_of(content: Span<'_>) -> Option<String> {
    let part_text = |part: Span<'_>| string_of(part.fields(["text"]).map_or(Some(part), |[text]| text));
    content.string().map(String::from).or_else(|| Some(content.items()?.map(part_text).collect()))
}

fn call_of(call: Span<'_>) -> ReplyCall {
    let [id, function] = call.fields(["id", "function"]).unwrap_or_default();
    let [name, arguments] = function.and_then(|function| function.fields(["name", "arguments"])).unwrap_or_default();
    let arguments = arguments.map(|given| given.string().unwrap_or(given.text.into())).unwrap_or_default();
    let arguments = if arguments.trim_ascii().is_empty() { "{}".into() } else { arguments.into_owned() };
    ReplyCall { id: string_of(id), name: string_of(name), arguments }
}
