//! `reseal serve`: an HTTP front end on the [`Service`], which also drives the runs of the agents that it was given.
//!
//! A request passes `connections`, then the `guard`, and then reaches one of the `routes`. A route that moves a run
//! seals its step, and leaves any write that this releases unclaimed. It then tells the `scheduler`, which drives each
//! run on a thread of its own. So the store alone says what is left to do, and a restart loses nothing.
//!
//! Sockets and timers are async. All that touches the store blocks, and goes through [`Server::blocking`].

mod activity;
mod agents;
mod background;
mod backoff;
mod connections;
mod draft;
mod guard;
mod metrics;
mod refusal;
mod routes;
mod scheduler;
mod settings;
mod status;
mod tokens;
mod waiting;
mod webhook;

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, mpsc},
};

use activity::Activities;
use agents::Agents;
use guard::Guard;
use metrics::Metrics;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use scheduler::Scheduler;
pub(crate) use settings::Settings;
use tokens::Tokens;
pub(crate) use tokens::{Right, add_token};
use tokio::sync::Semaphore;
use webhook::Webhook;

use crate::{
    Cancellation, Error, ErrorKind, Head, Host, Result, Service, Snapshot, console::output, net,
    store::name::check_name,
};

/// How many requests may use the store at once. The others wait, so a burst cannot take a thread for each.
const BLOCKING_REQUESTS_MAX: usize = 16;
const BULK_REQUESTS_MAX: usize = 2;
/// A run that waits for its model has a lock and a socket open. One that runs a command also has its pipes.
const FILES_FOR_EACH_RUN: std::ops::RangeInclusive<u64> = 2..=16;
/// For the store's connections, and the process's own files.
const OTHER_FILES: u64 = 256;

/// What every request and every driver shares. The fields are dropped in order.
struct Server {
    service: Arc<Service>,
    /// The store, for what needs no run's own guest.
    host: Host,
    agents: Agents,
    guard: Guard,
    activities: Activities,
    scheduler: Scheduler,
    metrics: Metrics,
    blocking_slots: Arc<Semaphore>,
    bulk_slots: Arc<Semaphore>,
    /// Given when the server is told to stop.
    stop: Cancellation,
    /// Nothing is sent. Its receiver learns when the last task has let go of the server.
    _alive: mpsc::Sender<Infallible>,
}

impl Server {
    /// Runs `work` on a thread that may block. Once started, it runs to its end even if the client goes away.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.blocking_slots.clone().acquire_owned().await;
        let server = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            work(&server)
        });
        task.await.map_err(Self::panicked)?
    }

    fn panicked(cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Server, cause).with_hint("please report this bug")
    }

    /// The same, for work that reads a whole run or the whole store. It leaves most threads free for decisions.
    async fn blocking_in_bulk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.bulk_slots.clone().acquire_owned().await;
        let holding_slot = move |server: &Arc<Self>| {
            let _slot = slot;
            work(server)
        };
        self.blocking(holding_slot).await
    }

    /// A run that a request names, with its own guest.
    fn snapshot(&self, name: &str) -> Result<Snapshot> {
        let head = self.head(name)?;
        Ok(self.service.host_of(name)?.snapshot_of(head))
    }

    /// The head of a run that a request names. Unlike a REF, the name is never tried as a file.
    fn head(&self, name: &str) -> Result<Head> {
        check_name(name).map_err(|error| error.with_kind(ErrorKind::NotFound))?;
        self.host.head(name)
    }

    /// The run that drives this one: itself, or else the oldest of the ancestors that wait for it.
    fn top_of(&self, head: &Head) -> Result<Head> {
        let mut top = head.clone();
        while let Some(parent) = self.host.waiting_parent(&top)? {
            top = parent;
        }
        Ok(top)
    }
}

