//! Rewrites an ECMA-262 pattern in the syntax of `regex-syntax`, where the two differ in meaning.

use alloc::{format, string::String};
use core::str::Chars;

const SPACE: &str = r"\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
const ANYTHING: &str = r"\x00-\x{10FFFF}";

/// Gives `None` for back-references and for escapes whose meaning is unclear.
pub(super) fn translate(pattern: &str) -> Option<String> {
    let (mut out, mut chars, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(character) = chars.next() {
        let rest = chars.as_str();
        match character {
            '\\' => out += &escape(&mut chars, in_class)?,
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            // `regex-syntax` has nested classes and set operations, and ECMA-262 has neither.
            '[' | '&' | '~' if in_class => out += &literal(character.into()),
            '-' if in_class && (rest.starts_with('-') || out.ends_with(['-', ']'])) => out += &literal('-'.into()),
            _ if in_class => out.push(character),
            '[' if let Some(after) = rest.strip_prefix("^]") => {
                out += &format!("[{ANYTHING}]");
                chars = after.chars();
            }
            '[' if let Some(after) = rest.strip_prefix(']') => {
                out += &format!("[^{ANYTHING}]");
                chars = after.chars();
            }
            '[' => {
                in_class = true;
                out.push('[');
            }
            '.' => out += r"[^\n\r\x{2028}\x{2029}]",
            '{' if !starts_with_count(rest) => out += r"\{",
            _ => out.push(character),
        }
    }
    Some(out)
}

/// Whether `rest`, which follows a brace, goes on as `2}`, `2,}` or `2,5}`.
fn starts_with_count(rest: &str) -> bool {
    let digit = |character: char| character.is_ascii_digit();
    let after = rest.trim_start_matches(digit);
    rest.starts_with(digit) && after.strip_prefix(',').unwrap_or(after).trim_start_matches(digit).starts_with('}')
}

fn literal(code: u32) -> String {
    format!(r"\x{{{code:X}}}")
}

fn escape(chars: &mut Chars<'_>, in_class: bool) -> Option<String> {
    let letter = chars.next()?;
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    Some(match letter {
        'd' | 'D' => format!("[{negation}0-9]"),
        'w' | 'W' => format!("[{negation}0-9A-Za-z_]"),
        's' | 'S' => format!("[{negation}{SPACE}]"),
        'b' if in_class => literal(8),
        'b' | 'B' if !in_class => format!(r"(?-u:\{letter})"),
        'c' => literal(u32::from(chars.next().filter(char::is_ascii_alphabetic)?) % 32),
        '0' if !chars.as_str().starts_with(|next: char| next.is_ascii_digit()) => literal(0),
        'p' | 'P' | 'u' if chars.as_str().starts_with('{') => {
            let (name, rest) = chars.as_str().split_once('}')?;
            *chars = rest.chars();
            format!(r"\{letter}{name}}}")
        }
        'f' | 'n' | 'r' | 't' | 'v' | 'x' | 'u' => format!(r"\{letter}"),
        _ if letter.is_ascii_alphanumeric() => return None,
        _ => literal(letter.into()),
    })
}
