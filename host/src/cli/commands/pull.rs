use super::push::CopyArguments;
use crate::{Result, Service, cli::app::App, console::Exit};

/// Copy a run from another store, fetching only the blocks that this one lacks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal pull monday postgres://reseal@db.example.com/agents")]
pub(crate) struct Arguments {
    #[command(flatten)]
    copy: CopyArguments,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.copy.run(app, Service::pull)
    }
}
