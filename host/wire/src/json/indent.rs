//! Spreads JSON over lines for a person to read.

/// Indents minified JSON. It works on the text, because parsing would round long numbers.
pub fn indented(json: &str) -> String {
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth));
    let mut shown = String::new();
    let mut depth = 0;
    let mut characters = json.chars().peekable();
    while let Some(character) = characters.next() {
        if matches!(character, '}' | ']') {
            depth = usize::saturating_sub(depth, 1);
            shown += &new_line(depth);
        }
        shown.push(character);
        match character {
            '"' => copy_rest_of_string(&mut characters, &mut shown),
            // An empty object or list stays on one line.
            '{' | '[' if let Some(closing) = characters.next_if(|next| matches!(next, '}' | ']')) => {
                shown.push(closing)
            }
            '{' | '[' => {
                depth += 1;
                shown += &new_line(depth);
            }
            ',' => shown += &new_line(depth),
            ':' => shown.push(' '),
            _ => {}
        }
    }
    shown
}

fn copy_rest_of_string(characters: &mut impl Iterator<Item = char>, shown: &mut String) {
    while let Some(character) = characters.next() {
        shown.push(character);
        match character {
            '"' => return,
            '\\' => shown.extend(characters.next()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_structure_is_spread() {
        let json = r#"{"a":[1.50,{}],"b\\":"{\",:"}"#;
        let expected = ["{", r#"  "a": ["#, "    1.50,", "    {}", "  ],", r#"  "b\\": "{\",:""#, "}"];
        assert_eq!(indented(json), expected.join("\n"));
    }
}
