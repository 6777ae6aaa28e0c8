//! Text with `{name}` in it: filled in from values, or matched to find them.

use std::{collections::BTreeMap, fmt, time::Instant};

use indexmap::IndexMap;
use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::json::{Quoted, Raw};

pub(super) const PIECES_MAX: usize = 512;
/// With the size of a pattern, this bounds the time between two looks at the clock.
pub(super) const MATCHED_BYTES_MAX: usize = 32 << 10;
const PATTERN_BYTES_MAX: usize = 32 << 10;

/// From each name to its value, as JSON text.
pub(super) type Values = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Literal(String),
    Name(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Template(pub(super) Vec<Piece>);

/// What a value may look like. It must fit as a whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Pattern {
    written: String,
    whole: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let build = |text: &str| RegexBuilder::new(text).size_limit(PATTERN_BYTES_MAX).build();
        let whole = build(&written).and_then(|_| build(&format!("^(?:{written})$")));
        whole.map(|whole| Self { written, whole }).map_err(|fault| format!("{fault}; write a regular expression"))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}

/// A string's content, or any other value as written.
pub(super) fn shown(value: Raw<'_>) -> String {
    value.string().unwrap_or_else(|| value.to_string())
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut template, mut rest) = (Self::default(), text.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            template.push_literal(&rest[..at]);
            let (brace, after) = rest[at..].split_at(1);
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_');
            rest = match (after.strip_prefix(brace), after.split_once('}')) {
                (Some(after), _) => {
                    template.push_literal(brace);
                    after
                }
                (None, Some((name, after))) if brace == "{" && is_name(name) => {
                    template.0.push(Piece::Name(name.into()));
                    after
                }
                _ => return Err("a brace stands alone; write a value as {name}, and a brace as {{ or }}".into()),
            };
        }
        template.push_literal(rest);
        let too_many = || format!("a text can hold at most {} values; use fewer", PIECES_MAX / 2);
        (template.0.len() <= PIECES_MAX).then_some(template).ok_or_else(too_many)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Literal(text) => f.write_str(&text.replace('{', "{{").replace('}', "}}")),
            Piece::Name(name) => write!(f, "{{{name}}}"),
        })
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        template.to_string()
    }
}

impl Template {
    pub(super) fn push_literal(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Literal(last)) => last.push_str(text),
            _ => self.0.extend((!text.is_empty()).then(|| Piece::Literal(text.into()))),
        }
    }

    /// The word that it ends with, which may say what comes next.
    pub(super) fn last_word(&self) -> &str {
        let Some(Piece::Literal(text)) = self.0.last() else { return "" };
        text.rsplit(|it: char| !it.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Name(name) = piece { Some(name.as_str()) } else { None })
    }

    /// The text, or the name that has no value.
    pub(super) fn fill(&self, values: &Values) -> Result<String, String> {
        let text = |piece: &Piece| match piece {
            Piece::Literal(text) => Ok(text.clone()),
            Piece::Name(name) => values.get(name).map(|json| shown(Raw::parse(json))).ok_or_else(|| name.clone()),
        };
        self.0.iter().map(text).collect()
    }
}

/// Why a text gave no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Miss {
    Differs,
    /// It can be read in two ways, or time ran out before that was known.
    Doubtful,
}

pub(super) struct Matcher<'a> {
    pub(super) patterns: &'a IndexMap<String, Pattern>,
    pub(super) deadline: Instant,
}

impl Matcher<'_> {
    /// `known`, with the values of the one way in which `text` fits any of `templates`.
    pub(super) fn read(&self, templates: &[Template], text: &str, known: &Values) -> Result<Values, Miss> {
        let mut found = None;
        for template in templates.iter().filter(|_| text.len() <= MATCHED_BYTES_MAX) {
            self.search(&template.0, text.trim(), &mut known.clone(), &mut found)?;
        }
        found.ok_or(Miss::Differs)
    }

    fn search(
        &self,
        pieces: &[Piece],
        text: &str,
        values: &mut Values,
        found: &mut Option<Values>,
    ) -> Result<(), Miss> {
        let Some((piece, later)) = pieces.split_first() else {
            let is_second = text.is_empty() && found.get_or_insert_with(|| values.clone()) != values;
            return if is_second { Err(Miss::Doubtful) } else { Ok(()) };
        };
        let literal = match piece {
            Piece::Literal(literal) => literal.clone(),
            Piece::Name(name) if let Some(json) = values.get(name) => shown(Raw::parse(json)),
            Piece::Name(name) => {
                for end in (1..=text.len()).filter(|end| text.is_char_boundary(*end)) {
                    let (value, rest) = text.split_at(end);
                    if Instant::now() > self.deadline {
                        return Err(Miss::Doubtful);
                    }
                    if may_start(later, rest) && self.fits(name, value) {
                        values.insert(name.clone(), Quoted(value).to_string());
                        self.search(later, rest, values, found)?;
                        values.remove(name);
                    }
                }
                return Ok(());
            }
        };
        text.strip_prefix(&literal).map_or(Ok(()), |rest| self.search(later, rest, values, found))
    }

    fn fits(&self, name: &str, value: &str) -> bool {
        self.patterns.get(name).map_or_else(|| !value.contains(char::is_whitespace), |it| it.whole.is_match(value))
    }
}

fn may_start(pieces: &[Piece], text: &str) -> bool {
    match pieces.first() {
        Some(Piece::Literal(literal)) => text.starts_with(literal),
        next => next.is_some() != text.is_empty(),
    }
}
