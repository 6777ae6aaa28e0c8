//! What the commands that drive a run share: its agent file, its bindings, and how they end.

use std::path::{Path, PathBuf};

use clap::Args;
use reseal_kernel::{CallId, CallState, Halt, Limit, Mode, State, Status};

use crate::{
    AgentFile, Bindings, Choices, Engine, Error, ErrorKind, Host, Prepared, Result, Run, RunNotes,
    agent_file::parse_amount,
    cli::{
        app::App,
        output::{self, Exit},
        report,
        standing::{Picked, Standing},
        terminal::Terminal,
    },
};

/// What beats the agent file when it is stamped.
#[derive(Args, Default)]
pub struct Overrides {
    /// chat: only reads run. task: others need approval. auto: all run [default: $RESEAL_MODE, else the file's]
    #[arg(long)]
    pub(crate) mode: Option<Mode>,
    /// A persona, by its file's name or its own [default: the agent file's]
    #[arg(long, value_name = "NAME")]
    pub(crate) persona: Option<String>,
}

impl Overrides {
    pub(crate) fn is_set(&self) -> bool {
        self.mode.is_some() || self.persona.is_some()
    }

    pub(crate) fn mode(&self) -> Option<Mode> {
        self.mode.or_else(mode_of_environment)
    }

    /// Prepares an agent file for stamping, and reports what will not be checked.
    pub fn prepare<'a>(&self, file: &'a AgentFile, engine: &Engine) -> Result<Prepared<'a>> {
        let choices = Choices { mode: self.mode(), persona: self.persona.clone() };
        let prepared = file.prepare(&choices, engine)?;
        for keyword in prepared.stamp.unchecked(engine).map_err(|error| error.within(file.path().display()))? {
            output::hint(format!("warning: not checked: {keyword}"));
        }
        Ok(prepared)
    }
}

fn mode_of_environment() -> Option<Mode> {
    let name = std::env::var_os("RESEAL_MODE").filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().parse().unwrap_or_else(|_| {
        output::hint(format!("warning: RESEAL_MODE is {name:?}, not chat, task or auto, so the mode is chat"));
        Mode::Chat
    }))
}

/// The notes of a run that takes its bindings from `file`.
pub(crate) fn notes_for(app: &App, file: &AgentFile) -> RunNotes {
    let mut notes = RunNotes { agent: Some(file.path().into()), ..RunNotes::default() };
    app.note_guest(&mut notes);
    notes
}

/// `host`, for sealing text in a run that is not bound. If its agent file has gone, so has the name of its key.
pub(crate) fn hiding_key(host: Host, notes: &RunNotes) -> Host {
    match notes.agent.as_deref().map(AgentFile::read) {
        Some(Ok(file)) => host.hiding_key_named_in(&file),
        _ => host,
    }
}

/// A run to go on with.
#[derive(Args)]
pub(crate) struct Target {
    /// The run's name
    pub(crate) run: String,
    /// The agent file to take bindings from [default: the one that the run last used]
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
}

impl Target {
    /// Checks the bindings, gives the run an event, and drives it. Without bindings nothing is sealed.
    pub(crate) fn go_on(&self, app: &App, run: &mut Run, event: impl FnOnce(&mut Run) -> Result<()>) -> Result<Exit> {
        let bindings = bind(run, self.agent.as_deref())?;
        event(run).map_err(|error| with_next_step(app, run, error))?;
        drive(app, run, &bindings)
    }

    /// The same for a decision, which a run that `drive` began takes without going on.
    pub(crate) fn decide(
        &self,
        app: &App,
        (named, wanted): (Option<&str>, CallState),
        decision: impl FnOnce(&mut Run, CallId) -> Result<&Status>,
    ) -> Result<Exit> {
        let mut run = app.open_run(&self.run)?;
        let bindings =
            (self.agent.is_some() || !run.notes().driven).then(|| bind(&mut run, self.agent.as_deref())).transpose()?;
        decide(app, &mut run, bindings.as_ref(), (named, wanted), decision)?;
        match bindings {
            Some(bindings) => drive(app, &mut run, &bindings),
            None => report::moved(app, &run).map(|()| Exit::Done),
        }
    }
}

/// Adds what a run does wait for to the refusal of something else.
fn with_next_step(app: &App, run: &Run, error: Error) -> Error {
    let next = (error.has_kind(ErrorKind::OutOfTurn)).then(|| Standing::of(run).ok()?.next_step(app)).flatten();
    next.into_iter().fold(error, Error::with_note)
}

