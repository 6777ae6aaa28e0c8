//! Exit statuses.

use reseal_kernel::State;

use crate::{Error, ErrorKind, FamilyStatus};

/// An exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// Success.
    Done = 0,
    /// An error.
    Error = 1,
    /// Wrong usage.
    Usage = 2,
    /// The run waits for a person.
    Waits = 3,
    /// The run has halted.
    Halted = 4,
    /// A record failed its checks.
    BadRecord = 5,
}

impl Exit {
    /// The status for an error.
    pub fn of(error: &Error) -> Self {
        match error.typed_kind() {
            ErrorKind::Usage => Self::Usage,
            _ if error.is_bad_record() => Self::BadRecord,
            _ => Self::Error,
        }
    }

    /// The status of a command that drove a run until it stopped here.
    pub fn after_driving(family: &FamilyStatus) -> Self {
        match family.state() {
            State::Approval | State::Unknown | State::Children => Self::Waits,
            State::Halted => Self::Halted,
            _ => Self::Done,
        }
    }
}
