use std::path::PathBuf;

use reseal::{Error, Result};

use crate::{
    app::App,
    output::{self, Exit},
};

/// Write one HTML page that shows a run and verifies it in the browser
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal view monday -o monday.html")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// The page
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.find(&self.reference)?;
        let page = snapshot.to_html(self.reference.rsplit('/').next().unwrap_or_default())?;
        reseal::write_atomically(&self.output, |out| {
            out.write_all(page.as_bytes()).map_err(|cause| Error::io("write", &self.output, cause))
        })?;
        output::written(app.json, &self.output, snapshot.root())
    }
}
