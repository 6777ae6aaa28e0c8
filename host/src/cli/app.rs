//! The flags that every command takes, and what they open: the store, the engine, and a REF.

use std::{
    cell::OnceCell,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::Args;

use crate::{
    Bundle, Engine, Error, ErrorKind, Host, Location, Result, Run, RunNotes, Scenarios, Snapshot, Store,
    cli::{driving, output, standing::Standing},
};

const BUNDLED: &str = "bundled";

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub(crate) struct App {
    /// The folder that holds runs, or a postgres:// URL [default: $RESEAL_STORE, else .reseal]
    #[arg(long, global = true, value_name = "PATH|URL")]
    store: Option<OsString>,
    /// Print one JSON value on stdout
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// A guest to use in place of the stock one, or `bundled` for the one in a bundle
    #[arg(long, global = true, value_name = "FILE")]
    guest: Option<PathBuf>,
    #[arg(skip)]
    opened: OnceCell<Arc<dyn Store>>,
    #[arg(skip)]
    stock: Engine,
}

impl App {
    fn location(&self) -> Location {
        Location::or_default(self.store.as_deref())
    }

    /// How a hint must start, so that it can be pasted.
    pub(crate) fn invocation(&self) -> String {
        let store =
            self.store.as_ref().and_then(|_| shlex::try_quote(&self.location().to_string()).ok().map(String::from));
        store.map_or("reseal".into(), |store| format!("reseal --store {store}"))
    }

    /// The status of what a REF named.
    pub(crate) fn standing(&self, snapshot: &Snapshot) -> Result<Standing> {
        Standing::at(snapshot.head().map(|head| self.host_for(&head.notes)).transpose()?.as_ref(), snapshot)
    }

    /// The store, made if there is none, with the engine for a run that has these notes.
    pub(crate) fn host_for(&self, notes: &RunNotes) -> Result<Host> {
        let store: Arc<dyn Store> = match self.opened.get() {
            Some(store) => store.clone(),
            None => self.location().open()?,
        };
        Ok(Host::new(self.opened.get_or_init(|| store).clone(), self.engine_for(notes)?)
            .with_scenarios(self.scenarios()))
    }

    pub(crate) fn scenarios(&self) -> Scenarios {
        Scenarios::of(&self.location())
    }

    pub(crate) fn host(&self) -> Result<Host> {
        self.host_for(&RunNotes::default())
    }

    /// The store, if there is one. A command that only reads leaves none behind.
    pub(crate) fn existing_host(&self) -> Result<Option<Host>> {
        self.location().exists().then(|| self.host()).transpose()
    }

    /// The host for a run that exists.
    pub(crate) fn host_of(&self, run: &str) -> Result<Host> {
        let no_store = || {
            Error::new(
                ErrorKind::NotFound,
                format!("there is no run named {run:?}, and no store in {}", self.location()),
            )
            .with_hint("check --store")
        };
        self.host_for(&self.existing_host()?.ok_or_else(no_store)?.head(run)?.notes)
    }

    pub(crate) fn warn_of_pending_erasure(&self, host: &Host) -> Result<()> {
        if host.store().has_pending_erasure()? {
            output::hint(format!(
                "warning: an erasure is pending, so its text may still be in the store's files; `{} gc` finishes it",
                self.invocation()
            ));
        }
        Ok(())
    }

    pub(crate) fn open_run(&self, name: &str) -> Result<Run> {
        let host = self.host_of(name)?;
        let notes = host.head(name)?.notes;
        let mut run = driving::hiding_key(host, &notes).run(name)?;
        self.note_guest(run.notes_mut());
        Ok(run)
    }

    pub(crate) fn guest_file(&self) -> Option<&Path> {
        self.guest.as_deref().filter(|guest| *guest != BUNDLED)
    }

    /// Remembers `--guest`, so that later commands need not repeat it.
    pub(crate) fn note_guest(&self, notes: &mut RunNotes) {
        notes.guest_file =
            self.guest_file().and_then(|file| std::path::absolute(file).ok()).or(notes.guest_file.take());
    }

    pub(crate) fn engine_for(&self, notes: &RunNotes) -> Result<Engine> {
        let remembered = notes.guest_file.as_deref().filter(|file| file.exists());
        self.guest_file().or(remembered).map_or(Ok(self.stock.clone()), Engine::with_guest_file)
    }

    pub(crate) fn has_guest(&self) -> bool {
        self.guest.is_some()
    }

    fn uses_bundled_guest(&self) -> bool {
        self.guest.is_some() && self.guest_file().is_none()
    }

    pub(crate) fn open_bundle(&self, path: &Path) -> Result<Snapshot> {
        let bundle = Bundle::open(path)
            .map_err(|error| if error.is_bad_record() { error.within(path.display()) } else { error })?;
        if !self.uses_bundled_guest() {
            return Ok(bundle.snapshot(&self.engine_for(&RunNotes::default())?));
        }
        let no_guest = || {
            Error::new(ErrorKind::Guest, format!("{} carries no guest", path.display()))
                .with_hint("export it with --with-guest")
        };
        let engine = Engine::with_guest(bundle.guest()?.ok_or_else(no_guest)?);
        let guest = engine.guest_cid().map(|guest| guest.to_string()).unwrap_or_default();
        output::hint(format!(
            "Using the bundled guest {guest}, sandboxed. The bundle's author chose it, and so its rules."
        ));
        Ok(bundle.snapshot(&engine))
    }

    /// Finds a REF.
    pub(crate) fn find(&self, reference: &str) -> Result<Snapshot> {
        let stepped = reference.rsplit_once('@').filter(|_| !Path::new(reference).exists());
        let Some((name, step)) = stepped else { return self.find_head(reference) };
        let step = step.parse().map_err(|_| {
            Error::new(ErrorKind::NotFound, format!("{step:?} is no step"))
                .with_hint(format!("write a REF such as {name}@2"))
        })?;
        self.find_head(name)?.at(step)
    }

    fn find_head(&self, name: &str) -> Result<Snapshot> {
        let (host, path) = (self.existing_host(), Path::new(name));
        let is_run = |host: &Host| host.store().head(name).is_ok_and(|head| head.is_some());
        // A bundle needs no store, not even a sound one.
        if path.exists() && !path.is_dir() && !matches!(&host, Ok(Some(host)) if is_run(host)) {
            return self.open_bundle(path);
        }
        let found = match host? {
            Some(host) if host.store().head(name)?.is_some() => Some(self.host_of(name)?.snapshot(name)?),
            Some(host) => host.find_root(name)?,
            None => None,
        };
        if found.is_some() && self.uses_bundled_guest() {
            return Err(Error::new(ErrorKind::Guest, "only a bundle file has a bundled guest")
                .with_hint("name one, or pass --guest FILE"));
        }
        found.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no run, bundle file or root matches {name:?}"))
                .with_hint(format!("`{} runs` lists the runs", self.invocation()))
        })
    }
}
