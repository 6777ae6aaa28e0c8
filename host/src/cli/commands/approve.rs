use crate::{
    Command, Result,
    cli::{
        app::App,
        driving::{Deciding, Target},
    },
    console::Exit,
};

/// Approve a tool call that is waiting, and continue the run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal approve monday 2.0 --arguments '{\"cents\": 450}'")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The call, such as 2.0, or 2.1/4.0 in a child. It may be left out when only one waits
    call: Option<String>,
    /// Run it with these arguments in place of the model's
    #[arg(long, value_name = "JSON")]
    arguments: Option<String>,
    #[command(flatten)]
    deciding: Deciding,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.target.decide_as(app, Command::Approve { call: self.call, arguments: self.arguments }, &self.deciding)
    }
}
