//! Aligns the texts of several runs, to find which parts are fixed and which are values.
//!
//! For example, "Pay Alice 12." and "Pay Bob 15." align as "Pay ", a word, " ", a word and ".". The caller can offer
//! candidates, such as the amounts 12 and 15 in a later call's arguments, and learns where the texts hold them.

use std::cmp::Reverse;

use reseal_kernel::json::Json;

/// The first CJK block. These scripts are written without spaces, so a value may start at any character.
const FIRST_UNSPACED_CHARACTER: char = '\u{2e80}';
/// The marks that join words into one value, as in an email address, a path or a date.
const JOINERS: &str = "-.@/:";
/// A longer difference between the texts is taken to be free prose, and not a value.
pub(super) const PHRASE_BYTES_MAX: usize = 200;

/// What may differ between the texts at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gaps {
    Words,
    Phrases,
}

#[derive(Debug, PartialEq)]
pub(super) enum Part<'a> {
    /// A token that is the same in every text.
    Same(&'a str),
    /// The candidate with this index.
    Candidate(usize),
    /// A word or a phrase from each text, which no candidate explains.
    Other(Vec<String>),
}

pub(super) fn is_word_character(c: char) -> bool {
    c == '_' || (c.is_alphanumeric() && c < FIRST_UNSPACED_CHARACTER)
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

pub(super) fn has_digit(text: &str) -> bool {
    text.contains(is_digit)
}

/// Whether `text` is a plain decimal, such as `-12.50`.
pub(super) fn is_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    unsigned.splitn(2, '.').all(|digits| !digits.is_empty() && digits.chars().all(is_digit))
}

/// Whether both texts are plain decimals of equal value, such as `1.50` and `1.5`.
pub(super) fn are_same_number(left: &str, right: &str) -> bool {
    // The alternate format prints equal numbers alike.
    let normalised = |text: &str| Json::parse(text, 1).ok().map(|number| format!("{number:#}"));
    is_number(left) && is_number(right) && normalised(left).is_some() && normalised(left) == normalised(right)
}

pub(super) fn is_name_or_number(text: &str) -> bool {
    has_digit(text) || (text.starts_with(char::is_uppercase) && text.contains(char::is_lowercase))
}

/// Whether a value can start or end at `offset`. It cannot inside a word, or inside a number such as 1,250.50.
fn is_boundary(text: &str, offset: usize) -> bool {
    const SEPARATORS: [char; 2] = ['.', ','];
    let (before, after) = text.split_at(offset);
    let is_in_word = before.ends_with(is_word_character) && after.starts_with(is_word_character);
    let is_before_separator =
        before.ends_with(is_digit) && after.strip_prefix(SEPARATORS).is_some_and(|rest| rest.starts_with(is_digit));
    let is_after_separator =
        after.starts_with(is_digit) && before.strip_suffix(SEPARATORS).is_some_and(|rest| rest.ends_with(is_digit));
    !(is_in_word || is_before_separator || is_after_separator)
}

/// The offset of the first occurrence of `value` that starts and ends at a boundary.
fn find_whole(text: &str, value: &str) -> Option<usize> {
    if value.is_empty() {
        return None;
    }
    let mut starts = text.match_indices(value).map(|(start, _)| start);
    starts.find(|start| is_boundary(text, *start) && is_boundary(text, start + value.len()))
}

fn starts_with_whole(text: &str, value: &str) -> bool {
    !value.is_empty() && text.starts_with(value) && is_boundary(text, value.len())
}

/// Whether `text` contains `value`, other than as part of a longer word or number.
pub(super) fn mentions(text: &str, value: &str) -> bool {
    find_whole(text, value).is_some()
}

/// Whether `text` mentions `value`, or is the same number in another notation.
pub(super) fn repeats(text: &str, value: &str) -> bool {
    mentions(text, value) || are_same_number(text, value)
}

/// The first word of a text, or else its first character.
fn first_token(text: &str) -> &str {
    let end = (1..text.len()).find(|offset| text.is_char_boundary(*offset) && is_boundary(text, *offset));
    &text[..end.unwrap_or(text.len())]
}

/// The first word together with the words that are joined to it, as in an address or an id.
fn first_compound(text: &str) -> &str {
    let mut end = first_token(text).len();
    while let Some(rest) = text[end..].strip_prefix(|c: char| JOINERS.contains(c))
        && rest.starts_with(is_word_character)
    {
        // Every joiner is one byte long.
        end += 1 + first_token(rest).len();
    }
    &text[..end]
}

/// The phrase that each text has before the first token that they all share. If they share none, each whole text is
/// its phrase. No phrase may be empty.
fn leading_phrases(texts: &[&str]) -> Option<Vec<String>> {
    let mut offset = 0;
    while offset < texts[0].len().min(PHRASE_BYTES_MAX) {
        let anchor = first_token(&texts[0][offset..]);
        // A space would end every phrase at its first word.
        if anchor != " "
            && let Some(phrases) = texts.iter().map(|text| phrase_before(text, anchor)).collect::<Option<Vec<_>>>()
        {
            return Some(phrases);
        }
        offset += anchor.len();
    }
    if texts.iter().any(|text| text.is_empty()) {
        return None;
    }
    Some(texts.iter().map(|text| String::from(*text)).collect())
}

