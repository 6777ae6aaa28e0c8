//! A store and an engine: the place where runs are started and found.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use reseal_kernel::{Block, Checkpoint, Cid, Spec};

use super::GuestSlots;
use crate::{
    Bindings, Decider, Engine, Error, ErrorKind, Head, Input, Result, Run, RunNotes, Scenarios, Site, Snapshot,
    SqliteStore, Store,
    engine::{self, Kernel},
    file_tree::INDEX_FOLDER,
    secret::ModelKey,
    store::name,
};

/// A person has to type the name, so a long agent name is cut.
const FRESH_STEM_CHARACTERS_MAX: usize = 40;

/// An agent that is ready to be stamped: its spec, and the wasm tools that the spec names.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stamp {
    /// The agent.
    pub spec: Spec,
    /// The blocks of its wasm tools.
    pub modules: Vec<Block>,
}

impl From<Spec> for Stamp {
    fn from(spec: Spec) -> Self {
        Self { spec, modules: Vec::new() }
    }
}

impl Stamp {
    /// Checks the agent, and lists the schema keywords that will not be checked.
    pub fn unchecked(&self, engine: &Engine) -> Result<Vec<String>> {
        let (_, _, unchecked_keywords) = Kernel::new(engine).define(&self.spec)?;
        Ok(unchecked_keywords)
    }
}

/// Runs agents in a store.
#[derive(Clone)]
pub struct Host {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) engine: Engine,
    pub(crate) scenarios: Option<Scenarios>,
    /// What its runs blank out of all that they seal.
    pub(super) model_key: ModelKey,
    /// Whom the journal names for a person's step that comes with no decider of its own.
    pub(crate) decider: Option<Decider>,
    /// If it drives very many runs, this has them give up their guests while they wait. See `parking.rs`.
    pub(crate) guest_slots: Option<GuestSlots>,
}

