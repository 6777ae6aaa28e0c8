use reseal::{
    Result,
    kernel::{CallId, CallState},
};

use crate::{app::App, driving::Target, output::Exit};

/// Refuse a call, then go on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal deny monday --reason \"Paid already.\"")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The call, such as 2.0. It may be left out when only one waits
    call: Option<CallId>,
    /// What the model is told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.target.decide(app, (self.call, CallState::Approval), |run, call| run.deny(call, self.reason.as_deref()))
    }
}
