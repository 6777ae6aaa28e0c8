use crate::{
    Result,
    cli::{
        app::App,
        output::{self, Exit},
    },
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
        let standing = app.standing(&app.find(&self.reference)?)?;
        standing.print(app)?;
        standing.answer().filter(|_| !app.json).map_or(Ok(()), output::line)?;
        Ok(Exit::Done)
    }
}
