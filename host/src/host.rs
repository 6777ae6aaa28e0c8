//! A store and an engine: the place where runs are started, found, forked and imported.

use std::{path::Path, sync::Arc};

use reseal_kernel::{Block, CallId, Cid, Event, Spec, State};

use crate::{
    Bundle, Engine, Error, Head, Notes, Result, Run, Scenarios, Snapshot, Source, SqliteStore, Store, Trust,
    engine::Kernel,
};

const NAME_BYTES_MAX: usize = 200;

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
        Ok(Kernel::new(engine).define(&self.spec)?.2)
    }
}

/// How a fork differs from its source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fork {
    /// The agent to go on under.
    pub agent: Option<Stamp>,
    /// Results to give calls of one reply, in place of any that they had.
    pub results: Vec<(CallId, String)>,
    /// The new run's notes.
    pub notes: Notes,
}

/// Runs agents in a store.
#[derive(Clone)]
pub struct Host {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) engine: Engine,
    pub(crate) scenarios: Option<Scenarios>,
}

impl Host {
    /// The SQLite store in `folder`, which is made if need be, with the stock guest in wasmtime.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Arc::new(SqliteStore::open(folder)?), Engine::wasm()))
    }

    /// Any store with any engine.
    pub fn new(store: Arc<dyn Store>, engine: Engine) -> Self {
        Self { store, engine, scenarios: None }
    }

    /// Lets those of `scenarios` that are enabled answer in place of the model when a run is driven.
    #[must_use]
    pub fn with_scenarios(self, scenarios: Scenarios) -> Self {
        Self { scenarios: Some(scenarios), ..self }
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
        self.start_with(name, &agent.into(), Notes::default(), None)
    }

    /// Starts a run with notes beside it. With an `input`, both steps are stored or neither is.
    pub fn start_with(&self, name: &str, agent: &Stamp, notes: Notes, input: Option<&str>) -> Result<Run> {
        let mut run = Run::stage_start(self, name, agent, notes)?;
        if let Some(text) = input {
            run.stage_with(text.as_bytes(), |text| Event::Input { text })?;
        }
        run.commit()?;
        Ok(run)
    }

    /// The head of a run.
    pub fn head(&self, name: &str) -> Result<Head> {
        self.store
            .head(name)?
            .ok_or_else(|| Error::new("not_found", format!("there is no run named {name:?}; `reseal runs` lists them")))
    }

    /// Opens a run to move it. No other process can until the run is dropped.
    pub fn run(&self, name: &str) -> Result<Run> {
        self.head(name)?;
        let claim = self.store.claim(name)?;
        Run::restore(self, self.head(name)?, Some(claim))
    }

    /// Opens a run without the right to move it, as after [`Run::let_go`].
    pub fn watch(&self, name: &str) -> Result<Run> {
        Run::restore(self, self.head(name)?, None)
    }

    /// Opens a run to read it, even while another process drives it.
    pub fn snapshot(&self, name: &str) -> Result<Snapshot> {
        let head = self.head(name)?;
        Ok(Snapshot::new(self.store.clone(), self.engine.clone(), head.root).of_run(head))
    }

    /// Finds a checkpoint by its root, or by a unique prefix of that.
    pub fn find_root(&self, prefix: &str) -> Result<Option<Snapshot>> {
        let roots = match prefix.parse::<Cid>() {
            Ok(root) => Vec::from_iter(
                self.store
                    .block(root)?
                    .and_then(|block| block.decode::<reseal_kernel::Checkpoint>().ok())
                    .map(|_| root),
            ),
            Err(_) => self.store.roots_starting_with(prefix)?,
        };
        if roots.len() > 1 {
            return Err(Error::new("ambiguous", format!("more than one root starts with {prefix}; give more of it")));
        }
        Ok(roots.first().map(|root| Snapshot::new(self.store.clone(), self.engine.clone(), *root)))
    }

    /// Makes a name that is valid and free, from `wanted`.
    pub fn free_name(&self, wanted: &str) -> Result<String> {
        let cleaned: String = wanted.chars().map(|it| if is_name_character(it) { it } else { '-' }).collect();
        let stem: String = cleaned.trim_start_matches(['.', '_', '-']).chars().take(NAME_BYTES_MAX - 20).collect();
        let stem = if stem.is_empty() { "run" } else { &stem };
        let mut name = stem.to_owned();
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
        self.free_name(&format!("{stem:.40}-{}", data_encoding::HEXLOWER.encode(&crate::random::<3>()?)))
    }

    /// Makes a run that goes on from `from`, which is left as it is. Nothing is started.
    ///
    /// `from` must be in this store, or be a bundle that has been verified.
    pub fn fork(&self, from: &Snapshot, name: &str, changes: Fork) -> Result<Run> {
        let (base, later) = rewind(from, &changes.results)?;
        let mut run = Run::stage_copy(self, name, &base, changes.notes)?;
        // Adoption lets a queued call take a result, but a child whose end is replayed must stay live.
        if !later.iter().any(|event| matches!(event, Event::Child { .. })) {
            run.stage_adoption()?;
        }
        let mut results = changes.results;
        for event in later {
            match settled_call(&event).and_then(|call| results.iter().position(|(id, _)| *id == call)) {
                Some(at) => {
                    let (call, text) = results.remove(at);
                    run.stage_with(text.as_bytes(), |content| Event::Result { call, content, error: false })?;
                }
                None => run.stage(event, Vec::new())?,
            }
        }
        results.sort();
        for (call, text) in results {
            run.stage_with(text.as_bytes(), |content| Event::Result { call, content, error: false })?;
        }
        run.stage_adoption()?;
        if let Some(agent) = &changes.agent {
            run.stage_amendment(agent)?;
        }
        run.expect_no_need_of_erased()?;
        match from.bundle {
            Some(_) => run.commit_copy(from, &from.contents(0)?, None).map(drop)?,
            None => run.commit()?,
        }
        Ok(run)
    }

    /// Verifies a bundle and makes it a run. A bad one leaves the store untouched.
    pub fn import_bundle(&self, bundle: &Arc<Bundle>, name: &str) -> Result<Run> {
        let snapshot = bundle.snapshot(&self.engine);
        snapshot.verify(&Trust::for_copying(), &mut |_, _| {})?.into_result()?;
        self.fork(&snapshot, name, Fork::default())
    }
}

