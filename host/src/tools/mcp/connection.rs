//! One connection to an MCP server, over any of its transports, in the stateless revision or with the older handshake.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    process::Command,
    sync::{OnceLock, mpsc},
    thread,
    time::Duration,
};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use rustix::process::Signal;

use super::{channel::Channel, http::HttpClient, inbox::Inbox};
use crate::{
    net, runtime,
    tools::{groups::Group, launcher::Launcher},
};

/// Enough for a server that is downloaded as it starts, and for the probe of an older one.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server gets to obey each request to stop, before a stronger one.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
/// The end of its log is quoted when a server fails to start. This is about one stack trace.
const LOG_BYTES_MAX: usize = 1000;
/// With these statuses for its first POST, the MCP specification has a client try the older transport.
const OLDER_TRANSPORT_STATUSES: [&str; 3] = ["HTTP 400", "HTTP 404", "HTTP 405"];

/// How to reach an MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum McpAddress {
    /// A program and its arguments, with more environment variables.
    Command(Launcher, Vec<String>, BTreeMap<String, String>),
    /// A URL, with headers. If it refuses the streamable HTTP transport, the older one is tried.
    Url(String, BTreeMap<String, String>),
    /// The same, for a server that is known to have the older transport, HTTP with server-sent events.
    SseUrl(String, BTreeMap<String, String>),
}

type Client = RunningService<RoleClient, ()>;

pub(super) struct Connection {
    pub(super) client: Client,
    /// The server, if this process started it.
    pub(super) process: Option<Group>,
    pub(super) inbox: Inbox,
    /// Set once its tools have been listed.
    pub(super) has_listed: OnceLock<()>,
}

/// Limits how long `work` may take. Every error in this module is a phrase for the caller to quote.
pub(super) async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T, String> {
    tokio::time::timeout(timeout, work).await.map_err(|_| format!("it timed out after {timeout:?}"))
}

fn handshake<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    lifecycle: ClientLifecycleMode,
) -> Result<Client, String> {
    let started = runtime::block_on(within(START_TIMEOUT, ().serve_with_lifecycle(transport, lifecycle)))?;
    started.map_err(|cause| cause.to_string())
}

fn header_map(headers: &BTreeMap<String, String>) -> Result<HeaderMap, String> {
    let parse = |(name, value): (&String, &String)| match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        (Ok(name), Ok(value)) => Ok((name, value)),
        _ => Err(format!("its header {name:?} cannot be sent")),
    };
    headers.iter().map(parse).collect()
}

/// Some older servers die of the probe for the stateless revision, so they get a second start without it.
fn in_any_revision(start: impl Fn(ClientLifecycleMode) -> Result<Connection, String>) -> Result<Connection, String> {
    let probing = ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
    start(probing).or_else(|_| start(ClientLifecycleMode::Initialize))
}

impl Connection {
    pub(super) fn open(address: &McpAddress) -> Result<Self, String> {
        // A transport registers with the current runtime as it is made.
        let _context = runtime::handle().enter();
        match address {
            McpAddress::Command(launcher, words, variables) => {
                in_any_revision(|lifecycle| Self::spawn(launcher.command(words).envs(variables), lifecycle))
                    .map_err(|why| String::from_utf8_lossy(&launcher.with_sandbox_notes(why.into())).into())
            }
            McpAddress::Url(url, headers) => {
                in_any_revision(|lifecycle| Self::over_streamable_http(url, headers, lifecycle)).or_else(|why| {
                    let may_be_older = OLDER_TRANSPORT_STATUSES.iter().any(|status| why.contains(status));
                    if may_be_older { Self::over_sse(url, headers).map_err(|_| why) } else { Err(why) }
                })
            }
            McpAddress::SseUrl(url, headers) => Self::over_sse(url, headers),
        }
    }

    fn new(client: Client, process: Option<Group>, inbox: Inbox) -> Self {
        Self { client, process, inbox, has_listed: OnceLock::new() }
    }

    fn over_streamable_http(
        url: &str,
        headers: &BTreeMap<String, String>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, String> {
        let parsed_url = net::parse_url(url).map_err(|error| error.to_string())?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.custom_headers.extend(header_map(headers)?.iter().map(|(name, value)| (name.clone(), value.clone())));
        // The default sends a call again after a 404, which a gateway can give once the call has run.
        config.reinit_on_expired_session = false;

        let inbox = Inbox::default();
        let http = HttpClient {
            client: net::client_within_origin(&parsed_url).map_err(|error| error.to_string())?,
            inbox: inbox.clone(),
        };
        let client = handshake(StreamableHttpClientTransport::with_client(http, config), lifecycle)?;
        Ok(Self::new(client, None, inbox))
    }

    /// Connects over the older transport, which predates the stateless revision.
    fn over_sse(url: &str, headers: &BTreeMap<String, String>) -> Result<Self, String> {
        let url = net::parse_url(url).map_err(|error| error.to_string())?;
        let http = net::client_within_origin(&url).map_err(|error| error.to_string())?;
        let inbox = Inbox::default();
        let channel = Channel::over_events(http, url, header_map(headers)?, &inbox);
        let channel = runtime::block_on(within(START_TIMEOUT, channel))??;
        Ok(Self::new(handshake(channel, ClientLifecycleMode::Initialize)?, None, inbox))
    }

    fn spawn(command: &mut Command, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        let mut group = Group::spawn(command, None)
            .map_err(|cause| format!("cannot start {}: {cause}", command.get_program().display()))?;
        let process = &mut group.leader_process;
        let (Some(stdout), Some(stdin), Some(stderr)) =
            (process.stdout.take(), process.stdin.take(), process.stderr.take())
        else {
            return Err("it has no pipes".into());
        };
        let (sender, log) = mpsc::channel();
        thread::spawn(move || sender.send(end_of_log(stderr)));

        let inbox = Inbox::default();
        let transport = Channel::over_pipes(stdout, stdin, &inbox).map_err(|cause| cause.to_string())?;
        match handshake(transport, lifecycle) {
            Ok(client) => Ok(Self::new(client, Some(group), inbox)),
            Err(why) => Err(format!("{why} {}", log.recv_timeout(STOP_TIMEOUT).unwrap_or_default().trim())),
        }
    }
}

/// Reads a server's log until the server closes it.
fn end_of_log(stderr: impl Read) -> String {
    let mut log = Vec::new();
    for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
        log.extend(line);
        log.push(b'\n');
        log.drain(..log.len().saturating_sub(LOG_BYTES_MAX));
    }
    String::from_utf8_lossy(&log).into()
}

impl Drop for Connection {
    /// Closes the server's input, and then sends it SIGTERM. Dropping its group kills it.
    fn drop(&mut self) {
        _ = runtime::block_on(within(STOP_TIMEOUT, self.client.close()));
        let Some(group) = &self.process else { return };
        let (sender, ended) = mpsc::channel();
        let wait_for_exit = group.waiter();
        thread::spawn(move || {
            wait_for_exit();
            sender.send(())
        });
        if ended.recv_timeout(STOP_TIMEOUT).is_err() {
            group.signal(Signal::TERM);
            _ = ended.recv_timeout(STOP_TIMEOUT);
        }
    }
}
