//! A client's request, and what makes two requests the same.

use reseal_kernel::{Limit, json::Json};

use crate::{
    Error, ErrorKind, Result,
    json::{self, Object, Raw},
};

/// These say how a reply is delivered, not what it is.
const DELIVERY_KEYS: [&str; 3] = ["messages", "stream", "stream_options"];
const EXCERPT_BYTES: usize = 60;

/// The identity of a list of messages.
pub(super) type History = blake3::Hash;

pub(super) const NO_MESSAGES: History = History::from_bytes([0; 32]);

pub(super) struct Asked {
    /// The request with its messages left out.
    pub(super) envelope: String,
    pub(super) messages: Vec<String>,
    /// The identity of each prefix of the messages, from the empty one.
    pub(super) histories: Vec<History>,
    pub(super) stream: bool,
    pub(super) wants_usage: bool,
    /// The run that a header named.
    pub(super) label: Option<String>,
}

impl Asked {
    pub(super) fn parse(body: &[u8], label: Option<String>) -> Result<Self> {
        let unfit = |why: &str| {
            Error::new(ErrorKind::Request, format!("the request {why}"))
                .with_hint(r#"send a JSON object with "model" and "messages""#)
        };
        let text = str::from_utf8(body).map_err(|_| unfit("is not UTF-8"))?;
        let text = json::minify(text.trim_start_matches('\u{feff}')).map_err(|fault| unfit(&format!("is {fault}")))?;
        let whole = Raw::parse(&text);
        let messages: Vec<Raw<'_>> = whole.get("messages").items().collect();
        if messages.is_empty() || !messages.iter().all(|message| message.is_object()) {
            return Err(unfit("has no list of messages, each an object"));
        }
        let mut histories = vec![NO_MESSAGES];
        for (at, message) in messages.iter().enumerate() {
            histories.push(extended(histories[at], &message_identity(*message)));
        }
        let mut envelope = Object::from(whole).with("messages", "[]");
        // Some gateways take their key in the body.
        envelope.remove("api_key");
        let envelope = envelope.to_string();
        let (stream, wants_usage) = delivery(Raw::parse(&envelope));
        Ok(Self {
            stream,
            wants_usage,
            envelope,
            messages: messages.iter().map(Raw::to_string).collect(),
            histories,
            label,
        })
    }

    pub(super) fn history(&self) -> History {
        self.histories[self.messages.len()]
    }
}

/// Whether a request asks for a stream, and for usage in it.
pub(super) fn delivery(request: Raw<'_>) -> (bool, bool) {
    [request.get("stream"), request.get("stream_options").get("include_usage")]
        .map(|it| it.json() == Some("true"))
        .into()
}

pub(super) fn extended(history: History, identity: &str) -> History {
    blake3::keyed_hash(history.as_bytes(), identity.as_bytes())
}

/// Text that is equal when the values are, whatever their key order, spaces and escapes.
fn canonical(text: &str) -> String {
    Json::parse(text, Limit::JsonDepth.ceiling()).map_or_else(|_| text.into(), |value| format!("{value:#}"))
}

fn without_nulls(object: Raw<'_>) -> Object {
    object
        .members()
        .filter(|(_, value)| value.exists())
        .fold(Object::new(), |kept, (key, value)| kept.with(&key, value))
}

/// What counts in a request's parameters.
pub(super) fn parameters(envelope: &str) -> Object {
    let mut parameters = without_nulls(Raw::parse(envelope));
    parameters.retain(|key| !DELIVERY_KEYS.contains(&key));
    parameters
}

pub(super) fn parameters_identity(envelope: &str) -> blake3::Hash {
    blake3::hash(canonical(&parameters(envelope).to_string()).as_bytes())
}

/// What counts in a message. Clients rebuild a reply before they send it back, and keep only its text and calls.
pub(super) fn essence(message: Raw<'_>) -> Object {
    if message.get("role").string().is_some_and(|role| role != "assistant") {
        return without_nulls(message);
    }
    let function = |function: Raw<'_>| {
        let arguments = json::arguments_object(&function.get("arguments").string_or_json());
        Object::new().with("name", function.get("name")).with_text("arguments", &canonical(&arguments))
    };
    let call = |call: Raw<'_>| {
        Object::new()
            .with_text("id", &call.get("id").text())
            .with("function", function(call.get("function")))
            .with("custom", call.get("custom"))
    };
    json::message("assistant", &message.get("content").content_text())
        .with("tool_calls", json::list(message.get("tool_calls").items().map(call)))
        .with("function_call", function(message.get("function_call")))
}

pub(super) fn message_identity(message: Raw<'_>) -> String {
    canonical(&essence(message).to_string())
}

pub(super) fn shared_bytes(left: &str, right: &str) -> usize {
    left.floor_char_boundary(left.bytes().zip(right.bytes()).take_while(|(left, right)| left == right).count())
}

/// Names the first place under `path` at which two values differ, and shows both there.
pub(super) fn first_difference(path: &str, recorded: Raw<'_>, sent: Raw<'_>, depth: u64) -> Option<String> {
    let [before, now] = [recorded, sent].map(|value| value.json().unwrap_or("nothing"));
    if canonical(before) == canonical(now) {
        return None;
    }
    let inside = |path: String, recorded, sent| first_difference(&path, recorded, sent, depth + 1);
    let deeper = if depth >= Limit::JsonDepth.ceiling() {
        None
    } else if recorded.is_object() && sent.is_object() {
        let dot = if path.is_empty() { "" } else { "." };
        let mut keys = sent.members().chain(recorded.members()).map(|(key, _)| key);
        keys.find_map(|key| inside(format!("{path}{dot}{key}"), recorded.get(&key), sent.get(&key)))
    } else if recorded.is_list() && sent.is_list() {
        let count = recorded.items().count().max(sent.items().count());
        let [recorded, sent] = [recorded, sent].map(|list| list.items().chain(std::iter::repeat(Raw::default())));
        recorded
            .zip(sent)
            .take(count)
            .enumerate()
            .find_map(|(at, (old, new))| inside(format!("{path}[{at}]"), old, new))
    } else {
        None
    };
    let start = before.floor_char_boundary(shared_bytes(before, now).saturating_sub(EXCERPT_BYTES));
    let excerpt = |text: &str| {
        let end = text.floor_char_boundary(start + 2 * EXCERPT_BYTES);
        format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
    };
    deeper.or_else(|| Some(format!("{path} differs: {} was recorded, and {} was sent", excerpt(before), excerpt(now))))
}
