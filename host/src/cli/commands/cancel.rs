use crate::{
    Command, Executor, Result,
    cli::{app::App, driving::Target, status_text},
    console::Exit,
};

/// Abandon a run's open calls, so that it can take a new message
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal cancel monday")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let mut run = self.target.open(app)?;
        app.service.apply(&mut run, Command::Cancel, Executor::Elsewhere)?;
        status_text::print_run(app, &run)?;
        Ok(Exit::Done)
    }
}
