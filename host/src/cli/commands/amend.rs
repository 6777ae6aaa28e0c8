use std::path::PathBuf;

use crate::{
    Result,
    cli::{
        app::{App, Overrides},
        status_text,
    },
    console::Exit,
};

/// Switch a run to another agent file
#[derive(clap::Args)]
#[command(after_help = "The run keeps its name and its history. No model or tool is called.\n\n\
    Example:\n  reseal amend monday --agent agent.toml")]
pub(crate) struct Arguments {
    /// The run's name
    run: String,
    /// The agent to continue under
    #[arg(long, value_name = "FILE")]
    agent: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let mut run = app.service.open(&self.run)?;
        app.service.amend(&mut run, &self.agent, &self.overrides.choices())?;
        status_text::print_run(app, &run)?;
        Ok(Exit::Done)
    }
}
