//! An OpenAI-compatible endpoint that records someone else's agent, or answers it from the record.

mod completion;
mod endpoint;
mod guard;
mod recordings;
mod relay;
mod request;

use std::{
    convert::Infallible,
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    sync::{Arc, Mutex},
    time::Duration,
};

use endpoint::{Answer, Endpoint};
use guard::Guard;
use http_body_util::{BodyExt, Limited};
use hyper::{
    Request,
    body::{Body, Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use recordings::Recordings;
use reseal_kernel::Limit;

use crate::{Error, ErrorKind, Host, Result, net};

/// How long a client may take to send its body.
const PATIENCE: Duration = Duration::from_secs(600);
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// How a [`Proxy`] is set up.
pub(crate) struct ProxySettings {
    /// `HOST:PORT`, or a port of loopback.
    pub(crate) listen: String,
    /// The base URL to forward to. Without one, only recorded replies are served.
    pub(crate) upstream: Option<String>,
    /// What clients must show. It is needed to listen beyond loopback.
    pub(crate) token: Option<String>,
    /// The upstream's key, in place of the one that a client sends.
    pub(crate) api_key: Option<String>,
    /// The largest request. It can be at most the default of `input_bytes`.
    pub(crate) body_bytes: u64,
    /// How long the upstream may send no more of a reply.
    pub(crate) timeout: Duration,
}

/// A proxy that is listening.
pub(crate) struct Proxy {
    listener: TcpListener,
    address: SocketAddr,
    body_bytes: u64,
    recorded: usize,
    endpoint: Endpoint,
}

fn listen(settings: &ProxySettings, has_token: bool) -> std::io::Result<Result<TcpListener>> {
    let addresses: Vec<SocketAddr> = match settings.listen.trim_start_matches(':').parse::<u16>() {
        Ok(port) => vec![([127, 0, 0, 1], port).into()],
        Err(_) => settings.listen.to_socket_addrs()?.collect(),
    };
    if !has_token && !addresses.iter().all(|address| address.ip().is_loopback()) {
        let next = "set RESEAL_PROXY_TOKEN to a secret that clients must show, or listen on 127.0.0.1";
        return Ok(Err(Error::new(
            ErrorKind::Proxy,
            format!("{} is beyond loopback, and needs a token", settings.listen),
        )
        .with_hint(next)));
    }
    TcpListener::bind(&addresses[..]).map(Ok)
}

impl Proxy {
    /// Reads what `host` has recorded, and listens. `report` is told what becomes of each request.
    pub(crate) fn bind(
        host: Host,
        settings: &ProxySettings,
        report: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self> {
        let most = Limit::InputBytes.default_value().unwrap_or(u64::MAX);
        if settings.body_bytes > most {
            return Err(Error::new(ErrorKind::Usage, format!("a request can have at most {most} bytes"))
                .with_hint("choose a lower limit"));
        }
        let url =
            settings.upstream.as_deref().map(net::parse_url).transpose().map_err(|it| it.within("the upstream"))?;
        let upstream = url.map(|url| net::client(&url, settings.timeout).map(|client| (client, url))).transpose()?;
        let token = settings.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let guard = Guard::new(token, settings.api_key.as_deref())?;
        let unbound = |cause: std::io::Error| {
            Error::new(ErrorKind::Proxy, format!("cannot listen on {}: {cause}", settings.listen))
                .with_hint("name a free HOST:PORT")
        };
        let listener = listen(settings, token.is_some()).map_err(unbound)??;
        let address = listener.local_addr().map_err(unbound)?;
        let recordings = Recordings::load(host)?;
        let recorded = recordings.count();
        let endpoint = Endpoint {
            guard,
            upstream,
            timeout: settings.timeout,
            recordings: Mutex::new(recordings),
            report: Box::new(report),
        };
        Ok(Self { listener, address, body_bytes: settings.body_bytes, recorded, endpoint })
    }

    /// The base URL to give a client.
    pub(crate) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// How many exchanges the store held at the start.
    pub(crate) fn recorded(&self) -> usize {
        self.recorded
    }

    /// Answers requests until the process ends.
    pub(crate) fn serve(self) -> Result<Infallible> {
        let failed = |cause: std::io::Error| {
            Error::new(ErrorKind::Proxy, format!("the proxy cannot start: {cause}")).with_hint("try again")
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(failed)?;
        let (endpoint, body_bytes) = (Arc::new(self.endpoint), self.body_bytes);
        self.listener.set_nonblocking(true).map_err(failed)?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener).map_err(failed)?;
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // There may be no file descriptor until another connection closes.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                _ = stream.set_nodelay(true);
                let endpoint = endpoint.clone();
                let service = service_fn(move |request| handle(endpoint.clone(), body_bytes, request));
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
                );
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
    match tokio::time::timeout(PATIENCE, Limited::new(body, bytes_max as usize).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(cause)) if cause.is::<http_body_util::LengthLimitError>() => Err(too_large()),
        _ => Err(Error::new(ErrorKind::Request, "the request's body did not arrive whole").with_hint("send it again")),
    }
}

async fn handle(endpoint: Arc<Endpoint>, body_bytes: u64, request: Request<Incoming>) -> Result<Answer> {
    let (head, mut body) = request.into_parts();
    let admitted = async {
        endpoint.guard.admit(&head.headers)?;
        read_body(&mut body, body_bytes).await
    };
    match admitted.await {
        Ok(body) => {
            let (client, answer) = tokio::sync::oneshot::channel();
            tokio::task::spawn_blocking(move || endpoint.answer(&head, body, client));
            answer.await.map_err(|cause| Error::new(ErrorKind::Proxy, cause))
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
