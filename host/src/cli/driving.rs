//! What the commands that drive a run share: how they name it, show its progress, and end.

use std::path::PathBuf;

use clap::Args;
use reseal_kernel::State;

use crate::{
    Bindings, Command, Decider, Error, ErrorKind, Executor, FamilyStatus, Result, Run,
    cli::{app::App, status_text, terminal::Terminal},
    console::{DeciderFlags, Exit, output},
};

/// A run to continue.
#[derive(Args)]
pub(crate) struct Target {
    /// The run's name
    pub(crate) run: String,
    /// The agent file to take bindings from [default: the one that the run last used]
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
}

/// Who takes a decision on a call.
#[derive(Args)]
pub(crate) struct Deciding {
    #[command(flatten)]
    flags: DeciderFlags,
    /// Only print the text that a signature of this decision must cover
    #[arg(long, conflicts_with_all = ["key", "attach"])]
    statement: bool,
}

impl Target {
    /// Takes a decision on a call, in someone's name.
    pub(crate) fn decide_as(&self, app: &App, decision: Command, deciding: &Deciding) -> Result<Exit> {
        if !deciding.statement {
            return self.decide(app, decision, Some(&deciding.flags.decider()?));
        }
        let statement = app.service.statement(&app.service.host_of(&self.run)?.watch(&self.run)?, &decision)?;
        app.print_statement(&statement)?;
        Ok(Exit::Done)
    }

    pub(crate) fn open(&self, app: &App) -> Result<Run> {
        app.service.open(&self.run)
    }

    /// Checks the bindings, applies a command, and drives the run. Without bindings, nothing is sealed.
    pub(crate) fn apply_and_drive(&self, app: &App, run: Run, command: Command) -> Result<Exit> {
        self.apply_as_and_drive(app, run, command, None)
    }

    fn apply_as_and_drive(&self, app: &App, mut run: Run, command: Command, decider: Option<&Decider>) -> Result<Exit> {
        let bindings = app.service.bind(&mut run, self.agent.as_deref())?;
        apply_as(app, &mut run, command, Executor::Here, decider)?;
        drive(app, &mut run, &bindings)
    }

    /// Applies a decision, and drives the run. If a `drive` caller has the run, the decision is only sealed, and that
    /// caller continues.
    pub(crate) fn decide(&self, app: &App, decision: Command, decider: Option<&Decider>) -> Result<Exit> {
        let mut run = self.open(app)?;
        if app.service.executor_for(&run, self.agent.as_deref()) == Executor::Here {
            return self.apply_as_and_drive(app, run, decision, decider);
        }
        apply_as(app, &mut run, decision, Executor::Elsewhere, decider)?;
        let mut family = FamilyStatus::of(&run)?;
        if app.json {
            // Release 1 printed the write that a decision had released as ready, and scripts check for that.
            family.show_unclaimed_write_as_ready();
        }
        status_text::print(app, &family)?;
        Ok(Exit::Done)
    }
}

/// Only this command is recorded in the decider's name. A later approval at the terminal is not.
fn apply_as(app: &App, run: &mut Run, command: Command, executor: Executor, decider: Option<&Decider>) -> Result<()> {
    match decider {
        Some(decider) => run.decided_by(decider, |run| apply(app, run, command, executor)),
        None => apply(app, run, command, executor),
    }
}

/// Applies a command. If the run waits for something else, the error says what.
pub(crate) fn apply(app: &App, run: &mut Run, command: Command, executor: Executor) -> Result<()> {
    let Err(error) = app.service.apply(run, command, executor) else { return Ok(()) };
    if error.has_kind(ErrorKind::OutOfTurn)
        && let Ok(family) = FamilyStatus::of(run)
        && let Some(next_step) = status_text::next_step(app, &family)
    {
        return Err(error.with_note(next_step));
    }
    Err(error)
}

/// Adds how to continue to an error that stopped a run.
fn with_next_step(app: &App, run: &Run, error: Error) -> Error {
    let name = run.name();
    let reseal = app.service.invocation();
    let resume = format!("`{reseal} resume {name}`");
    let note = match FamilyStatus::of(run) {
        Ok(family) if family.state() == State::Unknown => status_text::next_step(app, &family).unwrap_or_default(),
        _ if error.has_kind(ErrorKind::TokenLimit) => format!(
            "They are stamped, so then continue with `{reseal} amend {name} --agent FILE`, or try again with {resume}."
        ),
        _ => format!("Run {name} is safe at step {}. Continue with {resume}.", run.status().step),
    };
    error.with_note(note)
}

/// Drives a run, and prints its answer unless that has been streamed.
pub(crate) fn drive_to_answer(app: &App, run: &mut Run, bindings: &Bindings) -> Result<()> {
    let mut terminal = Terminal::default();
    let driven = run.drive(bindings, &mut terminal).cloned();
    terminal.end_line();
    let status = driven.map_err(|error| with_next_step(app, run, error))?;
    match &status.text {
        Some(answer) if !app.json && status.state == State::Finished && !terminal.has_shown(answer) => {
            output::line(answer)
        }
        _ => Ok(()),
    }
}

/// Drives a run, and prints its answer and its status.
pub(crate) fn drive(app: &App, run: &mut Run, bindings: &Bindings) -> Result<Exit> {
    drive_to_answer(app, run, bindings)?;
    print_ending(app, run)
}

/// Prints the status of a run that was driven, and gives its exit status.
pub(crate) fn print_ending(app: &App, run: &Run) -> Result<Exit> {
    let family = FamilyStatus::of(run)?;
    if app.json {
        output::json(&family.json())?;
    } else {
        // Stdout is for the answer alone.
        output::hint(status_text::in_words(app, &family));
    }
    Ok(Exit::after_driving(&family))
}
