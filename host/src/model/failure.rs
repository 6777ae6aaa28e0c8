//! Why an attempt gave no reply, and what to do about it.

use std::{fmt, time::Duration};

use crate::json::Raw;

const QUOTE_BYTES_MAX: usize = 2000;
const SPENT: &[&str] = &["insufficient_quota", "billing_hard_limit", "credit balance", "no credit"];
const MALFORMED: &[&str] = &["error parsing tool call", "failed to parse tool call", "tool_use_failed"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
    "input is too long",
    "longer than the context",
    "longer than the model",
    "maximum model length",
    "maximum prompt length",
    "greater than the context length",
    "exceeds the context",
    "exceed_context_size",
    "exceeds the available context",
    "exceed context limit",
    "exceeds the maximum number of tokens",
];
const TRANSIENT: &[&str] = &["overloaded", "rate_limit", "api_error", "server_error", "timeout", "unavailable"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// Another attempt may work, after this wait if the server named one.
    Transient(String, Option<Duration>),
    /// Another attempt would fail too.
    Lasting(String),
    /// The server sent none of the reply for too long. It may have sent all of it before that.
    Stalled(String),
    /// The request does not fit the model's context.
    Overflow(String),
    /// The server could not read the call that the model wrote.
    Malformed(String),
    /// The reply passed `reply_bytes`, at this size.
    Oversize(u64),
}

impl Failure {
    pub(super) fn transient(why: impl fmt::Display) -> Self {
        Self::Transient(why.to_string(), None)
    }

    /// Sorts an error `body`, which came with an HTTP `status` or else inside a stream.
    pub(super) fn of(status: Option<u16>, body: &str) -> Self {
        let whole = Raw::parse(body);
        let whole = whole.items().next().unwrap_or(whole);
        let error = whole.get("error").or(whole);
        let words = error.get("message").string().or(error.string()).or(error.get("detail").string());
        let words = words.unwrap_or_else(|| body.trim().into());
        // Cut between words, since half a key would escape redaction.
        let start = &words[..words.floor_char_boundary(QUOTE_BYTES_MAX)];
        let words = if start.len() < words.len() {
            start.trim_end_matches(|it: char| it.is_ascii_alphanumeric() || "-_".contains(it))
        } else {
            start
        };
        let labels = ["type", "code", "status"].map(|key| error.get(key).string_or_json()).join(" ").to_lowercase();
        let all = format!("{labels} {}", words.to_lowercase());
        let says = |text: &str, marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let why = status.map_or_else(|| words.into(), |status| format!("HTTP {status}: {words}"));
        let is_transient = match status.map(u64::from).or(error.get("code").count()) {
            Some(code) => matches!(code, 408 | 409 | 429 | 500..600),
            None => says(&labels, TRANSIENT),
        };
        match () {
            () if says(&all, MALFORMED) => Self::Malformed(words.into()),
            () if says(&all, OVERFLOW) => Self::Overflow(why),
            () if is_transient && !says(&all, SPENT) => Self::transient(why),
            () => Self::Lasting(why),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transient(why, _)
            | Self::Stalled(why)
            | Self::Lasting(why)
            | Self::Overflow(why)
            | Self::Malformed(why) => f.write_str(why),
            Self::Oversize(size) => write!(f, "the reply passed {size} bytes"),
        }
    }
}
