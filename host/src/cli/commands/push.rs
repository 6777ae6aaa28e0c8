use std::ffi::OsString;

use crate::{
    Error, ErrorKind, Host, Location, Result, Transfer,
    cli::{
        app::App,
        output::{self, Exit},
        standing::Standing,
    },
};

/// Copy a run to another store, sending only the blocks that it lacks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal push monday postgres://reseal@db.example.com/agents")]
pub(crate) struct Arguments {
    #[command(flatten)]
    copy: Copy,
}

#[derive(clap::Args)]
pub(super) struct Copy {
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

impl Copy {
    fn location(&self) -> Location {
        Location::new(&self.other)
    }

    fn between(&self, app: &App, from: &Host, to: impl FnOnce() -> Result<Host>) -> Result<Exit> {
        let (source, transfer) = (from.snapshot(&self.run)?, Transfer { force: self.force });
        let (run, sent) =
            output::slow("copying", || to()?.receive(&source, self.name.as_ref().unwrap_or(&self.run), &transfer))?;
        if sent.left_out > 0 {
            output::hint(format!(
                "note: the copy lacks {}, so verifying it may need --allow-erased",
                output::counted(sent.left_out, "erased payload")
            ));
        }
        let standing = Standing::of(&run)?;
        if app.json {
            let mut status = standing.json();
            status["copied"] = serde_json::json!(sent);
            return output::json(&status).map(|()| Exit::Done);
        }
        output::hint(format!("Copied {}, {} bytes.", output::counted(sent.blocks, "block"), sent.bytes));
        standing.print(app).map(|()| Exit::Done)
    }

    pub(super) fn pull(&self, app: &App) -> Result<Exit> {
        let other = self.location();
        if !other.exists() {
            return Err(
                Error::new(ErrorKind::NotFound, format!("there is no store in {other}")).with_hint("check the path")
            );
        }
        self.between(app, &Host::new(other.open()?, app.engine_for(&Default::default())?), || app.host())
    }
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let here = app.host_of(&self.copy.run)?;
        self.copy.between(app, &here, || Ok(Host::new(self.copy.location().open()?, here.engine().clone())))
    }
}
