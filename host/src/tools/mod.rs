//! External tools: commands, built-in file tools, MCP servers and wasm modules.

mod attempt;
mod builtin;
mod command;
mod files;
mod groups;
mod mcp;
mod mcp_outcome;
mod off_limits;
mod wasm;

use std::path::PathBuf;

pub(crate) use attempt::{Markers, RunningAttempt};
pub use builtin::{Builtin, Workspace};
pub use command::{Launcher, Program};
pub(crate) use groups::end_commands_and_exit;
pub use mcp::{McpAddress, McpServer};
use reseal_kernel::{Call, Effect};
pub use wasm::WasmTool;

/// What became of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It ran, with this result.
    Done(Vec<u8>),
    /// It failed, for this reason.
    Failed(Vec<u8>),
    /// It ran, and its result passed the cap: this much was read.
    Oversize(u64),
    /// A wasm tool ran out of fuel or memory.
    Exhausted,
    /// Nobody knows whether it had its effect, for this reason. A write then waits for a person.
    Lost(String),
}

impl From<Result<String, String>> for Outcome {
    fn from(result: Result<String, String>) -> Self {
        result.map_or_else(|why| Self::Failed(why.into()), |content| Self::Done(content.into()))
    }
}

/// Runs the calls of one tool. Reads may come side by side.
pub trait Runner: Send + Sync {
    /// Runs a call. A result past `bytes_max` need not be kept.
    fn run(&self, call: &Call, bytes_max: u64) -> Outcome;

    /// The same, for a runner that needs to know where the run is kept. It is what a driver calls.
    #[doc(hidden)]
    fn run_at(&self, call: &Call, bytes_max: u64, _site: &Site) -> Outcome {
        self.run(call, bytes_max)
    }
}

/// The places on this machine that belong to a run's host.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The store's folder, if it has one.
    pub(crate) store: Option<PathBuf>,
    /// The folder of scenarios, which holds their approvals.
    pub(crate) scenarios: Option<PathBuf>,
}

impl Site {
    pub(crate) fn markers(&self) -> Markers {
        Markers::of_store(self.store.as_deref())
    }

    /// Runs `attempt` under a marker if the call is a write. Any other call is safe to repeat.
    fn marking(&self, call: &Call, attempt: impl FnOnce(Option<&attempt::Marker>) -> Outcome) -> Outcome {
        if call.effect != Effect::Write {
            return attempt(None);
        }
        let marker = match self.markers().create(&call.key) {
            Ok(marker) => marker,
            Err(cause) => return Err(format!("the call cannot be marked as running, so nothing ran: {cause}")).into(),
        };
        let outcome = attempt(Some(&marker));
        if !matches!(outcome, Outcome::Lost(_)) {
            marker.remove();
        }
        outcome
    }
}

impl<F: Fn(&Call) -> Result<String, String> + Send + Sync> Runner for F {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        self(call).into()
    }
}
