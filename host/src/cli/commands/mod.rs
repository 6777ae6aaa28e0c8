//! One module for each command.

mod amend;
mod approve;
mod cancel;
mod chat;
mod checkout;
mod completions;
mod deny;
mod diff;
mod drive;
mod erase;
mod export;
mod fork;
mod fuzz;
mod gc;
mod import;
mod init;
mod log;
mod manifest;
mod proxy;
mod pull;
mod push;
mod record;
mod replay;
mod resolve;
mod resume;
mod rm;
mod run;
mod runs;
mod scenario;
mod search;
mod send;
mod serve;
mod show;
mod sign;
mod status;
mod test;
mod timestamp;
mod token;
mod verify;
mod view;

use crate::{Result, cli::app::App, console::Exit};

/// Declares each command once, under the heading that `reseal --help` lists it under.
macro_rules! commands {
    ($($heading:literal { $($variant:ident => $module:ident,)+ })+) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($($variant($module::Arguments),)+)+
        }

        /// Each heading, with the names of its commands.
        pub(crate) const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module)),+])),+];

        impl Command {
            pub(crate) fn run(self, app: &App) -> Result<Exit> {
                match self {
                    $($(Self::$variant(arguments) => arguments.run(app),)+)+
                }
            }
        }
    };
}

commands! {
    "Make an agent" {
        Init => init,
        Manifest => manifest,
        Scenario => scenario,
    }
    "Run it" {
        Run => run,
        Chat => chat,
        Send => send,
        Resume => resume,
        Cancel => cancel,
        Amend => amend,
    }
    "Decide on a call" {
        Approve => approve,
        Deny => deny,
        Resolve => resolve,
    }
    "Record an agent that you already have" {
        Record => record,
        Proxy => proxy,
    }
    "Serve programs" {
        Drive => drive,
        Serve => serve,
        Token => token,
    }
    "Look at runs" {
        Runs => runs,
        Status => status,
        Log => log,
        Search => search,
        Show => show,
        Diff => diff,
        View => view,
        Checkout => checkout,
    }
    "Copy runs" {
        Fork => fork,
        Export => export,
        Import => import,
        Push => push,
        Pull => pull,
    }
    "Audit" {
        Verify => verify,
        Replay => replay,
        Sign => sign,
        Timestamp => timestamp,
    }
    "Test an agent" {
        Test => test,
        Fuzz => fuzz,
    }
    "Look after the store" {
        Erase => erase,
        Rm => rm,
        Gc => gc,
    }
    "Set up your shell" {
        Completions => completions,
    }
}
