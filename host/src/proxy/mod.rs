//! An endpoint that records someone else's agent, or answers it from the record.
//!
//! | modules | job |
//! |---|---|
//! | `server`, `guard`, `body`, `route` | take a request, and decide whether it is served |
//! | `request`, `reader`, `identity` | read it, and give each part the hash of its normal form |
//! | `index/`, `recordings` | what has been recorded |
//! | `endpoint` | chooses between the record and the upstream |
//! | `replay`, `miss`, `responses` | answer from the record |
//! | `forwarding`, `upstream`, `relay`, `recorder/` | ask the upstream, and seal what it says |

mod body;
mod endpoint;
mod forwarding;
mod guard;
mod identity;
mod index;
mod miss;
mod reader;
mod recorder;
mod recordings;
mod relay;
mod replay;
mod report;
mod request;
mod responses;
mod route;
mod server;
mod upstream;

use std::{
    convert::Infallible,
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use endpoint::{Endpoint, Live};
use guard::Guard;
use index::{FactsFile, Index};
pub(crate) use recorder::ProgramRecorder;
use recorder::RunsRecorder;
use recordings::Recordings;
pub(crate) use report::Report;
use reseal_kernel::Limit;
pub(crate) use route::Provider;
pub(crate) use upstream::{Upstream, Upstreams};

use crate::{
    Cancellation, Error, ErrorKind, Host, Result, Snapshot, ignored::Ignored, net, relocation::Relocation,
    secret::ModelKey,
};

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
    /// With an upstream, whether a request that was recorded is replayed, so that only the others are forwarded.
    pub record_missing: bool,
    /// The fields that may differ when a request is matched.
    pub ignore_fields: Vec<String>,
    /// Regular expressions for the text that may differ.
    pub ignore_texts: Vec<String>,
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
            timeout: body::BODY_TIMEOUT,
            record_missing: false,
            ignore_fields: Vec::new(),
            ignore_texts: Vec::new(),
        }
    }

    fn cannot_listen(&self, cause: io::Error) -> Error {
        Error::new(ErrorKind::Proxy, format!("cannot listen on {}: {cause}", self.listen))
            .with_hint("name a free HOST:PORT")
    }

    pub(crate) fn bind(&self) -> Result<TcpListener> {
        let addresses = net::listening_addresses(&self.listen).map_err(|cause| self.cannot_listen(cause))?;
        if self.token().is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::new(ErrorKind::Proxy, format!("{} is beyond loopback, and needs a token", self.listen))
                .with_hint("set RESEAL_PROXY_TOKEN to a secret that clients must show, or listen on 127.0.0.1"));
        }
        TcpListener::bind(&addresses[..]).map_err(|cause| self.cannot_listen(cause))
    }

    fn token(&self) -> Option<&str> {
        self.token.as_deref().map(str::trim).filter(|token| !token.is_empty())
    }

    fn ignored(&self) -> Result<Ignored> {
        Ok(Ignored::new(&self.ignore_texts)?.with_fields(&self.ignore_fields))
    }

    /// An endpoint that neither replays nor records yet.
    fn endpoint(&self, report: Box<dyn Fn(Report) + Send + Sync>) -> Result<Endpoint> {
        let body_bytes_max = Limit::InputBytes.default_value().unwrap_or(u64::MAX);
        if self.body_bytes > body_bytes_max {
            return Err(Error::new(ErrorKind::Usage, format!("a request can have at most {body_bytes_max} bytes"))
                .with_hint("choose a lower limit"));
        }
        Ok(Endpoint {
            guard: Guard::new(self.token(), self.api_key.as_deref())?,
            body_bytes: self.body_bytes,
            replayed: None,
            live: None,
            relocation: Relocation::default(),
            key: ModelKey::default(),
            reader: reader::Reader::default(),
            stop: Cancellation::new(),
            report,
        })
    }
}

/// How the proxy of one program differs from one that serves a whole store.
pub(crate) struct ProgramProxy {
    /// The recording to answer from, with its name.
    pub(crate) replayed: Option<(Snapshot, String)>,
    pub(crate) live: Option<(Upstreams, Arc<ProgramRecorder>)>,
    pub(crate) ignored: Ignored,
    pub(crate) relocation: Relocation,
    pub(crate) key: ModelKey,
}

/// A server that records someone else's agent, or answers it from the record.
///
/// It speaks Chat Completions, Responses, Anthropic's Messages and Gemini's `generateContent`.
pub struct Proxy {
    listener: TcpListener,
    address: SocketAddr,
    recorded_count: usize,
    endpoint: Endpoint,
}

impl Proxy {
    /// Reads what `host` has recorded, and listens. `report` is told what becomes of each request.
    pub fn bind(host: Host, settings: &ProxySettings, report: impl Fn(&str) + Send + Sync + 'static) -> Result<Self> {
        let mut endpoint = settings.endpoint(Box::new(move |outcome| {
            if outcome.is_worth_a_line() {
                report(&outcome.to_string());
            }
        }))?;
        let ignored = settings.ignored()?;
        let upstream = settings.upstream.as_deref().map(Upstream::at_base).transpose()?;
        let listener = settings.bind()?;

        let index = Index::of_runs(host.store.clone(), host.store.heads()?, &FactsFile(host.proxy_index_file()))?;
        let recorded_count = index.exchanges.len();
        let recordings = Arc::new(Recordings::new(index, ignored));
        endpoint.replayed = (upstream.is_none() || settings.record_missing).then(|| recordings.clone());
        endpoint.live = upstream.map(|upstream| Live {
            upstreams: Upstreams { servers: vec![(None, upstream)], timeout: settings.timeout },
            recorder: Arc::new(RunsRecorder::new(host, recordings)),
        });
        let address = listener.local_addr().map_err(|cause| settings.cannot_listen(cause))?;
        Ok(Self { listener, address, recorded_count, endpoint })
    }

    /// A proxy for one program. `listener` comes first, since the program's sandbox must know its port.
    pub(crate) fn for_program(
        listener: TcpListener,
        settings: &ProxySettings,
        program: ProgramProxy,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut endpoint = settings.endpoint(Box::new(report))?;
        let mut recorded_count = 0;
        if let Some((recording, name)) = program.replayed {
            let index = Index::of_chain(recording.source, recording.root, &name, &FactsFile::default())?;
            recorded_count = index.exchanges.len();
            endpoint.replayed = Some(Arc::new(Recordings::new(index, program.ignored)));
        }
        endpoint.live = program.live.map(|(upstreams, recorder)| Live { upstreams, recorder });
        endpoint.relocation = program.relocation;
        endpoint.key = program.key;
        let address = listener.local_addr().map_err(|cause| settings.cannot_listen(cause))?;
        Ok(Self { listener, address, recorded_count, endpoint })
    }

    /// The base URL to give a client of OpenAI's APIs. Other clients take it without its `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// How many exchanges it found recorded when it started.
    pub fn recorded(&self) -> usize {
        self.recorded_count
    }

    /// Answers requests until the process ends.
    pub fn serve(self) -> Result<Infallible> {
        self.serve_until(&Cancellation::new())?;
        Err(Cancellation::error())
    }

    /// Answers requests until `stop` is given. That ends the requests in flight, and closes the store.
    pub fn serve_until(mut self, stop: &Cancellation) -> Result<()> {
        self.endpoint.stop = stop.clone();
        server::serve(self.listener, self.endpoint)
    }
}
