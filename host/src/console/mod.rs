//! What command-line front ends share: exit statuses, and printing that is safe for a terminal.
//!
//! It is public only for `reseal-temporal`, and is not part of the API.

mod decider;
mod exit;
pub(crate) mod output;
mod printable;

pub use decider::DeciderFlags;
pub(crate) use decider::ask_for_passphrase;
pub use exit::Exit;
pub use output::{complain, json, print_error};
use serde_json::Value;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::Error;

/// Parses the process's arguments, or exits with help or with what is wrong. A password in them is not printed.
pub fn parse_arguments<T: clap::FromArgMatches>(definition: clap::Command) -> T {
    match definition.try_get_matches().and_then(|matches| T::from_arg_matches(&matches)) {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() => {
            complain(error);
            std::process::exit(Exit::Usage as i32)
        }
        Err(help) => help.exit(),
    }
}

/// Prints diagnostics to stderr if `RESEAL_LOG` names a level, such as `debug`.
pub fn start_diagnostics() {
    let Some(level) = std::env::var_os("RESEAL_LOG").filter(|level| !level.is_empty()) else { return };
    let Ok(level) = level.to_string_lossy().parse::<tracing::Level>() else {
        return complain(format!("warning: RESEAL_LOG is {level:?}, not error, warn, info, debug or trace"));
    };
    // Only Reseal's own events are shown, because those of a library may quote a key or a conversation.
    let own_events = Targets::new().with_target("reseal", level);
    let printer = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).finish();
    // This fails only if the program has a subscriber of its own, which then stays.
    _ = printer.with(own_events).try_init();
}

/// An error as programs are given it.
pub(crate) fn error_json(error: &Error) -> Value {
    serde_json::json!({"error": {"kind": error.kind(), "message": output::in_words(error)}})
}
