//! Lays the texts of several runs side by side, to see which parts stay and which are values.

use std::collections::BTreeSet;

/// Scripts from here on are written with no spaces, so a value may start at any character.
const UNSPACED: char = '\u{2e80}';
const JOINERS: &str = "-.@/:";
/// Escaped, since an editor may decompose an accented letter, and so break the range.
const LATIN_LETTERS: &str = r"\xC0-\u024F";

pub(super) const PHRASE_BYTES_MAX: usize = 200;

/// What may differ between the texts at one place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gaps {
    Words,
    Phrases,
}

pub(super) enum Part<'a> {
    /// The same in every text.
    Same(&'a str),
    /// The candidate with this index.
    Candidate(usize),
    /// A word or a phrase in each text.
    Other(Vec<String>),
}

fn is_letter(character: char) -> bool {
    character == '_' || (character.is_alphanumeric() && character < UNSPACED)
}

pub(super) fn has_digit(text: &str) -> bool {
    text.contains(|it: char| it.is_ascii_digit())
}

/// Whether a value can start or end at `at`. It cannot inside a word, or inside a number such as 1,250.50.
fn is_edge(text: &str, at: usize) -> bool {
    let (before, after) = text.split_at(at);
    let is_digit = |it: char| it.is_ascii_digit();
    let splits_number = (before.ends_with(is_digit)
        && after.strip_prefix(['.', ',']).is_some_and(|it| it.starts_with(is_digit)))
        || (after.starts_with(is_digit) && before.strip_suffix(['.', ',']).is_some_and(|it| it.ends_with(is_digit)));
    !(splits_number || (before.ends_with(is_letter) && after.starts_with(is_letter)))
}

fn find(text: &str, value: &str) -> Option<usize> {
    let mut starts = text.match_indices(value).map(|(at, _)| at).filter(|_| !value.is_empty());
    starts.find(|at| is_edge(text, *at) && is_edge(text, at + value.len()))
}

pub(super) fn mentions(text: &str, value: &str) -> bool {
    find(text, value).is_some()
}

pub(super) fn are_same_number(left: &str, right: &str) -> bool {
    let value = |text: &str| reseal_kernel::json::Json::parse(text, 1).ok().map(|number| format!("{number:#}"));
    is_number(left) && is_number(right) && value(left).is_some() && value(left) == value(right)
}

pub(super) fn repeats(text: &str, value: &str) -> bool {
    mentions(text, value) || are_same_number(text, value)
}

pub(super) fn is_name_or_number(text: &str) -> bool {
    has_digit(text) || (text.starts_with(char::is_uppercase) && text.contains(char::is_lowercase))
}

/// The length of each text's phrase before the next word or mark that all have.
fn phrases(rests: &[&str]) -> Option<Vec<usize>> {
    let mut at = 0;
    while at < rests[0].len().min(PHRASE_BYTES_MAX) {
        let anchor = token(&rests[0][at..]);
        let before = |rest: &&str| Some(rest[..find(rest, anchor)?].trim_end().len()).filter(|bytes| *bytes > 0);
        if let Some(lengths) = rests.iter().map(before).collect::<Option<Vec<_>>>().filter(|_| anchor != " ") {
            return Some(lengths);
        }
        at += anchor.len();
    }
    rests.iter().map(|rest| Some(rest.len()).filter(|bytes| *bytes > 0)).collect()
}

/// The first word of a text, or else its first character.
fn token(text: &str) -> &str {
    &text[..(1..text.len()).find(|at| text.is_char_boundary(*at) && is_edge(text, *at)).unwrap_or(text.len())]
}

/// The first word with those that are joined to it, as in an address or an id.
fn compound(text: &str) -> &str {
    let mut end = token(text).len();
    while let Some(rest) = text[end..].strip_prefix(|it| JOINERS.contains(it)).filter(|it| it.starts_with(is_letter)) {
        end += 1 + token(rest).len();
    }
    &text[..end]
}

