//! Translates a message from any of the forms that people have into OpenAI's form.
//!
//! The forms differ in their spelling, and hardly in what they can say. So a message is read as a role and a list of
//! parts, whatever its form, and then written again. No form needs to be named, because their spellings do not clash.
//!
//! | module | reads |
//! |---|---|
//! | `reading` | a message, or an item of the Responses API |
//! | `parts` | one part of its content |
//! | `envelope` | the system prompt and the tools, which stand beside the messages |
//! | `pairing` | which call a result answers, where the form has no ids |

mod envelope;
mod pairing;
mod parts;
mod reading;

pub use envelope::{system_prompt, to_chat_envelope, tools};
pub use pairing::tie_results_to_calls;
use parts::{Call, Part, ToolResult};
use reading::Reading;
use reseal_kernel::Role;

use crate::{
    content,
    json::{self, Object, Quoted, Raw},
    message::{self, MessageView},
};

/// A message in OpenAI's form.
#[derive(Clone, Debug, Default)]
pub struct Translation {
    /// Each as JSON text. A message with several results becomes several.
    pub messages: Vec<String>,
    /// Whether it was in one of OpenAI's forms for Chat Completions already, old or new.
    pub was_chat: bool,
    /// What was not understood. It completes "a message that …". The messages then show that part as its JSON.
    pub fault: Option<String>,
}

/// Translates one message. One that is in today's form of Chat Completions comes back as it is.
pub fn translate(message: Raw<'_>) -> Translation {
    let Reading { role, name, parts, is_chat, has_legacy_form, fault } = Reading::of(message);
    let unknown_part = || parts.iter().find_map(Part::unknown_type).map(|kind| format!("has a part of {kind}"));
    let fault = fault.or_else(unknown_part);
    let messages = match is_chat && !has_legacy_form {
        true => vec![message.to_string()],
        false => write(&role, name.as_deref(), parts),
    };
    Translation { messages, was_chat: is_chat, fault }
}

/// The same as one message, for people to read. Several are joined, under the role and the call of the first.
pub fn for_display(message: &str) -> String {
    let raw = Raw::parse(message);
    if !raw.is_object() {
        return message.into();
    }
    let mut messages = translate(raw).messages;
    if messages.len() == 1 {
        return messages.remove(0);
    }
    let views: Vec<MessageView<'_>> = messages.iter().map(|json| MessageView::parse(json)).collect();
    let text = views.iter().map(|view| view.text()).collect::<Vec<_>>().join("\n");
    let files: Vec<Object> =
        views.iter().flat_map(|view| content::files(view.content())).map(|file| file.to_openai()).collect();
    let first = views.first().map_or(raw, |view| view.raw());
    Object::from(first).with("content", content::with_parts(&text, &files)).to_string()
}

/// Who wrote a message.
pub(crate) fn role_of(message: &str) -> Role {
    MessageView::parse(&for_display(message)).role()
}

/// A message in OpenAI's form that a provider takes. One whose role no provider knows becomes the user's, and says so.
pub fn with_known_role(message: String) -> String {
    let view = MessageView::parse(&message);
    if view.role() != Role::Other || (!view.has_role() && view.calls().next().is_some()) {
        return message;
    }
    let label = if view.has_role() { format!("[{}] ", view.role_name()) } else { String::new() };
    let files: Vec<Object> = content::files(view.content()).map(|file| file.to_openai()).collect();
    let content = content::with_parts(&(label + &view.text()), &files);
    Object::new().with_text("role", "user").with("content", content).to_string()
}

/// The message with plain text parts, if it has text parts of the Responses API, which Chat Completions refuses.
pub fn with_chat_parts(message: &str) -> Option<String> {
    let view = MessageView::parse(message);
    let is_foreign = |part: Raw<'_>| ["input_text", "output_text"].contains(&part.get("type").text().as_str());
    let in_chat_form =
        |part: Raw<'_>| if is_foreign(part) { content::text_part(&part.get("text").text()) } else { part.into() };
    let parts = || json::list(view.content().items().map(in_chat_form));
    view.content().items().any(is_foreign).then(|| Object::from(view.raw()).with("content", parts()).to_string())
}

/// Results come first, since they must follow their calls at once. A reply's come last, since they answer its own calls.
fn write(role: &str, name: Option<&str>, parts: Vec<Part>) -> Vec<String> {
    let mut content = Vec::new();
    let mut thinking = Vec::new();
    let mut calls = Vec::new();
    let mut messages = Vec::new();
    for part in parts {
        match part {
            Part::Thinking(text) => thinking.extend(Some(text).filter(|text| !text.is_empty())),
            Part::Call(Call { id, name, arguments }) => calls.push(message::call(&id, &name, &arguments)),
            Part::Result(result) => messages.push(write_result(result)),
            Part::Text(_) | Part::File(_) | Part::Unknown(_) => content.push(part),
        }
    }
    if content.is_empty() && thinking.is_empty() && calls.is_empty() && !messages.is_empty() {
        return messages;
    }
    let role = if role == "tool" { "user" } else { role };
    let mut message = Object::new().with_text("role", role).with("content", write_content(&content));
    if let Some(name) = name {
        message.set("name", Quoted(name));
    }
    if !thinking.is_empty() {
        message.set("reasoning_content", Quoted(&thinking.join("\n\n")));
    }
    if !calls.is_empty() {
        message = message::with_calls(message, calls);
    }
    messages.insert(if role == "assistant" { 0 } else { messages.len() }, message.to_string());
    messages
}

fn write_result(result: ToolResult) -> String {
    let mut message = Object::new().with_text("role", "tool").with_text("tool_call_id", &result.call_id);
    if let Some(name) = &result.name {
        message.set("name", Quoted(name));
    }
    message.set("content", write_content(&result.content));
    if result.is_error {
        message.set("is_error", true);
    }
    message.to_string()
}

/// A string with each part on a line of its own, or a list of parts if there are files.
fn write_content(parts: &[Part]) -> String {
    if !parts.iter().any(|part| matches!(part, Part::File(_))) {
        return Quoted(&parts::text_of(parts)).to_string();
    }
    json::list(parts.iter().map(|part| match part {
        Part::File(file) => file.clone(),
        _ => content::text_part(&part.text()),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The viewer's tests read the same file, which keeps its translation equal to this one.
    #[test]
    fn each_sample_is_translated_as_it_says() {
        let samples = Raw::parse(include_str!("../../samples/translations.json"));
        assert!(samples.items().count() > 20);
        for sample in samples.items() {
            let translation = translate(sample.get("from"));
            let messages = json::list(&translation.messages);
            let difference = json::first_difference("", sample.get("to"), Raw::parse(&messages));
            assert_eq!(difference, None, "{}", sample.get("form"));
            assert_eq!(translation.fault, sample.get("fault").string(), "{}", sample.get("form"));
        }
    }

    #[test]
    fn a_role_that_no_provider_knows_becomes_the_users() {
        let sent = with_known_role(r#"{"role":"exit","content":"rye = 7"}"#.into());
        assert_eq!(sent, r#"{"role":"user","content":"[exit] rye = 7"}"#);
    }

    #[test]
    fn several_results_are_shown_as_one_message() {
        let both = r#"{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"7"},"Thanks"]}"#;
        assert_eq!(for_display(both), r#"{"role":"tool","tool_call_id":"a","content":"7\nThanks"}"#);
    }
}
