//! Finds what a REF names: a run, a bundle file or a root, with an optional `@STEP`.

use std::path::Path;

use super::{GuestChoice, Service};
use crate::{Bundle, Engine, Error, ErrorKind, Result, Snapshot};

impl Service {
    /// Finds a REF. It is tried as a run's name, then as a bundle file, and then as a root or a unique prefix of one.
    pub fn find(&self, reference: &str) -> Result<Snapshot> {
        // A file's own name may hold an `@`.
        let name_and_step = reference.rsplit_once('@').filter(|_| !Path::new(reference).exists());
        let Some((name, step)) = name_and_step else { return self.find_head(reference) };
        let step = step.parse().map_err(|_| {
            Error::new(ErrorKind::NotFound, format!("{step:?} is no step"))
                .with_hint(format!("write a REF such as {name}@2"))
        })?;
        self.find_head(name)?.at(step)
    }

    fn find_head(&self, name: &str) -> Result<Snapshot> {
        let path = Path::new(name);
        // A bundle needs no store, so it opens even where the store is broken.
        if path.exists() && !path.is_dir() && !self.has_run(name).unwrap_or(false) {
            return self.open_bundle(path);
        }
        let found = match self.existing_host()? {
            Some(host) => match host.store().head(name)? {
                Some(head) => Some(self.host_for(&head.notes)?.snapshot_of(head)),
                None => host.find_root(name)?,
            },
            None => None,
        };
        let Some(snapshot) = found else {
            return Err(Error::new(ErrorKind::NotFound, format!("no run, bundle file or root matches {name:?}"))
                .with_hint(format!("`{} runs` lists the runs", self.invocation)));
        };
        if self.guest == GuestChoice::Bundled {
            return Err(Error::new(ErrorKind::Guest, "only a bundle file has a bundled guest")
                .with_hint("name one, or pass --guest FILE"));
        }
        Ok(snapshot)
    }

    fn has_run(&self, name: &str) -> Result<bool> {
        let Some(host) = self.existing_host()? else { return Ok(false) };
        Ok(host.store().head(name)?.is_some())
    }

    pub(super) fn open_bundle(&self, path: &Path) -> Result<Snapshot> {
        let name_the_file = |error: Error| if error.is_bad_record() { error.within(path.display()) } else { error };
        let bundle = Bundle::open(path).map_err(name_the_file)?;
        if self.guest != GuestChoice::Bundled {
            return Ok(bundle.snapshot(&self.engine()?));
        }
        let Some(guest) = bundle.guest()? else {
            return Err(Error::new(ErrorKind::Guest, format!("{} carries no guest", path.display()))
                .with_hint("export it with --with-guest"));
        };
        let engine = Engine::with_guest(guest);
        let guest_cid = engine.guest_cid().map(|cid| cid.to_string()).unwrap_or_default();
        self.notify(format_args!(
            "Using the bundled guest {guest_cid}, sandboxed. The bundle's author chose it, and so its rules."
        ));
        Ok(bundle.snapshot(&engine))
    }
}
