use super::push::Copy;
use crate::{
    Result,
    cli::{app::App, output::Exit},
};

/// Copy a run from another store, fetching only the blocks that this one lacks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal pull monday postgres://reseal@db.example.com/agents")]
pub(crate) struct Arguments {
    #[command(flatten)]
    copy: Copy,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.copy.pull(app)
    }
}
