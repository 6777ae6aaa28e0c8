//! The flags that every command takes, and the service that they set up.

use std::{
    ffi::OsString,
    fmt::Display,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use clap::Args;
use reseal_kernel::Mode;
use serde::Serialize;

use crate::{Choices, Decider, GuestChoice, Location, Result, Service, console::output};

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub(crate) struct GlobalFlags {
    /// The folder that holds runs, or a postgres:// URL [default: $RESEAL_STORE, else .reseal]
    #[arg(long, global = true, value_name = "PATH|URL")]
    store: Option<OsString>,
    /// Print one JSON value on stdout
    #[arg(long, global = true)]
    json: bool,
    /// A guest to use in place of the stock one, or `bundled` for the one in a bundle
    #[arg(long, global = true, value_name = "FILE")]
    guest: Option<PathBuf>,
}

/// What every command is given.
pub(crate) struct App {
    pub(crate) service: Arc<Service>,
    /// Whether stdout is for a program.
    pub(crate) json: bool,
    /// An exit status that is not one of Reseal's own: that of a program or a signal. It replaces the command's.
    pub(crate) passed_on_status: OnceLock<u8>,
}

impl App {
    pub(crate) fn new(flags: GlobalFlags) -> Self {
        let location = Location::or_default(flags.store.as_deref());
        let guest = match flags.guest {
            None => GuestChoice::Remembered,
            Some(name) if name.as_os_str() == "bundled" => GuestChoice::Bundled,
            Some(file) => GuestChoice::File(file),
        };
        let invocation = match shlex::try_quote(&location.to_string()) {
            Ok(store) if flags.store.is_some() => format!("reseal --store {store}"),
            _ => "reseal".into(),
        };
        let service = Service::new(location)
            .with_guest(guest)
            .with_decider(Decider::system_user())
            .with_invocation(invocation)
            .with_notices(|notice| output::hint(notice));
        Self { service: Arc::new(service), json: flags.json, passed_on_status: OnceLock::new() }
    }

    /// Prints a command's result: `value` with `--json`, and otherwise `words`.
    pub(crate) fn print(&self, value: &impl Serialize, words: impl Display) -> Result<()> {
        if self.json { output::json(value) } else { output::line(words) }
    }

    /// Prints the text that a signature must cover. It is exact, so that it can be piped to a signer.
    pub(crate) fn print_statement(&self, statement: &str) -> Result<()> {
        if self.json { output::json(&serde_json::json!({"statement": statement})) } else { output::exact(statement) }
    }
}

/// What overrides the agent file when it is stamped.
#[derive(Args, Default)]
pub(crate) struct Overrides {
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

    pub(crate) fn choices(&self) -> Choices {
        Choices { mode: self.mode, persona: self.persona.clone() }
    }
}
