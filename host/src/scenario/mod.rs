//! Scenarios: known work, learnt from recorded runs and done again with no model.

mod columns;
mod episode;
mod job;
mod learn;
mod plan;
mod play;
mod shelf;
mod template;
mod words;

pub(crate) use plan::Scenario;
pub(crate) use play::Due;
pub use shelf::Scenarios;
pub(crate) use shelf::{Enabled, Enablement, Terms};
