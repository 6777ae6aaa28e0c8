use crate::{
    Result,
    cli::app::App,
    console::{Exit, output},
};

/// Forget runs. `gc` then frees their space
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal rm monday && reseal gc")]
pub(crate) struct Arguments {
    /// The runs' names
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        if let Some(first) = self.runs.first() {
            app.service.host_of(first)?.remove_all(&self.runs)?;
        }
        match app.json {
            true => output::json(&serde_json::json!({"removed": self.runs}))?,
            false => output::line(format!(
                "Removed {}. `{} gc` frees the space.",
                self.runs.join(", "),
                app.service.invocation()
            ))?,
        }
        Ok(Exit::Done)
    }
}
