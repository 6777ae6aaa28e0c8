use std::path::PathBuf;

use reseal_kernel::{Limit, Permission, Place, Spec, Tool, Visibility};
use serde_json::Value;

use crate::{
    AgentFile, Result, RunNotes,
    cli::{
        app::App,
        driving::Overrides,
        output::{self, Exit, printable_line},
    },
};

/// Print all that an agent may do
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
        let prepared = self.overrides.prepare(&file, &app.engine_for(&RunNotes::default())?)?;
        let spec = &prepared.stamp.spec;
        let tools = spec.tools.iter().zip(permissions(spec)?);
        if app.json {
            let mut described: Value = serde_json::from_str(&crate::record::diff::describe(spec)).unwrap_or_default();
            for (described, (tool, permission)) in described["tools"].as_array_mut().into_iter().flatten().zip(tools) {
                described["permission"] = permission.into();
                described["reaches"] = prepared.reach(&tool.name).into();
            }
            described["model_reaches"] = prepared.model_reach()?.into();
            described["check"] = prepared.check().into();
            return output::json(&described).map(|()| Exit::Done);
        }
        let mut lines = vec![format!("name: {}", printable_line(&spec.name)), format!("mode: {}", spec.mode)];
        lines.extend((!spec.model.is_empty()).then(|| format!("model: {}", spec.model)));
        lines.push(format!("the model reaches: {}", prepared.model_reach()?));
        lines.extend(
            prepared.check().map(|words| format!("check: {}, not sandboxed", printable_line(&words.join(" ")))),
        );
        lines.extend(spec.persona.iter().map(|persona| format!("persona: {}", printable_line(persona))));
        lines.push("tools:".into());
        for (tool, permission) in tools {
            let (name, reach) = (printable_line(&tool.name), printable_line(prepared.reach(&tool.name)));
            lines.push(format!("  {name} ({}, {permission}): {reach}", tool.effect));
        }
        if !spec.planes.is_empty() && spec.persona_in_force().is_none_or(|persona| persona.has_memory()) {
            let planes: Vec<String> = spec
                .planes
                .iter()
                .map(|it| format!("{}{}", it.name, if it.read_only { " (read-only)" } else { "" }))
                .collect();
            lines.push(format!("  memory_patch (local, runs): the planes {}", planes.join(", ")));
        }
        lines.push("limits:".into());
        lines.extend(Limit::ALL.iter().map(|&limit| {
            format!("  {limit} = {}", spec.limits.get(limit).map_or("off".into(), |value| limit.show(value)))
        }));
        output::line(lines.join("\n")).map(|()| Exit::Done)
    }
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
