//! Encodes a request.

use crate::{
    content::{self, Location},
    json::{self, Object, Quoted},
    message::{self, MessageView, ToolView},
    names::wire_name,
    prompt::{OPENAI_FORM, Prompt, RecordedMessage, SentCall, sent_calls},
    schema,
};

/// A model's largest context can need more memory than a machine has, so the context starts here and grows.
const FIRST_CONTEXT_TOKENS: u64 = 32_768;
/// Most text has about four bytes to a token. Taking two leaves room for denser text, and for the reply.
const BYTES_PER_TOKEN: u64 = 2;
/// The parameters that belong beside `options`. All others belong in it.
const TOP_LEVEL_PARAMETERS: [&str; 5] = ["think", "format", "keep_alive", "logprobs", "top_logprobs"];
/// An image takes about as much of the context as this much text, however large its file is.
const IMAGE_BYTES: usize = 4096;

/// The server parses a tool into types of its own, and drops the keywords that those lack.
pub(super) fn encode_tool(tool: &str) -> String {
    let tool = ToolView::parse(tool);
    let function = Object::from(tool.function()).with("parameters", schema::inlined(tool.parameters()).schema);
    Object::from(tool.raw()).with("function", function).to_string()
}

/// One message in Ollama's form.
struct Translated {
    json: String,
    /// The room that it takes in the context, as so many bytes of text.
    context_bytes: usize,
}

impl Translated {
    fn new(recorded: &RecordedMessage<'_>) -> Self {
        let message = encode_message(recorded);
        let mut images = Vec::new();
        for file in content::files(recorded.view().content()) {
            if let Location::Inline(base64) = file.location {
                images.push(Quoted(&base64).to_string());
            }
        }
        let context_bytes = message.to_string().len() + images.len() * IMAGE_BYTES;
        let message = if images.is_empty() { message } else { message.with("images", json::list(images)) };
        Self { json: message.to_string(), context_bytes }
    }
}

pub(super) fn encode(prompt: &Prompt<'_>) -> Object {
    let messages: Vec<_> =
        prompt.messages.iter().map(|message| message.translated("ollama", || Translated::new(message))).collect();
    let message_bytes: usize = messages.iter().map(|message| message.context_bytes).sum();
    let messages = json::list(messages.iter().map(|message| &message.json));
    let tools = json::list(prompt.tools);
    let mut options = Object::new().with("num_ctx", context_tokens(prompt, message_bytes + tools.len()));

    let mut body = Object::new().with_text("model", prompt.model).with("messages", messages);
    // The API has no `tool_choice`, so the only way to forbid calls is to offer no tools.
    if !prompt.tools.is_empty() && !prompt.forbids_calls {
        body.set("tools", tools);
    }
    if prompt.abilities.thinking {
        body.set("think", true);
    }
    if let Some(schema) = prompt.output_schema.filter(|schema| schema.is_object()) {
        body.set("format", schema);
    }
    for (key, value) in prompt.parameters.members() {
        match key.as_str() {
            "options" => options.extend(value),
            "max_tokens" => options.set("num_predict", value),
            key if TOP_LEVEL_PARAMETERS.contains(&key) => body.set(key, value),
            key => options.set(key, value),
        }
    }
    // Left on, `truncate` and `shift` would drop the start of a long conversation without a word.
    body.with("stream", prompt.stream).with("options", options).with("truncate", false).with("shift", false)
}

/// The size grows in powers of two, since each change makes the server load the model again.
fn context_tokens(prompt: &Prompt<'_>, request_bytes: usize) -> u64 {
    let needed = (request_bytes as u64 / BYTES_PER_TOKEN).next_power_of_two().max(FIRST_CONTEXT_TOKENS);
    let largest = prompt.abilities.context_tokens.unwrap_or(u64::MAX);
    prompt.context_tokens.unwrap_or(needed.min(largest))
}

fn encode_message(recorded: &RecordedMessage<'_>) -> Object {
    let message = recorded.view();
    let role = message.role_name();
    let as_written = MessageView::from(recorded.original_in(OPENAI_FORM).or(message.raw()));
    let mut sent = message::text(if role == "developer" { "system" } else { &role }, &as_written.text());

    // With an original, the thinking is either in the text already or another provider's.
    let thinking = message.raw().get("reasoning_content");
    if thinking.exists() && !recorded.is_stale && recorded.original.is_none() {
        sent.set("thinking", thinking);
    }
    let calls: Vec<Object> = sent_calls(message).map(encode_call).collect();
    if !calls.is_empty() {
        sent = message::with_calls(sent, calls);
    }
    if message.is_result() {
        sent.set("tool_name", Quoted(&wire_name(&message.name().unwrap_or_default())));
        sent.set("tool_call_id", message.raw().get("tool_call_id"));
    }
    sent
}

/// Here the arguments are an object, and not a string of JSON.
fn encode_call(call: SentCall<'_>) -> Object {
    let function = Object::new().with_text("name", &call.name).with("arguments", call.arguments);
    Object::new().with_text("id", &call.id).with("function", function)
}
