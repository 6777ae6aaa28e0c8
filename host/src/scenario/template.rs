//! Text with `{name}` placeholders in it. A doubled brace stands for a literal one.

use std::fmt;

use reseal_wire::json::Raw;
use serde::{Deserialize, Serialize};

use super::values::{Values, as_text};

/// The matcher recurses once for each piece, so this bounds its stack.
const PIECES_MAX: usize = 512;
/// Each placeholder usually comes with one literal.
pub(super) const PLACEHOLDERS_MAX: usize = PIECES_MAX / 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Literal(String),
    /// A placeholder for the value of this name.
    Name(String),
}

/// A sequence of pieces, in which no literal is empty or follows another literal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Template(Vec<Piece>);

impl Template {
    /// A template that is one placeholder.
    pub(super) fn placeholder(name: String) -> Self {
        Self(vec![Piece::Name(name)])
    }

    pub(super) fn pieces(&self) -> &[Piece] {
        &self.0
    }

    pub(super) fn push_literal(&mut self, text: &str) {
        if let Some(Piece::Literal(last)) = self.0.last_mut() {
            last.push_str(text);
        } else if !text.is_empty() {
            self.0.push(Piece::Literal(text.into()));
        }
    }

    pub(super) fn push_placeholder(&mut self, name: String) {
        self.0.push(Piece::Name(name));
    }

    /// The last word of its final literal, which often labels the value that follows.
    pub(super) fn last_word(&self) -> &str {
        let Some(Piece::Literal(text)) = self.0.last() else { return "" };
        text.rsplit(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default()
    }

    /// The name in each placeholder.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Name(name) => Some(name.as_str()),
            Piece::Literal(_) => None,
        })
    }

    /// Replaces each placeholder with its value. The error says which name has none.
    pub(super) fn fill(&self, values: &Values) -> Result<String, String> {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Literal(literal) => text.push_str(literal),
                Piece::Name(name) => {
                    let json = values.get(name).ok_or_else(|| format!("{name} has no value"))?;
                    text.push_str(&as_text(Raw::parse(json)));
                }
            }
        }
        Ok(text)
    }
}

/// Whether a placeholder's name may contain this character.
pub(super) fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut template = Self::default();
        let mut rest = text.as_str();
        while let Some(offset) = rest.find(['{', '}']) {
            template.push_literal(&rest[..offset]);
            let (brace, after_brace) = rest[offset..].split_at(1);
            if let Some(after_pair) = after_brace.strip_prefix(brace) {
                template.push_literal(brace);
                rest = after_pair;
            } else if brace == "{"
                && let Some((name, after_name)) = after_brace.split_once('}')
                && !name.is_empty()
                && name.chars().all(is_name_character)
            {
                template.push_placeholder(name.into());
                rest = after_name;
            } else {
                return Err("a brace stands alone; write a value as {name}, and a brace as {{ or }}".into());
            }
        }
        template.push_literal(rest);
        if template.0.len() > PIECES_MAX {
            return Err(format!("a text can hold at most {PLACEHOLDERS_MAX} values; use fewer"));
        }
        Ok(template)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for piece in &self.0 {
            match piece {
                Piece::Literal(text) => f.write_str(&text.replace('{', "{{").replace('}', "}}"))?,
                Piece::Name(name) => write!(f, "{{{name}}}")?,
            }
        }
        Ok(())
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        template.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Template, String> {
        Template::try_from(text.to_owned())
    }

    #[test]
    fn a_doubled_brace_is_a_literal_and_prints_as_it_was_written() {
        let template = parse("a {{{größe_2}}}").unwrap();
        let expected = [Piece::Literal("a {".into()), Piece::Name("größe_2".into()), Piece::Literal("}".into())];
        assert_eq!(template.pieces(), expected);
        assert_eq!(template.to_string(), "a {{{größe_2}}}");
        assert!(parse("").unwrap().pieces().is_empty());
    }

    #[test]
    fn any_other_brace_must_enclose_a_name() {
        for text in ["{", "}", "{}", "{a", "}a}", "{a b}", "{a-b}", "{a}}", "{{a}"] {
            assert!(parse(text).unwrap_err().starts_with("a brace stands alone"), "{text}");
        }
    }

    #[test]
    fn the_number_of_pieces_is_limited() {
        let longest = "{a} ".repeat(PLACEHOLDERS_MAX);
        assert!(parse(&longest).is_ok());
        assert_eq!(parse(&format!("{longest}{{a}}")).unwrap_err(), "a text can hold at most 256 values; use fewer");
    }

    #[test]
    fn a_string_is_filled_in_without_quotes_and_a_number_with_its_digits() {
        let values = Values::from([("who".into(), r#""Bo\nb""#.into()), ("price".into(), "1.50".into())]);
        assert_eq!(parse("{who}: {price}").unwrap().fill(&values).unwrap(), "Bo\nb: 1.50");
        assert_eq!(parse("{who} {when}").unwrap().fill(&values).unwrap_err(), "when has no value");
    }

    #[test]
    fn the_last_word_skips_punctuation_but_not_a_placeholder() {
        assert_eq!(parse("Your receipt: #").unwrap().last_word(), "receipt");
        assert_eq!(parse("receipt {id}").unwrap().last_word(), "");
    }
}
