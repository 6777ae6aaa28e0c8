//! Reads an agent's personas, and works out which of the tools that come with the rules it has.
//!
//! Personas are copied into the spec, so their files are read only when a run starts.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use reseal_kernel::{Persona, Place, Spec, Tool};
use serde::Deserialize;
use toml::Value;

use super::{AgentFile, invalid, mcp::reserved_names, read_toml};
use crate::{Error, Result, toml_file::nearest};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPersona {
    #[serde(default)]
    name: String,
    #[serde(default)]
    description: String,
    prompt: String,
    /// A list, `"all"` or `"none"`.
    tools: Option<Value>,
    mcp: Option<bool>,
    memory: Option<bool>,
}

/// A persona's name is that of its file, without the extension.
fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn read(path: &Path) -> Result<Persona> {
    let (_, written) = read_toml::<WrittenPersona>(path)?;
    let tools = tool_selection(written.tools).map_err(|error| error.within(path.display()))?;
    let has_no_tools = tools.as_ref().is_some_and(BTreeSet::is_empty);
    let mut persona = Persona::default();
    persona.name = name_of(path);
    persona.title = written.name;
    persona.description = written.description;
    persona.prompt = written.prompt;
    persona.tools = tools;
    persona.mcp = written.mcp.unwrap_or(true) && !has_no_tools;
    persona.memory = written.memory.unwrap_or(true);
    Ok(persona)
}

