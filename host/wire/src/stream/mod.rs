//! What every format needs to read a response that arrives in pieces.

mod framing;
mod live;
mod pieces;

pub use framing::Framer;
pub use live::{Fragment, LiveReply};
pub(crate) use pieces::Pieces;
