//! Reads what was sealed, in a store or a bundle. Nothing here moves a run, or calls a model or an external tool.

mod atif;
mod bundle;
pub(crate) mod conversation;
pub(crate) mod diff;
pub(crate) mod exchange;
pub(crate) mod journal;
mod log;
#[cfg(feature = "cli")]
pub(crate) mod otlp;
mod replay;
pub(crate) mod sign;
mod signers;
pub(crate) mod snapshot;
mod timestamp;
mod verify;
mod view;

pub use bundle::{Bundle, Export};
pub use conversation::Conversation;
pub use diff::{Change, Diff};
pub use journal::{Approval, LogDecision, LogIncident, TimedEntry, TotalUsage};
pub use log::{ChangedBy, LogAttachment, LogCall, LogEntry, LogFiles, LogMessages, LogNote, LogRequest};
pub use replay::Replay;
pub use sign::{Heads, Signature, SigningKey};
pub use signers::Signers;
pub use snapshot::Snapshot;
pub use timestamp::{Authorities, Timestamp, TimestampQuery};
pub use verify::{Trust, Verdict};

/// How deep readers follow the children of children. A forged chain could nest them until the stack overflows.
pub(crate) const CHILD_DEPTH_MAX: usize = 64;
