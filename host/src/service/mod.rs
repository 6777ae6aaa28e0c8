//! Every command, written once. A front end parses its input, calls a [`Service`], and prints what it gets.

mod amending;
mod command;
mod copying;
mod family;
#[cfg(test)]
mod interleavings;
mod listing;
mod programs;
mod reference;
mod starting;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub use command::{Command, Executor, parse_grant};
pub use copying::{ForkRequest, Imported};
pub(crate) use family::json_name;
pub use family::{FamilyCall, FamilyStatus};
pub use listing::{RunFilter, RunsPage};
pub(crate) use listing::{parse_state, parse_time};

use crate::{Decider, Engine, Error, ErrorKind, Host, Location, Result, Run, RunNotes, Scenarios, Store};

/// Which guest a [`Service`] runs the kernel in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GuestChoice {
    /// The guest file that a run remembers, or else the stock guest.
    #[default]
    Remembered,
    /// This file. A run that is moved remembers it.
    File(PathBuf),
    /// The guest that a bundle carries.
    Bundled,
}

/// What the `reseal` command, `reseal drive` and the Temporal worker have in common.
///
/// A [`Host`] is one store with one engine. A service adds what people expect around that: it finds a REF, starts runs
/// from agent files, picks each run's guest, and sends a decision to the child that has the call. Threads may share one.
///
/// ```
/// use reseal::{Choices, Command, Executor, Location, Service, kernel::{Spec, State}};
///
/// let folder = tempfile::tempdir()?;
/// let service = Service::new(Location::new(folder.path()));
/// let mut run = service.start_from_spec(Spec::new("Be brief."), &Choices::default(), Some("monday"))?;
/// service.apply(&mut run, Command::Input("Hello.".into()), Executor::Caller)?;
///
/// assert_eq!(service.status(&service.find("monday")?)?.state(), State::Model);
/// assert_eq!(service.status(&service.find("monday@0")?)?.state(), State::Idle);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Service {
    location: Location,
    guest: GuestChoice,
    invocation: String,
    notices: Box<dyn Fn(&str) + Send + Sync>,
    /// It is opened at its first use, since a command on a bundle needs none.
    store: OnceLock<Arc<dyn Store>>,
    stock_engine: Engine,
    decider: Option<Decider>,
}

impl Service {
    /// A service for the store at `location`. Nothing is opened or made yet.
    pub fn new(location: Location) -> Self {
        Self {
            location,
            guest: GuestChoice::default(),
            invocation: "reseal".into(),
            notices: Box::new(|notice| tracing::warn!("{notice}")),
            store: OnceLock::new(),
            stock_engine: Engine::default(),
            decider: None,
        }
    }

    /// Chooses the guest.
    #[must_use]
    pub fn with_guest(self, guest: GuestChoice) -> Self {
        Self { guest, ..self }
    }

    /// Sets whom the journal names for decisions and erasures, except in [`Self::apply_as`].
    #[must_use]
    pub fn with_decider(self, decider: Decider) -> Self {
        Self { decider: Some(decider), ..self }
    }

    /// Sets who is given warnings and notes for a person. By default they go to `tracing`.
    #[must_use]
    pub fn with_notices(self, notices: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notices: Box::new(notices), ..self }
    }

    /// Sets how a command in a hint starts, such as `reseal --store runs`, so that it can be pasted.
    #[must_use]
    pub(crate) fn with_invocation(self, invocation: impl Into<String>) -> Self {
        Self { invocation: invocation.into(), ..self }
    }

    /// How a command in a hint starts.
    pub(crate) fn invocation(&self) -> &str {
        &self.invocation
    }

    /// Where its store is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The choice of guest.
    pub(crate) fn guest(&self) -> &GuestChoice {
        &self.guest
    }

    fn notify(&self, notice: impl Display) {
        (self.notices)(&notice.to_string());
    }

    /// Gives notice of a run's warnings, where no driver will.
    fn pass_on_warnings(&self, run: &mut Run) {
        for warning in run.warnings.drain(..) {
            self.notify(format_args!("warning: {warning}"));
        }
    }

    /// The scenarios that belong to the store.
    pub(crate) fn scenarios(&self) -> Scenarios {
        Scenarios::of(&self.location)
    }

    /// The store, which is made if there is none.
    pub fn host(&self) -> Result<Host> {
        self.host_for(&RunNotes::default())
    }

    /// The store, if there is one. A command that only reads uses this, so that it leaves none behind.
    pub(crate) fn existing_host(&self) -> Result<Option<Host>> {
        let exists = self.store.get().is_some() || self.location.exists();
        exists.then(|| self.host()).transpose()
    }

    /// The store with the engine for a run that exists.
    pub fn host_of(&self, run: &str) -> Result<Host> {
        self.host_for(&self.notes_of(run)?)
    }

    fn notes_of(&self, run: &str) -> Result<RunNotes> {
        let Some(host) = self.existing_host()? else {
            let reason = format!("there is no run named {run:?}, and no store in {}", self.location);
            return Err(Error::new(ErrorKind::NotFound, reason).with_hint("check --store"));
        };
        Ok(host.head(run)?.notes)
    }

    fn host_for(&self, notes: &RunNotes) -> Result<Host> {
        let store = match self.store.get() {
            Some(store) => store,
            None => {
                // If two threads get here together, both use the first one's.
                let opened = self.location.open()?;
                self.store.get_or_init(|| opened)
            }
        };
        let mut host = Host::new(store.clone(), self.engine_for(notes)?).with_scenarios(self.scenarios());
        host.decider.clone_from(&self.decider);
        Ok(host)
    }

    /// The engine for a new run.
    pub fn engine(&self) -> Result<Engine> {
        self.engine_for(&RunNotes::default())
    }

    fn engine_for(&self, notes: &RunNotes) -> Result<Engine> {
        let remembered = notes.guest_file.as_deref().filter(|file| file.exists());
        match self.guest_file().or(remembered) {
            Some(file) => Engine::with_guest_file(file),
            None => Ok(self.stock_engine.clone()),
        }
    }

    fn guest_file(&self) -> Option<&Path> {
        match &self.guest {
            GuestChoice::File(file) => Some(file),
            GuestChoice::Remembered | GuestChoice::Bundled => None,
        }
    }

    /// Notes the chosen guest file beside a run, so that later commands need not repeat it.
    pub(crate) fn remember_guest(&self, notes: &mut RunNotes) {
        if let Some(file) = self.guest_file().and_then(|file| std::path::absolute(file).ok()) {
            notes.guest_file = Some(file);
        }
    }

    /// Gives a notice if an erasure was cut short.
    pub(crate) fn warn_of_pending_erasure(&self) -> Result<()> {
        if let Some(host) = self.existing_host()?
            && host.store().has_pending_erasure()?
        {
            self.notify(format_args!(
                "warning: an erasure is pending, so its text may still be in the store's files; `{} gc` finishes it",
                self.invocation
            ));
        }
        Ok(())
    }
}
