//! MCP servers over stdio and streamable HTTP, in the stateless revision or with the older handshake.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    sync::{Arc, Mutex, OnceLock, PoisonError, mpsc},
    thread,
    time::Duration,
};

use reqwest::header::{HeaderName, HeaderValue};
use reseal_kernel::{Call, Effect, Tool, json::Json};
use rmcp::{
    RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResponse, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use rustix::process::Signal;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{
    Launcher, Outcome, Runner, Site,
    attempt::{Marker, Watchdog},
    groups::Group,
    mcp_outcome::{is_too_large, outcome_of, proves_nothing_ran},
};
use crate::{
    Error, ErrorKind, Result, net,
    secret::{REDACTED, SECRET_BYTES_MIN},
};

/// Enough for a server that is downloaded as it starts, and for the probe of an older one.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_PATIENCE: Duration = Duration::from_millis(500);
const LOG_BYTES_MAX: usize = 1000;
/// Twice the highest `result_bytes`, since most servers send a result both as text and as structured content, and
/// 1 MiB for what is around it. The kernel then holds the result to the run's own limit.
const MESSAGE_BYTES_MAX: usize = (1 << 30) + (1 << 20);

/// How to reach an MCP server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum McpAddress {
    /// A program and its arguments, with more environment variables.
    Command(Launcher, Vec<String>, BTreeMap<String, String>),
    /// A URL, with headers.
    Url(String, BTreeMap<String, String>),
}

/// A server. A connection that breaks is made again for the next call.
pub struct McpServer {
    name: String,
    address: McpAddress,
    timeout: Duration,
    connection: Mutex<Option<Arc<Connection>>>,
}

struct Connection {
    service: RunningService<RoleClient, ()>,
    process: Option<Group>,
}

fn runtime() -> Result<&'static Runtime, String> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let build = || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    RUNTIME.get_or_init(build).as_ref().map_err(|cause| cause.to_string())
}

fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T, String> {
    runtime()?
        .block_on(async { tokio::time::timeout(timeout, work).await })
        .map_err(|_| format!("it timed out after {timeout:?}"))
}

fn handshake<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    lifecycle: ClientLifecycleMode,
) -> Result<RunningService<RoleClient, ()>, String> {
    within(START_TIMEOUT, ().serve_with_lifecycle(transport, lifecycle))?.map_err(|cause| cause.to_string())
}

impl Connection {
    /// Some older servers die of the probe for the stateless revision, so they get a second start without it.
    fn open(address: &McpAddress) -> Result<Self, String> {
        let probing =
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
        Self::start(address, probing).or_else(|_| Self::start(address, ClientLifecycleMode::Initialize))
    }

    fn start(address: &McpAddress, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        let _inside = runtime()?.enter();
        match address {
            McpAddress::Command(launcher, words, variables) => {
                Self::spawn(launcher.command(words).envs(variables), lifecycle)
            }
            McpAddress::Url(url, headers) => {
                let parsed = net::parse_url(url).map_err(|error| error.to_string())?;
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                for (name, value) in headers {
                    let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
                    config
                        .custom_headers
                        .extend([header.ok_or_else(|| format!("its header {name:?} cannot be sent"))?]);
                }
                let client = net::async_client(&parsed).map_err(|error| error.to_string())?;
                // The default sends a call again after a 404, which a gateway can give once the call has run.
                config.reinit_on_expired_session = false;
                config.max_sse_event_size = MESSAGE_BYTES_MAX;
                config.max_json_response_size = MESSAGE_BYTES_MAX;
                Ok(Self {
                    service: handshake(StreamableHttpClientTransport::with_client(client, config), lifecycle)?,
                    process: None,
                })
            }
        }
    }

