//! The MCP servers of an agent file, listed in it or in an `mcpServers` JSON file.

use std::{collections::BTreeMap, path::Path};

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Value;

use super::{
    AgentFile, FILE_BYTES_MAX,
    tools::{Bound, command_line},
    unfit,
    written::{Words, WrittenServer},
};
use crate::{McpAddress, McpServer, Result, net, text_file};

/// The tools that come with the rules, whose names a server cannot have.
pub(super) fn reserved<'a>() -> impl Iterator<Item = &'a str> {
    reseal_kernel::Tool::BUILTIN.iter().copied().chain(["memory_patch"])
}

/// Other programs keep keys of their own in these files, so unknown ones are passed over.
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
    let file: ServersFile = serde_json::from_str(&text_file::read(path, FILE_BYTES_MAX)?).map_err(|cause| {
        unfit(format!(r#"{}: {cause}; it should hold {{"mcpServers": {{"NAME": {{"command": …}}}}}}"#, path.display()))
    })?;
    Ok(file.servers)
}

/// Fills in `${NAME}` and `${NAME:-default}`, so that a secret need not stand in the file.
fn expanded(text: &str) -> Result<String> {
    let Some((before, (variable, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.into());
    };
    let (name, default) =
        variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default.into())));
    let value = std::env::var(name.trim_start_matches("env:"))
        .ok()
        .or(default)
        .ok_or_else(|| unfit(format!("{name} is not set; set it")))?;
    Ok(format!("{before}{value}{}", expanded(after)?))
}

fn all_expanded(values: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    values.iter().map(|(key, value)| Ok((key.clone(), expanded(value)?))).collect()
}

impl AgentFile {
    /// A table in the agent file adds its rules to a listed server of the same name, or replaces it.
    fn servers(&self) -> Result<IndexMap<String, WrittenServer>> {
        let mut servers = self.written.mcp.clone();
        let listed =
            self.written.mcp_servers.as_ref().map(|path| read_servers(&self.folder().join(path))).transpose()?;
        for (name, listed) in listed.into_iter().flatten().filter(|(_, listed)| !listed.disabled) {
            let server = servers.entry(name).or_default();
            if server.command.is_none() && server.url.is_none() {
                (server.command, server.args, server.url) = (listed.command, listed.args, listed.url);
                server.cwd = server.cwd.take().or(listed.cwd);
                let text = |(name, value): (String, serde_json::Value)| {
                    (name, value.as_str().map_or_else(|| value.to_string(), String::from))
                };
                server.env = listed.env.into_iter().map(text).chain(std::mem::take(&mut server.env)).collect();
                server.headers = listed.headers.into_iter().chain(std::mem::take(&mut server.headers)).collect();
            }
        }
        Ok(servers)
    }

    /// The address, and the same in words that hold no secret.
    fn address(&self, server: &WrittenServer) -> Result<(McpAddress, String)> {
        match (server.command.clone(), &server.url) {
            (Some(command), None) => {
                let command = if command.is_str() { Value::Array(vec![command]) } else { command };
                let written = [Words::try_from(command).map_err(unfit)?.0, server.args.clone()].concat();
                let words = written.iter().map(|word| expanded(word)).collect::<Result<_>>()?;
                let launcher = self.launcher().within(&expanded(server.cwd.as_deref().unwrap_or_default())?);
                Ok((McpAddress::Command(launcher, words, all_expanded(&server.env)?), command_line(&written)))
            }
            (None, Some(url)) => {
                let shown = net::parse_url(&expanded(url)?)?.origin().ascii_serialization();
                Ok((McpAddress::Url(expanded(url)?, all_expanded(&server.headers)?), shown))
            }
            _ => Err(unfit("give it either a command or a url")),
        }
    }

    fn served(&self, name: &str, written: &WrittenServer) -> Result<Vec<Bound>> {
        let (address, shown) = self.address(written).map_err(|error| error.within(format!("MCP server {name:?}")))?;
        let server = McpServer::new(name, address, self.timeout(written.timeout_seconds));
        let mut tools = server.tools()?;
        let mut named = written.effects.keys().chain(&written.ask).chain(written.tools.iter().flatten());
        if let Some(unknown) = named.find(|named| tools.iter().all(|tool| tool.name != **named)) {
            let known: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
            return Err(unfit(format!("MCP server {name:?} has no tool {unknown:?}; it has {}", known.join(", "))));
        }
        tools.retain(|tool| written.tools.as_ref().is_none_or(|wanted| wanted.contains(&tool.name)));
        let bind = |mut tool: reseal_kernel::Tool| {
            tool.effect = written.effects.get(&tool.name).copied().or(written.effect).unwrap_or(tool.effect);
            (tool.ask, tool.mcp) = (written.ask.contains(&tool.name), true);
            Bound { runner: Some(server.runner(&tool.name)), tool, reach: format!("the MCP server {name} ({shown})") }
        };
        Ok(tools.into_iter().map(bind).collect())
    }

    /// The servers' tools. A name that clashes, among them or with `own`, gets its server's prefix.
    pub(super) fn mcp_tools(&self, own: &[Bound]) -> Result<Vec<Bound>> {
        let mut served = Vec::new();
        for (name, written) in self.servers()? {
            served.extend(self.served(&name, &written)?.into_iter().map(|bound| (name.clone(), bound)));
        }
        let mut uses = BTreeMap::<String, u32>::new();
        let names = own.iter().chain(served.iter().map(|(_, bound)| bound)).map(|bound| bound.tool.name.as_str());
        names.chain(reserved()).for_each(|name| *uses.entry(name.into()).or_default() += 1);
        for (server, bound) in served.iter_mut().filter(|(_, bound)| uses[&bound.tool.name] > 1) {
            bound.tool.name = format!("{server}__{}", bound.tool.name);
        }
        Ok(served.into_iter().map(|(_, bound)| bound).collect())
    }
}
