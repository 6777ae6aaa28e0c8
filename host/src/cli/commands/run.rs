use std::path::PathBuf;

use crate::{
    AgentFile, Result,
    cli::{
        app::App,
        driving::{self, Overrides},
        output::{self, Exit},
    },
};

/// Start a run and drive it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal run agent.toml \"Pay the baker.\" --name monday")]
pub(crate) struct Arguments {
    /// The agent file
    agent: PathBuf,
    /// The first input
    #[arg(allow_hyphen_values = true)]
    message: String,
    /// The run's name [default: made from the agent's]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let file = AgentFile::read(&self.agent)?;
        let notes = driving::notes_for(app, &file);
        let mut prepared = self.overrides.prepare(&file, &app.engine_for(&notes)?)?;
        let bindings = prepared.bindings_to_start()?;
        if file.asks_for_context() && prepared.stamp.spec.context_tokens.is_none() {
            output::hint(
                "note: Ollama did not say how large the context is, so compaction is off; context_tokens turns it on",
            );
        }
        let host = app.host_for(&notes)?.hiding_key_of(&bindings);
        let is_named = self.name.is_some();
        let name = self.name.map_or_else(|| host.fresh_name(&prepared.stamp.spec.name), Ok)?;
        let mut run = host.start_with(&name, &prepared.stamp, notes, Some(&self.message))?;
        // After a crash it would be too late to say.
        if !is_named {
            output::hint(format!("Started run {name}."));
        }
        driving::drive(app, &mut run, &bindings)
    }
}
