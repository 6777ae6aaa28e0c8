//! Decides what an MCP server's error shows about whether the tool ran.
//!
//! A model that is told that a write failed will try it again. So only an error that proves that nothing ran may be
//! sealed as a failure. A gateway can report a closed connection or an internal error after the tool has had its
//! effect.

use rmcp::{ServiceError, model::ErrorCode};

use super::http::HttpError;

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
    matches!(http_error(error), Some(HttpError::ResponseBodyTooLarge { .. }))
}

/// The MCP library names the Rust type of its transport in an error, which tells a person nothing.
pub(super) fn without_type_names(why: &str) -> String {
    let mut pieces = why.split("Transport [");
    let start = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once("] error: ").map_or(piece, |(_, cause)| cause));
    [start].into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use rmcp::model::ErrorData;

    use super::*;

    #[test]
    fn only_a_refusal_proves_that_nothing_ran() {
        let answered = |code: ErrorCode| ServiceError::McpError(ErrorData::new(code, "no", None));
        assert!(proves_nothing_ran(&answered(ErrorCode::INVALID_PARAMS)));
        assert!(!proves_nothing_ran(&answered(ErrorCode::INTERNAL_ERROR)));
        assert!(!proves_nothing_ran(&ServiceError::TransportClosed));
    }
}
