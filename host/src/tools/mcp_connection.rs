//! One connection to an MCP server, over stdio or streamable HTTP, in the stateless revision or with the older handshake.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read},
    process::{ChildStdin, ChildStdout, Command},
    sync::mpsc,
    thread,
    time::Duration,
};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use rustix::process::Signal;

use super::{groups::Group, launcher::Launcher};
use crate::{net, runtime};

/// Enough for a server that is downloaded as it starts, and for the probe of an older one.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server gets to obey each request to stop, before a stronger one.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
/// The end of its log is quoted when a server fails to start. This is about one stack trace.
const LOG_BYTES_MAX: usize = 1000;
/// Twice the highest `result_bytes`, since most servers send a result both as text and as structured content, and
/// 1 MiB for what is around it. The kernel then holds the result to the run's own limit.
pub(super) const MESSAGE_BYTES_MAX: usize = (1 << 30) + (1 << 20);

/// How to reach an MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum McpAddress {
    /// A program and its arguments, with more environment variables.
    Command(Launcher, Vec<String>, BTreeMap<String, String>),
    /// A URL, with headers.
    Url(String, BTreeMap<String, String>),
}

type Client = RunningService<RoleClient, ()>;

pub(super) struct Connection {
    pub(super) client: Client,
    /// The server, if this process started it.
    pub(super) process: Option<Group>,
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

fn pipe_transport(
    stdout: ChildStdout,
    stdin: ChildStdin,
) -> io::Result<AsyncRwTransport<RoleClient, tokio::process::ChildStdout, tokio::process::ChildStdin>> {
    let stdout = tokio::process::ChildStdout::from_std(stdout)?;
    let stdin = tokio::process::ChildStdin::from_std(stdin)?;
    Ok(AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MESSAGE_BYTES_MAX))
}

impl Connection {
    /// Some older servers die of the probe for the stateless revision, so they get a second start without it.
    pub(super) fn open(address: &McpAddress) -> Result<Self, String> {
        let probing =
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
        Self::start(address, probing).or_else(|_| Self::start(address, ClientLifecycleMode::Initialize))
    }

    fn start(address: &McpAddress, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        // A transport registers with the current runtime as it is made.
        let _context = runtime::handle().enter();
        match address {
            McpAddress::Command(launcher, words, variables) => {
                Self::spawn(launcher.command(words).envs(variables), lifecycle)
            }
            McpAddress::Url(url, headers) => Self::dial(url, headers, lifecycle),
        }
    }

    fn dial(url: &str, headers: &BTreeMap<String, String>, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        let parsed_url = net::parse_url(url).map_err(|error| error.to_string())?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        for (name, value) in headers {
            let (Ok(header_name), Ok(header_value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
                return Err(format!("its header {name:?} cannot be sent"));
            };
            config.custom_headers.insert(header_name, header_value);
        }
        // The default sends a call again after a 404, which a gateway can give once the call has run.
        config.reinit_on_expired_session = false;
        config.max_sse_event_size = MESSAGE_BYTES_MAX;
        config.max_json_response_size = MESSAGE_BYTES_MAX;

        let http = net::client(&parsed_url).map_err(|error| error.to_string())?;
        let client = handshake(StreamableHttpClientTransport::with_client(http, config), lifecycle)?;
        Ok(Self { client, process: None })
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

        let transport = pipe_transport(stdout, stdin).map_err(|cause| cause.to_string())?;
        match handshake(transport, lifecycle) {
            Ok(client) => Ok(Self { client, process: Some(group) }),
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
