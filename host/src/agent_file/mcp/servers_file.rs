//! Reads a list of MCP servers as VS Code, Cursor, Claude Desktop, Cline or Gemini CLI writes it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    super::{FILE_BYTES_MAX, invalid},
    keys::Keys,
    listed_server::ListedServer,
    switches::{Switches, take_section},
};
use crate::{Result, text_file, variables};

/// An editor keeps its settings in one of these folders, inside the folder of the project.
const SETTINGS_FOLDERS: [&str; 6] = [".vscode", ".cursor", ".gemini", ".roo", ".cline", ".claude"];
/// Gemini CLI notes in this file, beside its settings, which servers a person has turned off.
const ENABLEMENT_FILE: &str = "mcp-server-enablement.json";
const EXPECTED_FORM: &str = r#"it should hold {"mcpServers": {"NAME": {"command": …}}}"#;

#[derive(Default)]
pub(super) struct ServersFile {
    /// A server that is turned off is `None`.
    pub(super) servers: IndexMap<String, Option<ListedServer>>,
    switches: Switches,
    pub(super) warnings: Vec<String>,
    /// The folder of the project.
    pub(super) workspace: PathBuf,
    /// The defaults of the editor's prompts, by their ids.
    input_defaults: BTreeMap<String, String>,
}

/// Reads JSON that may have comments and trailing commas.
fn read_json(path: &Path) -> Result<Value> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    jsonc_parser::parse_to_serde_value(&text_file::read(path, FILE_BYTES_MAX)?, &options)
        .map_err(|cause| invalid(cause).with_hint(EXPECTED_FORM).within(path.display()))
}

impl ServersFile {
    /// No servers, for an agent in `folder` that names no such file.
    pub(super) fn for_folder(folder: &Path) -> Self {
        Self { workspace: folder.components().collect(), ..Self::default() }
    }

    pub(super) fn read(path: &Path, agent_folder: &Path) -> Result<Self> {
        let document = read_json(path)?;
        let folder = path.parent().unwrap_or(path);
        let is_settings_folder = SETTINGS_FOLDERS.iter().any(|name| folder.ends_with(name));
        let mut file = Self::for_folder(folder.parent().filter(|_| is_settings_folder).unwrap_or(folder));
        file.take_settings(document, path, agent_folder).map_err(|error| error.within(path.display()))?;
        for warning in &mut file.warnings {
            *warning = format!("{}: {warning}", path.display());
        }
        Ok(file)
    }

    fn take_settings(&mut self, document: Value, path: &Path, agent_folder: &Path) -> Result<()> {
        let mut top = Keys::of(document).map_err(|error| error.with_hint(EXPECTED_FORM))?;
        top.take("$schema");
        // VS Code's settings have the servers under `mcp`, and Gemini CLI's have switches there.
        let mut mcp = take_section(&mut top, "mcp")?;
        self.switches = Switches::take(&mut top, &mut mcp, &[agent_folder, &self.workspace])?;
        self.warnings.append(&mut self.switches.warnings);
        let enablement_path = path.with_file_name(ENABLEMENT_FILE);
        if enablement_path.exists() {
            self.switches.add_enablement(&read_json(&enablement_path)?);
        }
        self.take_inputs(&top.take("inputs").or(mcp.take("inputs")).unwrap_or_default());

        let is_from_gemini = path.parent().is_some_and(|folder| folder.ends_with(".gemini"));
        let lists: Vec<Value> =
            [top.take("mcpServers"), top.take("servers"), mcp.take("servers")].into_iter().flatten().collect();
        if lists.is_empty() {
            return Err(invalid("it has no mcpServers or servers").with_hint(EXPECTED_FORM));
        }
        for list in lists {
            let Value::Object(entries) = list else {
                return Err(invalid("its servers are not an object").with_hint(EXPECTED_FORM));
            };
            for (name, entry) in entries {
                let is_on = self.switches.servers.passes(&[&name]);
                let server = if is_on { self.read_server(&name, entry, is_from_gemini)? } else { None };
                self.servers.insert(name, server);
            }
        }
        self.warnings.extend(mcp.into_warning(|_| true)?);
        // A file of settings has many switches that have nothing to do with MCP.
        self.warnings.extend(top.into_warning(|key| key.starts_with("disabled") || key.ends_with("servers"))?);
        Ok(())
    }

    fn take_inputs(&mut self, inputs: &Value) {
        for input in inputs.as_array().into_iter().flatten() {
            if let (Some(id), Some(default)) = (input["id"].as_str(), input["default"].as_str()) {
                self.input_defaults.insert(id.into(), default.into());
            }
        }
    }

    fn read_server(&mut self, name: &str, entry: Value, is_from_gemini: bool) -> Result<Option<ListedServer>> {
        let mut warnings = Vec::new();
        let server = ListedServer::read(entry, is_from_gemini, &mut warnings)
            .map_err(|error| error.within(format!("server {name:?}")))?;
        self.warnings.extend(warnings.into_iter().map(|warning| format!("server {name:?}: {warning}")));
        Ok(server)
    }

    /// The entry of a server that is on.
    pub(super) fn server(&self, name: &str) -> Option<&ListedServer> {
        self.servers.get(name)?.as_ref()
    }

    /// Whether the file leaves a server's tool on.
    pub(super) fn allows_tool(&self, server: &str, tool: &str) -> bool {
        // Programs put the server's name in front of the tool's in several ways.
        let qualified = [
            format!("{server}__{tool}"),
            format!("mcp_{server}_{tool}"),
            format!("mcp__{server}__{tool}"),
            format!("mcp__{server}"),
        ];
        let names: Vec<&str> = qualified.iter().map(String::as_str).chain([tool]).collect();
        self.switches.tools.passes(&names) && self.server(server).is_none_or(|listed| listed.tools.passes(&names))
    }

    /// The value of a variable: from the environment, or else one of those that editors define.
    pub(super) fn look_up(&self, name: &str) -> Option<String> {
        if let Some(id) = name.strip_prefix("input:") {
            return std::env::var(variables::variable_for_input(id)).ok().or(self.input_defaults.get(id).cloned());
        }
        let text = |path: &Path| path.to_string_lossy().into_owned();
        std::env::var(name).ok().or_else(|| match name {
            "workspaceFolder" | "workspaceRoot" | "workspacePath" | "cwd" => Some(text(&self.workspace)),
            "workspaceFolderBasename" => self.workspace.file_name().map(|name| text(name.as_ref())),
            "userHome" => std::env::home_dir().as_deref().map(text),
            "pathSeparator" | "/" => Some("/".into()),
            _ => None,
        })
    }
}