/// Reads a persona's `tools`. `None` means all of the agent's tools.
fn tool_selection(written: Option<Value>) -> Result<Option<BTreeSet<String>>> {
    let Some(written) = written else { return Ok(None) };
    match written.as_str() {
        Some("all") => Ok(None),
        Some("none") => Ok(Some(BTreeSet::new())),
        _ => match written.try_into::<BTreeSet<String>>() {
            Ok(names) => Ok(Some(names)),
            Err(_) => Err(invalid(r#"tools must be "all", "none" or a list of names"#)),
        },
    }
}

/// Finds a persona by its exact file name, or else by its file name or its display name in any letter case.
fn find(files: &[PathBuf], wanted: &str) -> Result<Persona> {
    let matches_loosely = |name: &str| name.to_lowercase() == wanted.trim().to_lowercase();
    if let Some(file) = files.iter().find(|file| name_of(file) == wanted) {
        return read(file);
    }
    if let Some(file) = files.iter().find(|file| matches_loosely(&name_of(file))) {
        return read(file);
    }

    // A broken file is skipped, so that it does not keep another persona from being used.
    let readable = files.iter().filter_map(|file| read(file).ok());
    let mut found: Vec<Persona> =
        readable.filter(|persona| !persona.title.is_empty() && matches_loosely(&persona.title)).collect();
    let known = files.iter().map(|file| name_of(file)).collect::<Vec<_>>().join(", ");
    let missing = || invalid(format!("there is no persona {wanted:?}"));
    match found.len() {
        1 => Ok(found.remove(0)),
        0 if files.is_empty() => Err(missing().with_hint("add NAME.toml to the personas folder")),
        0 => Err(missing().with_hint(format!("the personas are {known}"))),
        _ => Err(invalid(format!("several personas are called {wanted:?}"))
            .with_hint(format!("give one of the file names {known}"))),
    }
}

/// Whether the persona names this tool. One that has all tools names none.
fn lists(persona: &Persona, tool: &str) -> bool {
    persona.tools.as_ref().is_some_and(|tools| tools.contains(tool))
}

/// Whether the persona could use `spawn` if the agent had it, either directly or by searching for it.
fn may_use_spawn(persona: &Persona) -> bool {
    persona.tools.is_none() || lists(persona, "spawn") || lists(persona, "tool_search")
}

/// Whether an agent may use MCP, itself or through a child. If not, no server is started.
pub(super) fn needs_mcp(spec: &Spec) -> bool {
    let agent_may = spec.persona_in_force().is_none_or(|persona| persona.mcp);
    let can_spawn = spec.tools.iter().any(|tool| tool.place == Place::Builtin && tool.name == "spawn");
    // Without a default persona, a child may have no persona to restrict it.
    let child_may = spec.default_persona.is_none() || spec.personas.iter().any(|persona| persona.mcp);
    let has_stamped_mcp_tools = spec.tools.iter().any(|tool| tool.mcp);
    agent_may || (can_spawn && child_may) || has_stamped_mcp_tools
}

impl AgentFile {
    /// The persona files, sorted, because their order is stamped. Only the default folder may be missing.
    fn persona_files(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder().join(self.written.personas.as_deref().unwrap_or("personas".as_ref()));
        if self.written.personas.is_none() && !folder.is_dir() {
            return Ok(Vec::new());
        }
        let failed = |cause: std::io::Error| Error::io("list", &folder, cause);
        let mut files = Vec::new();
        for entry in folder.read_dir().map_err(failed)? {
            let file = entry.map_err(failed)?.path();
            if file.extension().is_some_and(|extension| extension == "toml") && !name_of(&file).starts_with('.') {
                files.push(file);
            }
        }
        files.sort();
        Ok(files)
    }

    /// Fills in the persona, and those tools that come with the rules which the file or a persona names.
    ///
    /// Only an agent that can spawn stamps the other personas too, since a child may use any of them.
    pub(super) fn stamp_personas(&self, wanted: Option<&str>, spec: &mut Spec) -> Result<()> {
        let files = self.persona_files()?;
        let default = self.written.persona.as_deref();
        let chosen = wanted.or(default).map(|name| find(&files, name)).transpose()?;
        let can_spawn = chosen.as_ref().is_none_or(may_use_spawn) && self.requests_builtin("spawn", chosen.as_slice());

        spec.persona = chosen.as_ref().map(|persona| persona.name.clone());
        if can_spawn {
            spec.personas = files.iter().map(|file| read(file)).collect::<Result<_>>()?;
            spec.default_persona = match default {
                Some(name) => Some(find(&files, name)?.name),
                None => None,
            };
        } else {
            spec.personas = Vec::from_iter(chosen);
        }

        let mut tools = Vec::new();
        for &name in Tool::BUILTIN {
            let is_enabled = match name {
                // `wait` comes with `spawn`, and is of no use without it.
                "spawn" | "wait" => can_spawn && !self.defines_tool(name),
                _ => self.requests_builtin(name, &spec.personas),
            };
            if is_enabled {
                tools.extend(Tool::builtin(name, &spec.personas));
            }
        }
        spec.tools = tools;
        Ok(())
    }

    /// Whether `builtins` or one of `personas` asks for a tool that comes with the rules. If the file defines a tool of
    /// the same name, a persona means that one.
    fn requests_builtin(&self, name: &str, personas: &[Persona]) -> bool {
        let by_file = self.written.builtins.iter().any(|builtin| builtin.of_rules() == Some(name));
        let by_persona = personas.iter().any(|persona| lists(persona, name)) && !self.defines_tool(name);
        by_file || by_persona
    }

    fn defines_tool(&self, name: &str) -> bool {
        self.written.tools.iter().any(|tool| tool.get_ref().name == name)
    }

    /// Refuses a persona or a policy that names an unknown tool, since a misspelt name would silently have no effect.
    pub(super) fn check_tool_names(&self, spec: &Spec) -> Result<()> {
        if self.has_mcp_servers() && !needs_mcp(spec) {
            // The servers were not asked, so any name could be one of theirs.
            return Ok(());
        }
        let known: BTreeSet<&str> = spec.tools.iter().map(|tool| tool.name.as_str()).chain(reserved_names()).collect();
        for persona in &spec.personas {
            for tool in persona.tools.iter().flatten() {
                expect_known(tool, &known, &format!("persona {:?}", persona.name))?;
            }
        }
        for tool in spec.policies.iter().filter_map(|policy| policy.tool.as_deref()) {
            expect_known(tool, &known, "a policy")?;
        }
        Ok(())
    }
}

fn expect_known(tool: &str, known: &BTreeSet<&str>, named_by: &str) -> Result<()> {
    if known.contains(tool) {
        return Ok(());
    }
    let error = invalid(format!("{named_by} names the tool {tool:?}, which the agent lacks"));
    Err(match nearest(tool, known.iter().copied()) {
        Some(similar) => error.with_hint(format!("did you mean {similar:?}?")),
        None => error.with_hint("add it to the agent"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes a persona for each file name and its extra settings, and looks for `wanted` among them.
    fn find_among(personas: &[(&str, &str)], wanted: &str) -> Result<Persona> {
        let folder = tempfile::tempdir().unwrap();
        let mut files = Vec::new();
        for (name, settings) in personas {
            let file = folder.path().join(format!("{name}.toml"));
            std::fs::write(&file, format!("prompt = 'Help.'\n{settings}")).unwrap();
            files.push(file);
        }
        find(&files, wanted)
    }

    #[test]
    fn tools_are_all_none_or_a_list() {
        assert_eq!(tool_selection(None), Ok(None));
        assert_eq!(tool_selection(Some(Value::from("all"))), Ok(None));
        assert_eq!(tool_selection(Some(Value::from("none"))), Ok(Some(BTreeSet::new())));
        assert_eq!(tool_selection(Some(Value::from(vec!["all"]))), Ok(Some(BTreeSet::from(["all".to_owned()]))));
        assert!(tool_selection(Some(Value::from("grep"))).is_err());
    }

    #[test]
    fn a_persona_without_tools_has_no_mcp() {
        assert!(find_among(&[("clerk", "")], "clerk").unwrap().mcp);
        assert!(!find_among(&[("clerk", "tools = []\nmcp = true")], "clerk").unwrap().mcp);
    }

    #[test]
    fn a_file_name_takes_precedence_over_a_display_name() {
        let personas = [("boss", "name = 'Clerk'"), ("broken", "="), ("clerk", "name = 'Front desk'")];
        assert_eq!(find_among(&personas, " CLERK ").unwrap().name, "clerk");
        assert_eq!(find_among(&personas, "front DESK").unwrap().name, "clerk");
    }

    #[test]
    fn a_missing_or_ambiguous_name_lists_the_files() {
        let personas = [("a", "name = 'Twin'"), ("b", "name = 'Twin'")];
        assert_eq!(find_among(&personas, "twin").unwrap_err().hint(), Some("give one of the file names a, b"));
        assert_eq!(find_among(&personas, "c").unwrap_err().hint(), Some("the personas are a, b"));
    }
}
