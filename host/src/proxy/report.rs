//! What became of a request, for whoever runs the proxy.

use std::fmt;

use crate::Error;

pub(crate) enum Report {
    /// It was sealed, at this REF.
    Recorded(String),
    /// It was answered from this REF. The places at which it differs from the recorded request follow.
    Replayed(String, Vec<String>),
    /// It has no recorded answer.
    Missed(Error),
    /// It was refused for any other reason, or it failed.
    Refused(Error),
    Notice(String),
}

impl Report {
    /// Everything but an exact replay is worth telling the user.
    pub(super) fn is_worth_a_line(&self) -> bool {
        !matches!(self, Self::Replayed(_, differences) if differences.is_empty())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recorded(reference) => write!(f, "recorded {reference}"),
            Self::Replayed(reference, differences) => {
                write!(f, "replayed {reference}, an inexact match that differs in {}", differences.join(", "))
            }
            Self::Missed(error) | Self::Refused(error) => write!(f, "refused: {error}"),
            Self::Notice(notice) => f.write_str(notice),
        }
    }
}
