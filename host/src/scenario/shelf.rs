//! A folder of scenarios, and what a person has allowed each to do.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::Scenario;
use crate::{
    Error, ErrorKind, Location, Result, atomic_file,
    store::{DEFAULT_FOLDER, name::check_name},
};

/// The terms on which a scenario is enabled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// The tools whose calls the host may approve for it.
    pub(crate) approve: Vec<String>,
    /// Whether it only notes the prompts that it would have answered.
    pub(crate) observe: bool,
    /// The terms lapse when the plan changes, since an agent may be able to write files.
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

pub(crate) struct Enabled {
    pub(super) name: String,
    pub(super) scenario: Scenario,
    pub(crate) terms: Terms,
}

impl Enabled {
    /// What its replies and decisions carry as their source.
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

    /// Those of a store. A store at a URL has them on this machine, where the default store would.
    pub fn of(store: &Location) -> Self {
        Self(store.folder().unwrap_or(DEFAULT_FOLDER.as_ref()).join("scenarios"))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    pub(super) fn exists(&self) -> bool {
        self.0.exists()
    }

    fn file(&self, name: &str, ending: &str) -> PathBuf {
        self.0.join(format!("{name}.{ending}"))
    }

    /// Where a scenario's file is.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.file(name, "toml")
    }

    /// Their names, in order.
    pub(crate) fn names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let names = files.filter_map(|file| Some(file.to_str()?.strip_suffix(".toml")?.to_owned()));
        let mut names: Vec<String> = names.filter(|name| check_name(name).is_ok()).collect();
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
        // A plan holds text from runs.
        atomic_file::make_private_folder(&self.0).map_err(|cause| Error::io("make", &self.0, cause))?;
        ["enabled", "matches"].iter().try_for_each(|ending| self.delete(name, ending))?;
        atomic_file::write_text(&path, &scenario.to_string())?;
        self.read(name).map(drop).inspect_err(|_| _ = fs::remove_file(&path))
    }

    fn expect(&self, name: &str) -> Result<()> {
        let unknown = || {
            Error::new(ErrorKind::NotFound, format!("there is no scenario {name:?}"))
                .with_hint("`reseal scenario list` lists them")
        };
        (check_name(name).is_ok() && self.path(name).exists()).then_some(()).ok_or_else(unknown)
    }

    /// Reads a scenario.
    pub(crate) fn read(&self, name: &str) -> Result<(Scenario, Enablement)> {
        self.expect(name)?;
        let scenario = Scenario::read(&self.path(name))?;
        let enablement = match fs::read(self.file(name, "enabled")).map(|it| serde_json::from_slice::<Terms>(&it)) {
            Err(_) => Enablement::Off,
            Ok(Ok(terms)) if terms.plan == scenario.digest() => Enablement::On(terms),
            Ok(_) => Enablement::Changed,
        };
        Ok((scenario, enablement))
    }

    /// Enables a scenario as it is now, in place of any earlier terms.
    pub(crate) fn enable(&self, name: &str, terms: Terms) -> Result<()> {
        let (scenario, _) = self.read(name)?;
        let tools = scenario.tools();
        if let Some(tool) = terms.approve.iter().find(|tool| !tools.contains(&tool.as_str())) {
            let why = format!("scenario {name} never calls {tool:?}; choose from {}", tools.join(", "));
            return Err(Error::new(ErrorKind::Scenario, why));
        }
        atomic_file::write_text(
            &self.file(name, "enabled"),
            &serde_json::json!(Terms { plan: scenario.digest(), ..terms }).to_string(),
        )
    }

    /// Turns a scenario off, also in the middle of an episode.
    pub(crate) fn disable(&self, name: &str) -> Result<()> {
        self.expect(name)?;
        self.delete(name, "enabled")
    }

    fn delete(&self, name: &str, ending: &str) -> Result<()> {
        let path = self.file(name, ending);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
            // Without the sync, a power cut could bring back approvals that a person has withdrawn.
            removed => removed
                .and_then(|()| atomic_file::sync_folder(fs::File::open(&self.0)))
                .map_err(|cause| Error::io("remove", &path, cause)),
        }
    }

    /// The REF of each input that it would have answered while it only observed.
    pub(crate) fn matches(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.file(name, "matches")).unwrap_or_default();
        text.lines().collect::<IndexSet<_>>().into_iter().map(String::from).collect()
    }

    pub(super) fn note_match(&self, name: &str, run: &str, step: u64) -> Result<()> {
        let path = self.file(name, "matches");
        let file = fs::OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(format!("{run}@{step}\n").as_bytes()))
            .map_err(|cause| Error::io("write", &path, cause))
    }

    /// A scenario that cannot be used must not stop a run, so that is only said.
    pub(super) fn enabled(&self, say: &mut dyn FnMut(String)) -> Vec<Enabled> {
        let mut enabled = Vec::new();
        for name in self.names().into_iter().filter(|name| self.file(name, "enabled").exists()) {
            match self.read(&name) {
                Ok((scenario, Enablement::On(terms))) => enabled.push(Enabled { name, scenario, terms }),
                Ok(_) => {
                    say(format!("scenario {name} has been edited, and is off until `reseal scenario enable {name}`"))
                }
                Err(error) => say(format!("scenario {name} is left out: {error}")),
            }
        }
        enabled
    }
}