    fn spawn(command: &mut std::process::Command, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        let mut group = Group::spawn(command, None)
            .map_err(|cause| format!("cannot start {}: {cause}", command.get_program().display()))?;
        let (Some(stdout), Some(stdin), Some(stderr)) =
            (group.0.stdout.take(), group.0.stdin.take(), group.0.stderr.take())
        else {
            return Err("it has no pipes".into());
        };
        let (sender, last_words) = mpsc::channel();
        thread::spawn(move || sender.send(end_of_log(stderr)));
        let pipes = tokio::process::ChildStdout::from_std(stdout)
            .and_then(|stdout| Ok((stdout, tokio::process::ChildStdin::from_std(stdin)?)));
        let transport = pipes
            .map(|(stdout, stdin)| AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MESSAGE_BYTES_MAX));
        match transport.map_err(|cause| cause.to_string()).and_then(|transport| handshake(transport, lifecycle)) {
            Ok(service) => Ok(Self { service, process: Some(group) }),
            Err(why) => Err(format!("{why} {}", last_words.recv_timeout(STOP_PATIENCE).unwrap_or_default().trim())),
        }
    }
}

fn end_of_log(stderr: impl Read) -> String {
    let mut log = Vec::new();
    for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
        log.extend(line.into_iter().chain([b'\n']));
        log.drain(..log.len().saturating_sub(LOG_BYTES_MAX));
    }
    String::from_utf8_lossy(&log).into()
}

impl Drop for Connection {
    /// Closes the server's input, then asks it to stop. Dropping its group then makes it.
    fn drop(&mut self) {
        _ = within(STOP_PATIENCE, self.service.close());
        let Some(group) = &self.process else { return };
        let ((sender, ended), wait) = (mpsc::channel(), group.waiter());
        thread::spawn(move || {
            wait();
            sender.send(())
        });
        if ended.recv_timeout(STOP_PATIENCE).is_err() {
            group.signal(Signal::TERM);
            _ = ended.recv_timeout(STOP_PATIENCE);
        }
    }
}

