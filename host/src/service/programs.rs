//! Opens the sessions of programs that own their loop.

use reseal_kernel::{Mode, Spec};

use super::Service;
use crate::{
    ErrorKind, Result, Run, RunNotes, Stamp,
    outside::{Ignored, Session},
};

impl Service {
    /// Opens a session on the outside loop `name`, and starts that run if there is none.
    #[doc(hidden)]
    pub fn open_program(
        &self,
        name: &str,
        mut spec: Spec,
        mode: Option<Mode>,
        waits: bool,
        ignored: Ignored,
    ) -> Result<Session> {
        spec.mode = self.mode_override(mode).unwrap_or(spec.mode);
        let options = Stamp::from(spec);
        // Options are put in force only when a step goes live, so they are checked now.
        options.unchecked(&self.engine()?)?;
        let run = self.start_or_watch(name, &options)?;
        Session::durable(run, options, waits, ignored)
    }

    fn start_or_watch(&self, name: &str, options: &Stamp) -> Result<Run> {
        let host = self.host()?;
        if host.store().head(name)?.is_some() {
            return self.watch(name);
        }
        match self.start(host, Some(name), options, RunNotes { driven: true, ..RunNotes::default() }, None) {
            // Another process has started it since.
            Err(error) if error.has_kind(ErrorKind::NameTaken) => self.watch(name),
            started => started,
        }
    }
}
