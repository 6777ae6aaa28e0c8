use serde::Serialize;

use crate::{
    Change, LogEntry, Result, Snapshot,
    cli::{app::App, following, journal_text, step_text},
    console::{Exit, output},
};

/// Show the steps of a run as a conversation, with their times
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal log monday --memory /intents/goal")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// Show only the steps that changed the value at this JSON Pointer into memory
    #[arg(long, value_name = "POINTER")]
    memory: Option<String>,
    /// Start at this step
    #[arg(long, value_name = "STEP", default_value_t = 0, conflicts_with = "memory")]
    from: u64,
    /// Do not shorten long texts
    #[arg(long)]
    full: bool,
    /// Keep printing steps as they are sealed, until the episode ends. With --json, each is one line
    #[arg(long, short, conflicts_with = "memory")]
    follow: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.service.find(&self.reference)?;
        if let Some(pointer) = &self.memory {
            print_changes(app, &snapshot, pointer)?;
        } else if self.follow {
            following::follow(app, snapshot, self.from, self.full)?;
        } else if app.json {
            output::json_list(|| snapshot.timeline(self.from))?;
        } else {
            let mut saved = 0;
            let has_journal = snapshot.heads()?.journal.is_some();
            for timed in snapshot.timeline(self.from)?.take_while(|_| !output::is_closed()) {
                let timed = timed?;
                saved += u64::from(timed.entry.kind == "reply" && timed.entry.source.is_some());
                output::line(journal_text::step_in_words(&timed, self.full, has_journal))?;
            }
            if saved > 0 {
                output::line(format!("{} saved by scenarios", output::counted(saved, "model call")))?;
            }
        }
        Ok(Exit::Done)
    }
}

#[derive(Serialize)]
struct Changed {
    #[serde(flatten)]
    entry: LogEntry,
    change: Change,
}

fn print_changes(app: &App, snapshot: &Snapshot, pointer: &str) -> Result<()> {
    if app.json {
        let as_json = |change: Result<_>| change.map(|(entry, change)| Changed { entry, change });
        return output::json_list(|| Ok(snapshot.each_memory_change(pointer)?.map(as_json)));
    }
    let mut changes = snapshot.each_memory_change(pointer)?.peekable();
    if changes.peek().is_none() {
        output::hint(format!("No step changed {pointer}. `reseal show REF --memory` prints the whole of memory."));
    }
    for change in changes {
        let (entry, change) = change?;
        output::line(format!("{:>4} {} {change}", entry.step, step_text::short_root(entry.root)))?;
    }
    Ok(())
}
