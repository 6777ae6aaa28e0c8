use crate::{
    Command, Resolution, Result,
    cli::{
        app::App,
        driving::{Deciding, Target},
    },
    console::Exit,
};

/// Report the outcome of an interrupted tool call, and continue the run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal resolve monday --result \"receipt 17\"")]
#[command(group = clap::ArgGroup::new("outcome").required(true))]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The call, such as 2.0, or 2.1/4.0 in a child. It may be left out when only one waits
    call: Option<String>,
    /// It ran, with this result
    #[arg(long, value_name = "TEXT", group = "outcome", allow_hyphen_values = true)]
    result: Option<String>,
    /// It failed, for this reason
    #[arg(long, value_name = "TEXT", group = "outcome", allow_hyphen_values = true)]
    failed: Option<String>,
    /// Run it again, under the same key
    #[arg(long, group = "outcome")]
    retry: bool,
    #[command(flatten)]
    deciding: Deciding,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let resolution = match (self.result, self.failed) {
            (Some(result), _) => Resolution::Done(result),
            (None, Some(why)) => Resolution::Failed(why),
            (None, None) => Resolution::Retry,
        };
        self.target.decide_as(app, Command::Resolve { call: self.call, resolution }, &self.deciding)
    }
}
