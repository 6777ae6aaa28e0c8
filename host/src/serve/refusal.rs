//! An error as an HTTP response.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{
    Error, ErrorKind,
    console::{error_json, output},
};

const RETRY_AFTER_SECONDS: &str = "5";

/// The result of a route, whose error is sent as a response.
pub(super) type HttpResult<T = Response> = Result<T, Refusal>;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        use ErrorKind as Kind;
        let status = match error.typed_kind() {
            Kind::Usage | Kind::Request | Kind::Name | Kind::Ambiguous | Kind::Key => StatusCode::BAD_REQUEST,
            Kind::Event | Kind::Arguments | Kind::Definition => StatusCode::BAD_REQUEST,
            Kind::Unauthorized => StatusCode::UNAUTHORIZED,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::NotFound | Kind::Route => StatusCode::NOT_FOUND,
            Kind::NameTaken | Kind::Stale | Kind::OutOfTurn | Kind::Busy | Kind::Conflict => StatusCode::CONFLICT,
            Kind::StillRunning | Kind::Binding | Kind::AgentFile | Kind::Erased => StatusCode::CONFLICT,
            Kind::OverLimit => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            output::print_error(&error);
        }
        let mut response = (status, Json(error_json(&error))).into_response();
        let (name, value) = match error.typed_kind() {
            ErrorKind::Unauthorized => (header::WWW_AUTHENTICATE, "Bearer"),
            ErrorKind::Overloaded => (header::RETRY_AFTER, RETRY_AFTER_SECONDS),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
