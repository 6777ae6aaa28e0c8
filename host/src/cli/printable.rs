//! Makes text from a run safe for a terminal: it cannot move the cursor or turn a line around.

fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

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
    let is_direction_mark = |character| matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}');
    escaped(text, |character| character > '~' && (is_unsafe(character) || is_direction_mark(character)))
}
