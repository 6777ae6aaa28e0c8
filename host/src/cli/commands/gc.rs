use crate::{
    Host, Result, Source,
    cli::{
        app::App,
        output::{self, Exit, counted},
    },
};

/// Free the blocks that no run needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal gc --keep 50")]
pub(crate) struct Arguments {
    /// Also drop history beyond the last N steps of each run. What its model is still shown is kept
    #[arg(long, value_name = "N")]
    keep: Option<u64>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let host = app.existing_host()?;
        let was_pending = host.as_ref().map_or(Ok(false), |host| host.store().has_pending_erasure())?;
        let freed = host.as_ref().map(|host| output::slow("collecting", || host.store().collect(self.keep)));
        let freed = freed.transpose()?.unwrap_or_default();
        match app.json {
            true => output::json(&freed)?,
            false => output::line(format!("Freed {}, {} bytes.", counted(freed.blocks, "block"), freed.bytes))?,
        }
        if was_pending {
            output::hint("An erasure had been cut short, and is now finished.");
        }
        host.zip(self.keep).map_or(Ok(()), |(host, keep)| note_long_windows(&host, keep)).map(|()| Exit::Done)
    }
}

/// Says why some runs kept more than was asked.
fn note_long_windows(host: &Host, keep: u64) -> Result<()> {
    let mut long = Vec::new();
    for head in host.store().heads()? {
        let checkpoint = <dyn Source>::checkpoint(&**host.store(), head.root)?;
        long.extend((checkpoint.step.saturating_sub(checkpoint.window) >= keep.max(1)).then_some(head.name));
    }
    if let Some(first) = long.first() {
        output::hint(format!(
            "note: {} kept more steps, such as {first}, since the model is still shown them. \
             With context_tokens in the agent file, compaction moves that window on.",
            counted(long.len(), "run")
        ));
    }
    Ok(())
}
