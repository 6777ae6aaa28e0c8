//! Joins the pieces of a JSON string.

use crate::json::{Quoted, Raw};

/// The longest escape of one byte, such as `\u0001`.
const ESCAPE_BYTES_MAX: usize = 6;

/// Pieces of a JSON string. They are joined while still escaped, since a piece may end inside a surrogate pair.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pieces {
    /// Without the quotes around it.
    escaped: String,
}

impl Pieces {
    /// Adds a string, or any other value as the text that it is written in.
    pub(crate) fn push(&mut self, piece: Raw<'_>) {
        match piece.json() {
            Some(json) if json.starts_with('"') => self.push_quoted(json),
            Some(json) => self.push_text(json),
            None => {}
        }
    }

    /// Adds plain text.
    pub(crate) fn push_text(&mut self, text: &str) {
        self.push_quoted(&Quoted(text).to_string());
    }

    fn push_quoted(&mut self, quoted: &str) {
        self.escaped.push_str(&quoted[1..quoted.len() - 1]);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.escaped.is_empty()
    }

    /// Compares the lengths first, so that comparing with a short text does not cost a pass over a long one.
    pub(crate) fn equals(&self, text: &str) -> bool {
        self.escaped.len() <= ESCAPE_BYTES_MAX * text.len() && self.text() == text
    }

    /// Whether the text is whole JSON. Most pieces end where no value can, which saves reading it all each time.
    pub(crate) fn is_json(&self) -> bool {
        !self.escaped.trim_end().ends_with([',', ':', '[', '{']) && Raw::parse(&self.text()).exists()
    }

    pub(crate) fn text(&self) -> String {
        Raw::parse(&self.to_json()).text()
    }

    /// The string as JSON, with the escapes that it came in.
    pub(crate) fn to_json(&self) -> String {
        format!("\"{}\"", self.escaped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_surrogate_pair_may_be_split_between_pieces() {
        let mut pieces = Pieces::default();
        pieces.push(Raw::parse(r#""\ud83d""#));
        pieces.push(Raw::parse(r#""\ude00""#));
        assert_eq!(pieces.text(), "😀");
    }

    #[test]
    fn a_piece_that_is_no_string_is_added_as_written() {
        let mut pieces = Pieces::default();
        pieces.push(Raw::parse(r#"{"a": "b"}"#));
        assert!(pieces.equals(r#"{"a": "b"}"#));
        assert!(pieces.is_json());
    }
}
