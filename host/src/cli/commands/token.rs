use std::path::PathBuf;

use crate::{
    Result,
    cli::app::App,
    console::{Exit, output},
    serve::{Right, add_token},
};

/// Make a token for `reseal serve`, and add its hash to a file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal token finance --rights read,approve --tokens tokens.toml")]
pub(crate) struct Arguments {
    /// Whose it is. The journal has this name for their decisions
    name: String,
    /// What it allows
    #[arg(long, value_delimiter = ',', required = true)]
    rights: Vec<Right>,
    /// The file of tokens, which is made if there is none
    #[arg(long, value_name = "FILE")]
    tokens: PathBuf,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let token = add_token(&self.tokens, &self.name, self.rights)?;
        app.print(&serde_json::json!({"name": self.name, "token": token}), token)?;
        output::hint("Only its hash is kept, so it cannot be shown again. A server reads the file when it starts.");
        Ok(Exit::Done)
    }
}
