//! Opens the sessions of programs that own their loop.

use reseal_kernel::{Mode, Spec};

use super::Service;
use crate::{
    ErrorKind, Result, Run, RunNotes, Stamp,
    ignored::Ignored,
    outside::{Session, Waits},
};

impl Service {
    /// Opens a session on the outside loop `name`, and starts that run if there is none.
    pub(crate) fn open_program(
        &self,
        name: &str,
        mut spec: Spec,
        mode: Option<Mode>,
        waits: Waits,
        ignored: Ignored,
    ) -> Result<Session> {
        let existing = self.host()?.store().head(name)?.map(|_| self.watch(name)).transpose()?;
        // A restart that leaves out an option, as in a shell with no RESEAL_MODE, must not weaken the run.
        if let Some(run) = &existing {
            spec.mode = run.spec().mode;
            spec.erasable |= run.spec().erasable;
        }
        spec.mode = self.mode_override(mode).unwrap_or(spec.mode);
        let options = Stamp::from(spec);
        // Options are put in force only when a step goes live, so they are checked now.
        options.unchecked(&self.engine()?)?;
        let run = existing.map_or_else(|| self.start_or_watch(name, &options), Ok)?;
        Session::durable(run, options, waits, ignored)
    }

    fn start_or_watch(&self, name: &str, options: &Stamp) -> Result<Run> {
        let host = self.host()?;
        match self.start(host, Some(name), options, RunNotes { driven: true, ..RunNotes::default() }, None) {
            // Another process has started it since.
            Err(error) if error.has_kind(ErrorKind::NameTaken) => self.watch(name),
            started => started,
        }
    }
}
