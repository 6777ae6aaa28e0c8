//! An MCP server as a source of tools: lists them, calls them, and decides what a failed call means.

mod channel;
mod connection;
mod errors;
mod http;
mod inbox;
mod lenient_json;
mod listing;
mod outcome;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use connection::McpAddress;
use connection::{Connection, within};
use errors::{is_too_large, proves_nothing_ran, without_type_names};
use listing::Listing;
use outcome::{canonical_json, outcome_of};
use reseal_kernel::{Call, Effect, Tool};
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResponse},
};
use serde_json::Value;

use super::{Outcome, Runner, Site, attempt::Marker, watchdog::Watchdog};
use crate::{
    Cancellation, Error, ErrorKind, Result, net,
    secret::{REDACTED, SECRET_BYTES_MIN},
};

/// Twice the highest `result_bytes`, since most servers send a result both as text and as structured content, and
/// 1 MiB for what is around it. The kernel then holds the result to the run's own limit.
const MESSAGE_BYTES_MAX: usize = (1 << 30) + (1 << 20);

/// A server. A connection that breaks is made again for the next call.
pub struct McpServer {
    name: String,
    address: McpAddress,
    timeout: Duration,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl McpServer {
    /// A server that is reached when it is first needed. Each call may take `timeout`.
    pub fn new(name: &str, address: McpAddress, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { name: name.into(), address, timeout, connection: Mutex::new(None) })
    }

    /// Errors quote the URL, and servers quote a token that they refuse.
    fn redacted(&self, why: &str) -> String {
        let mut why = without_type_names(why);
        let mut secrets: Vec<String> = Vec::new();
        match &self.address {
            McpAddress::Command(_, _, variables) => secrets.extend(variables.values().cloned()),
            McpAddress::Url(url, headers) | McpAddress::SseUrl(url, headers) => {
                // A value such as "Bearer TOKEN" has its secret last.
                secrets.extend(headers.values().filter_map(|value| value.split(' ').next_back()).map(String::from));
                if let Ok(url) = net::parse_url(url) {
                    why = why.replace(url.as_str(), &url.origin().ascii_serialization());
                    secrets.extend(url.query_pairs().map(|(_, value)| value.into()));
                    secrets.extend(url.path().split('/').map(String::from));
                    secrets.extend(url.password().map(String::from));
                }
            }
        }
        for secret in secrets.iter().filter(|secret| secret.len() >= SECRET_BYTES_MIN) {
            why = why.replace(secret, REDACTED);
        }
        why
    }

