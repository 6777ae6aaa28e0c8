//! Looks for a text in bytes, where it may be escaped as JSON.

use std::{borrow::Cow, io::ErrorKind, path::Path, sync::LazyLock};

use regex_lite::{Captures, Regex};

use crate::json::Raw;

/// Arguments are JSON inside JSON, and may hold JSON in turn.
const ESCAPE_LEVELS: usize = 4;

/// A text to look for.
pub(crate) struct Search {
    pub(super) text: String,
    lower_case: String,
}

impl Search {
    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.into(), lower_case: text.to_lowercase() }
    }

    pub(super) fn is_in(&self, bytes: &[u8]) -> bool {
        readings(bytes).any(|reading| reading.contains(&self.text))
    }

    pub(super) fn is_in_any_case(&self, bytes: &[u8]) -> bool {
        readings(bytes).any(|reading| reading.contains(&self.text) || reading.to_lowercase().contains(&self.lower_case))
    }

    /// Says so if a file holds the text, or cannot be searched. `what` is the kind of file.
    pub(crate) fn note_on_file(&self, what: &str, file: &Path) -> Option<String> {
        let shown = file.display();
        match std::fs::read(file) {
            Ok(bytes) if self.is_in_any_case(&bytes) => {
                Some(format!("the text is in the {what} {shown}; edit or delete that"))
            }
            Err(cause) if ![ErrorKind::NotFound, ErrorKind::IsADirectory].contains(&cause.kind()) => {
                Some(format!("the {what} {shown} cannot be searched: {cause}"))
            }
            _ => None,
        }
    }
}

/// The bytes as text, and then with one more level of escapes resolved each time.
pub(super) fn readings(bytes: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    let next = |text: &Cow<'_, str>| unescaped(text).map(Cow::Owned);
    std::iter::successors(Some(String::from_utf8_lossy(bytes)), next).take(ESCAPE_LEVELS + 1)
}

/// Resolves JSON's escapes wherever they stand, since broken JSON can hold the text too. `None` if there are none.
fn unescaped(text: &str) -> Option<String> {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+"#).ok());
    let escapes = ESCAPES.as_ref().filter(|_| text.contains('\\'))?;
    match escapes.replace_all(text, |run: &Captures<'_>| Raw::parse(&format!("\"{}\"", &run[0])).text()) {
        Cow::Owned(changed) => Some(changed),
        Cow::Borrowed(_) => None,
    }
}
