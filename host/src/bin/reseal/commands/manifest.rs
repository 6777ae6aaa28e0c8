use std::path::PathBuf;

use reseal::{
    AgentFile, Notes, Result,
    kernel::{Effect, Limit, Mode, Spec, Tool},
};
use serde_json::Value;

use crate::{
    app::App,
    driving::Overrides,
    output::{self, Exit, printable_line},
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
        let resolved = self.overrides.resolve(&file, &app.engine_for(&Notes::default())?)?;
        let spec = &resolved.stamp.spec;
        if app.json {
            let mut described: Value = serde_json::from_str(&reseal::describe(spec)).unwrap_or_default();
            for (described, tool) in described["tools"].as_array_mut().into_iter().flatten().zip(&spec.tools) {
                described["permission"] = permission(tool, spec).into();
                described["reaches"] = resolved.reach(&tool.name).into();
            }
            described["check"] = resolved.check().into();
            return output::json(&described).map(|()| Exit::Done);
        }
        let mut lines = vec![format!("name: {}", printable_line(&spec.name)), format!("mode: {}", spec.mode)];
        lines.extend((!spec.model.is_empty()).then(|| format!("model: {}", spec.model)));
        lines.extend(
            resolved.check().map(|words| format!("check: {}, not sandboxed", printable_line(&words.join(" ")))),
        );
        lines.extend(spec.persona.iter().map(|persona| format!("persona: {}", printable_line(persona))));
        lines.push("tools:".into());
        for tool in &spec.tools {
            let (name, reach) = (printable_line(&tool.name), printable_line(resolved.reach(&tool.name)));
            lines.push(format!("  {name} ({}, {}): {reach}", tool.effect, permission(tool, spec)));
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

fn permission(tool: &Tool, spec: &Spec) -> String {
    let persona = spec.persona_in_force();
    let lists =
        |name: &str| persona.and_then(|persona| persona.tools.as_ref()).is_none_or(|tools| tools.contains(name));
    let is_off = tool.mcp && persona.is_some_and(|persona| !persona.mcp);
    let offer = match () {
        () if !is_off && lists(&tool.name) => "",
        () if !is_off && lists("tool_search") => " once found",
        () if spec.tools.iter().any(|tool| tool.name == "spawn") => " in a child only",
        () => return "not offered".into(),
    };
    format!("{}{offer}", approval(tool, spec.mode))
}

fn approval(tool: &Tool, mode: Mode) -> &'static str {
    match mode {
        Mode::Chat if tool.effect != Effect::Read => "refused",
        _ if tool.ask => "needs approval",
        Mode::Task if tool.effect != Effect::Read => "needs approval",
        _ => "runs",
    }
}
