use reseal_kernel::State;

use crate::{
    Result,
    cli::{
        app::App,
        driving::{self, Target, lift_halt, parse_grant},
        output::{self, Exit},
    },
};

/// Go on after a crash, an error or a halt
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal resume monday --grant corrections=2")]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Add N to a budget for the rest of the episode
    #[arg(long, value_name = "LIMIT=N")]
    grant: Vec<String>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let grants = self.grant.iter().map(|grant| parse_grant(grant)).collect::<Result<Vec<_>>>()?;
        let mut run = app.open_run(&self.target.run)?;
        if run.status().state == State::Finished {
            if !grants.is_empty() {
                output::hint("note: the episode has finished, so nothing was granted");
            }
            run.status().text.iter().filter(|_| !app.json).try_for_each(output::line)?;
            return driving::ending(app, &run);
        }
        self.target.go_on(app, &mut run, |run| lift_halt(run, &grants))
    }
}
