//! Reads a whole completion, and writes one again, whole or as a stream.

use std::fmt::Display;

use reseal_kernel::Usage;

use super::OpenAi;
use crate::{
    format::{Format, Response},
    json::{self, Object, Raw},
    message::{self, MessageView},
};

/// The data of a stream's last event.
pub(super) const DONE: &str = "[DONE]";

/// Frames a value as one server-sent event.
pub fn event(data: impl Display) -> String {
    format!("data: {data}\n\n")
}

/// What a completion, or a chunk of one, says was used. Usage that cannot be read is unknown.
pub fn usage(completion: Raw<'_>) -> Option<Usage> {
    OpenAi.usage(completion)
}

/// A completion with `message` in its first choice.
fn with_message(completion: Raw<'_>, message: &str) -> String {
    let choices = completion.get("choices").items().enumerate().map(|(index, choice)| match index {
        0 => Object::from(choice).with("message", message).to_string(),
        _ => choice.to_string(),
    });
    Object::from(completion).with("choices", json::list(choices)).to_string()
}

pub(super) fn parse(body: &str) -> Option<Response> {
    let text = json::minify_body(body)?;
    let completion = Raw::parse(&text);
    let message = completion.get("choices").items().next()?.get("message");
    message.is_object().then(|| Response { message: message.to_string(), envelope: with_message(completion, "null") })
}

pub(super) fn emit_whole(response: &Response) -> String {
    with_message(Raw::parse(&response.envelope), &response.message)
}

/// Each choice takes three chunks: its role, the rest of its message, and its finish reason.
///
/// OpenAI's SDK takes a choice's other members from its first chunk, and counts any log probabilities there twice.
pub(super) fn emit_stream(response: &Response, with_usage: bool) -> String {
    let text = emit_whole(response);
    let completion = Raw::parse(&text);
    let empty_chunk = Object::from(completion).with_text("object", "chat.completion.chunk").without(&["usage"]);
    let chunk_of = |choice: Object| event(empty_chunk.clone().with("choices", json::list([choice])));

    let mut events = String::new();
    for choice in completion.get("choices").items() {
        let index = choice.get("index").count().unwrap_or(0);
        let members = Object::from(choice).without(&["message", "logprobs"]).with("index", index);
        let unfinished = members.clone().with("finish_reason", "null");
        let delta = as_delta(choice.get("message").into()).without(&["role"]);
        events += &chunk_of(unfinished.clone().with("delta", Object::new().with_text("role", "assistant")));
        events += &chunk_of(unfinished.with("delta", delta).with("logprobs", choice.get("logprobs")));
        events += &chunk_of(members.with("delta", "{}"));
    }
    if with_usage && completion.get("usage").exists() {
        events += &event(empty_chunk.with("choices", "[]").with("usage", completion.get("usage")));
    }
    events + &event(DONE)
}

/// In a stream, each call needs its index.
fn as_delta(message: MessageView<'_>) -> Object {
    let delta = Object::from(message.raw());
    if !delta.get("tool_calls").exists() {
        return delta;
    }
    let calls = message.calls().enumerate().map(|(index, call)| Object::from(call.raw()).with("index", index));
    message::with_calls(delta, calls)
}