fn phrase_before(text: &str, anchor: &str) -> Option<String> {
    let phrase = text[..find_whole(text, anchor)?].trim_end();
    (!phrase.is_empty()).then(|| phrase.to_owned())
}

/// The index of the longest candidate that starts every text. Of equally long ones, the first wins.
fn leading_candidate(texts: &[&str], candidates: &[&[String]]) -> Option<usize> {
    let starts_every_text =
        |index: &usize| texts.iter().zip(candidates[*index]).all(|(text, value)| starts_with_whole(text, value));
    (0..candidates.len()).filter(starts_every_text).min_by_key(|index| Reverse(candidates[*index][0].len()))
}

/// Divides all `texts` into the same sequence of parts, or returns `None` if they differ by more than `gaps`.
///
/// A candidate has one value for each text, and counts only where every text has its own. `is_value` can mark a word
/// as [`Part::Other`] although it is the same in every text, which is how values are found in a single run.
pub(super) fn align<'a>(
    texts: &[&'a str],
    candidates: &[&[String]],
    gaps: Gaps,
    is_value: impl Fn(&str) -> bool,
) -> Option<Vec<Part<'a>>> {
    let mut rests = texts.to_vec();
    let mut parts = Vec::new();
    while rests.iter().any(|rest| !rest.is_empty()) {
        let token = first_token(rests[0]);
        let is_same = rests.iter().all(|rest| first_token(rest) == token);
        let are_words = rests.iter().all(|rest| rest.starts_with(is_word_character));
        let part = if let Some(index) = leading_candidate(&rests, candidates) {
            Part::Candidate(index)
        } else if gaps == Gaps::Phrases && !is_same {
            Part::Other(leading_phrases(&rests)?)
        } else if are_words && (!is_same || is_value(first_compound(rests[0]))) {
            Part::Other(rests.iter().map(|rest| first_compound(rest).to_owned()).collect())
        } else if is_same {
            Part::Same(token)
        } else {
            return None;
        };
        for (run, rest) in rests.iter_mut().enumerate() {
            let consumed = match &part {
                Part::Same(token) => token.len(),
                Part::Candidate(index) => candidates[*index][run].len(),
                Part::Other(values) => values[run].len(),
            };
            *rest = &rest[consumed..];
        }
        parts.push(part);
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| String::from(*text)).collect()
    }

    #[test]
    fn a_value_is_not_found_inside_a_word_or_a_number() {
        assert!(mentions("order 12.", "12"));
        assert!(mentions("订单12号", "12"));
        assert!(!mentions("order 123", "12"));
        assert!(!mentions("order_12", "12"));
        assert!(!mentions("anything", ""));
        for part in ["1", "250", "50"] {
            assert!(!mentions("1,250.50", part), "{part}");
        }
    }

    #[test]
    fn only_plain_decimals_are_compared_by_value() {
        assert!(are_same_number("1.50", "1.5"));
        assert!(!are_same_number("1.5", "15"));
        for text in ["", "-", "1.", ".5", "1.2.3", "1e3", "+1"] {
            assert!(!is_number(text), "{text}");
        }
    }

    #[test]
    fn a_compound_ends_before_a_trailing_joiner() {
        assert_eq!(first_compound("al@mail.example. Thanks"), "al@mail.example");
        assert_eq!(first_compound("2026-01-02 at noon"), "2026-01-02");
        assert_eq!(first_token("1,250.50 cents"), "1,250.50");
        assert_eq!(first_token(""), "");
    }

    #[test]
    fn the_longest_candidate_wins_and_then_the_first() {
        let short = strings(&["Al", "Bo"]);
        let long = strings(&["Al Ek", "Bo Li"]);
        let parts = align(&["Al Ek: 12", "Bo Li: 7"], &[&short[..], &long[..], &long[..]], Gaps::Words, |_| false);
        let expected = [Part::Candidate(1), Part::Same(":"), Part::Same(" "), Part::Other(strings(&["12", "7"]))];
        assert_eq!(parts.unwrap(), expected);
    }

    #[test]
    fn gaps_of_different_lengths_align_only_as_phrases() {
        let texts = ["New York!", "Rome!"];
        assert_eq!(align(&texts, &[], Gaps::Words, |_| false), None);
        let expected = [Part::Other(strings(&["New York", "Rome"])), Part::Same("!")];
        assert_eq!(align(&texts, &[], Gaps::Phrases, |_| false).unwrap(), expected);
        assert_eq!(align(&["Done", "Done twice"], &[], Gaps::Phrases, |_| false), None);
    }

    #[test]
    fn the_caller_picks_the_values_in_a_single_text() {
        let expected = [Part::Same("id"), Part::Same(" "), Part::Other(strings(&["R-37"]))];
        assert_eq!(align(&["id R-37"], &[], Gaps::Words, has_digit).unwrap(), expected);
    }
}
