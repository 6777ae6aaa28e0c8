//! Starts, moves, copies and erases the runs of a store.

mod children;
mod driver;
mod erase;
mod fork;
mod host;
pub(crate) mod import;
mod recall;
mod run;
mod scenarios;
mod transfer;

pub use children::Descendant;
pub use driver::Bindings;
pub use erase::{EraseMatch, ErasePlan, EraseTarget};
pub use fork::Fork;
pub use host::{Host, Stamp};
pub use run::{Resolution, Run};
pub use transfer::{Transfer, Transferred};
