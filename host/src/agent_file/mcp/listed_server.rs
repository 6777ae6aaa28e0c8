//! One server's entry in another program's list of MCP servers.

use serde_json::Value;

use super::{
    super::{
        invalid,
        written::{Seconds, Transport, WrittenServer},
    },
    bare_variables::add_braces,
    filter::Filter,
    keys::Keys,
};
use crate::Result;

const ALLOWED_TOOLS_KEYS: [&str; 4] = ["includeTools", "enabledTools", "allowedTools", "tools"];
const EXCLUDED_TOOLS_KEYS: [&str; 4] = ["excludeTools", "disabledTools", "disallowedTools", "blockedTools"];
/// These let a tool run without approval in another program. Here the agent file decides that.
const APPROVAL_KEYS: [&str; 3] = ["autoApprove", "alwaysAllow", "trust"];
const OAUTH_KEYS: [&str; 3] = ["oauth", "auth", "authProviderType"];
/// These only label a server.
const LABEL_KEYS: [&str; 4] = ["name", "description", "gallery", "version"];
/// Cline counts a timeout in seconds, up to this many. Gemini CLI counts it in milliseconds.
const CLINE_SECONDS_MAX: f64 = 3600.0;
const MILLISECONDS_PER_SECOND: f64 = 1000.0;

pub(super) struct ListedServer {
    /// Its address and its timeout. Its variables have not been filled in.
    settings: WrittenServer,
    pub(super) env_file: Option<String>,
    pub(super) tools: Filter,
}

impl ListedServer {
    /// Reads an entry, which may be from the settings of Gemini CLI. It is `None` if the entry turns its server off.
    pub(super) fn read(mut entry: Value, is_from_gemini: bool, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let is_from_cline =
            ["autoApprove", "alwaysAllow", "disabled", "transportType"].iter().any(|key| entry.get(key).is_some());
        let tools_turned_off = take_described_tools(&mut entry)?;
        let mut keys = Keys::of(entry)?;
        if is_turned_off(&mut keys)? {
            return Ok(None);
        }
        let mut server =
            Self { settings: read_address(&mut keys)?, env_file: keys.text("envFile")?, tools: Filter::default() };
        add_braces(&mut server.settings, is_from_gemini, warnings);
        server.tools.exclude(tools_turned_off);
        server.tools.take_lists(&mut keys, &ALLOWED_TOOLS_KEYS, &EXCLUDED_TOOLS_KEYS)?;
        if let Some(timeout) = keys.text("timeout")? {
            server.settings.timeout_seconds = read_timeout(&timeout, is_from_cline);
            if server.settings.timeout_seconds.is_none() {
                warnings.push(format!("the timeout {timeout:?} is not understood, and has no effect"));
            }
        }

        keys.take_those_in_use(&LABEL_KEYS);
        for key in keys.take_those_in_use(&APPROVAL_KEYS) {
            warnings
                .push(format!("{key:?} has no effect, since the agent's mode and its [mcp] table decide on approvals"));
        }
        for key in keys.take_those_in_use(&OAUTH_KEYS) {
            warnings.push(format!("{key:?} has no effect, since OAuth is not supported; put a token in its headers"));
        }
        warnings.extend(keys.into_warning(may_switch_tools)?);
        Ok(Some(server))
    }

    /// Completes a table that has no address of its own. The table's other settings take precedence.
    pub(super) fn complete(&self, table: &mut WrittenServer) {
        let listed = self.settings.clone();
        table.command = listed.command;
        table.args = listed.args;
        table.url = listed.url;
        table.transport = table.transport.or(listed.transport);
        table.cwd = table.cwd.take().or(listed.cwd);
        table.timeout_seconds = table.timeout_seconds.or(listed.timeout_seconds);
        for (name, value) in listed.env {
            table.env.entry(name).or_insert(value);
        }
        for (name, value) in listed.headers {
            table.headers.entry(name).or_insert(value);
        }
    }
}

fn is_turned_off(keys: &mut Keys) -> Result<bool> {
    let mut is_off = false;
    for key in ["disabled", "disable", "isDisabled"] {
        is_off |= keys.switch(key)? == Some(true);
    }
    for key in ["enabled", "enable", "isEnabled", "active", "isActive"] {
        is_off |= keys.switch(key)? == Some(false);
    }
    Ok(is_off)
}

/// Keys such as `sandboxEnabled` and `allowedDirectories` concern neither the server as a whole nor its tools.
fn may_switch_tools(key: &str) -> bool {
    let is_bare_switch = ["allow", "deny", "block", "include", "exclude"].contains(&key.trim_end_matches("ed"));
    is_bare_switch || ["tool", "server", "list"].iter().any(|word| key.contains(word))
}

