//! Reads a `.env` file as editors do. Its values are taken literally, so a password may have a `$` in it.

use std::{collections::BTreeMap, path::Path};

use super::super::{FILE_BYTES_MAX, invalid};
use crate::{Result, text_file};

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    // The error does not quote the line, which may hold a secret.
    parse(&text_file::read(path, FILE_BYTES_MAX)?).map_err(|line| {
        invalid(format!("line {line} of {} cannot be read", path.display()))
            .with_hint("write NAME=VALUE, close any quote, and put nothing but a comment after it")
    })
}

/// The error is the number of a line.
fn parse(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let mut variables = BTreeMap::new();
    let mut lines = (1_usize..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, written) = line.strip_prefix("export ").unwrap_or(line).split_once('=').ok_or(number)?;
        let value = match written.trim_start().split_at_checked(1) {
            Some((quote @ ("\"" | "'"), rest)) => {
                quoted_value(quote, rest, lines.by_ref().map(|(_, line)| line)).ok_or(number)?
            }
            _ => without_comment(written).trim().into(),
        };
        variables.insert(name.trim().into(), value);
    }
    Ok(variables)
}

/// A comment starts at a `#` that follows white space.
fn without_comment(text: &str) -> &str {
    let mut hashes = text.match_indices('#').map(|(offset, _)| &text[..offset]);
    hashes.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(text)
}

/// Reads up to the closing quote, which may be on a later line. Only double quotes have escapes.
fn quoted_value<'a>(quote: &str, first_line: &'a str, later_lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut value = String::new();
    for line in [first_line].into_iter().chain(later_lines) {
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            let is_escape = character == '\\' && quote == "\"" && characters.as_str().starts_with(['n', '"', '\\']);
            match character {
                _ if quote.starts_with(character) => {
                    let rest = characters.as_str().trim();
                    return (rest.is_empty() || rest.starts_with('#')).then_some(value);
                }
                _ if is_escape => {
                    value.extend(characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }))
                }
                _ => value.push(character),
            }
        }
        value.push('\n');
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_be_bare_quoted_or_on_several_lines() {
        let text =
            "# Shop\r\nexport A = two words # note\r\nB=pa$$#word\nC=\"x\\n\\\"y\" # note\nD='1\\n\n2'\nE=\nF=é\n";
        let values: Vec<String> = parse(text).unwrap().into_values().collect();
        assert_eq!(values, ["two words", "pa$$#word", "x\n\"y", "1\\n\n2", "", "é"]);
    }

    #[test]
    fn a_backslash_can_be_escaped_and_a_comment_can_follow_a_tab() {
        let values: Vec<String> = parse("A=\"C:\\\\new\\\\\"\nB=abc\t# note").unwrap().into_values().collect();
        assert_eq!(values, ["C:\\new\\", "abc"]);
    }

    #[test]
    fn a_line_that_cannot_be_read_is_named() {
        assert_eq!(parse("A=1\nsecret"), Err(2));
        assert_eq!(parse(r#"A="{"a":1}""#), Err(1));
        assert_eq!(parse("A='it''s'"), Err(1));
        assert_eq!(parse("A=\"open\nB=2"), Err(1));
    }
}
