//! Finds an agent's MCP servers, and asks them for their tools.
//!
//! A server is described by an `[mcp.NAME]` table in the agent file, by an entry in an `mcpServers` JSON file, or by
//! both. Only a table can give rules for its tools, such as their effects.

use std::{collections::BTreeMap, path::Path};

use indexmap::IndexMap;
use reseal_kernel::Tool;
use serde::Deserialize;
use toml::Value;

use super::{
    AgentFile, FILE_BYTES_MAX, invalid,
    tools::{BoundTool, command_line},
    written::{Words, WrittenServer},
};
use crate::{McpAddress, McpServer, Result, net, text_file};

/// The names of the tools that come with the rules. A server's tool cannot have one of them.
pub(super) fn reserved_names<'a>() -> impl Iterator<Item = &'a str> {
    Tool::BUILTIN.iter().copied().chain(["memory_patch"])
}

/// Other programs keep keys of their own in these files, so unknown keys are ignored.
#[derive(Deserialize)]
struct ServersFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: IndexMap<String, ListedServer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListedServer {
    command: Option<Value>,
    args: Vec<String>,
    env: BTreeMap<String, serde_json::Value>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

fn read_servers(path: &Path) -> Result<IndexMap<String, ListedServer>> {
    let text = text_file::read(path, FILE_BYTES_MAX)?;
    let file: ServersFile = serde_json::from_str(&text).map_err(|cause| {
        invalid(cause).within(path.display()).with_hint(r#"it should hold {"mcpServers": {"NAME": {"command": …}}}"#)
    })?;
    Ok(file.servers)
}

/// Completes a table with the address of the listed server. The table's own `cwd`, `env` and `headers` take precedence.
fn adopt_address(server: &mut WrittenServer, listed: ListedServer) {
    server.command = listed.command;
    server.args = listed.args;
    server.url = listed.url;
    if server.cwd.is_none() {
        server.cwd = listed.cwd;
    }
    for (name, value) in listed.env {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        server.env.entry(name).or_insert(text);
    }
    for (name, value) in listed.headers {
        server.headers.entry(name).or_insert(value);
    }
}

/// Fills in environment variables, so that a secret need not be written in the file.
fn expand(text: &str) -> Result<String> {
    expand_with(text, |name| std::env::var(name).ok())
}

fn expand_values(values: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    values.iter().map(|(key, value)| Ok((key.clone(), expand(value)?))).collect()
}

/// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. What is filled in is not expanded again.
fn expand_with(text: &str, look_up: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((reference, after)) = opened.split_once('}')
    {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = look_up(name.trim_start_matches("env:"));
        let Some(value) = value.as_deref().or(default) else {
            return Err(invalid(format!("{name} is not set")).with_hint("set it"));
        };
        expanded.push_str(before);
        expanded.push_str(value);
        rest = after;
    }
    expanded.push_str(rest);
    Ok(expanded)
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
    pub(super) fn mcp_tools(&self, own: &[BoundTool]) -> Result<Vec<BoundTool>> {
        let mut served = Vec::new();
        for (server_name, written) in self.servers()? {
            for bound in self.tools_of_server(&server_name, &written)? {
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

    /// Every server. A table adds its rules to a listed server of the same name, or replaces it if it has an address.
    fn servers(&self) -> Result<IndexMap<String, WrittenServer>> {
        let mut servers = self.written.mcp.clone();
        let Some(path) = &self.written.mcp_servers else { return Ok(servers) };
        for (name, listed) in read_servers(&self.folder().join(path))? {
            if listed.disabled {
                continue;
            }
            let server = servers.entry(name).or_default();
            if server.command.is_none() && server.url.is_none() {
                adopt_address(server, listed);
            }
        }
        Ok(servers)
    }

    /// The server's address, and a description of it that holds no secret.
    fn address(&self, server: &WrittenServer) -> Result<(McpAddress, String)> {
        match (server.command.clone(), &server.url) {
            (Some(command), None) => {
                let command = if command.is_str() { Value::Array(vec![command]) } else { command };
                let mut unexpanded = Words::try_from(command).map_err(invalid)?.0;
                unexpanded.extend_from_slice(&server.args);
                let words = unexpanded.iter().map(|word| expand(word)).collect::<Result<_>>()?;
                let launcher = self.launcher().within(&expand(server.cwd.as_deref().unwrap_or_default())?);
                let address = McpAddress::Command(launcher, words, expand_values(&server.env)?);
                Ok((address, command_line(&unexpanded)))
            }
            (None, Some(url)) => {
                let url = expand(url)?;
                let origin = net::parse_url(&url)?.origin().ascii_serialization();
                Ok((McpAddress::Url(url, expand_values(&server.headers)?), origin))
            }
            _ => Err(invalid("give it either a command or a url")),
        }
    }

    /// Asks one server for its tools, and applies the file's rules to them.
    fn tools_of_server(&self, name: &str, written: &WrittenServer) -> Result<Vec<BoundTool>> {
        let (address, shown) = self.address(written).map_err(|error| error.within(format!("MCP server {name:?}")))?;
        let server = McpServer::new(name, address, self.timeout(written.timeout_seconds));
        let offered = server.tools()?;
        check_named_tools(name, written, &offered)?;

        let mut tools = Vec::new();
        for mut tool in offered {
            if written.tools.as_ref().is_some_and(|wanted| !wanted.contains(&tool.name)) {
                continue;
            }
            tool.effect = written.effects.get(&tool.name).copied().or(written.effect).unwrap_or(tool.effect);
            tool.ask = written.ask.contains(&tool.name);
            tool.mcp = true;
            let runner = Some(server.runner(&tool.name));
            tools.push(BoundTool { tool, runner, reach: format!("the MCP server {name} ({shown})") });
        }
        Ok(tools)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand_known(text: &str) -> Result<String> {
        expand_with(text, |name| match name {
            "USER" => Some("ann".into()),
            "EMPTY" => Some(String::new()),
            "NESTED" => Some("${USER}".into()),
            _ => None,
        })
    }

    #[test]
    fn variables_are_filled_in_once() {
        assert_eq!(expand_known("a ${USER} b ${env:USER}").unwrap(), "a ann b ann");
        assert_eq!(expand_known("${NESTED}").unwrap(), "${USER}");
        assert_eq!(expand_known("$USER ${USER").unwrap(), "$USER ${USER");
    }

    #[test]
    fn a_default_applies_only_to_a_variable_that_is_not_set() {
        assert_eq!(expand_known("${UNSET:-x}|${USER:-x}|${EMPTY:-x}|${UNSET:-}").unwrap(), "x|ann||");
        assert_eq!(expand_known("${UNSET}").unwrap_err().to_string(), "UNSET is not set; set it");
    }

    #[test]
    fn a_table_overrides_the_environment_of_a_listed_server() {
        let mut server: WrittenServer = toml::from_str("env = { A = 'table' }").unwrap();
        let listed = r#"{"command": "serve", "cwd": "sub", "env": {"A": "list", "PORT": 80}, "unknown": 1}"#;
        adopt_address(&mut server, serde_json::from_str(listed).unwrap());
        assert_eq!(server.command, Some(Value::from("serve")));
        assert_eq!(server.cwd.as_deref(), Some("sub"));
        assert_eq!(server.env["A"], "table");
        assert_eq!(server.env["PORT"], "80");
    }
}
