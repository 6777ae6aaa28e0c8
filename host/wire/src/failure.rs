//! Why an attempt gave no reply, and so whether another attempt is worth making.
//!
//! Servers agree on no error codes, so an error is classified by its status and by marks in its text.

use std::{fmt, time::Duration};

use crate::json::Raw;

/// How much of a server's error is quoted. A gateway may answer with a whole HTML page.
const QUOTE_BYTES_MAX: usize = 2000;
/// How much is quoted of a value that is not what was expected, which is enough to recognise it.
const UNREADABLE_QUOTE_BYTES_MAX: usize = 200;
/// The account has run out of money. That comes with status 429, but waiting does not help.
const OUT_OF_CREDIT_MARKS: &[&str] = &["insufficient_quota", "billing_hard_limit", "credit balance", "no credit"];
/// The server could not parse a call that its own model wrote.
const MALFORMED_MARKS: &[&str] = &["error parsing tool call", "failed to parse tool call", "tool_use_failed"];
/// The request does not fit the model's context.
const OVERFLOW_MARKS: &[&str] = &[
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
/// The labels of a passing fault, for an error that has no numeric status.
const TRANSIENT_MARKS: &[&str] = &["overloaded", "rate_limit", "api_error", "server_error", "timeout", "unavailable"];

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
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
    /// A passing fault, for which the server named no wait.
    pub fn transient(why: impl fmt::Display) -> Self {
        Self::Transient(why.to_string(), None)
    }

    pub(crate) fn ended_early() -> Self {
        Self::transient("the answer ended before the reply did")
    }

    /// The HTTP status that [`Failure::classify`] was given, if there was one.
    pub fn http_status(&self) -> Option<u16> {
        self.to_string().strip_prefix("HTTP ")?.split_once(':')?.0.parse().ok()
    }

    /// Classifies an error `body`, which came with an HTTP `status` or else inside a stream.
    pub fn classify(status: Option<u16>, body: &str) -> Self {
        let document = Raw::parse(body);
        // Google wraps its error in a list.
        let document = document.items().next().unwrap_or(document);
        let error = document.get("error").or(document);

        let message = error.get("message").string().or(error.string()).or(error.get("detail").string());
        let message = message.unwrap_or_else(|| body.trim().into());
        let message = shortened(&message);
        let labels = ["type", "code", "status"].map(|key| error.get(key).string_or_json()).join(" ").to_lowercase();
        let all_text = format!("{labels} {}", message.to_lowercase());
        let why = match status {
            Some(status) => format!("HTTP {status}: {message}"),
            None => message.into(),
        };

        if has_any(&all_text, MALFORMED_MARKS) {
            return Self::Malformed(message.into());
        }
        if has_any(&all_text, OVERFLOW_MARKS) {
            return Self::Overflow(why);
        }
        let is_transient = match status.map(u64::from).or(error.get("code").count()) {
            // The statuses that OpenAI's and Anthropic's own SDKs retry.
            Some(code) => matches!(code, 408 | 409 | 429 | 500..600),
            None => has_any(&labels, TRANSIENT_MARKS),
        };
        if is_transient && !has_any(&all_text, OUT_OF_CREDIT_MARKS) { Self::transient(why) } else { Self::Lasting(why) }
    }
}

fn has_any(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}

/// Cuts a long message between words, since half a key would escape redaction.
fn shortened(message: &str) -> &str {
    let start = &message[..message.floor_char_boundary(QUOTE_BYTES_MAX)];
    if start.len() == message.len() {
        return message;
    }
    start.trim_end_matches(|character: char| character.is_ascii_alphanumeric() || "-_".contains(character))
}

/// Reads one value of a response as an object, and turns an error inside it into a failure.
pub(crate) fn expect_object(text: &str) -> Result<Raw<'_>, Failure> {
    let value = Raw::parse(text);
    if value.is_object() {
        return if is_error(value) { Err(Failure::classify(None, text)) } else { Ok(value) };
    }
    let start = &text[..text.floor_char_boundary(UNREADABLE_QUOTE_BYTES_MAX)];
    if text.starts_with('{') {
        return Err(Failure::transient(format!("the answer is cut short, or is broken JSON: {start}")));
    }
    if value.items().any(|item| item.get("error").exists()) {
        return Err(Failure::classify(None, text));
    }
    Err(Failure::Lasting(format!("the answer is not a JSON object, so check base_url: {start}")))
}

/// Some servers put an empty `error` member in every chunk, and that is no error.
fn is_error(value: Raw<'_>) -> bool {
    let has_error_member = value.get("error").json().is_some_and(|error| !["{}", "\"\"", "false"].contains(&error));
    has_error_member || value.get("object").text() == "error"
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_passes_but_an_empty_account_does_not() {
        let limited = Failure::classify(Some(429), r#"{"error": {"message": "Slow down"}}"#);
        assert_eq!(limited, Failure::transient("HTTP 429: Slow down"));
        let spent = Failure::classify(Some(429), r#"{"error": {"message": "Pay", "code": "insufficient_quota"}}"#);
        assert_eq!(spent, Failure::Lasting("HTTP 429: Pay".into()));
    }

    #[test]
    fn an_error_in_a_stream_is_classified_by_its_labels() {
        let overloaded = expect_object(r#"{"error": {"type": "overloaded_error", "message": "Busy"}}"#);
        assert_eq!(overloaded.unwrap_err(), Failure::transient("Busy"));
        let too_long = expect_object(r#"[{"error": {"message": "The prompt is too long"}}]"#);
        assert_eq!(too_long.unwrap_err(), Failure::Overflow("The prompt is too long".into()));
    }

    #[test]
    fn an_empty_error_member_is_no_error() {
        for empty in ["null", "{}", "\"\"", "false"] {
            assert!(expect_object(&format!(r#"{{"error":{empty}}}"#)).is_ok(), "{empty}");
        }
    }

    #[test]
    fn a_long_message_is_not_cut_inside_a_key() {
        let padding = "a ".repeat(QUOTE_BYTES_MAX / 2 - 5);
        assert_eq!(Failure::classify(None, &format!("{padding}sk-0123456789abcdef")), Failure::Lasting(padding));
    }
}
