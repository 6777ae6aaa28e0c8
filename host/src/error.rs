//! One error type, with a kind for programs and a message for people.

use std::{
    borrow::Cow,
    fmt,
    io::{self, ErrorKind},
    path::Path,
};

use reseal_kernel::Cid;

/// The result of most things in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}{next}")]
pub struct Error {
    kind: Cow<'static, str>,
    message: String,
    /// Lines that follow it.
    next: String,
}

impl Error {
    /// An error of one's own, for a model or a store written outside this crate.
    pub fn new(kind: impl Into<Cow<'static, str>>, message: impl fmt::Display) -> Self {
        Self { kind: kind.into(), message: message.to_string(), next: String::new() }
    }

    /// A stable name, such as `busy`, `stale` or `damaged`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Whether the record itself is at fault: damaged, incomplete, or not following from its events.
    pub fn is_bad_record(&self) -> bool {
        matches!(self.kind(), "damaged" | "missing_block" | "diverged")
    }

    /// Says where the error happened.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// A failure to read or write `path`.
    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        let next = match cause.kind() {
            ErrorKind::NotFound | ErrorKind::IsADirectory | ErrorKind::NotADirectory => "check the path",
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "check its permissions",
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => "free some space",
            _ => "check the path, its permissions and the free space",
        };
        Self::new("io", format!("cannot {action} {}: {cause}; {next}", path.display()))
    }

    /// Adds what to do next, on a line of its own.
    pub(crate) fn then(self, next: impl fmt::Display) -> Self {
        Self { next: format!("{}\n{next}", self.next), ..self }
    }

    /// The error with its cause reworded, and what follows that as it is.
    pub(crate) fn reworded(&self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), ..self.clone() }
    }

    pub(crate) fn unknown_plan() -> Self {
        Self::new("newer", "the guest planned a message that this host does not know; upgrade Reseal")
    }

    pub(crate) fn missing(cid: Cid) -> Self {
        Self::new("missing_block", format!("block {cid} is missing; get a whole copy of the run and import it"))
    }
}

impl From<reseal_kernel::Error> for Error {
    fn from(error: reseal_kernel::Error) -> Self {
        Self::new(error.kind(), error)
    }
}

#[doc(hidden)]
impl From<reseal_guest_abi::openai::Refusal> for Error {
    fn from(refusal: reseal_guest_abi::openai::Refusal) -> Self {
        Self::new(refusal.kind, refusal.message)
    }
}
