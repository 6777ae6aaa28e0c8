use crate::{
    Result,
    cli::{
        app::App,
        output::{self, Exit},
        report,
    },
};

/// List the runs in the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal runs --json")]
pub(crate) struct Arguments {}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let mut heads = Vec::new();
        if let Some(host) = app.existing_host()? {
            app.warn_of_pending_erasure(&host)?;
            heads = host.store().heads()?;
        }
        let width = heads.iter().map(|head| head.name.len()).max().unwrap_or(0);
        let (mut statuses, mut exit) = (Vec::new(), Exit::Done);
        for head in &heads {
            let name = &head.name;
            match app.host()?.snapshot(name).and_then(|snapshot| app.standing(&snapshot)) {
                Ok(standing) if app.json => statuses.push(standing.json()),
                Ok(standing) => output::line(format!(
                    "{name:width$}  {:9} step {:<5} {}{}",
                    report::word(standing.state()),
                    standing.status.step,
                    report::short(head.root),
                    if standing.is_busy { "  (being driven)" } else { "" }
                ))?,
                Err(error) => {
                    output::hint(format!("error: run {name}: {error}"));
                    exit = Exit::of(&error);
                }
            }
        }
        if app.json {
            output::json(&statuses)?;
        } else if heads.is_empty() {
            output::hint("There are no runs. Start one with `reseal run AGENT.toml MESSAGE`.");
        }
        Ok(exit)
    }
}
