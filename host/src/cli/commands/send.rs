use crate::{
    Command, Result,
    cli::{app::App, driving::Target},
    console::Exit,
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
        self.target.apply_and_drive(app, self.target.open(app)?, Command::Input(self.message))
    }
}
