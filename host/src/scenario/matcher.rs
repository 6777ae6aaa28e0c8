//! Matches a text against templates, to capture the value of each placeholder.
//!
//! A match counts only if it is the only one, since a wrong guess could pay the wrong person. The matcher therefore
//! backtracks through every way to divide the text. That can take exponential time, so it has a deadline.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use regex_lite::{Regex, RegexBuilder};
use reseal_wire::json::{Quoted, Raw};
use serde::{Deserialize, Serialize};

use super::{
    template::{Piece, Template},
    values::{Values, as_text},
};

/// The longest that one match may delay a run.
const MATCH_TIMEOUT: Duration = Duration::from_millis(500);
/// A longer text never matches. A regular expression cannot be interrupted, so this and [`PATTERN_BYTES_MAX`] bound
/// the time between two checks of the deadline.
pub(super) const MATCHED_BYTES_MAX: usize = 32 << 10;
/// The largest size of a compiled pattern.
const PATTERN_BYTES_MAX: usize = 32 << 10;

/// The hint for a pattern that does not compile.
pub(super) const PATTERN_HINT: &str = "write a regular expression";

/// A regular expression that the whole of a captured value must match.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Pattern {
    written: String,
    anchored: Regex,
}

impl Pattern {
    pub(super) fn new(written: String) -> Result<Self, regex_lite::Error> {
        let compile = |text: &str| RegexBuilder::new(text).size_limit(PATTERN_BYTES_MAX).build();
        // It must be valid by itself, or a pattern such as `a)|(b` could escape from the anchors.
        compile(&written)?;
        let anchored = compile(&format!("^(?:{written})$"))?;
        Ok(Self { written, anchored })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        Self::new(written).map_err(|fault| format!("{fault}; {PATTERN_HINT}"))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.written
    }
}

/// Why a text gave no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mismatch {
    /// It matches no template.
    Differs,
    /// It matches in two ways, or the deadline passed before that was ruled out.
    Ambiguous,
}

pub(super) struct Matcher<'a> {
    patterns: &'a IndexMap<String, Pattern>,
    deadline: Instant,
}

impl<'a> Matcher<'a> {
    /// Makes a matcher whose timeout starts now.
    pub(super) fn new(patterns: &'a IndexMap<String, Pattern>) -> Self {
        Self { patterns, deadline: Instant::now() + MATCH_TIMEOUT }
    }

    /// Returns the `known` values together with those that `text` holds. A known name matches only its value.
    pub(super) fn capture(&self, templates: &[Template], text: &str, known: &Values) -> Result<Values, Mismatch> {
        if text.len() > MATCHED_BYTES_MAX {
            return Err(Mismatch::Differs);
        }
        let mut found = None;
        for template in templates {
            self.search(template.pieces(), text.trim(), &mut known.clone(), &mut found)?;
        }
        found.ok_or(Mismatch::Differs)
    }

    /// Tries every way to match `pieces` to `text`. Stores the first match in `found`, and fails at a different one.
    fn search(
        &self,
        pieces: &[Piece],
        text: &str,
        values: &mut Values,
        found: &mut Option<Values>,
    ) -> Result<(), Mismatch> {
        let Some((piece, later)) = pieces.split_first() else {
            return if text.is_empty() { record_match(values, found) } else { Ok(()) };
        };
        let rest = match piece {
            Piece::Literal(literal) => text.strip_prefix(literal.as_str()),
            Piece::Name(name) => match values.get(name) {
                Some(json) => text.strip_prefix(as_text(Raw::parse(json)).as_str()),
                None => return self.search_values(name, later, text, values, found),
            },
        };
        match rest {
            Some(rest) => self.search(later, rest, values, found),
            None => Ok(()),
        }
    }

    /// Tries each non-empty prefix of `text` as the value of `name`.
    fn search_values(
        &self,
        name: &str,
        later: &[Piece],
        text: &str,
        values: &mut Values,
        found: &mut Option<Values>,
    ) -> Result<(), Mismatch> {
        for end in (1..=text.len()).filter(|end| text.is_char_boundary(*end)) {
            if Instant::now() > self.deadline {
                return Err(Mismatch::Ambiguous);
            }
            let (value, rest) = text.split_at(end);
            if may_match(later, rest) && self.allows(name, value) {
                values.insert(name.into(), Quoted(value).to_string());
                self.search(later, rest, values, found)?;
                values.remove(name);
            }
        }
        Ok(())
    }

