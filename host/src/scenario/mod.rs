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

pub use plan::Scenario;
pub use shelf::{Enablement, Scenarios, Terms};
