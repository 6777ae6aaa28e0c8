use std::num::NonZeroUsize;

use crate::{
    FamilyStatus, Result,
    cli::{app::App, step_text},
    console::{Exit, output},
    service::json_name,
};

/// Only this many statuses are held at once, and each may have a long answer in it.
const PAGE_SIZE: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

/// List the runs in the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal runs --json")]
pub(crate) struct Arguments {}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        app.service.warn_of_pending_erasure()?;
        let mut statuses = Vec::new();
        let mut rows = Vec::new();
        let mut exit = Exit::Done;
        let mut cursor = None;
        loop {
            let page = app.service.runs(cursor, PAGE_SIZE)?;
            for (name, family) in page.runs {
                match family {
                    Ok(family) if app.json => statuses.push(family.json()),
                    Ok(family) => rows.push((name, summary(&family))),
                    Err(error) => {
                        output::hint(format!("error: run {name}: {error}"));
                        exit = Exit::of(&error);
                    }
                }
            }
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        if app.json {
            output::json(&statuses)?;
        } else if rows.is_empty() && exit == Exit::Done {
            output::hint("There are no runs. Start one with `reseal run AGENT.toml MESSAGE`.");
        }
        let name_width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        for (name, summary) in rows {
            output::line(format!("{name:name_width$}  {summary}"))?;
        }
        Ok(exit)
    }
}

fn summary(family: &FamilyStatus) -> String {
    let state = json_name(family.state());
    let root = step_text::short_root(family.status.root);
    let busy = if family.is_busy { "  (being driven)" } else { "" };
    format!("{state:9} step {:<5} {root}{busy}", family.status.step)
}
