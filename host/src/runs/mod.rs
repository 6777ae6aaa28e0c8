//! Starts, moves, copies and erases the runs of a store.

mod children;
mod driver;
mod erase;
mod fork;
mod host;
pub(crate) mod import;
mod parking;
mod recall;
mod remove;
mod retry;
mod run;
mod scenarios;
mod transfer;

pub use children::Descendant;
pub use driver::Bindings;
pub use erase::{EraseMatch, ErasePlan, EraseTarget};
pub(crate) use erase::{Search, listed};
pub use fork::Fork;
pub use host::{Host, Stamp};
pub(crate) use parking::OpenRuns;
pub use run::{Resolution, Run};
pub use transfer::{Transfer, Transferred};
