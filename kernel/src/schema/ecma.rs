//! Rewrites an ECMA-262 pattern in the syntax of `regex-syntax`, where the two differ in meaning.

use alloc::{format, string::String};
use core::str::Chars;

/// What `\s` matches in ECMA-262, as the inside of a class.
const SPACE: &str = r"\t-\r \xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
/// Every character, as the inside of a class.
const ANYTHING: &str = r"\x00-\x{10FFFF}";
/// What `.` matches in ECMA-262.
const NOT_LINE_TERMINATOR: &str = r"[^\n\r\x{2028}\x{2029}]";
/// What `\b` means inside a class.
const BACKSPACE: u32 = 0x08;
/// ECMA-262 defines `\cX` as the code of the letter X modulo this.
const CONTROL_CODES: u32 = 32;

/// Returns `None` if the pattern has a backreference, or an escape whose meaning is unclear.
pub(super) fn translate(pattern: &str) -> Option<String> {
    let mut out = String::new();
    let mut chars = pattern.chars();
    let mut in_class = false;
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
            // `--` would be a set difference, and a hyphen after an expanded `\d` does not make a range.
            '-' if in_class && (rest.starts_with('-') || out.ends_with(['-', ']'])) => out += &literal('-'.into()),
            _ if in_class => out.push(character),
            // In ECMA-262, `[^]` matches any character and `[]` matches none.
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
            '.' => out += NOT_LINE_TERMINATOR,
            // A brace that starts no repetition count is a literal in ECMA-262.
            '{' if !starts_with_count(rest) => out += r"\{",
            _ => out.push(character),
        }
    }
    Some(out)
}

/// Whether `rest`, which follows an opening brace, starts like `2}`, `2,}` or `2,5}`.
fn starts_with_count(rest: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let after_min = rest.trim_start_matches(is_digit);
    let after_comma = after_min.strip_prefix(',').unwrap_or(after_min);
    let after_max = after_comma.trim_start_matches(is_digit);
    rest.starts_with(is_digit) && after_max.starts_with('}')
}

/// An escape that matches exactly this code point, inside or outside a class.
fn literal(code: u32) -> String {
    format!(r"\x{{{code:X}}}")
}

/// Consumes and translates the escape that follows a backslash.
fn escape(chars: &mut Chars<'_>, in_class: bool) -> Option<String> {
    let letter = chars.next()?;
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    Some(match letter {
        // `\d`, `\w` and `\b` know only ASCII in ECMA-262, and all of Unicode in `regex-syntax`.
        'd' | 'D' => format!("[{negation}0-9]"),
        'w' | 'W' => format!("[{negation}0-9A-Za-z_]"),
        's' | 'S' => format!("[{negation}{SPACE}]"),
        'b' if in_class => literal(BACKSPACE),
        'b' | 'B' if !in_class => format!(r"(?-u:\{letter})"),
        'c' => {
            let control = chars.next().filter(char::is_ascii_alphabetic)?;
            literal(u32::from(control) % CONTROL_CODES)
        }
        '0' if !chars.as_str().starts_with(|next: char| next.is_ascii_digit()) => literal(0),
        // Copy the braces here, or `translate` would take them for literals.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewrites_what_differs() {
        let cases = [
            (r"^a+(b|c)$", r"^a+(b|c)$"),
            (r"\d\D", "[0-9][^0-9]"),
            (r"\b[\b]", r"(?-u:\b)[\x{8}]"),
            (r"\cJ\0\.", r"\x{A}\x{0}\x{2E}"),
            (r"[a&&[]", r"[a\x{26}\x{26}\x{5B}]"),
            (r"[\d-x]", r"[[0-9]\x{2D}x]"),
            (r"a{2}b{2,}c{2,5}", r"a{2}b{2,}c{2,5}"),
            (r"a{,5}{x}", r"a\{,5}\{x}"),
            (r"\p{Lu}", r"\p{Lu}"),
        ];
        for (pattern, expected) in cases {
            assert_eq!(translate(pattern).as_deref(), Some(expected), "{pattern}");
        }
    }

    #[test]
    fn refuses_backreferences_and_unclear_escapes() {
        for pattern in [r"(a)\1", r"\k<a>", r"\01", r"\A", r"[\B]", r"\c1", r"\p{L", "\\"] {
            assert_eq!(translate(pattern), None, "{pattern}");
        }
    }
}
