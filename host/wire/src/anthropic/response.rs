//! Reads a whole response, and writes one again, whole or as a stream.

use reseal_kernel::Usage;

use crate::{
    format::Response,
    json::{self, Object, Quoted, Raw},
};

/// The members of a response that a stream gives only at its end.
const STOP_KEYS: [&str; 3] = ["stop_reason", "stop_sequence", "stop_details"];
/// The member of a recorded block that has its input as it was streamed, if that is no whole object.
pub(super) const CUT_INPUT_KEY: &str = "partial_json";

pub(super) fn usage(counts: Raw<'_>) -> Option<Usage> {
    let count = |key: &str| counts.get(key).count();
    // `input_tokens` leaves out what was cached.
    let read = count("cache_read_input_tokens").unwrap_or(0);
    let written = count("cache_creation_input_tokens").unwrap_or(0);
    Some(Usage::new(count("input_tokens")? + read + written, count("output_tokens")?).with_cache(read, written))
}

pub(super) fn parse(body: &str) -> Option<Response> {
    let text = json::minify_body(body)?;
    let whole = Raw::parse(&text);
    if !whole.get("content").is_list() {
        return None;
    }
    let message = Object::new().with_text("role", "assistant").with("content", whole.get("content"));
    Some(Response { message: message.to_string(), envelope: Object::from(whole).with("content", "null").to_string() })
}

pub(super) fn emit_whole(response: &Response) -> String {
    let content = Raw::parse(&response.message).get("content");
    Object::from(Raw::parse(&response.envelope)).with("content", content).to_string()
}

/// The SDKs go by an event's name, and its data repeats that name as its type.
fn event(name: &str, members: Object) -> String {
    let mut data = Object::new().with_text("type", name);
    data.merge(members);
    format!("event: {name}\ndata: {data}\n\n")
}

pub(super) fn emit_stream(response: &Response) -> String {
    let envelope = Raw::parse(&response.envelope);
    let mut start = Object::from(envelope).with("content", "[]");
    let mut stop = Object::new();
    for (key, value) in envelope.members().filter(|(key, _)| STOP_KEYS.contains(&key.as_str())) {
        start.set(&key, "null");
        stop.set(&key, value);
    }

    let mut events = event("message_start", Object::new().with("message", start));
    for (index, block) in Raw::parse(&response.message).get("content").items().enumerate() {
        events += &block_events(index, block);
    }
    events += &event("message_delta", Object::new().with("delta", stop).with("usage", envelope.get("usage")));
    events + &event("message_stop", Object::new())
}

/// A block starts empty, and one delta fills each member that the API streams.
fn block_events(index: usize, block: Raw<'_>) -> String {
    let mut start = Object::from(block);
    let mut deltas = Vec::new();
    for key in ["text", "thinking", "signature"] {
        if block.get(key).exists() {
            start.set(key, Quoted(""));
            deltas.push(Object::new().with_text("type", &format!("{key}_delta")).with(key, block.get(key)));
        }
    }
    if let Some(input) = block.get("input").json() {
        start.set("input", "{}");
        start.remove(CUT_INPUT_KEY);
        let input = &block.get(CUT_INPUT_KEY).string().unwrap_or_else(|| input.into());
        deltas.push(Object::new().with_text("type", "input_json_delta").with_text("partial_json", input));
    }

    let indexed = || Object::new().with("index", index);
    let mut events = event("content_block_start", indexed().with("content_block", start));
    for delta in deltas {
        events += &event("content_block_delta", indexed().with("delta", delta));
    }
    events + &event("content_block_stop", indexed())
}
