//! The protocol of `reseal drive`: one JSON object a line in, and one a line out.
//!
//! A [`Line`] is parsed on the thread that reads. A [`Session`] answers it, on that thread if it has no `id`, and
//! otherwise on one of a [`Queue`]'s.

mod attachment;
mod line;
mod program_line;
mod programs;
mod queue;
mod session;
mod spec;

pub(crate) use line::Line;
pub(crate) use queue::Queue;
pub(crate) use session::Session;
