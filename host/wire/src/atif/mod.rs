//! The Agent Trajectory Interchange Format.
//!
//! On import, whatever OpenAI's form has no place for is kept under an `atif` key, and an export puts it back.

mod read;
mod write;

pub use read::{is_trajectory, read};
pub use write::{AgentInfo, Origin, Source, TrajectoryWriter, call};

/// The key for the members that OpenAI's form has no place for.
const EXTRAS: &str = "atif";
/// Takes the place of [`EXTRAS`] in an observation that answers no call, which becomes a user message.
const OBSERVATION_EXTRAS: &str = "atif_observation";
