//! The agents that a server was started with.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    AgentFile, Bindings, Choices, Decider, Error, ErrorKind, Head, Input, Result, Run, RunNotes, Service, Stamp,
    secret::ModelKey,
};

pub(super) struct Agent {
    pub(super) name: String,
    file: AgentFile,
    /// The file's path without its symlinks, to recognise the runs that a command started from it.
    real_path: PathBuf,
    stamp: Stamp,
    /// What is blanked out of all that its runs seal.
    pub(super) key: ModelKey,
    /// What its runs share, so that a thousand of them need one HTTP client.
    shared_bindings: Option<Arc<Bindings>>,
}

pub(super) struct Agents(Vec<Agent>);

impl Agent {
    /// Reads and binds an agent, so that a mistake in it stops the server from starting.
    fn read(service: &Service, path: &Path) -> Result<Self> {
        let file = AgentFile::read(path)?;
        let mut prepared = service.prepare(&file, &Choices::default(), &service.engine()?)?;
        let bindings = prepared.bindings_to_start()?;
        let name = match file.name() {
            "" => path.file_stem().unwrap_or_default().to_string_lossy().into(),
            name => name.into(),
        };
        let stamp = prepared.stamp;
        let real_path = fs::canonicalize(path).map_err(|cause| Error::io("find", path, cause))?;
        let key = bindings.model_key();
        let shared_bindings = (!file.has_mcp_servers()).then(|| Arc::new(bindings));
        Ok(Self { name, file, real_path, stamp, key, shared_bindings })
    }

    /// Stores a new run with its first message.
    pub(super) fn start(&self, service: &Service, name: Option<&str>, input: &Input, sender: &Decider) -> Result<Run> {
        let mut notes = RunNotes { folder: self.file.working_folder()?, ..RunNotes::default() };
        self.mark_as_served(&mut notes);
        service.remember_guest(&mut notes);
        let host = service.host()?.hiding_key(self.key.clone());
        let name = name.map_or_else(|| host.fresh_name(&self.name), |name| Ok(name.into()))?;
        let mut run = Run::stage_start(&host, &name, &self.stamp, notes)?;
        run.decided_by(sender, |run| run.stage_input(input))?;
        run.commit()?;
        Ok(run)
    }

    /// Notes that a run is this agent's, so that a restart continues it.
    pub(super) fn mark_as_served(&self, notes: &mut RunNotes) {
        notes.bind_to(self.file.path());
        notes.served = Some(self.name.clone());
        notes.key_variable = self.file.key_variable();
    }

    /// Gives a run its bindings, or fails if they no longer fit what it stamped.
    pub(super) fn bind(&self, service: &Service, run: &mut Run) -> Result<Arc<Bindings>> {
        let has_own_folder = run.notes().folder.as_ref().is_some_and(|folder| folder.is_own);
        let bindings = match &self.shared_bindings {
            Some(shared) if !has_own_folder => shared.clone(),
            _ => Arc::new(self.file.for_run(service.location(), run.notes()).bindings_for(run.spec())?),
        };
        run.bind(&bindings)?;
        Ok(bindings)
    }
}

impl Agents {
    pub(super) fn read(service: &Service, paths: &[PathBuf]) -> Result<Self> {
        let mut agents: Vec<Agent> = Vec::new();
        for path in paths {
            let agent = Agent::read(service, path)?;
            if let Some(other) = agents.iter().find(|other| other.name == agent.name) {
                let reason =
                    format!("{} and {} are both named {:?}", other.file.path().display(), path.display(), agent.name);
                return Err(Error::new(ErrorKind::AgentFile, reason).with_hint("give each a name of its own"));
            }
            agents.push(agent);
        }
        Ok(Self(agents))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|agent| agent.name.as_str())
    }

    pub(super) fn named(&self, name: &str) -> Result<&Agent> {
        self.0.iter().find(|agent| agent.name == name).ok_or_else(|| {
            let hint = match self.names().collect::<Vec<_>>() {
                names if names.is_empty() => "start it with --agent FILE".into(),
                names => format!("use one of {names:?}"),
            };
            Error::new(ErrorKind::NotFound, format!("the server has no agent named {name:.200?}")).with_hint(hint)
        })
    }

    /// The agent with which this server may drive a run. The name comes first, since a new deployment may move files.
    pub(super) fn of(&self, Head { notes, .. }: &Head) -> Option<&Agent> {
        if notes.driven || notes.parent.is_some() {
            return None;
        }
        let by_path = || {
            let real_path = fs::canonicalize(notes.agent.as_ref()?).ok()?;
            self.0.iter().find(|agent| agent.real_path == real_path)
        };
        notes.served.as_ref().and_then(|name| self.named(name).ok()).or_else(by_path)
    }
}
