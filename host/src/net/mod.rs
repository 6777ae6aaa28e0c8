//! URLs, HTTP clients and TLS, as models, MCP servers, the proxy and PostgreSQL all need them.

mod response;
#[cfg(feature = "proxy")]
pub(crate) mod serving;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use reqwest::{Client, ClientBuilder, StatusCode, Url, redirect::Policy};
pub(crate) use response::{Interruption, Response, send, with_causes};

use crate::{Error, ErrorKind, Result};

/// A server that is up accepts a connection far sooner, and the request's own timeout can be many minutes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const REDIRECTS_MAX: usize = 3;

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.has_host());
    url.ok_or_else(|| {
        Error::new(ErrorKind::Binding, "it is not an HTTP URL").with_hint("write one such as http://127.0.0.1:8080/v1")
    })
}

/// The URL of `path` below `base`, which keeps its query.
pub(crate) fn url_below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// A URL without the parts that may hold a secret.
pub(crate) fn public_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The addresses of `HOST:PORT`. A port alone is one of loopback.
pub(crate) fn listening_addresses(listen: &str) -> io::Result<Vec<SocketAddr>> {
    match listen.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Ok(vec![(Ipv4Addr::LOCALHOST, port).into()]),
        Err(_) => Ok(listen.to_socket_addrs()?.collect()),
    }
}

/// A program that embeds Reseal may install another provider first, and that one stays.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler")]
pub(crate) fn install_crypto() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client for the server at `url`. It follows no redirect, since that could carry a key to another server.
pub(crate) fn client(url: &Url) -> Result<Client> {
    client_with(url, without_compression().redirect(Policy::none()))
}

/// The same, but it decodes a compressed response.
pub(crate) fn decompressing_client(url: &Url) -> Result<Client> {
    client_with(url, Client::builder().redirect(Policy::none()))
}

/// A client that could decode would also ask for compression, which lets a server hold a stream back.
fn without_compression() -> ClientBuilder {
    Client::builder().no_gzip().no_deflate().no_zstd()
}

/// A client that follows a redirect within the server, if that repeats the request. Web frameworks send one for a
/// path with a slash too many or too few.
pub(crate) fn client_within_origin(url: &Url) -> Result<Client> {
    let origin = url.origin();
    let policy = Policy::custom(move |attempt| {
        let repeats_request =
            [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&attempt.status());
        let is_followed =
            repeats_request && attempt.url().origin() == origin && attempt.previous().len() <= REDIRECTS_MAX;
        if is_followed { attempt.follow() } else { attempt.stop() }
    });
    client_with(url, without_compression().redirect(policy))
}

fn client_with(url: &Url, builder: ClientBuilder) -> Result<Client> {
    install_crypto();
    let mut builder =
        builder.connect_timeout(CONNECT_TIMEOUT).user_agent(concat!("reseal/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Plain HTTP must work on a machine that has no certificates.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|cause| {
        Error::new(ErrorKind::Binding, format!("HTTP cannot be set up: {}", with_causes(&cause)))
            .with_hint("check the system's certificates")
    })
}
