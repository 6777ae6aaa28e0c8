use std::path::PathBuf;

use crate::{
    AgentFile, Error, ErrorKind, Fork, Result, Trust,
    cli::{
        app::App,
        driving::{self, Overrides},
        output::{self, Exit},
        report,
    },
};

/// Make a new run from any step. It starts nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal fork monday@3 what-if --result 2.0=\"card declined\"")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// The new run's name
    name: String,
    /// Go on under this agent
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Give a call this result, in place of any that it had
    #[arg(long, value_name = "CALL=TEXT")]
    result: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let (source, mut fork) = (app.find(&self.reference)?, Fork::default());
        for result in &self.result {
            let (call, text) = result
                .split_once('=')
                .ok_or_else(|| Error::new(ErrorKind::Usage, "write a result as CALL=TEXT, such as 2.0=paid"))?;
            fork.results.push((call.parse()?, text.into()));
        }
        fork.notes = source.head().map(|head| head.notes.clone()).unwrap_or_default();
        app.note_guest(&mut fork.notes);
        if let Some(path) = &self.agent {
            let file = AgentFile::read(path)?;
            let mut prepared = self.overrides.prepare(&file, &app.engine_for(&fork.notes)?)?;
            if file.asks_for_context() {
                prepared.bindings_to_start()?;
            }
            fork.agent = Some(prepared.stamp);
            (fork.notes.agent, fork.notes.driven) = (Some(file.path().into()), !file.has_model());
        } else if self.overrides.is_set() {
            return Err(Error::new(ErrorKind::Usage, "a fork keeps its definition unless --agent is given")
                .with_hint("add --agent FILE"));
        }
        if source.bundle().is_some() {
            source.verify(&Trust::for_copying(), &mut output::progress("steps replayed"))?.into_result()?;
        }
        let run = driving::hiding_key(app.host_for(&fork.notes)?, &fork.notes).fork(&source, &self.name, fork)?;
        report::moved(app, &run).map(|()| Exit::Done)
    }
}
