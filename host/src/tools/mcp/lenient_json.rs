//! Makes valid JSON of what servers really send.
//!
//! JavaScript writes half of a surrogate pair when it cuts an emoji. Python writes `NaN`. A server that prints a
//! file's bytes may write what is not UTF-8, or a raw control character. A strict parser would drop the whole message.

use std::fmt::Write;

const REPLACEMENT: &str = r"\ufffd";
/// The numbers that JSON lacks, as Python writes them.
const NON_NUMBERS: [&str; 3] = ["NaN", "-Infinity", "Infinity"];
/// The length of an escape such as `\u00e9`.
const ESCAPE_BYTES: usize = 6;

/// A message as valid JSON, unless it has other faults too.
pub(super) struct Lenient {
    pub(super) json: String,
    /// Whether U+FFFD replaces something that was not valid Unicode.
    pub(super) has_replacements: bool,
}

impl Lenient {
    pub(super) fn read(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut lenient = Self { json: String::with_capacity(text.len()), has_replacements: text.as_bytes() != bytes };
        let mut rest = &*text;
        while let Some(offset) = rest.find(['"', 'N', 'I', '-']) {
            let (before, found) = rest.split_at(offset);
            lenient.json.push_str(before);
            rest = match NON_NUMBERS.iter().find(|word| found.starts_with(**word)) {
                Some(word) => {
                    lenient.json.extend(["\"", word, "\""]);
                    &found[word.len()..]
                }
                None if found.starts_with('"') => lenient.copy_string(found),
                None => lenient.copy(found, 1),
            };
        }
        lenient.json.push_str(rest);
        lenient
    }

    /// Copies the first `count` bytes of `text`, and returns the rest.
    fn copy<'a>(&mut self, text: &'a str, count: usize) -> &'a str {
        let (start, rest) = text.split_at(text.ceil_char_boundary(count));
        self.json.push_str(start);
        rest
    }

    /// Copies the string at the start of `text`, and returns what follows it.
    fn copy_string<'a>(&mut self, text: &'a str) -> &'a str {
        let mut rest = self.copy(text, 1);
        while let Some(offset) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | 0..b' ')) {
            rest = self.copy(rest, offset);
            rest = match rest.as_bytes()[0] {
                b'"' => return self.copy(rest, 1),
                b'\\' => self.copy_escape(rest),
                control => {
                    // Writing to a string cannot fail.
                    _ = write!(self.json, "\\u{control:04x}");
                    &rest[1..]
                }
            };
        }
        self.copy(rest, rest.len())
    }

    fn copy_escape<'a>(&mut self, text: &'a str) -> &'a str {
        match (code_unit(text), text.get(ESCAPE_BYTES..).and_then(code_unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => self.copy(text, 2 * ESCAPE_BYTES),
            (Some(0xd800..0xe000), _) => {
                self.json.push_str(REPLACEMENT);
                self.has_replacements = true;
                &text[ESCAPE_BYTES..]
            }
            _ => self.copy(text, 2),
        }
    }
}

/// The UTF-16 code unit of the escape at the start of `text`.
fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.get(..ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_json_is_left_as_it_is() {
        let json = r#"{"NaN": [-1.50, "\ud83d\ude00 é \\ud83d \" Infinity"]}"#;
        let read = Lenient::read(json.as_bytes());
        assert_eq!((read.json.as_str(), read.has_replacements), (json, false));
    }

    #[test]
    fn each_common_fault_is_mended() {
        for (sent, expected, has_replacements) in [
            (&br#""a\ud83c""#[..], r#""a\ufffd""#, true),
            (br#""\ude00\ud83d\u0041""#, r#""\ufffd\ufffd\u0041""#, true),
            (b"\"caf\xe9\"", "\"caf\u{fffd}\"", true),
            (b"\"a\tb\"", r#""a\u0009b""#, false),
            (b"[NaN,-Infinity]", r#"["NaN","-Infinity"]"#, false),
            (b"\"cut\\", "\"cut\\", false),
        ] {
            let read = Lenient::read(sent);
            assert_eq!((read.json.as_str(), read.has_replacements), (expected, has_replacements));
        }
    }
}
