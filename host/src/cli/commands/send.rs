use crate::{
    Result,
    cli::{app::App, driving::Target, output::Exit},
};

/// Start the next episode of an idle or finished run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal send monday \"And the miller.\"")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The input
    #[arg(allow_hyphen_values = true)]
    message: String,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.target.go_on(app, &mut app.open_run(&self.target.run)?, |run| run.input(&self.message).map(drop))
    }
}
