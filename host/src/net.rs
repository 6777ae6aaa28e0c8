//! URLs, HTTP clients and TLS, as models, MCP servers, the proxy and PostgreSQL all need them.

use std::{net::IpAddr, time::Duration};

use reqwest::{Url, blocking::Client, redirect::Policy};

use crate::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.has_host());
    url.ok_or_else(|| {
        Error::new(ErrorKind::Binding, "it is not an HTTP URL").with_hint("write one such as http://127.0.0.1:8080/v1")
    })
}

/// A URL without the parts that may hold a secret.
pub(crate) fn public_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// An error with its causes, which hold what a person needs.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut words: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(|it| it.to_string()).collect();
    words.dedup();
    words.join(": ")
}

/// A program that embeds Reseal may install another provider first, and that one stays.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler")]
pub(crate) fn install_crypto() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// Configures either kind of reqwest builder to reach `$url`. A redirect could carry a key away.
macro_rules! client_for {
    ($builder:expr, $url:expr) => {{
        install_crypto();
        let builder = $builder.redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        let builder = builder.user_agent(concat!("reseal/", env!("CARGO_PKG_VERSION")));
        let builder = if is_loopback($url) { builder.no_proxy() } else { builder };
        let builder = if $url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        builder.build().map_err(|cause| {
            Error::new(ErrorKind::Binding, format!("HTTP cannot be set up: {}", with_causes(&cause)))
                .with_hint("check the system's certificates")
        })
    }};
}

/// A client that gives up once a server has been silent for `patience`.
pub(crate) fn client(url: &Url, patience: Duration) -> Result<Client> {
    client_for!(Client::builder().timeout(patience), url)
}

pub(crate) fn async_client(url: &Url) -> Result<reqwest::Client> {
    client_for!(reqwest::Client::builder(), url)
}