/// Gives a decision to the run that has the call, which may be a child.
pub(crate) fn decide(
    app: &App,
    run: &mut Run,
    bindings: Option<&Bindings>,
    (named, wanted): (Option<&str>, CallState),
    decision: impl FnOnce(&mut Run, CallId) -> Result<&Status>,
) -> Result<()> {
    let Picked { child, call, .. } =
        Standing::of(run)?.pick(named, wanted).map_err(|error| with_next_step(app, run, error))?;
    let Some(child) = child else { return decision(run, call).map(drop) };
    let mut child = app.open_run(&child)?;
    bindings.map(|bindings| child.bind(bindings)).transpose()?;
    decision(&mut child, call)?;
    // Only this copy of the child may start a write that it has just released.
    bindings.map_or(Ok(()), |bindings| child.drive(bindings, &mut Terminal::default()).map(drop))
}

pub(crate) fn bind(run: &mut Run, agent: Option<&Path>) -> Result<Bindings> {
    let notes = run.notes().clone();
    let Some(path) = agent.or(notes.agent.as_deref().filter(|_| !notes.driven)) else {
        let name = run.name();
        return Err(Error::new(
            ErrorKind::Binding,
            match run.status().state {
                State::Observed => format!(
                    "run {name} is someone else's conversation; go on with `reseal fork {name} NEW --agent FILE`"
                ),
                _ => format!("run {name} has no bindings for its model and tools; supply them with --agent FILE"),
            },
        ));
    };
    let file = AgentFile::read(path).map_err(|error| {
        if agent.is_none() { error.within("pass --agent FILE if the agent file has moved") } else { error }
    })?;
    let bindings = file.bindings_for(run.spec())?;
    run.bind(&bindings)?;
    if file.differs_from(run.spec()) {
        output::hint(
            "note: the run keeps the prompt and model that it stamped; `reseal fork --agent` takes up the file's changes",
        );
    }
    let notes = run.notes_mut();
    (notes.agent, notes.driven) = (Some(file.path().into()), false);
    Ok(bindings)
}

/// Adds how to go on to an error that stopped a run.
fn with_way_back(app: &App, run: &Run, error: Error) -> Error {
    let (name, step, reseal) = (run.name(), run.status().step, app.invocation());
    let (resume, fork) = (format!("`{reseal} resume {name}`"), format!("`{reseal} fork {name} NEW --agent FILE`"));
    let next = match Standing::of(run).ok().filter(|standing| standing.state() == State::Unknown) {
        Some(standing) => standing.next_step(app).unwrap_or_default(),
        None if error.has_kind(ErrorKind::TokenLimit) => {
            format!("They are stamped, so then go on with {fork}, or try again with {resume}.")
        }
        None => format!("Run {name} is safe at step {step}. Go on with {resume}."),
    };
    error.with_note(next)
}

/// Drives a run and prints its answer. Its status is left to the caller.
pub(crate) fn answer(app: &App, run: &mut Run, bindings: &Bindings) -> Result<()> {
    let mut terminal = Terminal::default();
    let driven = run.drive(bindings, &mut terminal).cloned();
    terminal.end_line();
    let status = driven.map_err(|error| with_way_back(app, run, error))?;
    let is_new = |text: &&str| !app.json && status.state == State::Finished && !terminal.has_shown(text);
    status.text.as_deref().filter(is_new).map_or(Ok(()), output::line)
}

pub(crate) fn drive(app: &App, run: &mut Run, bindings: &Bindings) -> Result<Exit> {
    answer(app, run, bindings)?;
    ending(app, run)
}

/// Prints the status of a run that was driven, and gives its exit status.
pub(crate) fn ending(app: &App, run: &Run) -> Result<Exit> {
    let standing = Standing::of(run)?;
    if app.json {
        standing.print(app)?
    } else {
        output::hint(standing.text(app))
    }
    Ok(standing.exit())
}

/// Reads `LIMIT=N`.
pub fn parse_grant(grant: &str) -> Result<(Limit, u64)> {
    let (limit, amount) = grant
        .split_once('=')
        .ok_or_else(|| Error::new(ErrorKind::Usage, "write a grant as LIMIT=N, such as corrections=2"))?;
    let read = || {
        let limit = limit.trim().parse()?;
        Ok((limit, parse_amount(limit, amount.trim())?))
    };
    read().map_err(|error: Error| error.with_kind(ErrorKind::Usage))
}

pub(crate) fn lift_halt(run: &mut Run, grants: &[(Limit, u64)]) -> Result<()> {
    if !grants.is_empty() {
        run.grant_all(grants)?;
    }
    if run.status().halt == Some(Halt::RepeatedFailure) { run.resume().map(drop) } else { Ok(()) }
}
