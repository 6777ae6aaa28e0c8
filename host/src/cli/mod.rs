//! The `reseal` command. What is public here serves that and `reseal-temporal`, and is no part of the API.

mod app;
mod commands;
mod driving;
mod history;
mod output;
mod printable;
mod report;
mod standing;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use signal_hook::{consts::signal, iterator::Signals};

use self::{app::App, commands::Command};
pub use self::{
    driving::{Overrides, parse_grant},
    output::{Exit, complain, json, print_error},
    standing::{Picked, Standing},
};
use crate::{Engine, Error, tools::end_commands_and_exit};

const AFTER_HELP: &str = "\
A REF is a run, a bundle file, or a root or a unique prefix of one. It may end in @STEP.

Exit status: 0 done, 1 error, 2 wrong usage, 3 waits for a person, 4 halted at a limit, 5 failed verification.

Example:
  reseal init && reseal run agent.toml \"Hello\" --name first && reseal log first";

/// Runs LLM agents as chains of checkpoints that can be verified and replayed
#[derive(Parser)]
#[command(name = "reseal", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(flatten)]
    app: App,
    #[command(subcommand)]
    command: Command,
}

/// The signal of a closed terminal, unless `nohup` has asked that it be ignored, or that cannot be told.
fn hang_up() -> Option<i32> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let ignored = u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()?;
    (ignored >> (signal::SIGHUP - 1) & 1 == 0).then_some(signal::SIGHUP)
}

/// Parses the process's arguments, or exits with help or with what is wrong.
pub fn parse<T: FromArgMatches>(definition: clap::Command) -> T {
    match definition.try_get_matches().and_then(|matches| T::from_arg_matches(&matches)) {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() => {
            complain(error);
            std::process::exit(Exit::Usage as i32)
        }
        Err(help) => help.exit(),
    }
}

fn watch_signals() {
    // Left alone, a limit on file size would end the process without a word, where a full disk gives an error.
    let caught = [signal::SIGINT, signal::SIGTERM, signal::SIGQUIT, signal::SIGXFSZ].into_iter().chain(hang_up());
    let Ok(mut signals) = Signals::new(caught) else { return };
    std::thread::spawn(move || {
        signals.forever().find(|signal| *signal != signal::SIGXFSZ).map(|signal| end_commands_and_exit(128 + signal))
    });
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let mut definition = Arguments::command();
    // Hashing the guest is worth its time only when asked.
    if std::env::args_os().any(|argument| argument == "--version" || argument == "-V") {
        let guest = Engine::wasm().guest_cid().map(|guest| guest.to_string()).unwrap_or_default();
        definition = definition.version(&*format!("{} (guest {guest})", env!("CARGO_PKG_VERSION")).leak());
    }
    let Arguments { app, command } = parse(definition);
    watch_signals();
    let exit = command.run(&app).unwrap_or_else(|error: Error| {
        print_error(&error);
        if app.json {
            _ = json(&report::error(&error));
        }
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}
