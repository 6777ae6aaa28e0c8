//! The servers that the proxy forwards to.

use std::{sync::OnceLock, time::Duration};

use hyper::{
    HeaderMap,
    body::Bytes,
    header::{ACCEPT_ENCODING, HeaderValue},
    http::request::Parts,
};
use reqwest::{Client, Url};

use super::{
    relay::upstream_error,
    route::{GEMINI_VERSIONS, Provider, Route},
};
use crate::{Cancellation, Error, ErrorKind, Result, net};

/// One server.
pub(crate) struct Upstream {
    /// Where `/v1/X` goes.
    base_url: Url,
    /// Where any other path goes.
    root_url: Url,
    /// It is made at its first use, since reading the system's certificates takes time.
    client: OnceLock<Result<Client>>,
}

impl Upstream {
    /// A server whose base URL takes the place of `/v1`.
    pub(crate) fn at_base(url: &str) -> Result<Self> {
        let base_url = net::parse_url(url).map_err(|error| error.within("the upstream"))?;
        let mut root_url = base_url.clone();
        root_url.set_path("");
        Ok(Self { base_url, root_url, client: OnceLock::new() })
    }

    /// A server whose URL comes before any version, as the SDKs of Anthropic, Google and Azure take it.
    pub(crate) fn at_root(url: &str) -> Result<Self> {
        let root_url = net::parse_url(url.trim_end_matches('/').trim_end_matches("/v1"))?;
        Ok(Self { base_url: net::url_below(&root_url, "v1"), root_url, client: OnceLock::new() })
    }

    fn url_for(&self, head: &Parts, route: &Route) -> Url {
        let path = head.uri.path().trim_matches('/');
        let has_own_prefix =
            route.provider == Provider::Azure || GEMINI_VERSIONS.iter().any(|version| path.starts_with(version));
        let mut url = match path.strip_prefix("v1/") {
            Some(below_version) => net::url_below(&self.base_url, below_version),
            None if has_own_prefix => net::url_below(&self.root_url, path),
            // The client's base URL lacks the version.
            None => net::url_below(&self.base_url, path),
        };
        // A name in the upstream's own query, such as Azure's `api-version`, replaces the client's.
        let own_pairs: Vec<&str> = self.base_url.query().into_iter().flat_map(|query| query.split('&')).collect();
        let name_of = |pair: &str| pair.split('=').next().map(String::from);
        let is_kept = |pair: &&str| own_pairs.iter().all(|own| name_of(own) != name_of(pair));
        let client_pairs = head.uri.query().into_iter().flat_map(|query| query.split('&')).filter(is_kept);
        let query = own_pairs.iter().copied().chain(client_pairs).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }
}

/// Where each request goes.
pub(crate) struct Upstreams {
    /// A server with no provider takes the requests for all of them.
    pub(crate) servers: Vec<(Option<Provider>, Upstream)>,
    /// How long a server may send no more of a reply.
    pub(crate) timeout: Duration,
}

impl Upstreams {
    pub(super) fn send(
        &self,
        head: &Parts,
        route: &Route,
        mut headers: HeaderMap,
        body: Bytes,
        cancellation: &Cancellation,
    ) -> Result<net::Response> {
        let mut servers = self.servers.iter();
        let Some((_, server)) =
            servers.find(|(provider, _)| provider.is_none_or(|provider| provider == route.provider))
        else {
            return Err(Error::new(ErrorKind::Route, "no upstream is known for Azure's paths")
                .with_hint("set AZURE_OPENAI_ENDPOINT, or pass --upstream"));
        };
        let client = server.client.get_or_init(|| net::decompressing_client(&server.base_url)).clone()?;
        // Compression lets a server hold a stream back. One that compresses anyway is decoded.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let request = client.request(head.method.clone(), server.url_for(head, route)).headers(headers).body(body);
        net::send(request, self.timeout, cancellation).map_err(|cause| match cause {
            net::Interruption::Cancelled => super::relay::client_left(),
            _ => upstream_error(format!("{} cannot be reached ({cause})", net::public_url(&server.base_url))),
        })
    }
}
