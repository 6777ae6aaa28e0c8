//! Encodes a request. Messages are stored in this form, so most are sent as they were recorded.

use std::sync::Arc;

use crate::{
    json::{self, Object, Quoted},
    message::{self, MessageView},
    names::wire_name,
    prompt::{Prompt, RecordedMessage, sent_calls},
};

/// The members that every server takes. One provider's extras make another refuse the request.
const PORTABLE_KEYS: [&str; 5] = ["role", "content", "name", "tool_calls", "tool_call_id"];
/// What Google documents for a call that no Gemini model signed.
const UNSIGNED_GEMINI_CALL: &str = r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

pub(super) fn encode(prompt: &Prompt<'_>) -> Object {
    let model: Arc<str> = prompt.model.to_lowercase().into();
    let messages = prompt
        .messages
        .iter()
        .map(|message| message.translated(model.clone(), || encode_message(message, &model).to_string()));

    let mut body = Object::new().with_text("model", prompt.model).with("messages", json::list(messages));
    if !prompt.tools.is_empty() {
        body.set("tools", json::list(prompt.tools));
    }
    body.set("stream", prompt.stream);
    if prompt.stream {
        body.set("stream_options", r#"{"include_usage":true}"#);
    }
    body.extend(prompt.parameters);

    if prompt.tools.is_empty() {
        // Servers refuse these without tools.
        return body.without(&["tool_choice", "parallel_tool_calls"]);
    }
    if prompt.forbids_calls {
        body.set("tool_choice", r#""none""#);
    }
    body
}

/// `model` is in lower case.
fn encode_message(recorded: &RecordedMessage<'_>, model: &str) -> Object {
    let message = recorded.view();
    let as_written = recorded.original_in("openai");
    let is_from_another_format = recorded.original.is_some() && !as_written.exists();
    let drops_extras = recorded.is_stale || is_from_another_format;

    let mut sent = Object::from(as_written.or(message.raw()));
    if drops_extras {
        sent.retain(|key| PORTABLE_KEYS.contains(&key));
    }
    if message.is_result()
        && let Some(name) = message.name()
    {
        sent.set("name", Quoted(&wire_name(&name)));
    }
    if message.role_name() != "assistant" {
        return sent;
    }

    let calls = encode_calls(message, drops_extras, model);
    if calls.is_empty() {
        // Servers refuse an empty list of calls, and a reply with neither calls nor content.
        sent.remove("tool_calls");
        if !sent.get("content").exists() {
            sent.set("content", Quoted(""));
        }
        return sent;
    }
    sent.set("tool_calls", json::list(calls));
    // DeepSeek refuses a call that comes back without this member, even one that never had it.
    if model.contains("deepseek") && !sent.get("reasoning_content").exists() {
        sent.set("reasoning_content", Quoted(""));
    }
    sent
}

fn encode_calls(message: MessageView<'_>, drops_extras: bool, model: &str) -> Vec<Object> {
    let mut calls = Vec::new();
    for call in sent_calls(message) {
        let mut sent = if drops_extras { Object::new() } else { Object::from(call.recorded.raw()) };
        sent.merge(message::call(&call.id, &call.name, &call.arguments));

        // Gemini refuses a first call without a signature. Its signature is not bound to what came before.
        if calls.is_empty() && model.contains("gemini-3") && !sent.get("extra_content").exists() {
            let signature = call.recorded.raw().get("extra_content").json();
            sent.set("extra_content", signature.unwrap_or(UNSIGNED_GEMINI_CALL));
        }
        calls.push(sent);
    }
    calls
}
