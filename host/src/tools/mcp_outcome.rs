//! Reads an MCP server's answer to a call: its result, or what its error shows about whether the tool ran.
//!
//! A model that is told that a write failed will try it again. So only an error that proves that nothing ran may be
//! sealed as a failure. A gateway can report a closed connection or an internal error after the tool has had its
//! effect.

use rmcp::{ServiceError, model::ErrorCode, transport::streamable_http_client::StreamableHttpError};
use serde_json::Value;

use super::Outcome;

/// The JSON-RPC errors with which a server refuses a request before it runs the tool.
const REFUSING_CODES: [ErrorCode; 7] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
];

/// The HTTP statuses that refuse the request itself: its credentials, method, form, size or rate. 400 and 404 are not
/// among them, since a gateway also gives those for a session that it lost while the call ran.
const REFUSING_STATUSES: [u16; 11] = [401, 403, 405, 406, 407, 411, 413, 414, 415, 429, 431];

type HttpError = StreamableHttpError<reqwest::Error>;

fn http_error(error: &ServiceError) -> Option<&HttpError> {
    let ServiceError::TransportSend(sending) = error else { return None };
    sending.error.downcast_ref()
}

/// Whether `error` proves that the tool did not run.
pub(super) fn proves_nothing_ran(error: &ServiceError) -> bool {
    if let ServiceError::McpError(answer) = error {
        return REFUSING_CODES.contains(&answer.code);
    }
    match http_error(error) {
        Some(HttpError::AuthRequired(_) | HttpError::InsufficientScope(_)) => true,
        Some(HttpError::Client(cause)) => cause.is_connect(),
        Some(HttpError::HttpStatus(answer)) => REFUSING_STATUSES.contains(&answer.status),
        // The client reports other statuses only as text.
        Some(HttpError::UnexpectedServerResponse(text)) => {
            REFUSING_STATUSES.iter().any(|status| text.starts_with(&format!("HTTP {status} ")))
        }
        _ => false,
    }
}

/// Whether the server answered, but with more bytes than the client reads.
pub(super) fn is_too_large(error: &ServiceError) -> bool {
    matches!(error, ServiceError::ResponseTooLarge { .. })
        || matches!(http_error(error), Some(HttpError::ResponseBodyTooLarge { .. }))
}

/// Turns the result of `tools/call` into the text that the model sees, with each part on a new line.
pub(super) fn outcome_of(result: &Value) -> Outcome {
    let mut parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(text_of_part).collect();
    if let Some(structured) = result.get("structuredContent")
        && !is_repeated_in(structured, &parts)
    {
        parts.push(structured.to_string());
    }
    let content = parts.join("\n").into_bytes();
    if result["isError"] == true { Outcome::Failed(content) } else { Outcome::Done(content) }
}

fn text_of_part(part: &Value) -> String {
    match part["text"].as_str().or(part["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None if part["type"] == "resource_link" => part.to_string(),
        None => format!("[{} content is not shown]", part["type"].as_str().unwrap_or("binary")),
    }
}

/// Whether the text parts already say what the structured content says, as they do with most servers.
fn is_repeated_in(structured: &Value, parts: &[String]) -> bool {
    // The Python SDK sends a plain value as text, and again wrapped as `{"result": VALUE}`.
    let is_wrapper = structured.as_object().is_some_and(|members| members.keys().eq(["result"]));
    if is_wrapper {
        return !parts.is_empty();
    }
    parts.iter().any(|part| part.parse::<Value>().is_ok_and(|parsed| parsed == *structured))
}

#[cfg(test)]
mod tests {
    use rmcp::model::ErrorData;
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(result: Value, expected: &str) {
        assert_eq!(outcome_of(&result), Outcome::Done(expected.into()));
    }

    #[test]
    fn text_is_shown_and_other_content_is_named() {
        check(json!({}), "");
        check(json!({"content": [{"text": "a"}, {"type": "resource", "resource": {"text": "b"}}]}), "a\nb");
        check(json!({"content": [{"type": "image", "data": "AAAA"}]}), "[image content is not shown]");
        check(json!({"content": [{}]}), "[binary content is not shown]");
        check(json!({"content": [{"type": "resource_link", "uri": "a"}]}), r#"{"type":"resource_link","uri":"a"}"#);
    }

    #[test]
    fn structured_content_is_added_unless_the_text_repeats_it() {
        check(json!({"content": [{"text": "Found."}], "structuredContent": {"n": 1}}), "Found.\n{\"n\":1}");
        check(json!({"content": [{"text": "{ \"n\": 1 }"}], "structuredContent": {"n": 1}}), "{ \"n\": 1 }");
    }

    #[test]
    fn a_wrapped_value_is_shown_only_if_there_is_no_text() {
        check(json!({"content": [{"text": "7"}], "structuredContent": {"result": 7}}), "7");
        check(json!({"content": [], "structuredContent": {"result": 7}}), r#"{"result":7}"#);
    }

    #[test]
    fn a_result_marked_as_an_error_is_a_failure() {
        let result = json!({"content": [{"text": "No."}], "isError": true});
        assert_eq!(outcome_of(&result), Outcome::Failed("No.".into()));
    }

    #[test]
    fn only_a_refusal_proves_that_nothing_ran() {
        let answered = |code: ErrorCode| ServiceError::McpError(ErrorData::new(code, "no", None));
        assert!(proves_nothing_ran(&answered(ErrorCode::INVALID_PARAMS)));
        assert!(!proves_nothing_ran(&answered(ErrorCode::INTERNAL_ERROR)));
        assert!(!proves_nothing_ran(&ServiceError::TransportClosed));
    }
}
