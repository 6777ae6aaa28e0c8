//! Writes a regular expression from examples of a value.

use std::collections::BTreeSet;

use super::words::{has_digit, is_number, is_word_character};

/// The accented Latin letters, which `\w` leaves out. They are escaped because an editor may decompose an accented
/// letter, which would break the range.
const LATIN_LETTERS: &str = r"\xC0-\u024F";
const LAST_LATIN_LETTER: char = '\u{24f}';
/// Everything after [`LAST_LATIN_LETTER`].
const OTHER_SCRIPTS: &str = r"\x{250}-\x{10FFFF}";
/// The capitals of ASCII and Latin-1.
const CAPITAL: &str = r"[A-Z\xC0-\xDE]";
const LAST_CAPITAL: char = '\u{de}';
/// If every example has one of these marks inside it, as an email address or a path does, the pattern requires it.
const INNER_MARKS: &str = "@./-";
/// Up to this many spaces, a value may have no more words than the longest example. Beyond it, any number will do,
/// since each counted repetition adds to the size of the compiled pattern.
const COUNTED_SPACES_MAX: usize = 8;

/// A pattern for values in a prompt. It is narrow, so that a prompt that asks for something else does not match.
pub(super) fn for_prompt(examples: &[String]) -> String {
    if examples.iter().all(|example| is_number(example)) {
        let any_contains = |mark: char| examples.iter().any(|example| example.contains(mark));
        let sign = if any_contains('-') { "-?" } else { "" };
        let fraction = if any_contains('.') { r"(\.\d+)?" } else { "" };
        return format!(r"{sign}\d+{fraction}");
    }
    let word = word_pattern(examples);
    let spaces = examples.iter().map(|example| example.matches(' ').count()).max().unwrap_or(0);
    match spaces {
        0 => word,
        1..=COUNTED_SPACES_MAX => format!("{word}( {word}){{0,{spaces}}}"),
        _ => format!("{word}( {word})*"),
    }
}

/// A pattern for one word, which requires the first trait that all words of the examples share.
fn word_pattern(examples: &[String]) -> String {
    let class = character_class(examples);
    let words: Vec<&str> = examples.iter().flat_map(|example| example.split(' ')).collect();
    let is_capital = |c: char| c.is_uppercase() && c <= LAST_CAPITAL;
    if let Some(mark) = INNER_MARKS.chars().find(|mark| words.iter().all(|word| has_inner_mark(word, *mark))) {
        format!(r"[\w{LATIN_LETTERS}]{class}*{}{class}+", escape(mark))
    } else if words.iter().all(|word| has_digit(word)) {
        format!(r"{class}*\d{class}*")
    } else if words.iter().all(|word| word.starts_with(is_capital)) {
        format!("{CAPITAL}{class}*")
    } else if words.iter().all(|word| !word.is_empty()) {
        format!("{class}+")
    } else {
        format!("{class}*")
    }
}

fn has_inner_mark(word: &str, mark: char) -> bool {
    let is_latin = |c: char| is_word_character(c) && c <= LAST_LATIN_LETTER;
    word.starts_with(is_latin) && word.trim_end_matches(mark).contains(mark)
}

/// A class of the Latin letters, the digits, and whatever else the examples contain apart from spaces.
fn character_class(examples: &[String]) -> String {
    let mut extras = BTreeSet::new();
    for c in examples.iter().flat_map(|example| example.chars()) {
        let is_covered = c.is_ascii_digit() || c.is_alphabetic() || c == '_';
        if c > LAST_LATIN_LETTER {
            extras.insert(OTHER_SCRIPTS.to_owned());
        } else if c != ' ' && !is_covered {
            extras.insert(escape(c));
        }
    }
    format!(r"[\w{LATIN_LETTERS}{}]", String::from_iter(extras))
}

fn escape(c: char) -> String {
    regex_lite::escape(&c.to_string())
}

/// A pattern for values in a tool's result.
pub(super) fn for_result(examples: &[String]) -> &'static str {
    if examples.iter().any(|example| example.contains('\n')) {
        "(?s).+"
    } else if examples.iter().any(|example| example.contains(char::is_whitespace)) {
        ".+"
    } else if examples.iter().all(|example| is_number(example)) {
        r"-?\d+(\.\d+)?"
    } else if examples.iter().all(|example| has_digit(example)) {
        r"\S*\d\S*"
    } else {
        r"\S+"
    }
}

/// A pattern that matches the examples and nothing else.
pub(super) fn one_of(examples: &[String]) -> String {
    let alternatives: BTreeSet<String> = examples.iter().map(|example| regex_lite::escape(example)).collect();
    Vec::from_iter(alternatives).join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| String::from(*text)).collect()
    }

    fn prompt_accepts(examples: &[&str], value: &str) -> bool {
        let pattern = for_prompt(&strings(examples));
        regex_lite::Regex::new(&format!("^(?:{pattern})$")).unwrap().is_match(value)
    }

    #[test]
    fn a_number_in_a_prompt_has_a_sign_or_a_fraction_only_if_an_example_does() {
        assert_eq!(for_prompt(&strings(&["12", "7"])), r"\d+");
        assert_eq!(for_prompt(&strings(&["-12", "7.5"])), r"-?\d+(\.\d+)?");
    }

    #[test]
    fn a_word_in_a_prompt_keeps_the_trait_that_the_examples_share() {
        let cases = [
            (["Alice", "Bob"], "Émile", "everyone"),
            (["al@a.example", "bo@b.example"], "cy@c.example", "c.example"),
            (["R12", "7b"], "x9y", "all"),
            (["New York", "Rome"], "San Jose", "Rome And Paris"),
            (["red", "blue"], "grün", "红"),
            (["red", "蓝"], "红", "a,b"),
        ];
        for (examples, accepted, refused) in cases {
            assert!(prompt_accepts(&examples, accepted), "{accepted}");
            assert!(!prompt_accepts(&examples, refused), "{refused}");
        }
    }

    #[test]
    fn words_are_counted_up_to_a_limit() {
        let phrase = |spaces: usize| [format!("{}a", "a ".repeat(spaces))];
        assert!(for_prompt(&phrase(COUNTED_SPACES_MAX)).ends_with("){0,8}"));
        assert!(for_prompt(&phrase(COUNTED_SPACES_MAX + 1)).ends_with(")*"));
    }

    #[test]
    fn a_value_in_a_result_is_as_wide_as_its_widest_example() {
        assert_eq!(for_result(&strings(&["1", "2"])), r"-?\d+(\.\d+)?");
        assert_eq!(for_result(&strings(&["1", "R2"])), r"\S*\d\S*");
        assert_eq!(for_result(&strings(&["1", "a b"])), ".+");
        assert_eq!(for_result(&strings(&["1", "a\nb"])), "(?s).+");
    }

    #[test]
    fn alternatives_are_escaped_sorted_and_listed_once() {
        assert_eq!(one_of(&strings(&["b", "a.c", "b"])), r"a\.c|b");
    }
}