    fn kept_connection(&self) -> MutexGuard<'_, Option<Arc<Connection>>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut kept = self.kept_connection();
        if let Some(connection) = kept.as_ref().filter(|connection| !connection.client.is_transport_closed()) {
            return Ok(connection.clone());
        }
        let connection = Arc::new(Connection::open(&self.address).map_err(|why| self.redacted(&why))?);
        *kept = Some(connection.clone());
        Ok(connection)
    }

    /// The server's tools, sorted by name. Each is a write, whatever the server says of it.
    pub fn tools(&self) -> Result<Vec<Tool>> {
        Ok(self.listing()?.tools)
    }

    pub(crate) fn listing(&self) -> Result<Listing> {
        self.connection().and_then(|connection| connection.list()).map_err(|why| {
            let needs_login = ["Auth required", "HTTP 401"].iter().any(|mark| why.contains(mark));
            let hint = match &self.address {
                _ if needs_login => "OAuth is not supported, so put a token in its headers",
                McpAddress::Command(launcher, ..) if launcher.is_confined() => {
                    "check its command, and that read in its sandbox table lists the folder of its code"
                }
                _ => "check its command or url",
            };
            let reason = format!("MCP server {:?} did not list its tools: {}", self.name, self.redacted(why.trim()));
            Error::new(ErrorKind::Binding, reason).with_hint(hint)
        })
    }

    /// A connection that is ready for a call. Over HTTP, only a listing tells the client which arguments go in headers.
    fn connection_for_call(&self) -> Result<Arc<Connection>, String> {
        let connection = self.connection()?;
        if matches!(self.address, McpAddress::Url(..))
            && connection.has_listed.get().is_none()
            && let Err(why) = connection.list()
        {
            self.disconnect(&connection);
            return Err(self.redacted(&why));
        }
        Ok(connection)
    }

    /// What runs the tool that the server calls `name`.
    pub fn runner(self: &Arc<Self>, name: &str) -> Arc<dyn Runner> {
        Arc::new((self.clone(), name.to_owned()))
    }

    fn call(&self, tool: &str, call: &Call, marker: Option<&Marker>, cancellation: &Cancellation) -> Outcome {
        let Ok(arguments) = serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments) else {
            return Outcome::failed("the arguments must be a JSON object");
        };
        // The client holds numbers in 64 bits, and what is sent must be what was approved.
        if canonical_json(&Value::Object(arguments.clone()).to_string()) != canonical_json(&call.arguments) {
            return Outcome::failed("a number has more digits than can be sent exactly, so nothing ran; round it");
        }
        let connection = match self.connection_for_call() {
            Ok(connection) => connection,
            Err(why) => {
                return Outcome::failed(format!("MCP server {:?} cannot be reached, so nothing ran: {why}", self.name));
            }
        };
        let mut request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        request.meta = serde_json::from_value(serde_json::json!({"reseal/call-key": call.key})).ok();
        let local_server = connection.process.as_ref();
        let _watchdog = local_server.and_then(|group| {
            let mut watchdog = Watchdog::start(&call.key, self.timeout, marker)?;
            watchdog.watch(group.leader(), marker);
            Some(watchdog)
        });
        // `call_tool` would send the call again for as long as the server asks for more input.
        let response = within(self.timeout, connection.client.call_tool_once(request));
        let Some(response) = cancellation.wait_for(response) else {
            return Outcome::Lost("the call was cancelled".into());
        };
        match response {
            Ok(Ok(CallToolResponse::Complete(result))) => self.with_sandbox_notes(outcome_of(result)),
            // A tool may do part of its work before it asks.
            Ok(Ok(CallToolResponse::InputRequired(_))) if call.effect == Effect::Write => {
                Outcome::Lost("the server asked for input, which Reseal does not give, and may have begun".into())
            }
            Ok(Ok(CallToolResponse::InputRequired(_))) => {
                Outcome::failed("the server asked for input, which Reseal does not give")
            }
            Ok(Ok(_)) => self.broken(&connection, "it gave no result"),
            Ok(Err(error)) => self.with_sandbox_notes(self.outcome_of_error(&connection, &error, call.effect)),
            Err(why) => self.broken(&connection, &why),
        }
    }

    /// Adds the sandbox's notes, if the server runs in one.
    fn with_sandbox_notes(&self, outcome: Outcome) -> Outcome {
        match (&self.address, outcome) {
            (McpAddress::Command(launcher, ..), Outcome::Failed(why)) => {
                Outcome::Failed(launcher.with_sandbox_notes(why))
            }
            (McpAddress::Command(launcher, ..), Outcome::Lost(why)) => {
                Outcome::Lost(String::from_utf8_lossy(&launcher.with_sandbox_notes(why.into())).into())
            }
            (McpAddress::Command(launcher, ..), Outcome::Done(result)) => {
                Outcome::Done(launcher.with_notes_on(&[], result))
            }
            (McpAddress::Command(launcher, ..), Outcome::WithFiles { content, attachments, is_error }) => {
                let content =
                    if is_error { launcher.with_sandbox_notes(content) } else { launcher.with_notes_on(&[], content) };
                Outcome::WithFiles { content, attachments, is_error }
            }
            (_, outcome) => outcome,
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
            return Outcome::failed(format!("MCP server {:?} did not take the call, so nothing ran: {why}", self.name));
        }
        self.broken(connection, &error.to_string())
    }

    fn disconnect(&self, connection: &Arc<Connection>) {
        // Another call may have made a new connection already.
        self.kept_connection().take_if(|kept| Arc::ptr_eq(kept, connection));
    }

    fn broken(&self, connection: &Arc<Connection>, why: &str) -> Outcome {
        self.disconnect(connection);
        Outcome::Lost(format!("the connection to MCP server {:?} broke: {}", self.name, self.redacted(why)))
    }
}

impl Runner for (Arc<McpServer>, String) {
    fn sandbox(&self) -> Option<String> {
        let McpAddress::Command(launcher, ..) = &self.0.address else { return None };
        launcher.sandbox_description()
    }

    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.run_at(call, bytes_max, &Site::default())
    }

    fn run_cancellable(&self, call: &Call, bytes_max: u64, cancellation: &Cancellation) -> Outcome {
        self.run_at(call, bytes_max, &Site { cancellation: cancellation.clone(), ..Site::default() })
    }

    fn run_at(&self, call: &Call, _: u64, site: &Site) -> Outcome {
        let (server, tool) = self;
        let cancellation = site.cancellation_of(call);
        match server.address {
            McpAddress::Command(..) => site.marking(call, |marker| server.call(tool, call, marker, &cancellation)),
            // Nothing here can tell whether a distant server is still at work.
            McpAddress::Url(..) | McpAddress::SseUrl(..) => server.call(tool, call, None, &cancellation),
        }
    }
}
