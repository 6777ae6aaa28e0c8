//! The `reseal` command.

mod app;
mod commands;
mod driving;
mod output;
mod report;
mod standing;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use reseal::{Engine, Error, without_passwords};
use signal_hook::{consts::signal, iterator::Signals};

use crate::{app::App, commands::Command, output::Exit};

const AFTER_HELP: &str = "\
A REF is a run, a bundle file, or a root or a unique prefix of one. It may end in @STEP.

Exit status: 0 done, 1 error, 2 wrong usage, 3 waits for a person, 4 halted at a limit, 5 failed verification.

Example:
  reseal init && reseal run agent.toml \"Hello\" --name first && reseal log first";

/// Runs LLM agents as chains of checkpoints that can be verified and replayed
#[derive(Parser)]
#[command(name = "reseal", after_help = AFTER_HELP)]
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

fn main() -> ExitCode {
    let mut definition = Arguments::command().version(env!("CARGO_PKG_VERSION"));
    // Hashing the guest is worth its time only when asked.
    if std::env::args_os().any(|argument| argument == "--version" || argument == "-V") {
        let guest = Engine::wasm().guest_cid().map(|guest| guest.to_string()).unwrap_or_default();
        definition = definition.version(&*format!("{} (guest {guest})", env!("CARGO_PKG_VERSION")).leak());
    }
    let Arguments { app, command } = match definition.try_get_matches().and_then(|it| Arguments::from_arg_matches(&it))
    {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() => {
            output::hint(without_passwords(error.to_string().trim_end()));
            return ExitCode::from(Exit::Usage as u8);
        }
        Err(help) => help.exit(),
    };
    if let Ok(mut signals) =
        Signals::new([signal::SIGINT, signal::SIGTERM, signal::SIGQUIT].into_iter().chain(hang_up()))
    {
        std::thread::spawn(move || signals.forever().next().map(|signal| reseal::end_commands_and_exit(128 + signal)));
    }
    let exit = command.run(&app).unwrap_or_else(|error: Error| {
        // A store's URL can be given where a name belongs.
        let error = Error::new(error.kind().to_owned(), without_passwords(&error.to_string()));
        output::hint(format!("error: {error}"));
        if app.json {
            _ = output::json(&report::error(&error));
        }
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}
