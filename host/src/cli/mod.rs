//! The `reseal` command. Each subcommand parses its flags, calls the service, and prints.

mod app;
mod commands;
mod driving;
mod files_text;
mod following;
mod help;
mod history;
mod journal_text;
mod junit;
mod matching_flags;
mod message;
mod signals;
mod status_text;
mod step_text;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::{
    app::{App, GlobalFlags},
    commands::Command,
};
use crate::{
    Engine,
    console::{self, Exit},
};

/// Runs LLM agents as chains of checkpoints that can be verified and replayed
#[derive(Parser)]
#[command(name = "reseal", version, after_help = help::AFTER_HELP)]
struct Arguments {
    #[command(flatten)]
    flags: GlobalFlags,
    #[command(subcommand)]
    command: Command,
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let mut definition = help::with_grouped_commands(Arguments::command());
    // Hashing the guest is worth its time only when asked.
    if std::env::args_os().any(|argument| argument == "--version" || argument == "-V") {
        let guest = Engine::wasm().guest_cid().map(|guest| guest.to_string()).unwrap_or_default();
        definition = definition.version(&*format!("{} (guest {guest})", env!("CARGO_PKG_VERSION")).leak());
    }
    let Arguments { flags, command } = console::parse_arguments(definition);
    console::start_diagnostics();
    signals::watch();
    let app = App::new(flags);
    let exit = command.run(&app).unwrap_or_else(|error| {
        console::print_error(&error);
        if app.json {
            _ = console::json(&console::error_json(&error));
        }
        Exit::of(&error)
    });
    ExitCode::from(app.passed_on_status.get().copied().unwrap_or(exit as u8))
}
