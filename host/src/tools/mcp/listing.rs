//! Asks a server for its tools, and leaves out those that no run could stamp.

use std::time::Duration;

use reseal_kernel::{Effect, Spec, Tool};
use rmcp::{ServiceError, model::ErrorCode};
use serde_json::Value;

use super::connection::{Connection, START_TIMEOUT, within};
use crate::runtime;

/// A server that declares no tools is still asked, since some forget to. It may never answer, so the wait is short.
const UNDECLARED_TIMEOUT: Duration = Duration::from_secs(2);

/// What a server offers.
#[derive(Default)]
pub(crate) struct Listing {
    /// Sorted by name. Each is a write, whatever the server says of it.
    pub(crate) tools: Vec<Tool>,
    /// What a person should know. Each completes "MCP server NAME …".
    pub(crate) warnings: Vec<String>,
}

impl Connection {
    pub(super) fn list(&self) -> Result<Listing, String> {
        let declares_tools = self.client.peer_info().is_none_or(|server| server.capabilities.tools.is_some());
        let timeout = if declares_tools { START_TIMEOUT } else { UNDECLARED_TIMEOUT };
        let listed = match runtime::block_on(within(timeout, self.client.list_all_tools())) {
            Ok(Ok(listed)) => listed,
            Ok(Err(ServiceError::McpError(answer))) if answer.code == ErrorCode::METHOD_NOT_FOUND => Vec::new(),
            _ if !declares_tools => Vec::new(),
            Ok(Err(cause)) => return Err(cause.to_string()),
            Err(why) => return Err(why),
        };
        _ = self.has_listed.set(());
        Ok(Listing::new(listed, self.inbox.take_listed_names()))
    }
}

impl Listing {
    /// `all_names` includes the tools that the MCP library has dropped from `listed`.
    fn new(mut listed: Vec<rmcp::model::Tool>, all_names: Vec<String>) -> Self {
        let mut listing = Self::default();
        if all_names.is_empty() {
            listing.warnings.push("has no tools".into());
        }
        listed.sort_by(|left, right| left.name.cmp(&right.name));
        for name in all_names {
            if listed.binary_search_by(|tool| (*tool.name).cmp(&name)).is_err() {
                listing.leave_out(&name, "its x-mcp-header is not valid");
            }
        }
        for tool in listed {
            let schema = Value::Object((*tool.input_schema).clone()).to_string();
            listing.add(Tool::new(&tool.name, tool.description.as_deref().unwrap_or_default(), &schema, Effect::Write));
        }
        listing
    }

    fn add(&mut self, tool: Tool) {
        if self.tools.last().is_some_and(|earlier| earlier.name == tool.name) {
            return self.leave_out(&tool.name, "an earlier one has the same name");
        }
        let mut alone = Spec::default();
        alone.planes.clear();
        alone.tools.push(tool);
        match alone.define() {
            Ok(_) => self.tools.append(&mut alone.tools),
            Err(why) => self.leave_out(&alone.tools[0].name, why),
        }
    }

    fn leave_out(&mut self, name: &str, why: impl std::fmt::Display) {
        self.warnings.push(format!("has a tool {name:?} that is left out: {why}"));
    }
}
