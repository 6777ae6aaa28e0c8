use crate::{
    Result,
    cli::{
        app::App,
        output::{self, Exit},
    },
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
        let hosts = self.runs.iter().map(|run| app.host_of(run)).collect::<Result<Vec<_>>>()?;
        hosts.iter().zip(&self.runs).try_for_each(|(host, run)| host.remove(run))?;
        match app.json {
            true => output::json(&serde_json::json!({"removed": self.runs}))?,
            false => {
                output::line(format!("Removed {}. `{} gc` frees the space.", self.runs.join(", "), app.invocation()))?
            }
        }
        Ok(Exit::Done)
    }
}
