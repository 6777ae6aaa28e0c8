//! Encodes a request. Messages are stored in this form, so most are sent as they were recorded.

use crate::{
    concessions::Dialect,
    json::{self, Object, Quoted, Raw},
    message,
    names::wire_name,
    prompt::{OPENAI_FORM, PLACEHOLDER_SIGNATURE, Prompt, RecordedMessage, sent_calls},
    schema::{Closed, is_object_schema},
};

/// The members that every server takes. One provider's extras make another refuse the request.
const PORTABLE_KEYS: [&str; 5] = ["role", "content", "name", "tool_calls", "tool_call_id"];

pub(super) fn encode(prompt: &Prompt<'_>) -> Object {
    let dialect = dialect_of(prompt);
    let messages = prompt
        .messages
        .iter()
        .map(|message| message.translated(dialect, || encode_message(message, dialect).to_string()));

    let mut body = Object::new().with_text("model", prompt.model).with("messages", json::list(messages));
    if !prompt.tools.is_empty() {
        body.set("tools", json::list(prompt.tools));
    }
    body.set("stream", prompt.stream);
    if prompt.stream {
        body.set("stream_options", r#"{"include_usage":true}"#);
    }
    if let Some(format) = prompt.output_schema.and_then(json_schema_format) {
        body.set("response_format", Object::new().with_text("type", "json_schema").with("json_schema", format));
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

/// The server's refusal is what decides the dialect. A well-known name only saves that first refused request.
fn dialect_of(prompt: &Prompt<'_>) -> Dialect {
    let model = prompt.model.to_lowercase();
    let mut dialect = prompt.dialect;
    dialect.signs_every_call |= model.contains("gemini-3");
    dialect.has_reasoning_in_every_call |= model.contains("deepseek");
    dialect
}

/// The output schema as both of OpenAI's APIs take it. They enforce it only in strict mode, which few schemas fit.
pub(crate) fn json_schema_format(schema: Raw<'_>) -> Option<Object> {
    if !is_object_schema(schema) {
        return None;
    }
    let format = Object::new().with_text("name", "answer");
    Some(match Closed::of(schema).filter(|closed| closed.requires_all) {
        Some(closed) => format.with("schema", closed.schema).with("strict", true),
        None => format.with("schema", schema).with("strict", false),
    })
}

fn encode_message(recorded: &RecordedMessage<'_>, dialect: Dialect) -> Object {
    let message = recorded.view();
    let as_written = recorded.original_in(OPENAI_FORM);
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

    // Only a response may have these.
    sent.remove("annotations");
    let calls = encode_calls(recorded, drops_extras, dialect);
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
    if dialect.has_reasoning_in_every_call && !sent.get("reasoning_content").exists() {
        sent.set("reasoning_content", Quoted(""));
    }
    sent
}

fn encode_calls(reply: &RecordedMessage<'_>, drops_extras: bool, dialect: Dialect) -> Vec<Object> {
    let mut calls = Vec::new();
    for call in sent_calls(reply.view()) {
        let mut sent = if drops_extras { Object::new() } else { Object::from(call.recorded.raw()) };
        sent.merge(message::call(&call.id, &call.name, &call.arguments));

        // Gemini's signature is not bound to what came before, so it outlasts the other extras.
        let extra_content = call.recorded.raw().get("extra_content");
        if extra_content.get("google").exists() && !reply.is_unsigned {
            sent.set("extra_content", extra_content);
        }
        // Among calls that are made together, only the first is signed.
        if calls.is_empty() && dialect.signs_every_call && !sent.get("extra_content").exists() {
            let signature = Object::new().with_text("thought_signature", PLACEHOLDER_SIGNATURE);
            sent.set("extra_content", Object::new().with("google", signature));
        }
        calls.push(sent);
    }
    calls
}
