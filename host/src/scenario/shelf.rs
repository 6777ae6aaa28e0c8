//! A folder of scenarios, and what a person has allowed each to do.
//!
//! A scenario has up to three files. `NAME.toml` is its plan. `NAME.enabled` exists while it is enabled, and holds the
//! [`Terms`]. `NAME.matches` lists the inputs that it would have answered while it only observed.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::{
    Error, ErrorKind, Location, Result, atomic_file,
    store::{DEFAULT_FOLDER, name::check_name},
};

const PLAN_EXTENSION: &str = "toml";
const TERMS_EXTENSION: &str = "enabled";
const MATCHES_EXTENSION: &str = "matches";

/// The terms on which a scenario is enabled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// The tools whose calls the host may approve for it.
    pub(crate) approve: Vec<String>,
    /// Whether it only records the prompts that it would have answered.
    pub(crate) observe: bool,
    /// The digest of the plan. The terms lapse when the plan changes, since an agent may be able to write files.
    plan: String,
}

/// Whether a scenario is in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Enablement {
    /// It was never enabled, or was disabled.
    Off,
    /// It is enabled.
    On(Terms),
    /// It has been edited since it was enabled, so it is off.
    Changed,
}

/// A scenario that is enabled, and unchanged since then.
pub(crate) struct Enabled {
    pub(super) name: String,
    pub(super) scenario: Scenario,
    pub(crate) terms: Terms,
}

impl Enabled {
    /// The source that its replies and approvals carry. The digest tells one version of a plan from another.
    pub(crate) fn mark(&self) -> String {
        format!("scenario {} (plan {:.12})", self.name, self.terms.plan)
    }
}

/// A folder that holds `NAME.toml` for each scenario.
#[derive(Clone, Debug)]
pub struct Scenarios(PathBuf);

impl Scenarios {
    /// The scenarios in `folder`, which need not exist yet.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// The scenarios of a store. If the store is at a URL, they are local, in the default store's folder.
    pub fn of(store: &Location) -> Self {
        Self(store.folder().unwrap_or(DEFAULT_FOLDER.as_ref()).join("scenarios"))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    pub(super) fn exists(&self) -> bool {
        self.0.exists()
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.0.join(format!("{name}.{extension}"))
    }

    /// The path of a scenario's plan.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.file(name, PLAN_EXTENSION)
    }

    /// The names of the scenarios, sorted. A folder that cannot be read has none.
    pub(crate) fn names(&self) -> Vec<String> {
        let Ok(entries) = fs::read_dir(&self.0) else { return Vec::new() };
        let mut names = Vec::new();
        for entry in entries.flatten() {
            let file_name = entry.file_name();
            if let Some((name, PLAN_EXTENSION)) = file_name.to_str().and_then(|text| text.rsplit_once('.'))
                && check_name(name).is_ok()
            {
                names.push(name.to_owned());
            }
        }
        names.sort();
        names
    }

    /// Saves a new scenario. It is off until it is enabled.
    pub(crate) fn add(&self, name: &str, scenario: &Scenario) -> Result<()> {
        check_name(name)?;
        let path = self.path(name);
        if path.exists() {
            return Err(Error::new(ErrorKind::NameTaken, format!("{} exists", path.display()))
                .with_hint("delete it, or choose another name"));
        }
        // The folder is private because a plan holds text from runs.
        atomic_file::make_private_folder(&self.0).map_err(|cause| Error::io("make", &self.0, cause))?;
        // A deleted scenario of the same name may have left these files behind.
        self.delete(name, TERMS_EXTENSION)?;
        self.delete(name, MATCHES_EXTENSION)?;
        atomic_file::write_text(&path, &scenario.to_string())?;
        // Keep the file only if it can be read back. A learnt plan may be too large, for example.
        if let Err(error) = self.read(name) {
            _ = fs::remove_file(&path);
            return Err(error);
        }
        Ok(())
    }

    fn check_exists(&self, name: &str) -> Result<()> {
        if check_name(name).is_ok() && self.path(name).exists() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::NotFound, format!("there is no scenario {name:?}"))
            .with_hint("`reseal scenario list` lists them"))
    }

    /// Reads a scenario, and whether it is enabled.
    pub(crate) fn read(&self, name: &str) -> Result<(Scenario, Enablement)> {
        self.check_exists(name)?;
        let scenario = Scenario::read(&self.path(name))?;
        let Ok(json) = fs::read(self.file(name, TERMS_EXTENSION)) else { return Ok((scenario, Enablement::Off)) };
        let enablement = match serde_json::from_slice::<Terms>(&json) {
            Ok(terms) if terms.plan == scenario.digest() => Enablement::On(terms),
            _ => Enablement::Changed,
        };
        Ok((scenario, enablement))
    }

    /// Enables a scenario as it is now, in place of any earlier terms.
    pub(crate) fn enable(&self, name: &str, approve: Vec<String>, observe: bool) -> Result<()> {
        let (scenario, _) = self.read(name)?;
        let tools = scenario.tools();
        if let Some(tool) = approve.iter().find(|tool| !tools.contains(&tool.as_str())) {
            return Err(Error::new(ErrorKind::Scenario, format!("scenario {name} never calls {tool:?}"))
                .with_hint(format!("choose from {}", tools.join(", "))));
        }
        let terms = Terms { approve, observe, plan: scenario.digest() };
        atomic_file::write_text(&self.file(name, TERMS_EXTENSION), &serde_json::json!(terms).to_string())
    }

    /// Turns a scenario off, even in the middle of an episode.
    pub(crate) fn disable(&self, name: &str) -> Result<()> {
        self.check_exists(name)?;
        self.delete(name, TERMS_EXTENSION)
    }

    /// Deletes one of a scenario's files, if it exists.
    fn delete(&self, name: &str, extension: &str) -> Result<()> {
        let path = self.file(name, extension);
        let removed = match fs::remove_file(&path) {
            // Without the sync, a power cut could bring back approvals that a person has withdrawn.
            Ok(()) => atomic_file::sync_folder(fs::File::open(&self.0)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(cause),
        };
        removed.map_err(|cause| Error::io("remove", &path, cause))
    }

    /// Each input that a scenario would have answered while it only observed, as `RUN@STEP` and without repeats.
    pub(crate) fn matches(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.file(name, MATCHES_EXTENSION)).unwrap_or_default();
        let distinct: IndexSet<&str> = text.lines().collect();
        distinct.into_iter().map(String::from).collect()
    }

    pub(super) fn record_match(&self, name: &str, run: &str, step: u64) -> Result<()> {
        let path = self.file(name, MATCHES_EXTENSION);
        let file = fs::OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(format!("{run}@{step}\n").as_bytes()))
            .map_err(|cause| Error::io("write", &path, cause))
    }

    /// The enabled scenarios. One that cannot be used must not stop a run, so it only causes a notice.
    pub(super) fn enabled(&self, notify: &mut dyn FnMut(String)) -> Vec<Enabled> {
        let mut enabled = Vec::new();
        for name in self.names() {
            if !self.file(&name, TERMS_EXTENSION).exists() {
                continue;
            }
            match self.read(&name) {
                Ok((scenario, Enablement::On(terms))) => enabled.push(Enabled { name, scenario, terms }),
                Ok(_) => {
                    notify(format!("scenario {name} has been edited, and is off until `reseal scenario enable {name}`"))
                }
                Err(error) => notify(format!("scenario {name} is left out: {error}")),
            }
        }
        enabled
    }
}
