//! The personas and policies of an agent file, resolved once for stamping.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use reseal_kernel::{Persona, Place, Spec, Tool};
use serde::Deserialize;
use toml::Value;

use super::{AgentFile, read_toml, unfit};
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

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn read(path: &Path) -> Result<Persona> {
    let (_, written): (_, WrittenPersona) = read_toml(path)?;
    let mut persona = Persona::default();
    persona.tools = match written.tools {
        Some(word) if word.as_str() == Some("none") => Some(BTreeSet::new()),
        tools => {
            let listed = tools.filter(|tools| tools.as_str() != Some("all")).map(Value::try_into).transpose();
            listed
                .map_err(|_| unfit(format!(r#"{}: tools must be "all", "none" or a list of names"#, path.display())))?
        }
    };
    persona.mcp = written.mcp.unwrap_or(true) && !persona.tools.as_ref().is_some_and(BTreeSet::is_empty);
    (persona.name, persona.title, persona.description) = (stem(path), written.name, written.description);
    (persona.prompt, persona.memory) = (written.prompt, written.memory.unwrap_or(true));
    Ok(persona)
}

/// By file name, or else by display name, whatever the letter case.
fn find(files: &[PathBuf], wanted: &str) -> Result<Persona> {
    let is_near = |name: &str| name.to_lowercase() == wanted.trim().to_lowercase();
    if let Some(file) =
        files.iter().find(|file| stem(file) == wanted).or(files.iter().find(|file| is_near(&stem(file))))
    {
        return read(file);
    }
    let mut titled: Vec<Persona> = files
        .iter()
        .filter_map(|file| read(file).ok())
        .filter(|it| !it.title.is_empty() && is_near(&it.title))
        .collect();
    let known = files.iter().map(|file| stem(file)).collect::<Vec<_>>().join(", ");
    match titled.len() {
        1 => Ok(titled.remove(0)),
        0 if files.is_empty() => {
            Err(unfit(format!("there is no persona {wanted:?}; add NAME.toml to the personas folder")))
        }
        0 => Err(unfit(format!("there is no persona {wanted:?}; the personas are {known}"))),
        _ => Err(unfit(format!("several personas are called {wanted:?}; give one of the file names {known}"))),
    }
}

/// Whether an agent may use MCP, itself or through a child. If not, no server is started.
pub(super) fn needs_mcp(spec: &Spec) -> bool {
    let has_children = spec.tools.iter().any(|tool| tool.place == Place::Builtin && tool.name == "spawn");
    let by_child = has_children && (spec.default_persona.is_none() || spec.personas.iter().any(|persona| persona.mcp));
    by_child || spec.persona_in_force().is_none_or(|persona| persona.mcp) || spec.tools.iter().any(|tool| tool.mcp)
}

impl AgentFile {
    fn persona_files(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder().join(self.written.personas.as_deref().unwrap_or("personas".as_ref()));
        if self.written.personas.is_none() && !folder.is_dir() {
            return Ok(Vec::new());
        }
        let listed =
            folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
        let mut files = listed.map_err(|cause| Error::io("list", &folder, cause))?;
        files.retain(|file| file.extension().is_some_and(|it| it == "toml") && !stem(file).starts_with('.'));
        files.sort();
        Ok(files)
    }

    /// Fills in the persona, and the built-in tools that the file or a persona names.
    ///
    /// Only an agent that can spawn stamps the other personas too.
    pub(super) fn stamp_personas(&self, wanted: Option<&str>, spec: &mut Spec) -> Result<()> {
        let (files, default) = (self.persona_files()?, self.written.persona.as_deref());
        let chosen = wanted.or(default).map(|name| find(&files, name)).transpose()?;
        let lists = |persona: &Persona, name: &str| persona.tools.as_ref().is_some_and(|tools| tools.contains(name));
        let is_own = |name: &str| self.written.tools.iter().any(|tool| tool.get_ref().name == name);
        let is_named = |personas: &[Persona], name: &str| {
            self.written.builtins.iter().any(|it| it.of_rules() == Some(name))
                || (personas.iter().any(|it| lists(it, name)) && !is_own(name))
        };
        let may_find =
            chosen.as_ref().is_none_or(|it| it.tools.is_none() || lists(it, "spawn") || lists(it, "tool_search"));
        spec.persona = chosen.as_ref().map(|persona| persona.name.clone());
        spec.personas = Vec::from_iter(chosen);
        let spawns = may_find && is_named(&spec.personas, "spawn");
        if spawns {
            spec.personas = files.iter().map(|file| read(file)).collect::<Result<_>>()?;
            spec.default_persona = default.map(|name| find(&files, name)).transpose()?.map(|persona| persona.name);
        }
        let is_on = |name: &&str| {
            if matches!(*name, "spawn" | "wait") { spawns && !is_own(name) } else { is_named(&spec.personas, name) }
        };
        spec.tools = Tool::BUILTIN
            .iter()
            .copied()
            .filter(is_on)
            .filter_map(|name| Tool::builtin(name, &spec.personas))
            .collect();
        Ok(())
    }

    /// A misspelt name would quietly hide a tool or a policy. One that an unasked server may have is let be.
    pub(super) fn check_tool_names(&self, spec: &Spec) -> Result<()> {
        if !needs_mcp(spec) && (self.written.mcp_servers.is_some() || !self.written.mcp.is_empty()) {
            return Ok(());
        }
        let known: BTreeSet<&str> =
            spec.tools.iter().map(|tool| tool.name.as_str()).chain(super::mcp::reserved()).collect();
        let listed = spec
            .personas
            .iter()
            .flat_map(|it| it.tools.iter().flatten().map(move |tool| (format!("persona {:?}", it.name), tool)));
        let mut named =
            listed.chain(spec.policies.iter().filter_map(|policy| Some(("a policy".into(), policy.tool.as_ref()?))));
        let Some((owner, tool)) = named.find(|(_, tool)| !known.contains(tool.as_str())) else { return Ok(()) };
        let way_out = nearest(tool, known.into_iter())
            .map_or("add it to the agent".into(), |near| format!("did you mean {near:?}?"));
        Err(unfit(format!("{owner} names the tool {tool:?}, which the agent lacks; {way_out}")))
    }
}