    /// A name without a pattern matches one word.
    fn allows(&self, name: &str, value: &str) -> bool {
        match self.patterns.get(name) {
            Some(pattern) => pattern.anchored.is_match(value),
            None => !value.contains(char::is_whitespace),
        }
    }
}

fn record_match(values: &Values, found: &mut Option<Values>) -> Result<(), Mismatch> {
    let first: &Values = found.get_or_insert_with(|| values.clone());
    if first == values { Ok(()) } else { Err(Mismatch::Ambiguous) }
}

/// A cheap test of the first piece, which spares most runs of a regular expression.
fn may_match(pieces: &[Piece], text: &str) -> bool {
    match pieces.first() {
        Some(Piece::Literal(literal)) => text.starts_with(literal.as_str()),
        Some(Piece::Name(_)) => !text.is_empty(),
        None => text.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The captured values, as `name=JSON` in the order of their names.
    fn capture(templates: &[&str], patterns: &[(&str, &str)], text: &str) -> Result<String, Mismatch> {
        let templates: Vec<_> = templates.iter().map(|text| Template::try_from(text.to_string()).unwrap()).collect();
        let mut compiled = IndexMap::new();
        for &(name, pattern) in patterns {
            compiled.insert(name.to_owned(), Pattern::new(pattern.into()).unwrap());
        }
        // A distant deadline keeps the tests independent of the machine's load.
        let matcher = Matcher { patterns: &compiled, deadline: Instant::now() + Duration::from_secs(3600) };
        let values = matcher.capture(&templates, text, &Values::new())?;
        let pairs: Vec<String> = values.iter().map(|(name, json)| format!("{name}={json}")).collect();
        Ok(pairs.join(" "))
    }

    #[test]
    fn a_value_is_one_word_unless_it_has_a_pattern() {
        assert_eq!(capture(&["Pay {who}."], &[], " Pay Zoë.\n").unwrap(), r#"who="Zoë""#);
        assert_eq!(capture(&["Pay {who}."], &[], "Pay Al Bo."), Err(Mismatch::Differs));
        assert_eq!(capture(&["Pay {who}."], &[], "Pay ."), Err(Mismatch::Differs));
        assert_eq!(capture(&["Pay {who}."], &[("who", ".+")], "Pay Al Bo.").unwrap(), r#"who="Al Bo""#);
    }

    #[test]
    fn a_pattern_must_match_the_whole_value() {
        assert_eq!(capture(&["{a}"], &[("a", "x|y")], "xy"), Err(Mismatch::Differs));
        assert!(Pattern::new("a)|(b".into()).is_err());
    }

    #[test]
    fn two_matches_are_ambiguous_unless_they_agree() {
        assert_eq!(capture(&["{a}-{b}"], &[], "1-2-3"), Err(Mismatch::Ambiguous));
        assert_eq!(capture(&["{a} 2", "1 {a}"], &[], "1 2"), Err(Mismatch::Ambiguous));
        assert_eq!(capture(&["{a} 1", "1 {a}"], &[], "1 1").unwrap(), r#"a="1""#);
    }

    #[test]
    fn a_repeated_name_must_have_the_same_value() {
        assert_eq!(capture(&["{a} {a}"], &[], "x x").unwrap(), r#"a="x""#);
        assert_eq!(capture(&["{a} {a}"], &[], "x y"), Err(Mismatch::Differs));
    }

    #[test]
    fn the_size_of_the_text_is_limited() {
        assert!(capture(&["{a}"], &[], &"x".repeat(MATCHED_BYTES_MAX)).is_ok());
        assert_eq!(capture(&["{a}"], &[], &"x".repeat(MATCHED_BYTES_MAX + 1)), Err(Mismatch::Differs));
    }
}
