use crate::{
    Result,
    cli::{app::App, journal_text, status_text},
    console::{Exit, output},
};

/// Show a run's state, and what it is waiting for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal status monday@2")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let family = app.service.status(&app.service.find(&self.reference)?)?;
        status_text::print(app, &family)?;
        // Scripts take what follows the status for the answer, so this goes to stderr.
        if let Some(usage) = journal_text::brief_usage(family.usage).filter(|_| !app.json) {
            output::hint(format!("In all, it has used {usage}."));
        }
        if let Some(answer) = family.answer().filter(|_| !app.json) {
            output::line(answer)?;
        }
        Ok(Exit::Done)
    }
}
