use std::path::PathBuf;

use reseal_kernel::{Limit, Permission, Place, Plane, Spec, Tool, Visibility};
use serde_json::{Value, json};

use crate::{
    AgentFile, Prepared, Result,
    agent_file::{Access, confinement_in_words},
    cli::app::{App, Overrides},
    console::{
        Exit,
        output::{self, printable_line},
    },
    runs::listed,
};

/// Show an agent's tools, permissions and limits
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal manifest agent.toml")]
pub(crate) struct Arguments {
    /// The agent file. Its MCP servers are started, to list their tools
    agent: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let file = AgentFile::read(&self.agent)?;
        let prepared = app.service.prepare(&file, &self.overrides.choices(), &app.service.engine()?)?;
        if app.json {
            output::json(&as_json(&prepared)?)?;
        } else {
            output::line(in_words(&prepared)?)?;
        }
        Ok(Exit::Done)
    }
}

/// What the tools can reach that a person may not expect.
fn warnings_on_reach(prepared: &Prepared<'_>) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let tools = prepared.stamp.spec.tools.iter().map(|tool| (tool.name.as_str(), prepared.access(&tool.name)));
    let all: Vec<(&str, &Access)> = tools.chain([("the check", prepared.check_access())]).collect();
    let unconfined: Vec<String> = all
        .iter()
        .filter(|(_, access)| matches!(access, Access::Everything))
        .map(|(name, _)| printable_line(name))
        .collect();
    if !unconfined.is_empty() {
        let names = listed(&unconfined, ", ");
        warnings.push(format!("not sandboxed, and so able to reach everything that you can: {names}; see [sandbox]"));
    }
    if all.iter().any(|(_, access)| access.allowance().is_some())
        && prepared.working_folder()?.is_some_and(|folder| folder.path.join(".git").exists())
    {
        let warning = ".git/config, and any repository further inside, can name programs that git runs later, outside \
                       the sandbox; they are not protected, and only a change to the first is reported";
        warnings.push(warning.into());
    }
    Ok(warnings)
}

fn as_json(prepared: &Prepared<'_>) -> Result<Value> {
    let spec = &prepared.stamp.spec;
    let mut manifest: Value = serde_json::from_str(&crate::record::diff::describe(spec)).unwrap_or_default();
    for (index, (tool, permission)) in spec.tools.iter().zip(permissions(spec)?).enumerate() {
        if let Some(described) = manifest["tools"].get_mut(index) {
            described["permission"] = permission.into();
            described["reaches"] = prepared.reach(&tool.name).into();
            described["sandbox"] = json!(prepared.access(&tool.name).allowance());
        }
    }
    manifest["model_reaches"] = prepared.model_reach()?.into();
    manifest["compaction"] = (spec.context_tokens.is_some() || prepared.asks_for_context()).into();
    manifest["check"] = prepared.check().into();
    manifest["check_sandbox"] = json!(prepared.check_access().allowance());
    let workspace = prepared.working_folder()?;
    manifest["workspace"] =
        json!(workspace.map(|it| json!({"folder": it.path.to_string_lossy(), "snapshots": it.snapshots})));
    manifest["warnings"] = warnings_on_reach(prepared)?.into();
    Ok(manifest)
}

fn in_words(prepared: &Prepared<'_>) -> Result<String> {
    let spec = &prepared.stamp.spec;
    let mut lines = vec![format!("name: {}", printable_line(&spec.name)), format!("mode: {}", spec.mode)];
    if !spec.model.is_empty() {
        lines.push(format!("model: {}", spec.model));
    }
    lines.push(format!("the model reaches: {}", prepared.model_reach()?));
    lines.push(match spec.context_tokens {
        Some(tokens) => format!("compaction: on, for a context of {tokens} tokens"),
        None if prepared.asks_for_context() => "compaction: on, if the server says how large the context is".into(),
        None => {
            "compaction: off, so a run stops when it outgrows the model; context_tokens in [model] turns it on".into()
        }
    });
    if let Some(schema) = &spec.output_schema {
        lines.push(format!("output schema: {}", printable_line(schema)));
    }
    if let Some(words) = prepared.check() {
        let confinement = confinement_in_words(prepared.check_access().allowance());
        lines.push(printable_line(&format!("check: {}, {confinement}", words.join(" "))));
    }
    if let Some(folder) = prepared.working_folder()? {
        let snapshots = if folder.snapshots.is_some() { "with" } else { "without" };
        lines.push(printable_line(&format!("workspace: {}, {snapshots} snapshots", folder.path.display())));
    }
    if let Some(persona) = &spec.persona {
        lines.push(format!("persona: {}", printable_line(persona)));
    }

    lines.push("tools:".into());
    for (tool, permission) in spec.tools.iter().zip(permissions(spec)?) {
        let reach = printable_line(prepared.reach(&tool.name));
        lines.push(format!("  {} ({}, {permission}): {reach}", printable_line(&tool.name), tool.effect));
    }
    if !spec.planes.is_empty() && spec.persona_in_force().is_none_or(|persona| persona.has_memory()) {
        let label = |plane: &Plane| format!("{}{}", plane.name, if plane.read_only { " (read-only)" } else { "" });
        let planes: Vec<String> = spec.planes.iter().map(label).collect();
        lines.push(format!("  memory_patch (local, runs): the planes {}", planes.join(", ")));
    }

    lines.extend(warnings_on_reach(prepared)?.iter().map(|warning| format!("warning: {warning}")));

    lines.push("limits:".into());
    for &limit in Limit::ALL {
        let value = spec.limits.get(limit).map_or("off".into(), |value| limit.show(value));
        lines.push(format!("  {limit} = {value}"));
    }
    Ok(lines.join("\n"))
}

/// What becomes of a call to each tool, in words.
fn permissions(spec: &Spec) -> Result<Vec<String>> {
    let visibility = spec.visibility()?;
    let mut offered = spec.tools.iter().zip(&visibility).filter(|(_, seen)| **seen != Visibility::Hidden);
    let spawns = offered.any(|(tool, _)| tool.place == Place::Builtin && tool.name == "spawn");
    let in_words = |(tool, seen): (&Tool, &Visibility)| {
        let permission = match spec.mode.permission(tool.effect, tool.ask) {
            Permission::Refused => "refused",
            Permission::NeedsApproval => "needs approval",
            _ => "runs",
        };
        match seen {
            Visibility::Visible => permission.into(),
            Visibility::Searchable => format!("{permission} once found"),
            _ if spawns => format!("{permission} in a child only"),
            _ => "not offered".into(),
        }
    };
    Ok(spec.tools.iter().zip(&visibility).map(in_words).collect())
}
