use reseal::Result;

use crate::{
    app::App,
    output::{self, Exit},
};

/// Free the blocks that no run needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal gc --keep 50")]
pub(crate) struct Arguments {
    /// Also drop history beyond the last N steps of each run. What its model is still shown is kept
    #[arg(long, value_name = "N")]
    keep: Option<u64>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let freed = app.existing_host()?.map(|host| host.store().collect(self.keep)).transpose()?.unwrap_or_default();
        if app.json {
            output::json(&freed)?
        } else {
            output::line(format!("Freed {} blocks, {} bytes.", freed.blocks, freed.bytes))?
        }
        Ok(Exit::Done)
    }
}
