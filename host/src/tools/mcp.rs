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
        IntoTransport, StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use rustix::process::Signal;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{Launcher, Outcome, Runner, groups::Group};
use crate::{
    Error, Result, net,
    secret::{REDACTED, SECRET_BYTES_MIN},
};

/// Enough for a server that is downloaded as it starts, and for the probe of an older one.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_PATIENCE: Duration = Duration::from_millis(500);
const LOG_BYTES_MAX: usize = 1000;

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
                Ok(Self {
                    service: handshake(StreamableHttpClientTransport::with_client(client, config), lifecycle)?,
                    process: None,
                })
            }
        }
    }

    fn spawn(command: &mut std::process::Command, lifecycle: ClientLifecycleMode) -> Result<Self, String> {
        let mut group = Group::spawn(command)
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
        match pipes.map_err(|cause| cause.to_string()).and_then(|pipes| handshake(pipes, lifecycle)) {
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
                "binding",
                format!(
                    "MCP server {:?} did not list its tools: {}; check its command or url",
                    self.name,
                    self.redacted(why.trim())
                ),
            )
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

    fn call(&self, tool: &str, call: &Call) -> Outcome {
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
        // `call_tool` would send the call again for as long as the server asks for more input.
        let why = match within(self.timeout, connection.service.call_tool_once(request)) {
            Ok(Ok(CallToolResponse::Complete(result))) => {
                return outcome_of(&serde_json::to_value(result).unwrap_or_default());
            }
            Ok(Ok(CallToolResponse::InputRequired(_))) => {
                return Err("the server asked for input, which Reseal does not give".into()).into();
            }
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(format!("MCP error {}: {}", error.code.0, self.redacted(&error.message))).into();
            }
            Ok(Ok(_)) => "it gave no result".into(),
            Ok(Err(cause)) => cause.to_string(),
            Err(why) => why,
        };
        self.connection.lock().unwrap_or_else(PoisonError::into_inner).take_if(|held| Arc::ptr_eq(held, &connection));
        Outcome::Lost(format!("the connection to MCP server {:?} broke: {}", self.name, self.redacted(&why)))
    }
}

fn outcome_of(result: &Value) -> Outcome {
    let text = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None if part["type"] == "resource_link" => part.to_string(),
        None => format!("[{} content is not shown]", part["type"].as_str().unwrap_or("binary")),
    };
    let mut parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(text).collect();
    // Most servers repeat it as text, and the Python SDK wraps a plain value as `result`.
    let is_repeated = |data: &Value| {
        let is_wrapper = data.as_object().is_some_and(|members| members.keys().eq(["result"]));
        parts.iter().any(|part| is_wrapper || part.parse::<Value>().is_ok_and(|said| said == *data))
    };
    let structured = result.get("structuredContent").filter(|data| !is_repeated(data));
    parts.extend(structured.map(Value::to_string));
    let content = parts.join("\n").into_bytes();
    if result["isError"] == true { Outcome::Failed(content) } else { Outcome::Done(content) }
}

impl Runner for (Arc<McpServer>, String) {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        self.0.call(&self.1, call)
    }
}