impl McpServer {
    /// A server that is reached when it is first needed. Each call may take `timeout`.
    pub fn new(name: &str, address: McpAddress, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { name: name.into(), address, timeout, connection: Mutex::new(None) })
    }

    /// Errors quote the URL, and servers quote a token that they refuse.
    fn redacted(&self, why: &str) -> String {
        let (mut why, mut secrets) = (why.to_owned(), Vec::new());
        match &self.address {
            McpAddress::Command(_, _, variables) => secrets.extend(variables.values().cloned()),
            McpAddress::Url(url, headers) => {
                secrets.extend(headers.values().flat_map(|value| value.split(' ').next_back().map(String::from)));
                if let Ok(url) = net::parse_url(url) {
                    why = why.replace(url.as_str(), &url.origin().ascii_serialization());
                    secrets.extend(
                        url.query_pairs()
                            .map(|(_, value)| value.into())
                            .chain(url.path().split('/').chain(url.password()).map(String::from)),
                    );
                }
            }
        }
        secrets
            .iter()
            .filter(|secret| secret.len() >= SECRET_BYTES_MIN)
            .fold(why, |why, secret| why.replace(secret, REDACTED))
    }

    fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut held = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        match &*held {
            Some(connection) if !connection.service.is_transport_closed() => Ok(connection.clone()),
            _ => Ok(held.insert(Arc::new(Connection::open(&self.address).map_err(|why| self.redacted(&why))?)).clone()),
        }
    }

    /// The server's tools, sorted by name. Each is a write, whatever the server says of it.
    pub fn tools(&self) -> Result<Vec<Tool>> {
        let listed = self
            .connection()
            .and_then(|it| within(START_TIMEOUT, it.service.list_all_tools())?.map_err(|cause| cause.to_string()));
        let listed = listed.map_err(|why| {
            Error::new(
                ErrorKind::Binding,
                format!("MCP server {:?} did not list its tools: {}", self.name, self.redacted(why.trim())),
            )
            .with_hint("check its command or url")
        })?;
        let describe = |tool: rmcp::model::Tool| {
            let schema = Value::Object((*tool.input_schema).clone()).to_string();
            Tool::new(&tool.name, tool.description.as_deref().unwrap_or_default(), &schema, Effect::Write)
        };
        let mut tools: Vec<Tool> = listed.into_iter().map(describe).collect();
        tools.sort_by(|left, right| left.name.cmp(&right.name));
        tools.dedup_by(|later, first| later.name == first.name);
        Ok(tools)
    }

    /// What runs the tool that the server calls `name`.
    pub fn runner(self: &Arc<Self>, name: &str) -> Arc<dyn Runner> {
        Arc::new((self.clone(), name.to_owned()))
    }

    fn call(&self, tool: &str, call: &Call, marker: Option<&Marker>) -> Outcome {
        let Ok(arguments) = serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments) else {
            return Err("the arguments must be a JSON object".into()).into();
        };
        // The client holds numbers in 64 bits, and what is sent must be what was approved.
        let value_of = |text: &str| Json::parse(text, u64::MAX).map(|value| format!("{value:#}"));
        if value_of(&Value::Object(arguments.clone()).to_string()) != value_of(&call.arguments) {
            return Err("a number has more digits than can be sent exactly, so nothing ran; round it".into()).into();
        }
        let connection = match self.connection() {
            Ok(connection) => connection,
            Err(why) => {
                return Err(format!("MCP server {:?} cannot be reached, so nothing ran: {why}", self.name)).into();
            }
        };
        let mut request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        request.meta = serde_json::from_value(serde_json::json!({"reseal/call-key": call.key})).ok();
        let local_server = connection.process.as_ref();
        let _watchdog = local_server.and_then(|group| Watchdog::start(group.leader(), self.timeout, marker));
        // `call_tool` would send the call again for as long as the server asks for more input.
        match within(self.timeout, connection.service.call_tool_once(request)) {
            Ok(Ok(CallToolResponse::Complete(result))) => outcome_of(&serde_json::to_value(result).unwrap_or_default()),
            // A tool may do part of its work before it asks.
            Ok(Ok(CallToolResponse::InputRequired(_))) if call.effect == Effect::Write => {
                Outcome::Lost("the server asked for input, which Reseal does not give, and may have begun".into())
            }
            Ok(Ok(CallToolResponse::InputRequired(_))) => {
                Err("the server asked for input, which Reseal does not give".into()).into()
            }
            Ok(Ok(_)) => self.broken(&connection, "it gave no result"),
            Ok(Err(error)) => self.outcome_of_error(&connection, &error, call.effect),
            Err(why) => self.broken(&connection, &why),
        }
    }

    fn outcome_of_error(&self, connection: &Arc<Connection>, error: &ServiceError, effect: Effect) -> Outcome {
        let is_write = effect == Effect::Write;
        if let ServiceError::McpError(answer) = error {
            let why = format!("MCP error {}: {}", answer.code.0, self.redacted(&answer.message));
            if is_write && !proves_nothing_ran(error) {
                return Outcome::Lost(format!("{why}, which does not show whether the tool ran"));
            }
            return Outcome::Failed(why.into());
        }
        if is_too_large(error) {
            return Outcome::Oversize(MESSAGE_BYTES_MAX as u64);
        }
        // Any other call counts as lost, so that it is tried once more on a new connection.
        if is_write && proves_nothing_ran(error) {
            self.disconnect(connection);
            let why = self.redacted(&error.to_string());
            return Err(format!("MCP server {:?} did not take the call, so nothing ran: {why}", self.name)).into();
        }
        self.broken(connection, &error.to_string())
    }

    fn disconnect(&self, connection: &Arc<Connection>) {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner).take_if(|held| Arc::ptr_eq(held, connection));
    }

    fn broken(&self, connection: &Arc<Connection>, why: &str) -> Outcome {
        self.disconnect(connection);
        Outcome::Lost(format!("the connection to MCP server {:?} broke: {}", self.name, self.redacted(why)))
    }
}

impl Runner for (Arc<McpServer>, String) {
    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.run_at(call, bytes_max, &Site::default())
    }

    fn run_at(&self, call: &Call, _: u64, site: &Site) -> Outcome {
        let (server, tool) = self;
        match server.address {
            McpAddress::Command(..) => site.marking(call, |marker| server.call(tool, call, marker)),
            // Nothing here can tell whether a distant server is still at work.
            McpAddress::Url(..) => server.call(tool, call, None),
        }
    }
}
