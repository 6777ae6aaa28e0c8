use reseal::{
    Error, Result, Run,
    kernel::{Halt, Limit, State},
};

use crate::{
    app::App,
    driving::{self, Target},
    output::{self, Exit},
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
            run.status().text.iter().filter(|_| !app.json).try_for_each(output::line)?;
            return driving::ending(app, &run);
        }
        self.target.go_on(app, &mut run, |run| lift_halt(run, &grants))
    }
}

pub(super) fn parse_grant(grant: &str) -> Result<(Limit, u64)> {
    let (limit, amount) =
        grant.split_once('=').ok_or_else(|| Error::new("usage", "write a grant as LIMIT=N, such as corrections=2"))?;
    let limit = limit.trim().parse()?;
    Ok((limit, reseal::parse_amount(limit, amount.trim())?))
}

pub(super) fn lift_halt(run: &mut Run, grants: &[(Limit, u64)]) -> Result<()> {
    if !grants.is_empty() {
        run.grant_all(grants)?;
    }
    if run.status().halt == Some(Halt::RepeatedFailure) { run.resume().map(drop) } else { Ok(()) }
}
