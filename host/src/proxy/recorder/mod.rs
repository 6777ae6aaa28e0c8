//! Seals exchanges.
//!
//! | module | job |
//! |---|---|
//! | `placement` | finds how much of a request is recorded already |
//! | `staging` | turns the rest into steps |
//! | `runs` | for `reseal proxy`: one run for each conversation |
//! | `program` | for `reseal record`: one run for all that a program does |

mod placement;
mod program;
mod runs;
mod staging;

pub(crate) use program::ProgramRecorder;
use reseal_wire::Response;
pub(crate) use runs::RunsRecorder;

use super::request::{AsideRequest, ReplyRequest};
use crate::Result;

/// An aside with what became of it.
pub(crate) struct AnsweredAside<'a> {
    pub(crate) request: &'a AsideRequest,
    /// It is 0 if the client left before the response was whole.
    pub(crate) status: u16,
    pub(crate) body: &'a str,
}

/// Where exchanges go. Each method that seals returns when the step is durable, and gives its REF.
pub(crate) trait Recorder: Send + Sync {
    /// Prepares for a request, or refuses it before the upstream is paid. Gives warnings for a person.
    fn admit(&self, label: Option<&str>) -> Result<Vec<String>>;

    fn record_reply(&self, request: &ReplyRequest, response: &Response) -> Result<String>;

    fn record_aside(&self, aside: &AnsweredAside<'_>) -> Result<String>;

    /// Whether it holds all of one program's requests: also those that failed, and those that were replayed.
    fn holds_everything(&self) -> bool;
}
