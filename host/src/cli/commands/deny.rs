use crate::{
    Command, Result,
    cli::{
        app::App,
        driving::{Deciding, Target},
    },
    console::Exit,
};

/// Refuse a tool call that is waiting, and continue the run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal deny monday --reason \"Paid already.\"")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The call, such as 2.0, or 2.1/4.0 in a child. It may be left out when only one waits
    call: Option<String>,
    /// What the model is told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    #[command(flatten)]
    deciding: Deciding,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.target.decide_as(app, Command::Deny { call: self.call, reason: self.reason }, &self.deciding)
    }
}
