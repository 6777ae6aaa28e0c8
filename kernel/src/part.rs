//! The pieces from which a host assembles the text of a message.

use alloc::{string::String, vec, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{MediaType, Payload, wording};

/// A clipped text keeps one part in this many from its end, and the rest from its start.
const TAIL_DIVISOR: u64 = 4;

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// The kernel's own words.
    Literal(String),
    /// Bytes `start..end` of a payload's content. A character that either end splits is dropped.
    Range {
        /// The payload.
        payload: Payload,
        /// The first byte.
        start: u64,
        /// The byte after the last.
        end: u64,
    },
    /// A file, with the fields of an [`Attached`](crate::Attached). A host sends the files of a message after its text.
    Attachment {
        /// Its bytes.
        data: Payload,
        /// Its kind.
        media_type: MediaType,
        /// Its name.
        name: Option<Payload>,
    },
}

impl Part {
    /// All of a payload's content.
    pub(crate) fn whole(payload: Payload) -> Self {
        Self::Range { payload, start: 0, end: payload.content_bytes() }
    }

    /// Shortens a range to `shown` bytes, by putting a marker in place of its middle. A file that takes more room
    /// than that is replaced by a marker altogether. A literal is never shortened.
    pub(crate) fn clipped(self, shown: u64) -> Vec<Self> {
        match self {
            Self::Range { payload, start, end } if end - start > shown => {
                let tail = shown / TAIL_DIVISOR;
                let head = shown - tail;
                vec![
                    Self::Range { payload, start, end: start + head },
                    Self::Literal(wording::omitted(end - start - shown, payload.content_bytes())),
                    Self::Range { payload, start: end - tail, end },
                ]
            }
            Self::Attachment { media_type, .. } if self.size() > shown => {
                vec![Self::Literal(wording::file_left_out(media_type))]
            }
            whole => vec![whole],
        }
    }

    /// Whether it is the line that replaces a file for which there is no room.
    #[doc(hidden)]
    pub fn stands_for_left_out_file(&self) -> bool {
        matches!(self, Self::Literal(text) if text.starts_with(wording::FILE_LEFT_OUT_START))
    }

    /// The room that it takes in a model's context, in bytes. For a file this is an estimate.
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Literal(text) => text.len() as u64,
            Self::Range { start, end, .. } => end - start,
            Self::Attachment { data, media_type, .. } => media_type.context_bytes(data.content_bytes()),
        }
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Literal(text.into())
    }
}

/// Joins the sections that are not empty, with a blank line between them.
pub(crate) fn paragraphs(sections: impl IntoIterator<Item = Vec<Part>>) -> Vec<Part> {
    let mut parts = Vec::new();
    for section in sections {
        if !parts.is_empty() && !section.is_empty() {
            parts.push(Part::from("\n\n"));
        }
        parts.extend(section);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_the_start_and_the_end() {
        let (payload, _) = Payload::new(&[b'a'; 20], None);
        assert_eq!(Part::whole(payload).clipped(20), [Part::whole(payload)]);
        let expected = [
            Part::Range { payload, start: 0, end: 8 },
            Part::Literal(wording::omitted(10, 20)),
            Part::Range { payload, start: 18, end: 20 },
        ];
        assert_eq!(Part::whole(payload).clipped(10), expected);
    }

    #[test]
    fn empty_sections_get_no_separator() {
        let sections = [vec![], vec![Part::from("a")], vec![], vec![Part::from("b")], vec![]];
        assert_eq!(paragraphs(sections), ["a", "\n\n", "b"].map(Part::from));
    }
}
