use crate::{
    Result,
    cli::app::App,
    console::{Exit, output},
};

/// Remove runs from the store
#[derive(clap::Args)]
#[command(after_help = "Their space is freed by the next `reseal gc`.\n\n\
    Example:\n  reseal rm monday && reseal gc")]
pub(crate) struct Arguments {
    /// The runs' names
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        if let Some(first) = self.runs.first() {
            let host = app.service.host_of(first)?;
            let heads = self.runs.iter().map(|run| host.head(run)).collect::<Result<Vec<_>>>()?;
            host.remove_all(&self.runs)?;
            for folder in heads.into_iter().filter_map(|head| head.notes.folder).filter(|folder| folder.is_own) {
                output::hint(format!("note: {} is kept, since it may hold your work", folder.path.display()));
            }
        }
        app.print(
            &serde_json::json!({"removed": self.runs}),
            format!("Removed {}. `{} gc` frees the space.", self.runs.join(", "), app.service.invocation()),
        )?;
        Ok(Exit::Done)
    }
}
