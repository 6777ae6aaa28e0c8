//! The parts of a request that routes take. Unlike axum's own, each is refused in the form of every other error.

use std::num::NonZeroUsize;

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Error, ErrorKind,
    serve::{
        refusal::{HttpResult, Refusal},
        tokens::{Caller, Right},
    },
};

pub(super) fn bad_request(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Request, reason).with_hint("/openapi.json describes each request")
}

/// A route that takes this refuses a caller who lacks the right to read.
pub(super) struct MayRead;

impl<S: Sync> FromRequestParts<S> for MayRead {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, _: &S) -> HttpResult<Self> {
        head.extensions.get::<Caller>().expect("the guard should have named the caller").expect(Right::Read)?;
        Ok(Self)
    }
}

/// The run that the path names.
pub(super) struct RunName(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for RunName {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, state: &S) -> HttpResult<Self> {
        Ok(Self(axum::extract::Path::from_request_parts(head, state).await.map_err(bad_request)?.0))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, _: &S) -> HttpResult<Self> {
        Ok(Self(axum::extract::Query::try_from_uri(&head.uri).map_err(bad_request)?.0))
    }
}

/// For a route that takes no query parameter, so that a stray one is refused and not ignored.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoParameters {}

/// The parameter `limit`: how many items a page may have.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(super) struct PageSize<const DEFAULT: usize, const MAX: usize>(pub(super) NonZeroUsize);

impl<const DEFAULT: usize, const MAX: usize> Default for PageSize<DEFAULT, MAX> {
    fn default() -> Self {
        Self(const { NonZeroUsize::new(DEFAULT).unwrap() })
    }
}

impl<const DEFAULT: usize, const MAX: usize> TryFrom<usize> for PageSize<DEFAULT, MAX> {
    type Error = String;

    fn try_from(size: usize) -> Result<Self, String> {
        NonZeroUsize::new(size).filter(|_| size <= MAX).map(Self).ok_or(format!("it must be from 1 to {MAX}"))
    }
}

/// The text of a body, without the byte order mark that some tools on Windows put first.
pub(super) fn json_text(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}