/// A server that has its port, and answers nothing yet.
pub(crate) struct Listening {
    pub(crate) url: String,
    /// The console's address with a token, if the server had to make one.
    pub(crate) link: Option<String>,
    listener: TcpListener,
    connections_max: usize,
    webhook: Option<Webhook>,
    server: Arc<Server>,
    all_gone: mpsc::Receiver<Infallible>,
}

impl Listening {
    /// Reads the tokens and the agents, opens the store, and takes the port.
    pub(crate) fn bind(service: Arc<Service>, settings: Settings, stop: Cancellation) -> Result<Self> {
        let cannot_listen = |cause| {
            Error::new(ErrorKind::Server, format!("cannot listen on {}: {cause}", settings.listen))
                .with_hint("name a free HOST:PORT with --listen")
        };
        let addresses = net::listening_addresses(&settings.listen).map_err(cannot_listen)?;
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        let (tokens, made_token) =
            Tokens::read(settings.tokens.as_deref(), is_local && settings.public_urls.is_empty())?;
        let agents = Agents::read(&service, &settings.agents)?;
        let listener = connections::listen(&addresses).map_err(cannot_listen)?;
        if !is_local && settings.public_urls.iter().all(|url| url.scheme() != "https") {
            output::hint("warning: tokens and runs cross the network unencrypted; put a proxy with TLS in front");
        }
        raise_open_file_limit(&settings);

        let url = url_of(listener.local_addr().map_err(cannot_listen)?);
        let public_url = settings.public_urls.first().map_or(url.as_str(), |url| url.as_str().trim_end_matches('/'));
        let link = made_token.map(|token| format!("{public_url}/#token={token}"));
        let webhook = settings.webhook.as_deref().map(|target| Webhook::new(target, public_url, service.location()));
        let webhook = webhook.transpose()?;

        let (alive, all_gone) = mpsc::channel();
        let server = Server {
            host: service.host()?,
            service,
            agents,
            scheduler: Scheduler::new(settings.runs as usize, settings.queue as usize),
            guard: Guard { tokens, public_urls: settings.public_urls, body_bytes_max: settings.body_bytes as usize },
            activities: Activities::default(),
            metrics: Metrics::default(),
            blocking_slots: Arc::new(Semaphore::new(BLOCKING_REQUESTS_MAX)),
            bulk_slots: Arc::new(Semaphore::new(BULK_REQUESTS_MAX)),
            stop,
            _alive: alive,
        };
        let connections_max = settings.connections as usize;
        Ok(Self { url, link, listener, connections_max, webhook, server: Arc::new(server), all_gone })
    }

    /// Answers requests until the server is told to stop, and then waits for what is in flight to end.
    pub(crate) fn serve(self) -> Result<()> {
        let Self { listener, connections_max, webhook, server, all_gone, .. } = self;
        if let Some(webhook) = webhook {
            webhook.start(&server);
        }
        server.start_sweeping();
        let stop = server.stop.clone();
        let accepted = stop.wait_for(connections::accept(listener, connections_max, server.clone())).transpose();
        stop.cancel();
        drop(server);
        _ = all_gone.recv();
        accepted.map(drop).map_err(|cause| Error::new(ErrorKind::Server, cause).with_hint("start it again"))
    }
}

/// A browser cannot open the address that stands for every interface.
fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

/// Most systems start a process with a limit of 1,024 open files, and let it raise that.
fn raise_open_file_limit(settings: &Settings) {
    let files_with =
        |for_each_run: u64| u64::from(settings.runs) * for_each_run + u64::from(settings.connections) + OTHER_FILES;
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    let wanted = files_with(*FILES_FOR_EACH_RUN.end()).min(maximum.unwrap_or(u64::MAX));
    let is_raised = wanted > current && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let allowed = if is_raised { wanted } else { current };
    if allowed < files_with(*FILES_FOR_EACH_RUN.start()) {
        output::hint(format!(
            "warning: only {allowed} files may be open, too few for --runs and --connections; lower those, or raise `ulimit -Hn`"
        ));
    }
}
