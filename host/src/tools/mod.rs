//! External tools: commands, built-in file tools, MCP servers and wasm modules.

mod builtin;
mod command;
mod files;
mod groups;
mod mcp;
mod wasm;

pub use builtin::{Builtin, Workspace};
pub use command::{Launcher, Program};
pub(crate) use groups::end_commands_and_exit;
pub use mcp::{McpAddress, McpServer};
use reseal_kernel::Call;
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

impl Outcome {
    pub(crate) fn without(mut self, secret: Option<&str>) -> Self {
        if let (Self::Done(content) | Self::Failed(content), Some(secret)) = (&mut self, secret) {
            let blanked = |chunk: std::str::Utf8Chunk<'_>| {
                [chunk.valid().replace(secret, crate::secret::REDACTED).as_bytes(), chunk.invalid()].concat()
            };
            *content = content.utf8_chunks().map(blanked).collect::<Vec<_>>().concat();
        }
        self
    }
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
}

impl<F: Fn(&Call) -> Result<String, String> + Send + Sync> Runner for F {
    fn run(&self, call: &Call, _: u64) -> Outcome {
        self(call).into()
    }
}
