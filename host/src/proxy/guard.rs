//! Who may use the proxy, and which headers cross it.

use hyper::header::{HOST, HeaderMap, HeaderName, HeaderValue, ORIGIN};

use super::route::Provider;
use crate::{Error, ErrorKind, Result, net};

pub(super) const RUN_HEADER: &str = "x-reseal-run";
const TOKEN_HEADER: &str = "x-reseal-token";
/// The headers in which the providers' SDKs send their key, each with what stands before it.
const KEY_HEADERS: [(&str, &str); 4] =
    [("authorization", "Bearer "), ("x-api-key", ""), ("x-goog-api-key", ""), ("api-key", "")];
/// The headers that never cross the proxy: hop-by-hop ones, those that it sets itself, and those that a browser would
/// act on. A name that ends in `-` is a prefix.
const NOT_PASSED: [&str; 17] = [
    "accept-encoding",
    "access-control-",
    "alt-svc",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "location",
    "proxy-",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-reseal-",
];

pub(super) struct Guard {
    /// Hashes are compared in constant time.
    token: Option<blake3::Hash>,
    /// The upstream's key. It is fit for a header.
    key: Option<String>,
}

impl Guard {
    pub(super) fn new(token: Option<&str>, api_key: Option<&str>) -> Result<Self> {
        let unfit = |_| {
            Error::new(ErrorKind::Binding, "the upstream's key has a character that no header may hold")
                .with_hint("set it again")
        };
        let key = api_key.map(|key| key.trim().to_owned());
        key.as_deref().map(HeaderValue::try_from).transpose().map_err(unfit)?;
        Ok(Self { token: token.map(|token| blake3::hash(token.as_bytes())), key })
    }

    fn is_token(&self, given: Option<&HeaderValue>, prefix: &str) -> bool {
        let given = given.and_then(|value| value.as_bytes().strip_prefix(prefix.as_bytes()));
        given.is_some_and(|given| self.token == Some(blake3::hash(given)))
    }

    pub(super) fn admit(&self, headers: &HeaderMap) -> Result<()> {
        // The proxy serves no page, so every page is another site's.
        if headers.contains_key(ORIGIN) || headers.get("sec-fetch-site").is_some_and(|site| site != "none") {
            return Err(
                Error::new(ErrorKind::Forbidden, "web pages may not use the proxy").with_hint("call it from a program")
            );
        }
        if self.token.is_some() {
            let mut places = KEY_HEADERS.into_iter().chain([(TOKEN_HEADER, "")]);
            if places.any(|(name, prefix)| self.is_token(headers.get(name), prefix)) {
                return Ok(());
            }
            return Err(Error::new(ErrorKind::Unauthorized, "the proxy needs its token")
                .with_hint("give it as the API key, or in the header X-Reseal-Token"));
        }
        // This stops DNS rebinding, in which a site points a name of its own at this machine.
        let host = headers.get(HOST).and_then(|host| net::parse_url(&format!("http://{}", host.to_str().ok()?)).ok());
        match host.is_some_and(|url| net::is_loopback(&url)) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Forbidden, "the Host header is not loopback")
                .with_hint("use 127.0.0.1, or set a token")),
        }
    }

    /// What the upstream is sent. It never gets the token.
    pub(super) fn upstream_headers(&self, headers: &HeaderMap, provider: Provider) -> HeaderMap {
        let mut sent = passed(headers);
        for (name, prefix) in KEY_HEADERS {
            if self.key.is_some() || self.is_token(headers.get(name), prefix) {
                sent.remove(name);
            }
        }
        let [bearer, anthropic, google, azure] = KEY_HEADERS;
        let (name, prefix) = match provider {
            Provider::OpenAi => bearer,
            Provider::Anthropic => anthropic,
            Provider::Google => google,
            Provider::Azure => azure,
        };
        // A client that sends its own key in one of these headers knows best which of them its server takes.
        let (name, prefix) =
            KEY_HEADERS.into_iter().find(|(name, _)| headers.contains_key(*name)).unwrap_or((name, prefix));
        if let Some(key) = self.key.as_ref().and_then(|key| HeaderValue::try_from(format!("{prefix}{key}")).ok()) {
            sent.insert(name, key);
        }
        sent
    }
}

/// The headers that may cross the proxy, in either direction.
pub(super) fn passed(headers: &HeaderMap) -> HeaderMap {
    let is_withheld = |name: &HeaderName| {
        NOT_PASSED
            .iter()
            .any(|withheld| name == withheld || (withheld.ends_with('-') && name.as_str().starts_with(withheld)))
    };
    headers.iter().filter(|(name, _)| !is_withheld(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}
