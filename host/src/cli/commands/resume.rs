use reseal_kernel::State;

use crate::{
    Command, Result,
    cli::{
        app::App,
        driving::{self, Target},
    },
    console::{Exit, output},
    parse_grant,
};

/// Continue a run after a crash, an error or a halt at a limit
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
        let run = self.target.open(app)?;
        if run.spec().outside.is_some() && !grants.is_empty() {
            // Only its program can continue an outside loop, so a grant is a decision like an approval.
            drop(run);
            return self.target.decide(app, Command::Continue(grants), None);
        }
        if run.status().state != State::Finished {
            return self.target.apply_and_drive(app, run, Command::Continue(grants));
        }
        // There is nothing to drive, so this needs no bindings.
        if !grants.is_empty() {
            output::hint("note: the episode has finished, so nothing was granted");
        }
        if let Some(answer) = run.status().text.as_ref().filter(|_| !app.json) {
            output::line(answer)?;
        }
        driving::print_ending(app, &run)
    }
}
