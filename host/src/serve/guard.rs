//! What every request passes before a route sees it: its host, its origin, its token and the size of its body.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use reqwest::Url;

use super::{
    Server,
    refusal::{HttpResult, Refusal},
    routes::is_public,
    tokens::{Caller, Tokens},
};
use crate::{
    Error, ErrorKind, Result,
    net::{
        self,
        serving::{self, BodyFault},
    },
};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// These go on every response, so that a browser runs nothing but the console, and keeps no run's text on disk.
const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob: data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
         trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The address at which a connection reached this machine.
#[derive(Clone, Copy)]
pub(super) struct LocalAddress(pub(super) SocketAddr);

pub(super) struct Guard {
    pub(super) tokens: Tokens,
    pub(super) public_urls: Vec<Url>,
    pub(super) body_bytes_max: usize,
}

/// The middleware. It gives a route the [`Caller`] as an extension, and a body that has arrived whole.
pub(super) async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (mut head, mut body) = request.into_parts();
    let mut response = match server.guard.admit(&mut head, &mut body).await {
        Ok(bytes) => next.run(Request::from_parts(head, bytes.into())).await,
        Err(refusal) => {
            serving::drain(body);
            refusal.into_response()
        }
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    server.metrics.count_response(response.status());
    response
}

impl Guard {
    async fn admit(&self, head: &mut Parts, body: &mut Body) -> HttpResult<Bytes> {
        self.expect_own_site(head)?;
        if is_public(head.uri.path()) {
            return Ok(Bytes::new());
        }
        head.extensions.insert(self.caller(&head.headers)?.clone());
        if head.method == Method::POST { self.read_body(body, BODY_TIMEOUT).await } else { Ok(Bytes::new()) }
    }

    /// The check of the host stops DNS rebinding, and that of the origin stops requests from another site's pages.
    fn expect_own_site(&self, head: &Parts) -> Result<()> {
        let forbidden = |reason: &str| {
            Err(Error::new(ErrorKind::Forbidden, reason)
                .with_hint("if that is its own, start it with --public-url URL"))
        };
        let text_of = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let asked = net::parse_url(&format!("http://{}", text_of(header::HOST).unwrap_or_default()));
        let local_address = head.extensions.get::<LocalAddress>();
        let Some(asked) = asked.ok().filter(|asked| self.is_own_host(asked, local_address)) else {
            return forbidden("the Host header does not name this server");
        };
        let is_own_origin = |origin: &str| {
            self.public_urls.iter().chain([&asked]).any(|url| url.origin().ascii_serialization() == origin)
        };
        if !text_of(header::ORIGIN).is_none_or(is_own_origin) {
            return forbidden("the Origin header does not name this server");
        }
        Ok(())
    }

    fn is_own_host(&self, asked: &Url, local_address: Option<&LocalAddress>) -> bool {
        let asked_address = asked.host_str().unwrap_or_default().trim_matches(['[', ']']).parse().ok();
        net::is_loopback(asked)
            || local_address.is_some_and(|LocalAddress(local)| asked_address == Some(local.ip().to_canonical()))
            || self.public_urls.iter().any(|url| url.host() == asked.host())
    }

    fn caller(&self, headers: &HeaderMap) -> Result<&Caller> {
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(Error::new(ErrorKind::Unauthorized, "the request has no token")
                .with_hint("send the header `Authorization: Bearer TOKEN`"));
        };
        self.tokens.holder_of(token.trim().as_bytes()).ok_or_else(|| {
            Error::new(ErrorKind::Unauthorized, "the server does not know this token")
                .with_hint("ask for another; one that the server made lasts only until it stops")
        })
    }

    async fn read_body(&self, body: &mut Body, timeout: Duration) -> HttpResult<Bytes> {
        let incomplete = |reason: &str| Error::new(ErrorKind::Request, reason).with_hint("send it again");
        serving::read_body(body, self.body_bytes_max, timeout).await.map_err(|fault| match fault {
            BodyFault::TooLarge => {
                let reason = format!("a request can have at most {} bytes", self.body_bytes_max);
                let hint = "send less, or start the server with a larger --body-bytes";
                Refusal::from(Error::new(ErrorKind::OverLimit, reason).with_hint(hint))
            }
            BodyFault::BrokeOff => Refusal::from(incomplete("the body broke off")),
            BodyFault::TimedOut => {
                Refusal(StatusCode::REQUEST_TIMEOUT, incomplete("the body took over a minute to arrive"))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;
    use crate::runtime;

    #[test]
    fn a_body_that_never_arrives_is_refused_with_408() {
        let guard = Guard { tokens: Tokens::default(), public_urls: Vec::new(), body_bytes_max: 100 };
        let mut body = Body::from_stream(stream::pending::<std::io::Result<Bytes>>());
        let refusal = runtime::block_on(guard.read_body(&mut body, Duration::from_millis(10))).unwrap_err();
        assert!(refusal.1.has_kind(ErrorKind::Request));
        assert_eq!(refusal.into_response().status(), StatusCode::REQUEST_TIMEOUT);
    }
}
