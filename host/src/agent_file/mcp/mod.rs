//! Finds an agent's MCP servers, and asks them for their tools.
//!
//! A server is described by an `[mcp.NAME]` table in the agent file, by an entry in an `mcpServers` JSON file, or by
//! both. Only a table can give rules for its tools, such as their effects.

mod bare_variables;
mod env_file;
mod filter;
mod keys;
mod listed_server;
mod servers_file;
mod switches;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use reseal_kernel::Tool;
use servers_file::ServersFile;
use toml::Value;

use super::{
    AgentFile, invalid,
    sandbox::confinement_in_words,
    tools::{Access, BoundTool, command_line},
    written::{Transport, Words, WrittenServer},
};
use crate::{McpAddress, McpServer, Result, net, variables};

/// The names of the tools that come with the rules. A server's tool cannot have one of them.
pub(super) fn reserved_names<'a>() -> impl Iterator<Item = &'a str> {
    Tool::BUILTIN.iter().copied().chain(["memory_patch"])
}

/// Refuses a rule for a tool that the server does not have, since a misspelt name would silently drop the rule.
fn check_named_tools(server_name: &str, written: &WrittenServer, offered: &[Tool]) -> Result<()> {
    let known: Vec<&str> = offered.iter().map(|tool| tool.name.as_str()).collect();
    for name in written.effects.keys().chain(&written.ask).chain(written.tools.iter().flatten()) {
        if !known.contains(&name.as_str()) {
            return Err(invalid(format!("MCP server {server_name:?} has no tool {name:?}"))
                .with_hint(format!("it has {}", known.join(", "))));
        }
    }
    Ok(())
}

impl AgentFile {
    /// The tools of every server. A name that clashes, among them or with `own`, gets its server's name as a prefix.
    pub(super) fn mcp_tools(&self, own: &[BoundTool], warnings: &mut Vec<String>) -> Result<Vec<BoundTool>> {
        let mut file = match &self.written.mcp_servers {
            Some(path) => ServersFile::read(&self.folder().join(path), self.folder())?,
            None => ServersFile::for_folder(self.folder()),
        };
        warnings.append(&mut file.warnings);
        let mut served = Vec::new();
        for (server_name, written) in self.servers(&file, warnings) {
            for bound in self.tools_of_server(&server_name, &written, &file, warnings)? {
                served.push((server_name.clone(), bound));
            }
        }

        let mut uses = BTreeMap::<String, u32>::new();
        let all_tools = own.iter().chain(served.iter().map(|(_, bound)| bound));
        for name in all_tools.map(|bound| bound.tool.name.as_str()).chain(reserved_names()) {
            *uses.entry(name.into()).or_default() += 1;
        }

        let mut tools = Vec::new();
        for (server_name, mut bound) in served {
            if uses[&bound.tool.name] > 1 {
                bound.tool.name = format!("{server_name}__{}", bound.tool.name);
            }
            tools.push(bound);
        }
        Ok(tools)
    }

    /// Every server that is on. A table adds its rules to a listed server of the same name, or replaces it if it has an
    /// address.
    fn servers(&self, file: &ServersFile, warnings: &mut Vec<String>) -> IndexMap<String, WrittenServer> {
        let mut servers = self.written.mcp.clone();
        for (name, listed) in &file.servers {
            let table = servers.entry(name.clone()).or_default();
            match listed {
                _ if table.command.is_some() || table.url.is_some() => {}
                Some(listed) => listed.complete(table),
                None => {
                    servers.shift_remove(name);
                    if self.written.mcp.contains_key(name) {
                        warnings.push(format!("[mcp.{name}] has no effect, since mcp_servers turns that server off"));
                    }
                }
            }
        }
        servers
    }

    /// The server's address, a description of it that holds no secret, and how it is confined.
    fn address(
        &self,
        name: &str,
        server: &WrittenServer,
        file: &ServersFile,
        warnings: &mut Vec<String>,
    ) -> Result<(McpAddress, String, Access)> {
        let look_up = |variable: &str| match self.workspace() {
            Some(workspace) if variable == "workspaceFolder" => Some(workspace.to_string_lossy().into()),
            _ => file.look_up(variable),
        };
        let expand = |text: &str| variables::expand_with(text, &look_up);
        let expand_values = |values: &BTreeMap<String, String>| -> Result<BTreeMap<String, String>> {
            values.iter().map(|(key, value)| Ok((key.clone(), expand(value)?))).collect()
        };
        match (server.command.clone(), &server.url) {
            (Some(command), None) => {
                let command = if command.is_str() { Value::Array(vec![command]) } else { command };
                let mut unexpanded = Words::try_from(command).map_err(invalid)?.0;
                unexpanded.extend_from_slice(&server.args);
                let words: Vec<String> = unexpanded.iter().map(|word| expand(word)).collect::<Result<_>>()?;
                let folder = match &server.cwd {
                    Some(cwd) => self.locate(expand(cwd)?.as_ref()),
                    None => self.folder().into(),
                };
                let (launcher, allowance) =
                    self.confine(self.launcher_in(&folder), &words, server.sandbox.as_ref(), warnings)?;
                let mut environment = match file.server(name).and_then(|listed| listed.env_file.as_deref()) {
                    Some(path) => env_file::read(&file.workspace.join(expand(path)?))?,
                    None => BTreeMap::new(),
                };
                environment.extend(expand_values(&server.env)?);
                Ok((McpAddress::Command(launcher, words, environment), command_line(&unexpanded), allowance.into()))
            }
            (None, Some(_)) if server.sandbox.is_some() => {
                Err(invalid("a server at a URL cannot be sandboxed").with_hint("remove its sandbox table"))
            }
            (None, Some(url)) => {
                let url = expand(url)?;
                let origin = net::parse_url(&url)?.origin().ascii_serialization();
                let address =
                    if server.transport == Some(Transport::Sse) { McpAddress::SseUrl } else { McpAddress::Url };
                Ok((address(url, expand_values(&server.headers)?), origin, Access::NoProgram))
            }
            _ => Err(invalid("give it either a command or a url")),
        }
    }

    /// Asks one server for its tools, and applies the rules of both files to them.
    fn tools_of_server(
        &self,
        name: &str,
        written: &WrittenServer,
        file: &ServersFile,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<BoundTool>> {
        let (address, shown, access) = self
            .address(name, written, file, warnings)
            .map_err(|error| error.within(format!("MCP server {name:?}")))?;
        let server = McpServer::new(name, address, self.timeout(written.timeout_seconds));
        let listing = server.listing()?;
        warnings.extend(listing.warnings.iter().map(|warning| format!("MCP server {name:?} {warning}")));
        check_named_tools(name, written, &listing.tools)?;

        let mut reach = format!("the MCP server {name} ({shown})");
        reach.extend(access.allowance().map(|allowance| format!(", {}", confinement_in_words(Some(allowance)))));
        let mut tools = Vec::new();
        for mut tool in listing.tools {
            let is_wanted = written.tools.as_ref().is_none_or(|wanted| wanted.contains(&tool.name));
            if !is_wanted || !file.allows_tool(name, &tool.name) {
                continue;
            }
            tool.effect = written.effects.get(&tool.name).copied().or(written.effect).unwrap_or(tool.effect);
            tool.ask = written.ask.contains(&tool.name);
            tool.mcp = true;
            let runner = Some(server.runner(&tool.name));
            tools.push(BoundTool { tool, runner, reach: reach.clone(), access: access.clone() });
        }
        Ok(tools)
    }
}
