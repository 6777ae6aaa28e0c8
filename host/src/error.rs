//! One error type, with a kind for programs, and a reason and a hint for people.

use std::{borrow::Cow, fmt, io, path::Path};

use reseal_kernel::Cid;

use crate::ErrorKind;

/// The result of most things in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and what to do next.
///
/// It prints as `REASON; HINT`, followed by each note on a line of its own. The reason states a fact, and holds for
/// every front end. Only a hint or a note may name a command or a flag.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    /// The name of `kind`, or the name that a guest or an embedding program chose for [`ErrorKind::Other`].
    kind_name: Cow<'static, str>,
    reason: String,
    hint: Option<Box<str>>,
    notes: Vec<String>,
    is_temporary: bool,
}

impl Error {
    /// Makes an error. The kind is an [`ErrorKind`], or any name of the caller's own.
    pub fn new(kind: impl Into<Cow<'static, str>>, message: impl fmt::Display) -> Self {
        let kind_name = kind.into();
        let kind = ErrorKind::from_name(&kind_name);
        Self { kind, kind_name, reason: message.to_string(), hint: None, notes: Vec::new(), is_temporary: false }
    }

    /// A stable name, such as `busy`, `stale` or `damaged`.
    pub fn kind(&self) -> &str {
        &self.kind_name
    }

    /// The kind, in a form that can be matched.
    pub fn typed_kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the error is of this kind.
    pub fn has_kind(&self, kind: ErrorKind) -> bool {
        self.kind == kind
    }

    /// What went wrong, without the hint and the notes.
    ///
    /// A guest's refusal crosses the ABI as one text, so all of that text is its reason.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What a person can do about it.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Whether the record itself is at fault: damaged, incomplete, or not following from its events.
    pub fn is_bad_record(&self) -> bool {
        matches!(self.kind, ErrorKind::Damaged | ErrorKind::MissingBlock | ErrorKind::Diverged)
    }

    /// Whether a model's server was down, busy or slow, so that the same request may work later. A refusal is not.
    pub fn is_temporary(&self) -> bool {
        self.is_temporary
    }

    pub(crate) fn temporary(self) -> Self {
        Self { is_temporary: true, ..self }
    }

    /// Says where the error happened.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { reason: format!("{place}: {}", self.reason), ..self }
    }

    /// Sets what a person can do about it.
    #[must_use]
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string().into()), ..self }
    }

    /// Adds a full sentence, which is printed on a line of its own after the hint.
    #[must_use]
    pub fn with_note(mut self, note: impl fmt::Display) -> Self {
        self.notes.push(note.to_string());
        self
    }

    /// The same error, reported under another kind.
    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, kind_name: kind.into(), ..self }
    }

    /// The error with its reason and its hint reworded. Notes stay as they are, because one may quote a tool's result.
    pub(crate) fn reworded(&self, reword: impl Fn(&str) -> String) -> Self {
        let hint = self.hint().map(|hint| reword(hint).into());
        Self { reason: reword(&self.reason), hint, ..self.clone() }
    }

    /// A failure to read or write `path`.
    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        use io::ErrorKind as Io;
        let hint = match cause.kind() {
            Io::NotFound | Io::IsADirectory | Io::NotADirectory => "check the path",
            Io::PermissionDenied | Io::ReadOnlyFilesystem => "check its permissions",
            Io::StorageFull | Io::QuotaExceeded | Io::FileTooLarge => "free some space",
            _ => "check the path, its permissions and the free space",
        };
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display())).with_hint(hint)
    }

    pub(crate) fn unknown_plan() -> Self {
        Self::new(ErrorKind::Newer, "the guest planned a message that this host does not know")
            .with_hint("upgrade Reseal")
    }

    pub(crate) fn missing(cid: Cid) -> Self {
        Self::new(ErrorKind::MissingBlock, format!("block {cid} is missing"))
            .with_hint("get a whole copy of the run and import it")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        if let Some(hint) = &self.hint {
            write!(f, "; {hint}")?;
        }
        for note in &self.notes {
            write!(f, "\n{note}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Two errors are equal if they have the same kind and print the same, however their text is divided.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind_name == other.kind_name && self.to_string() == other.to_string()
    }
}

impl Eq for Error {}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_and_the_hint_stay_apart_and_print_together() {
        let error = Error::new(ErrorKind::Busy, "it is locked").with_hint("wait").with_note("Nothing was lost.");
        let error = error.within("run r1");
        assert_eq!(error.reason(), "run r1: it is locked");
        assert_eq!(error.hint(), Some("wait"));
        assert_eq!(error.to_string(), "run r1: it is locked; wait\nNothing was lost.");
    }

    #[test]
    fn a_kind_given_by_name_is_the_typed_kind() {
        let typed = Error::new(ErrorKind::ContextOverflow, "too long").with_hint("send less");
        let named = Error::new("context_overflow", "too long; send less");
        assert!(named.has_kind(ErrorKind::ContextOverflow));
        assert_eq!(named, typed);
    }

    #[test]
    fn a_name_of_the_callers_own_is_kept() {
        let error = Error::new("quota", "no more today");
        assert_eq!(error.typed_kind(), ErrorKind::Other);
        assert_eq!(error.kind(), "quota");
    }
}
