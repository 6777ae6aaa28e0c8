//! The settings beside a list of MCP servers that turn some of them, or some of their tools, off.

use std::path::Path;

use serde_json::{Value, json};

use super::{filter::Filter, keys::Keys};
use crate::Result;

const ALLOWED_SERVERS_KEYS: [&str; 2] = ["allowMCPServers", "enabledMcpjsonServers"];
const EXCLUDED_SERVERS_KEYS: [&str; 3] = ["excludeMCPServers", "disabledMcpjsonServers", "disabledMcpServers"];
/// How Claude Code's rules start if they concern MCP.
const CLAUDE_RULE_START: &str = "mcp__";

#[derive(Default)]
pub(super) struct Switches {
    pub(super) servers: Filter,
    /// Applies to the tools of every server.
    pub(super) tools: Filter,
    pub(super) warnings: Vec<String>,
}

/// Takes an object of settings, which is empty if it is absent.
pub(super) fn take_section(keys: &mut Keys, name: &str) -> Result<Keys> {
    Keys::of(keys.take(name).unwrap_or(json!({}))).map_err(|error| error.within(name))
}

impl Switches {
    /// Takes the switches at the top of a file, and in its `mcp` section. `projects` are the folders that are in use.
    pub(super) fn take(top: &mut Keys, mcp: &mut Keys, projects: &[&Path]) -> Result<Self> {
        let mut switches = Self::default();
        switches.servers.take_lists(top, &ALLOWED_SERVERS_KEYS, &EXCLUDED_SERVERS_KEYS)?;
        switches.take_gemini_settings(top, mcp)?;
        switches.take_claude_settings(top, projects)?;
        let is_off_in_vs_code =
            top.switch("chat.mcp.enabled")? == Some(false) || top.text("chat.mcp.access")?.as_deref() == Some("none");
        if is_off_in_vs_code {
            switches.servers.exclude_all();
        }
        Ok(switches)
    }

    fn take_gemini_settings(&mut self, top: &mut Keys, mcp: &mut Keys) -> Result<()> {
        self.servers.take_lists(mcp, &["allowed"], &["excluded"])?;
        let mut admin = take_section(top, "admin")?;
        let mut admin_mcp = take_section(&mut admin, "mcp")?;
        if [mcp.switch("enabled")?, admin_mcp.switch("enabled")?].contains(&Some(false)) {
            self.servers.exclude_all();
        }
        // The list of tools has an older place and a newer one.
        self.tools.take_lists(top, &[], &["excludeTools", "disabledTools"])?;
        let mut tools = take_section(top, "tools")?;
        self.tools.take_lists(&mut tools, &[], &["exclude"])?;
        for section in [admin, admin_mcp, tools] {
            self.warnings.extend(section.into_warning(|_| false)?);
        }
        Ok(())
    }

    fn take_claude_settings(&mut self, top: &mut Keys, projects: &[&Path]) -> Result<()> {
        // This only spares a prompt.
        top.take("enableAllProjectMcpServers");
        let mut permissions = take_section(top, "permissions")?;
        let denied = permissions.list("deny")?.unwrap_or_default();
        self.tools.exclude(denied.into_iter().filter(|rule| rule.starts_with(CLAUDE_RULE_START)));
        self.warnings.extend(permissions.into_warning(|_| false)?);

        let Some(Value::Object(by_folder)) = top.take("projects") else { return Ok(()) };
        for (folder, settings) in by_folder {
            if projects.iter().any(|project| project.starts_with(&folder)) {
                let mut settings = Keys::of(settings).map_err(|error| error.within(&folder))?;
                self.servers.take_lists(&mut settings, &[], &EXCLUDED_SERVERS_KEYS)?;
                self.warnings.extend(settings.into_warning(|_| false)?);
            }
        }
        Ok(())
    }

    /// Adds the file in which Gemini CLI notes `{"NAME": {"enabled": false}}`.
    pub(super) fn add_enablement(&mut self, document: &Value) {
        let entries = document.as_object().into_iter().flatten();
        self.servers.exclude(entries.filter(|(_, entry)| entry["enabled"] == false).map(|(name, _)| name.clone()));
    }
}
