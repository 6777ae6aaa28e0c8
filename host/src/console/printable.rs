//! Makes text from a run safe for a terminal: it cannot move the cursor or turn a line around.

/// Control characters, the marks that override the direction of text, and the line and paragraph separators.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// Characters that take no room: the soft hyphen, zero-width spaces and joiners, direction marks, and tags.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Writes characters as JSON would, so that escaped JSON is still JSON.
fn escaped(text: &str, escapes: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match escapes(character) {
            true => shown.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => shown.push(character),
        }
    }
    shown
}

/// Text with its lines and tabs, and no other control character.
pub(crate) fn printable(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), |character| is_unsafe(character) && !"\n\t".contains(character))
}

/// Text on one line, with nothing hidden, for what a person must judge.
pub(crate) fn printable_line(text: &str) -> String {
    escaped(text, |character| is_unsafe(character) || is_invisible(character))
}

/// JSON text that means the same, and is safe to print.
pub(crate) fn printable_json(text: &str) -> String {
    if text.is_ascii() && !text.contains('\x7f') {
        return text.into();
    }
    let is_direction_mark = |character| matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}');
    escaped(text, |character| character > '~' && (is_unsafe(character) || is_direction_mark(character)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_its_lines_and_loses_its_escape_sequences() {
        assert_eq!(printable("a\r\n\tb\x1b[2J\rc\u{202e}"), "a\n\tb\\u001b[2J\\u000dc\\u202e");
    }

    #[test]
    fn a_line_hides_nothing() {
        assert_eq!(printable_line("pay\n\u{200b}\u{e0041}é"), "pay\\u000a\\u200b\\udb40\\udc41é");
    }

    #[test]
    fn json_means_the_same_once_it_is_printable() {
        let text = "\u{9b}\u{2028}\u{200f}é";
        let shown = printable_json(&serde_json::to_string(text).unwrap());
        assert_eq!(shown, "\"\\u009b\\u2028\\u200fé\"");
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
    }
}
