use crate::{
    Freed, Host, Result, Source,
    cli::app::App,
    console::{
        Exit,
        output::{self, counted},
    },
};

/// Free the space that no run needs any more
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal gc --keep 50")]
pub(crate) struct Arguments {
    /// Also drop history beyond the last N steps of each run. What its model is still shown is kept
    #[arg(long, value_name = "N")]
    keep: Option<u64>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let Some(host) = app.service.existing_host()? else {
            output::hint(format!("There is no store in {}.", app.service.location()));
            return print_freed(app, Freed::default());
        };
        let was_pending = host.store().has_pending_erasure()?;
        let freed = output::slow("collecting", || host.store().collect(self.keep))?;
        let exit = print_freed(app, freed)?;
        if freed.blocks > 0 {
            host.remove_proxy_index();
        }
        if was_pending {
            output::hint("An erasure had been cut short, and is now finished.");
        }
        if let Some(keep) = self.keep {
            note_long_windows(&host, keep)?;
        }
        Ok(exit)
    }
}

fn print_freed(app: &App, freed: Freed) -> Result<Exit> {
    app.print(&freed, format!("Freed {}, {} bytes.", counted(freed.blocks, "block"), freed.bytes))?;
    Ok(Exit::Done)
}

/// Says why some runs kept more than was asked.
fn note_long_windows(host: &Host, keep: u64) -> Result<()> {
    let mut long = Vec::new();
    for head in host.store().heads()? {
        let checkpoint = <dyn Source>::checkpoint(&**host.store(), head.root)?;
        let steps_in_window = checkpoint.step.saturating_sub(checkpoint.window) + 1;
        if steps_in_window > keep.max(1) {
            long.push(head.name);
        }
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
