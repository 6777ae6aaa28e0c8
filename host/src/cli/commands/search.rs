use crate::{
    Result,
    cli::app::App,
    console::{
        Exit,
        output::{self, printable_line},
    },
};

/// Find a text in every run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal search \"12 Mill Lane\"")]
pub(crate) struct Arguments {
    /// The text. It is also found where JSON has escaped it
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Match upper and lower case exactly
    #[arg(long)]
    case_sensitive: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let mut exit = Exit::Done;
        let mut kept = Vec::new();
        let mut count = 0;
        if let Some(host) = app.service.existing_host()? {
            host.search(&self.text, !self.case_sensitive, |run, hits| {
                let hits = hits.unwrap_or_else(|error| {
                    output::hint(format!("error: run {run} was not searched: {error}"));
                    exit = Exit::of(&error);
                    Vec::new()
                });
                count += hits.len();
                if app.json {
                    kept.extend(hits);
                    return Ok(());
                }
                hits.iter().try_for_each(|hit| output::line(format!("{run}@{}  {}", hit.step, on_one_line(&hit.text))))
            })?;
        }
        if app.json {
            output::json(&kept)?;
        } else if count == 0 {
            output::hint("No step holds that text.");
        }
        Ok(exit)
    }
}

fn on_one_line(text: &str) -> String {
    printable_line(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}
