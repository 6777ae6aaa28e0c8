use std::{num::NonZeroUsize, time::SystemTime};

use reseal_kernel::State;

use crate::{
    FamilyStatus, Result, RunFilter,
    cli::{app::App, journal_text, step_text},
    console::{
        Exit,
        output::{self, printable_line, shortened},
    },
    service::{json_name, parse_state, parse_time},
};

/// Only this many statuses are held at once, and each may have a long answer in it.
const PAGE_SIZE: NonZeroUsize = NonZeroUsize::new(200).unwrap();
/// Enough to tell one kind of error from another. `status` has the whole of it.
const ERROR_BYTES_SHOWN: usize = 160;

/// List the runs in the store, with their state, cost and last error
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal runs --state approval --since 2h")]
pub(crate) struct Arguments {
    /// Only runs in this state, such as approval, unknown, halted, model or finished. It may repeat
    #[arg(long, value_delimiter = ',', value_parser = parse_state)]
    state: Vec<State>,
    /// Only runs that last moved at this time or later: a span such as 2h or 3d, or a date or time in UTC
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Only runs that last moved at this time or earlier
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Only the N runs that were made last, newest first [default: all, oldest first]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Continue where an earlier --limit stopped
    #[arg(long, value_name = "N", requires = "limit")]
    cursor: Option<u64>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        app.service.warn_of_pending_erasure()?;
        let is_filtered = !self.state.is_empty() || self.since.or(self.until).is_some();
        let filter =
            RunFilter { states: self.state, since: self.since, until: self.until, newest_first: self.limit.is_some() };
        let mut statuses = Vec::new();
        let mut exit = Exit::Done;
        let mut cursor = self.cursor;
        let mut count = 0;
        // Each page is printed at once, so the column grows if a later page has a longer name.
        let mut name_width = 0;
        while let Some(wanted) = self.limit.map_or(Some(PAGE_SIZE), |limit| NonZeroUsize::new(limit.get() - count)) {
            let page = app.service.runs_matching(&filter, cursor, wanted.min(PAGE_SIZE))?;
            count += page.runs.len();
            name_width = page.runs.iter().map(|(name, _)| name.len()).fold(name_width, usize::max);
            for (name, family) in page.runs {
                match family {
                    Ok(family) if app.json => statuses.push(family.json()),
                    Ok(family) => output::line(format!("{name:name_width$}  {}", summary(&family)))?,
                    Err(error) => {
                        output::hint(format!("error: run {name}: {error}"));
                        exit = Exit::of(&error);
                    }
                }
            }
            cursor = page.next.filter(|_| !output::is_closed());
            if cursor.is_none() {
                break;
            }
        }
        if app.json {
            output::json(&statuses)?;
        } else if count == 0 && is_filtered {
            output::hint(format!("No run matches in {}.", app.service.location()));
        } else if count == 0 {
            let store = app.service.location();
            output::hint(format!("There are no runs in {store}. Start one with `reseal run AGENT.toml MESSAGE`."));
        }
        if let Some(cursor) = cursor {
            output::hint(format!("There may be older runs. Add --cursor {cursor} for those."));
        }
        Ok(exit)
    }
}

fn summary(family: &FamilyStatus) -> String {
    let state = json_name(family.state());
    let root = step_text::short_root(family.status.root);
    let age = family.updated.map_or(String::new(), journal_text::age);
    let mut columns = vec![format!("{state:9} step {:<5} {root}  {age:>7}", family.status.step)];
    columns.extend(journal_text::brief_usage(family.usage));
    columns.extend(family.is_busy.then(|| "(being driven)".into()));
    let why = family.last_error.clone().or_else(|| family.status.halt.map(|halt| halt.to_string()));
    columns
        .extend(why.map(|why| printable_line(&shortened(why.lines().next().unwrap_or_default(), ERROR_BYTES_SHOWN))));
    columns.join("  ")
}
