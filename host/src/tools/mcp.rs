//! MCP servers over stdio and streamable HTTP, in the stateless revision or with the older handshake.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    sync::{Arc, Mutex, OnceLock, PoisonError, mpsc},
    thread,
    time::Duration,
};

use reqwest::header::{HeaderName, HeaderValue};
use reseal_kernel::{Call, Effect, Tool};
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
use crate::{Error, Result, model::http};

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
) -> Result<RunningService<RoleClient, ()>, String> {
    let lifecycle =
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None };
    within(START_TIMEOUT, ().serve_with_lifecycle(transport, lifecycle))?.map_err(|cause| cause.to_string())
}

impl Connection {
    fn open(address: &McpAddress) -> Result<Self, String> {
        let _inside = runtime()?.enter();
        match address {
            McpAddress::Command(launcher, words, variables) => Self::spawn(launcher.command(words).envs(variables)),
            McpAddress::Url(url, headers) => {
                let parsed = http::parse_url(url).map_err(|error| error.to_string())?;
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                for (name, value) in headers {
                    let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
                    config
                        .custom_headers
                        .extend([header.ok_or_else(|| format!("its header {name:?} cannot be sent"))?]);
                }
                let client = http::async_client(&parsed).map_err(|error| error.to_string())?;
                let service = handshake(StreamableHttpClientTransport::with_client(client, config));
                Ok(Self {
                    service: service.map_err(|why| why.replace(parsed.as_str(), &http::public_url(&parsed)))?,
                    process: None,
                })
            }
        }
    }

    fn spawn(command: &mut std::process::Command) -> Result<Self, String> {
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
        match pipes.map_err(|cause| cause.to_string()).and_then(handshake) {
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

    fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut held = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        match &*held {
            Some(connection) if !connection.service.is_transport_closed() => Ok(connection.clone()),
            _ => Ok(held.insert(Arc::new(Connection::open(&self.address)?)).clone()),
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
                format!("MCP server {:?} did not list its tools: {}; check its command or url", self.name, why.trim()),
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
        let Ok(arguments) = serde_json::from_str(&call.arguments) else {
            return Err("the arguments must be a JSON object".into()).into();
        };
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
                return Err(format!("MCP error {}: {}", error.code.0, error.message)).into();
            }
            Ok(Ok(_)) => "it gave no result".into(),
            Ok(Err(cause)) => cause.to_string(),
            Err(why) => why,
        };
        self.connection.lock().unwrap_or_else(PoisonError::into_inner).take_if(|held| Arc::ptr_eq(held, &connection));
        Outcome::Lost(format!("the connection to MCP server {:?} broke: {why}", self.name))
    }
}

fn outcome_of(result: &Value) -> Outcome {
    let text = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None if part["type"] == "resource_link" => part.to_string(),
        None => format!("[{} content is not shown]", part["type"].as_str().unwrap_or("binary")),
    };
    let mut parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(text).collect();
    parts.extend(result.get("structuredContent").filter(|_| parts.is_empty()).map(Value::to_string));
    let content = parts.join("\n").into_bytes();
    if result["isError"] == true { Outcome::Failed(content) } else { Outcome::Done(content) }
}

impl Runner for (Arc<McpServer>, String) {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        self.0.call(&self.1, call)
    }
}
