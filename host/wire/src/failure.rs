//! Why an attempt gave no reply, and so whether another attempt is worth making.
//!
//! Servers agree on no error codes, so an error is classified by its status and by marks in its text.

use std::{fmt, time::Duration};

use crate::json::Raw;

/// The status with which a server or its gateway refuses a request for its size in bytes.
pub(crate) const TOO_LARGE_STATUS: u16 = 413;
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
    "context size has been exceeded",
    // vLLM works out the room that is left for the reply, and complains if that is negative.
    "must be at least 1, got -",
];
/// Servers word an overflow in many more ways. Most name one of these things, and say that it is too much.
const OVERFLOW_SUBJECTS: &[&str] =
    &["token", "context", "prompt", "input length", "conversation", "length of the messages"];
const EXCESS_MARKS: &[&str] = &[
    "exceed",
    "too long",
    "too many",
    "too large",
    "too big",
    "longer than",
    "larger than",
    "greater than",
    "more than",
    "over the limit",
    "reduce the",
    "must be <=",
    "must have less than",
    "range of input length",
    "overflow",
];
/// Limits that a shorter conversation would not help with.
const OTHER_LIMIT_MARKS: &[&str] = &["quota", "rate limit", "rate_limit", "per day", "deadline", "string too long"];
/// The limit on a reply's length. That is an overflow only where the server weighs it against the input.
const OUTPUT_LIMIT_MARKS: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "output tokens", "budget_tokens"];
/// Local servers give status 500 for these, although the fault is in the request.
const UNSUPPORTED_MARKS: &[&str] = &["image input", "failed to load image", "unknown format"];
/// The labels of a server that has too much to do, for an error that has no numeric status.
const BUSY_MARKS: &[&str] = &["overloaded", "rate_limit", "resource_exhausted"];
/// The labels of any other passing fault, for an error that has no numeric status.
const TRANSIENT_MARKS: &[&str] = &["api_error", "server_error", "timeout", "unavailable"];

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Another attempt may work, after this wait if the server named one.
    Transient(String, Option<Duration>),
    /// The same, but the cause is a rate limit or an overloaded server, which may take a minute to pass.
    Busy(String, Option<Duration>),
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

    /// The provider stopped the reply for a reason that leaves nothing to seal, such as a content filter.
    pub(crate) fn stopped(reason: &str) -> Self {
        Self::Lasting(format!("the reply was stopped with the reason {reason:?}, so none of it counts"))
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
        let code = status.map(u64::from).or(error.get("code").count());
        if is_overflow(code, &all_text) {
            return Self::Overflow(why);
        }
        if has_any(&all_text, OUT_OF_CREDIT_MARKS) || has_any(&all_text, UNSUPPORTED_MARKS) {
            return Self::Lasting(why);
        }
        let wait = retry_delay(error);
        match code {
            Some(429 | 529) => Self::Busy(why, wait),
            Some(503) | None if has_any(&all_text, BUSY_MARKS) => Self::Busy(why, wait),
            // The other statuses that OpenAI's and Anthropic's own SDKs retry.
            Some(408 | 409 | 500..600) => Self::Transient(why, wait),
            None if has_any(&labels, TRANSIENT_MARKS) => Self::Transient(why, wait),
            _ => Self::Lasting(why),
        }
    }

    /// Whether a shorter conversation could help.
    pub fn is_too_long(&self) -> bool {
        matches!(self, Self::Overflow(_)) || self.http_status() == Some(TOO_LARGE_STATUS)
    }

    /// Whether the provider needs the Responses API for this request, or for this model.
    pub fn asks_for_responses_api(&self) -> bool {
        matches!(self, Self::Lasting(why) if has_any(&why.to_lowercase(), &["v1/responses", "responses api"]))
    }
}

pub(crate) fn has_any(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}

/// Whether an error with this status says that the request does not fit the model. `text` is in lower case.
fn is_overflow(status: Option<u64>, text: &str) -> bool {
    if has_any(text, OVERFLOW_MARKS) {
        return true;
    }
    let blames_the_request = matches!(status, None | Some(400 | 413 | 422));
    let is_only_about_output = has_any(text, OUTPUT_LIMIT_MARKS) && !has_any(text, &["context", "prompt", "input"]);
    let is_only_about_images = text.contains("image") && !has_any(text, &["token", "context"]);
    let is_another_limit = is_only_about_output || is_only_about_images || has_any(text, OTHER_LIMIT_MARKS);
    blames_the_request && !is_another_limit && has_any(text, OVERFLOW_SUBJECTS) && has_any(text, EXCESS_MARKS)
}

/// The wait that Google names among the details of an error, such as `"34s"`.
fn retry_delay(error: Raw<'_>) -> Option<Duration> {
    let delay = error.get("details").items().find_map(|detail| detail.get("retryDelay").string())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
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
            | Self::Busy(why, _)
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
        assert_eq!(limited, Failure::Busy("HTTP 429: Slow down".into(), None));
        let spent = Failure::classify(Some(429), r#"{"error": {"message": "Pay", "code": "insufficient_quota"}}"#);
        assert_eq!(spent, Failure::Lasting("HTTP 429: Pay".into()));
    }

    #[test]
    fn an_error_in_a_stream_is_classified_by_its_labels() {
        let overloaded = expect_object(r#"{"error": {"type": "overloaded_error", "message": "Busy"}}"#);
        assert_eq!(overloaded.unwrap_err(), Failure::Busy("Busy".into(), None));
        let too_long = expect_object(r#"[{"error": {"message": "The prompt is too long"}}]"#);
        assert_eq!(too_long.unwrap_err(), Failure::Overflow("The prompt is too long".into()));
    }

    #[test]
    fn googles_wait_is_read_from_the_details() {
        let body = r#"[{"error": {"code": 429, "message": "Quota", "details": [{}, {"retryDelay": "1.5s"}]}}]"#;
        assert_eq!(Failure::classify(None, body), Failure::Busy("Quota".into(), Some(Duration::from_millis(1500))));
    }

    #[test]
    fn an_overflow_is_recognised_in_a_servers_own_words() {
        for (status, why, expected) in [
            (400, "This request exceeded model token limit: 8192", true),
            (400, "The input token count (1200000) exceeds the maximum allowed", true),
            (400, "Too many tokens in the request", true),
            (400, "Please reduce the length of the messages or completion.", true),
            (400, "Range of input length should be [1, 30720]", true),
            (422, "`inputs` tokens + `max_new_tokens` must be <= 4096", true),
            (500, "Context size has been exceeded.", true),
            (413, "Request Entity Too Large", true),
            (422, "`inputs` must have less than 4096 tokens", true),
            (400, "max_tokens must be at least 1, got -186", true),
            (400, "The text and the images exceed 8192 tokens", true),
            (400, "Too many images in the prompt", false),
            (400, "max_tokens is too large: 99999", false),
            (400, "Invalid 'tools': array too long", false),
            (401, "The token is too long", false),
            (429, "Limit of 30000 tokens per minute exceeded", false),
        ] {
            assert_eq!(Failure::classify(Some(status), why).is_too_long(), expected, "{why}");
        }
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
