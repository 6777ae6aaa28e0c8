//! Runs LLM agents as chains of checkpoints that can be verified and replayed.
//!
//! A [`Host`] joins a store to an engine, by default SQLite and the kernel in wasmtime. A [`Run`]
//! takes one event at a time, or is driven with [`Bindings`]: a model, and closures as tools.
//!
//! ```
//! use reseal::{Bindings, Host, Reply, Request, Trust, kernel::{Effect, Spec, State, Tool}};
//!
//! // A `Provider` is a real model. This one calls a tool, then answers.
//! let model = |request: &Request<'_>| {
//!     Ok(if request.replies == 0 { Reply::call("pay", r#"{"cents": 500}"#) } else { Reply::text("Paid.") })
//! };
//! let schema = r#"{"type": "object", "properties": {"cents": {"type": "integer"}}}"#;
//! let bindings = Bindings::new(model)
//!     .tool(Tool::new("pay", "Pay the baker.", schema, Effect::Write), |call| Ok(format!("receipt {}", call.key)));
//! let mut spec = Spec::new("You look after the shop.");
//! spec.tools = bindings.tools();
//!
//! let folder = tempfile::tempdir()?;
//! let mut run = Host::open(&folder)?.start("monday", spec)?;
//! run.input("Pay the baker.")?;
//!
//! // A write waits for a person, for as long as it takes and across restarts.
//! let status = run.drive(&bindings, &mut ())?;
//! assert_eq!(status.state, State::Approval);
//! let call = status.calls[0].id;
//! run.approve(call, None)?;
//! assert_eq!(run.drive(&bindings, &mut ())?.text.as_deref(), Some("Paid."));
//!
//! assert!(run.snapshot().verify(&Trust::default(), &mut |_, _| {})?.ok);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

// Each module imports only those that are above it here.
mod error_kind;

mod error;

mod atomic_file;
mod json;
mod net;
mod observer;
mod secret;

mod text_file;
mod toml_file;

mod store;

mod engine;
mod model;
mod tools;

mod record;
mod scenario;

mod runs;

mod agent_file;
mod fuzz;
mod proxy;

#[doc(hidden)]
pub mod cli;

pub use agent_file::{AgentFile, Choices, Prepared};
pub use engine::{Engine, Instance, Peak};
pub use error::{Error, Result};
pub use error_kind::ErrorKind;
pub use fuzz::{FuzzReport, Fuzzer, Violation};
pub use model::{Context, Endpoint, Message, Model, Provider, Reply, Request, Script, Wire};
pub use observer::{Decision, Observer, Progress};
pub use record::{
    Bundle, Change, Conversation, Diff, Export, LogCall, LogEntry, LogNote, Replay, Signature, Signers, Snapshot,
    Trust, Verdict,
};
pub use reseal_guest_abi as abi;
pub use reseal_kernel as kernel;
pub use runs::{
    Bindings, Descendant, EraseMatch, ErasePlan, EraseTarget, Fork, Host, Resolution, Run, Stamp, Transfer, Transferred,
};
pub use scenario::Scenarios;
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
pub use store::{Erasure, Extras, Freed, Head, Location, Lock, RunNotes, Source, SqliteStore, Store};
#[doc(hidden)]
pub use tools::Site;
pub use tools::{Builtin, Launcher, McpAddress, McpServer, Outcome, Program, Runner, WasmTool, Workspace};

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("the system gives no random bytes: {cause}")))?;
    Ok(bytes)
}
