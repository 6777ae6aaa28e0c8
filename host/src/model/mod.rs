//! Models: what answers a context with a reply. Each provider's format is in the crate `reseal-wire`.

// Each module imports only those that are above it here.
mod message;

mod context;

mod interface;

mod endpoint;
mod http;
mod retries;

mod credentials;

mod provider;
mod script;

pub use context::Context;
pub use endpoint::{Endpoint, Wire};
pub use interface::{Model, Reply, Request};
pub use message::Message;
pub use provider::Provider;
pub use script::Script;
