//! Starts runs from agent files and specs, opens runs that exist, and binds them.

use std::path::Path;

use reseal_kernel::{Mode, Place, Spec, State};

use super::Service;
use crate::{
    AgentFile, Bindings, Choices, Engine, Error, ErrorKind, Host, Input, Prepared, Result, Run, RunNotes, Stamp,
    file_tree::tree_of, secret::ModelKey,
};

impl Service {
    /// The mode that overrides an agent's own: the one that was chosen, or else that of `RESEAL_MODE`.
    pub(crate) fn mode_override(&self, chosen: Option<Mode>) -> Option<Mode> {
        chosen.or_else(|| {
            let name = std::env::var_os("RESEAL_MODE").filter(|name| !name.is_empty())?;
            // A misspelt mode must not allow more than was meant.
            Some(name.to_string_lossy().parse().unwrap_or_else(|_| {
                self.notify(format_args!(
                    "warning: RESEAL_MODE is {name:?}, not chat, task or auto, so the mode is chat"
                ));
                Mode::Chat
            }))
        })
    }

    /// Prepares an agent file for stamping, and gives a notice of each thing in it that will not work as written.
    pub(crate) fn prepare<'a>(&self, file: &'a AgentFile, choices: &Choices, engine: &Engine) -> Result<Prepared<'a>> {
        let choices = Choices { mode: self.mode_override(choices.mode), ..choices.clone() };
        let prepared = file.for_run(&self.location, &RunNotes::default()).prepare(&choices, engine)?.into_owned();
        self.warn_of_unchecked(&prepared.stamp, engine).map_err(|error| error.within(file.path().display()))?;
        for warning in prepared.warnings()? {
            self.notify(format_args!("warning: {warning}"));
        }
        Ok(prepared)
    }

    fn warn_of_unchecked(&self, stamp: &Stamp, engine: &Engine) -> Result<()> {
        for keyword in stamp.unchecked(engine)? {
            self.notify(format_args!("warning: not checked: {keyword}"));
        }
        Ok(())
    }

    /// The stamp for a run whose model another process will call. This one contacts it only to learn its context's size.
    pub(super) fn stamp_unbound(&self, file: &AgentFile, choices: &Choices, engine: &Engine) -> Result<Stamp> {
        let mut prepared = self.prepare(file, choices, engine)?;
        if file.asks_for_context() {
            prepared.bindings_to_start()?;
        }
        Ok(prepared.stamp)
    }

    /// Starts a run that this process will drive. Without a `name`, one is made from the agent's.
    pub fn start_here(
        &self,
        file: &AgentFile,
        choices: &Choices,
        name: Option<&str>,
        input: Option<&Input>,
    ) -> Result<(Run, Bindings)> {
        let mut prepared = self.prepare(file, choices, &self.engine()?)?;
        let bindings = prepared.bindings_to_start()?;
        if file.asks_for_context() && prepared.stamp.spec.context_tokens.is_none() {
            self.notify(
                "note: Ollama did not say how large the context is, so compaction is off; context_tokens turns it on",
            );
        }
        let notes = RunNotes { agent: Some(file.path().into()), folder: file.working_folder()?, ..RunNotes::default() };
        let run = self.start(self.host()?.hiding_key_of(&bindings), name, &prepared.stamp, notes, input)?;
        Ok((run, bindings))
    }

    /// Starts a run whose caller supplies the replies and runs the tools.
    pub fn start_for_caller(&self, file: &AgentFile, choices: &Choices, name: Option<&str>) -> Result<Run> {
        let stamp = self.prepare(file, choices, &self.engine()?)?.stamp;
        let notes = RunNotes {
            agent: Some(file.path().into()),
            driven: true,
            folder: file.working_folder()?,
            ..RunNotes::default()
        };
        self.start(self.host()?.hiding_key_named_in(file), name, &stamp, notes, None)
    }

    /// The same, for an agent that is given by value.
    pub fn start_from_spec(&self, mut spec: Spec, choices: &Choices, name: Option<&str>) -> Result<Run> {
        expect_startable(&spec)?;
        spec.mode = self.mode_override(choices.mode).unwrap_or(spec.mode);
        spec.persona = choices.persona.clone().or(spec.persona);
        let engine = self.engine()?;
        for tool in engine.local_tools()? {
            if spec.tools.iter().all(|listed| listed.name != tool.name) {
                spec.tools.push(tool);
            }
        }
        let stamp = Stamp::from(spec);
        self.warn_of_unchecked(&stamp, &engine)?;
        self.start(self.host()?, name, &stamp, RunNotes { driven: true, ..RunNotes::default() }, None)
    }

    /// Starts a run for a worker to drive. The file's path is not noted, since a worker has its own agent files.
    pub fn start_for_worker(
        &self,
        file: &AgentFile,
        choices: &Choices,
        name: Option<&str>,
        input: &str,
    ) -> Result<Run> {
        let stamp = self.stamp_unbound(file, choices, &self.engine()?)?;
        let notes = RunNotes { key_variable: file.key_variable(), ..RunNotes::default() };
        self.start(self.host()?.hiding_key_named_in(file), name, &stamp, notes, Some(&input.into()))
    }

    pub(super) fn start(
        &self,
        host: Host,
        name: Option<&str>,
        stamp: &Stamp,
        mut notes: RunNotes,
        input: Option<&Input>,
    ) -> Result<Run> {
        self.remember_guest(&mut notes);
        let name = match name {
            Some(name) => name.into(),
            None => host.fresh_name(&stamp.spec.name)?,
        };
        host.start_with_input(&name, stamp, notes, input)
    }

    /// The host for sealing text in a run that is not bound. If its agent file has gone, so has the name of its key.
    pub(super) fn host_hiding_key(&self, notes: &RunNotes) -> Result<Host> {
        let host = self.host_for(notes)?;
        Ok(match notes.agent.as_deref().map(AgentFile::read) {
            Some(Ok(file)) => host.hiding_key_named_in(&file),
            _ => host.hiding_key(ModelKey::in_variables(notes.key_variable.clone())),
        })
    }

    /// Opens a run to move it. No other process can until the run is dropped or unlocked.
    pub fn open(&self, name: &str) -> Result<Run> {
        let mut run = self.host_hiding_key(&self.notes_of(name)?)?.run(name)?;
        self.remember_guest(run.notes_mut());
        Ok(run)
    }

    /// Opens a run without taking its lock. Its first command takes that.
    pub fn watch(&self, name: &str) -> Result<Run> {
        self.host_hiding_key(&self.notes_of(name)?)?.watch(name)
    }

    /// Binds a run to the agent file at `agent`, or else to the one that it last used, and remembers that file.
    pub fn bind(&self, run: &mut Run, agent: Option<&Path>) -> Result<Bindings> {
        if run.spec().outside.is_some() {
            return Err(no_bindings(run));
        }
        let file = match (agent, &run.notes().agent) {
            (Some(path), _) => AgentFile::read(path)?,
            (None, Some(remembered)) if !run.notes().driven => AgentFile::read(remembered)
                .map_err(|error| error.with_note("If the agent file has moved, pass --agent FILE."))?,
            (None, _) => return Err(no_bindings(run)),
        };
        let bindings = file.for_run(&self.location, run.notes()).bindings_for(run.spec())?;
        let is_recorded_elsewhere = run.notes().folder.is_none() && tree_of(run.checkpoint()).is_some();
        run.bind(&bindings)?;
        if is_recorded_elsewhere && let Some(folder) = &run.notes().folder {
            self.notify(format_args!(
                "note: the run goes on with the files that are in {} now; `reseal fork` goes on with the recorded ones",
                folder.path.display()
            ));
        }
        if file.differs_from(run.spec()) {
            self.notify(
                "note: the run keeps the prompt and model that it stamped; `reseal amend` or `reseal fork --agent` takes up the file's changes",
            );
        }
        run.notes_mut().bind_to(file.path());
        Ok(bindings)
    }
}

