use reseal::Result;

use crate::{
    app::App,
    output::{self, Exit},
    report,
};

/// Show what a run waits for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal status monday@2")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.find(&self.reference)?;
        let (run, status) = (snapshot.head().map(|head| head.name.as_str()), snapshot.status()?);
        if app.json {
            output::json(&report::status(run, &status))?;
        } else {
            output::line(report::status_text(run, &status))?;
            status.text.iter().try_for_each(output::line)?;
        }
        Ok(Exit::Done)
    }
}
