//! Reads an MCP server's answer to a call: its result, or what its error shows about whether the tool ran.
//!
//! A model that is told that a write failed will try it again. So only an error that proves that nothing ran may be
//! sealed as a failure. A gateway can report a closed connection or an internal error after the tool has had its effect.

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
        // The client gives other statuses only in words.
        Some(HttpError::UnexpectedServerResponse(words)) => {
            REFUSING_STATUSES.iter().any(|status| words.starts_with(&format!("HTTP {status} ")))
        }
        _ => false,
    }
}

/// Whether the server answered, at more length than is read.
pub(super) fn is_too_large(error: &ServiceError) -> bool {
    matches!(error, ServiceError::ResponseTooLarge { .. })
        || matches!(http_error(error), Some(HttpError::ResponseBodyTooLarge { .. }))
}

pub(super) fn outcome_of(result: &Value) -> Outcome {
    let text = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None if part["type"] == "resource_link" => part.to_string(),
        None => format!("[{} content is not shown]", part["type"].as_str().unwrap_or("binary")),
    };
    let mut parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(text).collect();
    // Most servers repeat it as text, and the Python SDK wraps a plain value as `result`.
    let is_repeated = |data: &Value| {
        let is_wrapper = data.as_object().is_some_and(|members| members.keys().eq(["result"]));
        parts.iter().any(|part| is_wrapper || part.parse::<Value>().is_ok_and(|said| said == *data))
    };
    let structured = result.get("structuredContent").filter(|data| !is_repeated(data));
    parts.extend(structured.map(Value::to_string));
    let content = parts.join("\n").into_bytes();
    if result["isError"] == true { Outcome::Failed(content) } else { Outcome::Done(content) }
}
