//! Models: what answers a context with a reply. Each provider's format is in the crate `reseal-wire`.

// Each module imports only those that are above it here.
mod context;

mod interface;

mod endpoint;
mod http;

mod provider;
mod script;

pub use context::{Context, Message};
pub use endpoint::{Endpoint, Wire};
pub use interface::{Model, Reply, Request};
pub use provider::Provider;
pub use script::Script;
