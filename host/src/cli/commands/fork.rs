use std::path::PathBuf;

use crate::{
    Error, ErrorKind, ForkRequest, Result,
    cli::{
        app::{App, Overrides},
        status_text,
    },
    console::{Exit, output},
};

/// Make a new run from any step of another
#[derive(clap::Args)]
#[command(after_help = "No model or tool is called until you continue the new run.\n\n\
    Example:\n  reseal fork monday@3 what-if --result 2.0=\"card declined\"")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// The new run's name
    name: String,
    /// Continue under this agent
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Give a call this result, in place of any that it had
    #[arg(long, value_name = "CALL=TEXT")]
    result: Vec<String>,
    /// Where its files go, if they were recorded: a new or empty folder [default: forks/NAME in the store]
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let source = app.service.find(&self.reference)?;
        let mut request = ForkRequest { folder: self.folder, ..ForkRequest::default() };
        for result in &self.result {
            let (call, text) = result
                .split_once('=')
                .ok_or_else(|| Error::new(ErrorKind::Usage, "write a result as CALL=TEXT, such as 2.0=paid"))?;
            request.results.push((call.parse()?, text.into()));
        }
        if self.agent.is_none() && self.overrides.is_set() {
            return Err(Error::new(ErrorKind::Usage, "a fork keeps its definition unless --agent is given")
                .with_hint("add --agent FILE"));
        }
        request.agent = self.agent.map(|path| (path, self.overrides.choices()));
        let run = app.service.fork(&source, &self.name, request, &mut output::progress("steps replayed"))?;
        status_text::print_run(app, &run)?;
        Ok(Exit::Done)
    }
}
