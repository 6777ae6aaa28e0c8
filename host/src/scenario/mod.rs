//! Scenarios: known jobs that are learnt from recorded runs, and repeated without a model.
//!
//! To learn one, `job` lines up the latest episode of several runs, and `learn` works out a `plan` from what stays the
//! same and what varies. The `shelf` stores plans, and records which of them a person has enabled. During a run, `play`
//! compares the current episode with the enabled plans, and gives the next reply or hands over to the model.

mod columns;
mod episode;
mod job;
mod learn;
mod matcher;
mod patterns;
mod plan;
mod play;
mod shelf;
mod template;
mod values;
mod words;

pub(crate) use plan::Scenario;
pub(crate) use play::Due;
pub use shelf::Scenarios;
pub(crate) use shelf::{Enabled, Enablement};