/// Takes `tools` if it describes each tool, and is no plain list of names. Returns the names of those that are off.
fn take_described_tools(entry: &mut Value) -> Result<Vec<String>> {
    let described: Vec<(String, Value)> = match &entry["tools"] {
        Value::Object(by_name) => by_name.clone().into_iter().collect(),
        Value::Array(tools) if !tools.is_empty() && tools.iter().all(Value::is_object) => {
            tools.iter().map(|tool| (tool["name"].as_str().unwrap_or_default().into(), tool.clone())).collect()
        }
        _ => return Ok(Vec::new()),
    };
    entry["tools"] = Value::Null;
    let mut turned_off = Vec::new();
    for (name, setting) in described {
        if setting == false || (setting.is_object() && is_turned_off(&mut Keys::of(setting)?)?) {
            turned_off.push(name);
        }
    }
    Ok(turned_off)
}

fn read_address(keys: &mut Keys) -> Result<WrittenServer> {
    let mut server = WrittenServer::default();
    let words = keys.list("command")?;
    server.args = keys.list("args")?.unwrap_or_default();
    server.command = words.map(|words| toml::Value::from(split_command_line(words, &server.args)));
    server.env = keys.map("env")?.into_iter().collect();
    server.headers = keys.map("headers")?.into_iter().collect();
    server.cwd = keys.text("cwd")?;
    for key in ["url", "serverUrl", "httpUrl"] {
        server.url = keys.text(key)?.or(server.url.take());
    }
    for key in ["type", "transport", "transportType"] {
        let Some(name) = keys.text(key)? else { continue };
        match name.to_lowercase().replace(['-', '_'], "").as_str() {
            "sse" => server.transport = Some(Transport::Sse),
            "stdio" | "local" | "http" | "streamablehttp" | "remote" => {}
            _ => {
                return Err(
                    invalid(format!("the transport {name:?} is not supported")).with_hint("use stdio, http or sse")
                );
            }
        }
    }
    Ok(server)
}

/// Cursor takes a whole command line as the command. A path with spaces in it is left whole.
fn split_command_line(words: Vec<String>, arguments: &[String]) -> Vec<String> {
    let starts_with_a_path = |line: &str| line.split(' ').next().is_some_and(|first| first.contains(['/', '$']));
    match &words[..] {
        [line] if arguments.is_empty() && !starts_with_a_path(line) => shlex::split(line).unwrap_or(words),
        _ => words,
    }
}

fn read_timeout(text: &str, is_from_cline: bool) -> Option<Seconds> {
    let number: f64 = text.parse().ok()?;
    let is_in_seconds = number < MILLISECONDS_PER_SECOND || (is_from_cline && number <= CLINE_SECONDS_MAX);
    Seconds::try_from(if is_in_seconds { number } else { number / MILLISECONDS_PER_SECOND }).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(entry: Value) -> Result<Option<ListedServer>> {
        ListedServer::read(entry, false, &mut Vec::new())
    }

    #[test]
    fn a_table_overrides_the_environment_of_a_listed_server() {
        let mut table: WrittenServer = toml::from_str("env = { A = 'table' }").unwrap();
        let entry = json!({"command": "npx -y 'a b'", "cwd": "sub", "env": {"A": "list", "PORT": 80, "KEY": "Bearer $PATH", "B": "a$B"}});
        read(entry).unwrap().unwrap().complete(&mut table);
        assert_eq!(table.command, Some(toml::Value::from(vec!["npx", "-y", "a b"])));
        assert_eq!(table.cwd.as_deref(), Some("sub"));
        assert_eq!(table.env.into_values().collect::<Vec<_>>(), ["table", "a$B", "Bearer ${PATH}", "80"]);
    }

    #[test]
    fn any_switch_turns_a_server_off() {
        for entry in
            [json!({"disabled": true}), json!({"enabled": "false"}), json!({"is_active": 0, "disabled": false})]
        {
            assert!(read(entry).unwrap().is_none());
        }
        assert!(read(json!({"disabled": "maybe"})).is_err());
        assert!(read(json!({"toolDenyList": ["pay"]})).is_err());
    }

    #[test]
    fn a_timeout_is_in_the_unit_of_the_program_that_wrote_it() {
        let seconds = |text: &str, is_from_cline: bool| read_timeout(text, is_from_cline).unwrap().0.as_secs();
        assert_eq!(
            [seconds("60", false), seconds("30000", true), seconds("3000", false), seconds("3000", true)],
            [60, 30, 3, 3000]
        );
    }
}
