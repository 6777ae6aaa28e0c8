use std::ffi::OsString;

use crate::{
    FamilyStatus, Location, Result, Run, Service, Transfer, Transferred,
    cli::{app::App, status_text},
    console::{Exit, output},
};

/// Copy a run to another store, sending only the blocks that it lacks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal push monday postgres://reseal@db.example.com/agents")]
pub(crate) struct Arguments {
    #[command(flatten)]
    copy: CopyArguments,
}

#[derive(clap::Args)]
pub(super) struct CopyArguments {
    /// The run's name
    run: String,
    /// The other store: a folder or a postgres:// URL
    #[arg(value_name = "STORE")]
    other: OsString,
    /// The copy's name [default: the run's]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    /// Replace a run of that name even if it has steps that the source lacks
    #[arg(long)]
    force: bool,
}

/// [`Service::push`] or [`Service::pull`].
type Direction = fn(&Service, &str, &Location, &str, &Transfer) -> Result<(Run, Transferred)>;

impl CopyArguments {
    pub(super) fn run(&self, app: &App, copy: Direction) -> Result<Exit> {
        let other = Location::new(&self.other);
        let name = self.name.as_ref().unwrap_or(&self.run);
        let transfer = Transfer { force: self.force };
        let (run, copied) = output::slow("copying", || copy(&app.service, &self.run, &other, name, &transfer))?;
        if copied.left_out > 0 {
            let payloads = output::counted(copied.left_out, "erased payload");
            output::hint(format!("note: the copy lacks {payloads}, so verifying it may need --allow-erased"));
        }
        let family = FamilyStatus::of(&run)?;
        if app.json {
            let mut status = family.json();
            status["copied"] = serde_json::json!(copied);
            output::json(&status)?;
        } else {
            output::hint(format!("Copied {}, {} bytes.", output::counted(copied.blocks, "block"), copied.bytes));
            status_text::print(app, &family)?;
        }
        Ok(Exit::Done)
    }
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.copy.run(app, Service::push)
    }
}
