use std::path::PathBuf;

use crate::{
    AgentFile, Result,
    cli::{
        app::{App, Overrides},
        driving,
        message::Message,
    },
    console::{Exit, output},
};

/// Start a run of an agent with a first message
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal run agent.toml \"Pay the baker.\" --name monday")]
pub(crate) struct Arguments {
    /// The agent file
    agent: PathBuf,
    #[command(flatten)]
    message: Message,
    /// The run's name [default: made from the agent's]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let file = AgentFile::read(&self.agent)?;
        let input = self.message.read()?;
        let (mut run, bindings) =
            app.service.start_here(&file, &self.overrides.choices(), self.name.as_deref(), Some(&input))?;
        // After a crash it would be too late to say.
        if self.name.is_none() {
            output::hint(format!("Started run {}.", run.name()));
        }
        driving::drive(app, &mut run, &bindings)
    }
}
