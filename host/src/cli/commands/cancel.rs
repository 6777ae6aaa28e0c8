use crate::{
    Result,
    cli::{app::App, driving::Target, output::Exit, report},
};

/// Close the open calls and end the episode
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal cancel monday")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let mut run = app.open_run(&self.target.run)?;
        run.cancel()?;
        report::moved(app, &run).map(|()| Exit::Done)
    }
}
