use clap::CommandFactory;
use clap_complete::Shell;

use crate::{
    Result,
    cli::{self, app::App},
    console::{Exit, output},
};

/// Print a script that completes commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eval \"$(reseal completions bash)\"")]
pub(crate) struct Arguments {
    /// The shell
    shell: Shell,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        // The generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli::Arguments::command(), "reseal", &mut script);
        let script = String::from_utf8_lossy(&script);
        if app.json {
            output::json(&serde_json::json!({"script": script}))?;
        } else {
            output::raw(&script)?;
        }
        Ok(Exit::Done)
    }
}