fn no_bindings(run: &Run) -> Error {
    let name = run.name();
    match run.status().state {
        _ if run.spec().outside.is_some() => Error::new(ErrorKind::Binding, format!("run {name} belongs to a program"))
            .with_hint("run that program again to continue it"),
        State::Observed => Error::new(ErrorKind::Binding, format!("run {name} is someone else's conversation"))
            .with_hint(format!("continue with `reseal fork {name} NEW --agent FILE`")),
        _ => Error::new(ErrorKind::Binding, format!("run {name} has no bindings for its model and tools"))
            .with_hint("supply them with --agent FILE"),
    }
}

/// Refuses the parts of a spec that only an import, a parent or an agent file can supply.
fn expect_startable(spec: &Spec) -> Result<()> {
    let refusal = |reason: String, hint: &str| Err(Error::new(ErrorKind::Definition, reason).with_hint(hint));
    if spec.observed.is_some() || spec.child {
        return refusal("a spec that starts a run cannot be observed, or a child's".into(), "leave those two keys out");
    }
    if spec.outside.is_some() {
        return refusal("an outside loop is not started from a spec".into(), "use the op `open`");
    }
    match spec.tools.iter().find(|tool| matches!(tool.place, Place::Module(_))) {
        Some(tool) => refusal(format!("a spec cannot carry the module of tool {:?}", tool.name), "use an agent file"),
        None => Ok(()),
    }
}
