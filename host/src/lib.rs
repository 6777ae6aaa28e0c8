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
//!
//! A [`Service`] has the commands that every front end shares, and a [`Driver`] is the loop of [`Run::drive`] without its I/O.
//!
//! # Features
//!
//! - `cli` (default): the `reseal` command. It needs `proxy`.
//! - `proxy` (default): `Proxy`, which records and replays an agent that was written elsewhere.
//! - `postgres`: `PostgresStore`.

#![deny(unsafe_code)]
// Some helpers serve only the command. The build with every feature finds those that serve nothing.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each module imports only those that are above it here.
mod error_kind;

mod error;

mod relocation;
mod runtime;

mod cancellation;

mod atomic_file;
mod ignored;
mod net;
mod observer;
mod real_path;
mod secret;
mod variables;

mod text_file;

mod attachment;
mod json_lines;
mod toml_file;

mod store;

mod engine;
mod file_tree;
mod model;
mod sandbox;

mod tools;

mod driver;
mod record;
mod scenario;

mod runs;

mod outside;

mod agent_file;
mod fuzz;
#[cfg(feature = "proxy")]
mod proxy;
mod regression;

#[cfg(feature = "cli")]
mod recording;

mod service;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod console;

#[cfg(feature = "cli")]
mod protocol;

#[cfg(feature = "cli")]
mod serve;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use agent_file::{AgentFile, Choices, Prepared};
pub use attachment::{Attachment, Input};
pub use cancellation::Cancellation;
pub use driver::{Action, Driver, Step, Stop};
pub use engine::{Engine, Instance, Peak};
pub use error::{Error, Result};
pub use error_kind::ErrorKind;
pub use file_tree::{CheckedOut, FileChange, FileChangeKind};
pub use fuzz::{FuzzReport, Fuzzer, Violation};
pub use model::{Context, Endpoint, Message, Model, Provider, Reply, Request, Script, Wire};
pub use observer::{Decision, Observer, Progress};
#[cfg(feature = "proxy")]
pub use proxy::{Proxy, ProxySettings};
pub use record::{
    Approval, Authorities, Bundle, Change, ChangedBy, Conversation, Diff, Export, Heads, LogAttachment, LogCall,
    LogDecision, LogEntry, LogFiles, LogIncident, LogMessages, LogNote, LogRequest, Replay, Signature, Signers,
    SigningKey, Snapshot, TimedEntry, Timestamp, TimestampQuery, TotalUsage, Trust, Verdict,
};
pub use reseal_guest_abi as abi;
pub use reseal_kernel as kernel;
pub use runs::{
    Bindings, Decider, Descendant, EraseMatch, ErasePlan, EraseTarget, Fork, Host, Redaction, Resolution, Run,
    SearchHit, Signing, Stamp, Transfer, Transferred,
};
pub use scenario::Scenarios;
pub use service::{
    Command, Executor, FamilyCall, FamilyStatus, ForkRequest, GuestChoice, Imported, RunFilter, RunsPage, Service,
    parse_grant,
};
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
pub use store::{
    Erasure, Extras, Freed, Head, HeadsPage, HeadsQuery, Location, Lock, RunNotes, SnapshotLimits, Source, SqliteStore,
    Store, WorkingFolder,
};
#[doc(hidden)]
pub use tools::Site;
pub use tools::{Builtin, Launcher, McpAddress, McpServer, Outcome, Program, Runner, WasmTool, Workspace};

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("the system gives no random bytes: {cause}")))?;
    Ok(bytes)
}
