//! An OpenAI-compatible endpoint that records someone else's agent, or answers it from the record.

mod endpoint;
mod guard;
mod index;
mod recorder;
mod relay;
mod replay;
mod request;

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use endpoint::{Endpoint, HttpResponse, Upstream};
use guard::Guard;
use http_body_util::{BodyExt, Limited};
use hyper::{
    Request,
    body::{Body, Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use recorder::Recorder;
use reseal_kernel::Limit;

use crate::{Error, ErrorKind, Host, Result, net, runtime};

/// How long a client may take to send its body. It is the default timeout of OpenAI's SDKs.
const BODY_TIMEOUT: Duration = Duration::from_secs(600);
/// How long the body of a refused request is read and dropped. That covers the largest one on a local network.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// Keeps the loop from spinning while the process has no file descriptor left.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How a [`Proxy`] is set up.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProxySettings {
    /// `HOST:PORT`, or a port of loopback.
    pub listen: String,
    /// The base URL to forward to. Without one, only recorded replies are served.
    pub upstream: Option<String>,
    /// What clients must show. It is needed to listen beyond loopback.
    pub token: Option<String>,
    /// The upstream's key, in place of the one that a client sends.
    pub api_key: Option<String>,
    /// The largest request. It can be at most the default of `input_bytes`.
    pub body_bytes: u64,
    /// How long the upstream may send no more of a reply.
    pub timeout: Duration,
}

impl ProxySettings {
    /// The default of `body_bytes`. It leaves room for several images in one request.
    pub(crate) const BODY_BYTES: u64 = 32 << 20;

    /// Settings that replay on the address `listen`. Set `upstream` to record.
    pub fn new(listen: impl Into<String>) -> Self {
        Self {
            listen: listen.into(),
            upstream: None,
            token: None,
            api_key: None,
            body_bytes: Self::BODY_BYTES,
            timeout: BODY_TIMEOUT,
        }
    }

    fn cannot_listen(&self, cause: io::Error) -> Error {
        Error::new(ErrorKind::Proxy, format!("cannot listen on {}: {cause}", self.listen))
            .with_hint("name a free HOST:PORT")
    }

    fn bind(&self, has_token: bool) -> Result<TcpListener> {
        let addresses: Vec<SocketAddr> = match self.listen.trim_start_matches(':').parse::<u16>() {
            Ok(port) => vec![(Ipv4Addr::LOCALHOST, port).into()],
            Err(_) => self.listen.to_socket_addrs().map_err(|cause| self.cannot_listen(cause))?.collect(),
        };
        if !has_token && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::new(ErrorKind::Proxy, format!("{} is beyond loopback, and needs a token", self.listen))
                .with_hint("set RESEAL_PROXY_TOKEN to a secret that clients must show, or listen on 127.0.0.1"));
        }
        TcpListener::bind(&addresses[..]).map_err(|cause| self.cannot_listen(cause))
    }

    fn upstream(&self) -> Result<Option<Upstream>> {
        let Some(url) = &self.upstream else { return Ok(None) };
        let base_url = net::parse_url(url).map_err(|error| error.within("the upstream"))?;
        Ok(Some(Upstream { client: net::client(&base_url)?, base_url, timeout: self.timeout }))
    }
}

/// A server that records someone else's agent, or answers it from the record. It speaks Chat Completions.
pub struct Proxy {
    listener: TcpListener,
    address: SocketAddr,
    body_bytes: u64,
    endpoint: Endpoint,
}

impl Proxy {
    /// Reads what `host` has recorded, and listens. `report` is told what becomes of each request.
    pub fn bind(host: Host, settings: &ProxySettings, report: impl Fn(&str) + Send + Sync + 'static) -> Result<Self> {
        let body_bytes_max = Limit::InputBytes.default_value().unwrap_or(u64::MAX);
        if settings.body_bytes > body_bytes_max {
            return Err(Error::new(ErrorKind::Usage, format!("a request can have at most {body_bytes_max} bytes"))
                .with_hint("choose a lower limit"));
        }
        let upstream = settings.upstream()?;
        let token = settings.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let guard = Guard::new(token, settings.api_key.as_deref())?;
        let listener = settings.bind(token.is_some())?;
        let address = listener.local_addr().map_err(|cause| settings.cannot_listen(cause))?;
        let endpoint = Endpoint { guard, upstream, recorder: Recorder::load(host)?, report: Box::new(report) };
        Ok(Self { listener, address, body_bytes: settings.body_bytes, endpoint })
    }

    /// The base URL to give a client.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// How many exchanges the store holds.
    pub fn recorded(&self) -> usize {
        self.endpoint.recorder.reply_count()
    }

    /// Answers requests until the process ends.
    pub fn serve(self) -> Result<Infallible> {
        let failed = |cause: io::Error| {
            Error::new(ErrorKind::Proxy, format!("the proxy cannot start: {cause}")).with_hint("try again")
        };
        let Self { listener, body_bytes, endpoint, .. } = self;
        let endpoint = Arc::new(endpoint);
        listener.set_nonblocking(true).map_err(failed)?;
        runtime::block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).map_err(failed)?;
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
                    continue;
                };
                // Without this, the system would hold small events back to send them together.
                _ = stream.set_nodelay(true);
                let endpoint = endpoint.clone();
                let service = service_fn(move |request| handle(endpoint.clone(), body_bytes, request));
                let connection =
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
                tokio::spawn(connection);
            }
        })
    }
}

async fn read_body(body: &mut Incoming, bytes_max: u64) -> Result<Bytes> {
    let too_large = || {
        Error::new(ErrorKind::OverLimit, format!("the request passes {bytes_max} bytes"))
            .with_hint("send less, or raise --body-bytes")
    };
    if body.size_hint().lower() > bytes_max {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, bytes_max as usize).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(cause)) if cause.is::<http_body_util::LengthLimitError>() => Err(too_large()),
        _ => Err(Error::new(ErrorKind::Request, "the request's body did not arrive whole").with_hint("send it again")),
    }
}

async fn handle(endpoint: Arc<Endpoint>, body_bytes: u64, request: Request<Incoming>) -> Result<HttpResponse> {
    let (head, mut body) = request.into_parts();
    let admitted = async {
        endpoint.guard.admit(&head.headers)?;
        read_body(&mut body, body_bytes).await
    };
    match admitted.await {
        Ok(body) => {
            let (responder, response) = tokio::sync::oneshot::channel();
            // Not tokio's pool: name look-ups need that too, and would wait for ever behind requests that wait for them.
            let started = std::thread::Builder::new().spawn(move || endpoint.respond(&head, body, responder));
            started.map_err(|cause| Error::new(ErrorKind::Proxy, cause))?;
            response.await.map_err(|cause| Error::new(ErrorKind::Proxy, cause))
        }
        Err(error) => {
            // A client that is still sending would see a broken connection, and retry.
            tokio::spawn(tokio::time::timeout(
                DRAIN_TIME,
                async move { while let Some(Ok(_)) = body.frame().await {} },
            ));
            Ok(endpoint.refusal(&error))
        }
    }
}
