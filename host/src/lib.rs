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

mod agent_file;
mod atif;
mod bundle;
mod children;
mod context;
mod conversation;
mod diff;
mod driver;
mod engine;
mod erase;
mod error;
mod fuzz;
mod host;
mod json;
mod log;
mod memo;
mod model;
mod overlay;
mod printable;
mod proxy;
mod replay;
mod run;
mod scenario;
mod sign;
mod snapshot;
mod source;
mod store;
mod text_file;
mod toml_file;
mod tools;
mod transfer;
mod verify;
mod view;

pub use agent_file::{AgentFile, Choices, Resolved, parse_amount};
pub use bundle::{Bundle, Export, write_atomically};
pub use children::Descendant;
pub use context::{Context, Message};
pub use conversation::Conversation;
pub use diff::{Change, Diff, describe};
pub use driver::{Bindings, Decision, Observer, Progress};
pub use engine::{Engine, Instance, Peak};
pub use erase::{ErasePlan, Found, Target};
pub use error::{Error, Result};
pub use fuzz::{FuzzReport, Fuzzer, Violation};
pub use host::{Fork, Host, Stamp};
pub use log::{LogCall, LogEntry, LogNote};
pub use model::{Endpoint, Model, Provider, Reply, Request, Script, Wire};
pub use printable::{printable, printable_json, printable_line};
pub use proxy::{Proxy, ProxySettings};
pub use replay::Replay;
pub use reseal_guest_abi as abi;
pub use reseal_kernel as kernel;
pub use run::{Resolution, Run};
pub use scenario::{Enablement, Scenario, Scenarios, Terms};
pub use sign::{Signature, Signers};
pub use snapshot::Snapshot;
pub use source::{Erasure, Source};
#[cfg(feature = "postgres")]
pub use store::PostgresStore;
pub use store::{Claim, Claims, Freed, Head, Location, Notes, SqliteStore, Store, without_passwords};
pub use tools::{
    Builtin, Launcher, McpAddress, McpServer, Outcome, Program, Runner, WasmTool, Workspace, end_commands_and_exit,
};
pub use transfer::{Transfer, Transferred};
pub use verify::{Trust, Verdict};

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new("io", format!("the system gives no random bytes: {cause}")))?;
    Ok(bytes)
}