/// Walks all texts at once. A candidate has a value for each, and counts only where all of them have theirs.
///
/// `is_other` can pick out a word that is the same in all. Texts that differ by more than `gaps` give `None`.
pub(super) fn align<'a>(
    texts: &[&'a str],
    candidates: &[&[String]],
    gaps: Gaps,
    is_other: impl Fn(&str) -> bool,
) -> Option<Vec<Part<'a>>> {
    let (mut rests, mut parts) = (texts.to_vec(), Vec::new());
    while rests.iter().any(|rest| !rest.is_empty()) {
        let starts = |(rest, value): (&&str, &String)| {
            !value.is_empty() && rest.starts_with(value.as_str()) && is_edge(rest, value.len())
        };
        let fitting = candidates.iter().enumerate().filter(|(_, values)| rests.iter().zip(**values).all(starts));
        let longest = fitting.min_by_key(|(at, values)| (std::cmp::Reverse(values[0].len()), *at));
        let (first, are_words) = (token(rests[0]), rests.iter().all(|rest| rest.starts_with(is_letter)));
        let is_same = rests.iter().all(|rest| token(rest) == first);
        let taken: Vec<usize> = if let Some((at, values)) = longest {
            parts.push(Part::Candidate(at));
            values.iter().map(String::len).collect()
        } else if gaps == Gaps::Phrases && !is_same {
            let lengths = phrases(&rests)?;
            parts.push(Part::Other(rests.iter().zip(&lengths).map(|(rest, bytes)| rest[..*bytes].into()).collect()));
            lengths
        } else if are_words && (!is_same || is_other(compound(rests[0]))) {
            parts.push(Part::Other(rests.iter().map(|rest| compound(rest).into()).collect()));
            rests.iter().map(|rest| compound(rest).len()).collect()
        } else if is_same {
            parts.push(Part::Same(first));
            vec![first.len(); rests.len()]
        } else {
            return None;
        };
        rests.iter_mut().zip(taken).for_each(|(rest, bytes)| *rest = &rest[bytes..]);
    }
    Some(parts)
}

fn is_number(text: &str) -> bool {
    let parts = text.strip_prefix('-').unwrap_or(text).splitn(2, '.');
    parts.into_iter().all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A pattern for values like those that a person wrote, and little else.
pub(super) fn prompt_pattern(values: &[String]) -> String {
    let any = |mark: char| values.iter().any(|value| value.contains(mark));
    if values.iter().all(|value| is_number(value)) {
        return format!(r"{}\d+{}", if any('-') { "-?" } else { "" }, if any('.') { r"(\.\d+)?" } else { "" });
    }
    let others = values.iter().flat_map(|value| value.chars()).filter(|it| *it != ' ' && !it.is_ascii_alphanumeric());
    let class = |other: char| match other {
        '\u{250}'.. => r"\x{250}-\x{10FFFF}".into(),
        _ if other.is_alphabetic() || other == '_' => String::new(),
        _ => regex_lite::escape(&other.to_string()),
    };
    let letter =
        format!(r"[\w{LATIN_LETTERS}{}]", others.map(class).collect::<BTreeSet<_>>().into_iter().collect::<String>());
    let words = || values.iter().flat_map(|value| value.split(' '));
    let has_inside = |mark: &char| {
        words().all(|word| {
            word.starts_with(|it| is_letter(it) && it <= 'ɏ') && word.trim_end_matches(*mark).contains(*mark)
        })
    };
    let word = match () {
        () if let Some(mark) = "@./-".chars().find(has_inside) => {
            format!(r"[\w{LATIN_LETTERS}]{letter}*{}{letter}+", regex_lite::escape(&mark.to_string()))
        }
        () if words().all(has_digit) => format!(r"{letter}*\d{letter}*"),
        () if words().all(|word| word.starts_with(|it: char| it.is_uppercase() && it <= 'Þ')) => {
            format!(r"[A-Z\xC0-\xDE]{letter}*")
        }
        () if words().all(|word| !word.is_empty()) => format!("{letter}+"),
        () => format!("{letter}*"),
    };
    match values.iter().map(|value| value.matches(' ').count()).max() {
        Some(spaces @ 1..=8) => format!("{word}( {word}){{0,{spaces}}}"),
        Some(9..) => format!("{word}( {word})*"),
        _ => word,
    }
}

/// A pattern for values like those that a tool gave.
pub(super) fn result_pattern(values: &[String]) -> &'static str {
    match () {
        () if values.iter().any(|value| value.contains('\n')) => "(?s).+",
        () if values.iter().any(|value| value.contains(char::is_whitespace)) => ".+",
        () if values.iter().all(|value| is_number(value)) => r"-?\d+(\.\d+)?",
        () if values.iter().all(|value| has_digit(value)) => r"\S*\d\S*",
        () => r"\S+",
    }
}

pub(super) fn one_of(values: &[String]) -> String {
    Vec::from_iter(values.iter().map(|value| regex_lite::escape(value)).collect::<BTreeSet<_>>()).join("|")
}