fn settled_call(event: &Event) -> Option<CallId> {
    event.call().filter(|_| {
        !matches!(
            event,
            Event::Approve { .. } | Event::Deny { .. } | Event::Resolve { outcome: reseal_kernel::Outcome::Retry, .. }
        )
    })
}

/// Goes back to just before the first result that is to be replaced, and lists the events that
/// settled the reply's calls from there on.
fn rewind(from: &Snapshot, results: &[(CallId, String)]) -> Result<(Snapshot, Vec<Event>)> {
    let Some(step) = results.iter().map(|(call, _)| call.step).min() else { return Ok((from.clone(), Vec::new())) };
    let source: &dyn Source = &*from.source;
    let (mut base, mut later) = (None, Vec::new());
    for root in source.chain(from.root, step)? {
        let checkpoint = source.checkpoint(root)?;
        if settled_call(&checkpoint.event).is_some_and(|call| results.iter().any(|(id, _)| *id == call)) {
            base = base.or(checkpoint.parent);
        }
        if base.is_some() && checkpoint.event.call().is_some_and(|call| call.step == step) {
            later.push(checkpoint.event);
        }
    }
    let base = base.map_or_else(|| from.clone(), |root| from.at_root(root));
    if base.status()?.state == State::Observed {
        return Err(Error::new("out_of_turn", "an observed conversation has no calls of its own to give results to"));
    }
    Ok((base, later))
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(is_name_character)
        && name.len() <= NAME_BYTES_MAX
    {
        return Ok(());
    }
    let rule = format!("start with a letter or digit, and go on with those or . _ - up to {NAME_BYTES_MAX} characters");
    Err(Error::new("name", format!("{name:?} cannot name a run or a scenario; {rule}")))
}