impl Host {
    /// The SQLite store in `folder`, which is made if need be, with the stock guest in wasmtime.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Arc::new(SqliteStore::open(folder)?), Engine::wasm()))
    }

    /// Any store with any engine.
    pub fn new(store: Arc<dyn Store>, engine: Engine) -> Self {
        Self { store, engine, scenarios: None, model_key: ModelKey::default(), decider: None, guest_slots: None }
    }

    /// Lets those of `scenarios` that are enabled answer in place of the model when a run is driven.
    #[must_use]
    pub fn with_scenarios(self, scenarios: Scenarios) -> Self {
        Self { scenarios: Some(scenarios), ..self }
    }

    /// Has the journal attribute decisions and erasures to `decider`, except within [`Run::decided_by`].
    #[must_use]
    pub fn with_decider(self, decider: Decider) -> Self {
        Self { decider: Some(decider), ..self }
    }

    /// Blanks the model's key out of a run's first input too, which is sealed before the run is bound.
    #[must_use]
    pub fn hiding_key_of(self, bindings: &Bindings) -> Self {
        self.hiding_key(bindings.model_key())
    }

    pub(crate) fn hiding_key(self, model_key: ModelKey) -> Self {
        Self { model_key, ..self }
    }

    pub(crate) fn site(&self) -> Site {
        let scenarios = self.scenarios.as_ref().map(|scenarios| scenarios.folder().into());
        Site { store: self.store.folder().map(Into::into), scenarios, ..Site::default() }
    }

    /// The folder under which indexes are kept. A store at a URL has none, so it uses this machine's cache.
    pub(super) fn folder_for_indexes(&self) -> Option<PathBuf> {
        self.store.folder().map(PathBuf::from).or_else(engine::cache_folder)
    }

    /// The file in which the proxy keeps what it has learnt of each step.
    pub(crate) fn proxy_index_file(&self) -> Option<PathBuf> {
        Some(self.folder_for_indexes()?.join(INDEX_FOLDER).join("proxy"))
    }

    /// Deletes that file, which holds hashes of messages that may be gone. The next proxy makes it again.
    pub(crate) fn remove_proxy_index(&self) {
        _ = self.proxy_index_file().map(std::fs::remove_file);
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Stamps an agent and seals step 0 of a new run.
    pub fn start(&self, name: &str, agent: impl Into<Stamp>) -> Result<Run> {
        self.start_with(name, &agent.into(), RunNotes::default(), None)
    }

    /// Starts a run with notes beside it. With an `input`, both steps are stored or neither is.
    pub fn start_with(&self, name: &str, agent: &Stamp, notes: RunNotes, input: Option<&str>) -> Result<Run> {
        self.start_with_input(name, agent, notes, input.map(Input::from).as_ref())
    }

    /// The same, for an input that may have files.
    pub(crate) fn start_with_input(
        &self,
        name: &str,
        agent: &Stamp,
        notes: RunNotes,
        input: Option<&Input>,
    ) -> Result<Run> {
        let mut run = Run::stage_start(self, name, agent, notes)?;
        input.map(|input| run.stage_input(input)).transpose()?;
        run.commit()?;
        Ok(run)
    }

    /// The head of a run.
    pub fn head(&self, name: &str) -> Result<Head> {
        self.store.head(name)?.map(|head| self.with_own_fork_folder(head)).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no run named {name:?}"))
                .with_hint("`reseal runs` lists them")
        })
    }

    /// Opens a run to move it. No other process can until the run is dropped.
    pub fn run(&self, name: &str) -> Result<Run> {
        // The first read keeps a mistyped name from leaving a lock behind. The second is the one that the lock covers.
        self.head(name)?;
        let lock = self.store.lock(name)?;
        Run::restore(self, self.head(name)?, Some(lock))
    }

    /// Opens a run without the right to move it, as after [`Run::unlock`].
    pub fn watch(&self, name: &str) -> Result<Run> {
        Run::restore(self, self.head(name)?, None)
    }

    /// Opens a run to read it, even while another process drives it.
    pub fn snapshot(&self, name: &str) -> Result<Snapshot> {
        Ok(self.snapshot_of(self.head(name)?))
    }

    pub(crate) fn snapshot_of(&self, head: Head) -> Snapshot {
        Snapshot::new(self.store.clone(), self.engine.clone(), head.root).of_run(self.with_own_fork_folder(head))
    }

    /// Finds a checkpoint by its root, or by a unique prefix of that.
    pub fn find_root(&self, prefix: &str) -> Result<Option<Snapshot>> {
        let roots = match prefix.parse::<Cid>() {
            Ok(root) => {
                let is_checkpoint = self.store.block(root)?.is_some_and(|block| block.decode::<Checkpoint>().is_ok());
                if is_checkpoint { vec![root] } else { Vec::new() }
            }
            Err(_) => self.store.roots_starting_with(prefix)?,
        };
        if roots.len() > 1 {
            return Err(Error::new(ErrorKind::Ambiguous, format!("more than one root starts with {prefix}"))
                .with_hint("give more of it"));
        }
        Ok(roots.first().map(|root| Snapshot::new(self.store.clone(), self.engine.clone(), *root)))
    }

    /// Makes a name that is valid and free, from `wanted`.
    pub(crate) fn free_name(&self, wanted: &str) -> Result<String> {
        let stem = name::cleaned(wanted);
        let mut name = stem.clone();
        for suffix in 2.. {
            if self.store.head(&name)?.is_none() {
                break;
            }
            name = format!("{stem}-{suffix}");
        }
        Ok(name)
    }

    /// Makes a name from `stem` that no process starting at the same time will make.
    pub fn fresh_name(&self, stem: &str) -> Result<String> {
        let stem = if stem.is_empty() { "run" } else { stem };
        let random_suffix = data_encoding::HEXLOWER.encode(&crate::random::<3>()?);
        self.free_name(&format!("{stem:.FRESH_STEM_CHARACTERS_MAX$}-{random_suffix}"))
    }
}
