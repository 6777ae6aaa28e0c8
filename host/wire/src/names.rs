//! Maps tool names to those that every provider takes, and back.

use std::collections::HashMap;

use crate::message::ToolView;

/// OpenAI's limit on a function's name, which is the lowest of the providers'.
const NAME_BYTES_MAX: usize = 64;
/// Hex digits of a hash, which keep two names apart when they are cleaned to the same text.
const SUFFIX_DIGITS: usize = 8;

/// The tools of one request: from each name on the wire to the name that the run stamped.
#[derive(Debug, Default)]
pub struct ToolNames(HashMap<String, String>);

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

/// Replaces each character that providers do not allow in a name or an id.
pub(crate) fn cleaned(text: &str) -> String {
    text.chars().map(|character| if is_allowed(character) { character } else { '_' }).collect()
}

/// A name for the wire. It depends on nothing else, so the prompt cache survives a change of tools.
pub(crate) fn wire_name(name: &str) -> String {
    if (1..=NAME_BYTES_MAX).contains(&name.len()) && name.chars().all(is_allowed) {
        return name.into();
    }
    let suffix = &blake3::hash(name.as_bytes()).to_hex()[..SUFFIX_DIGITS];
    let stem_bytes = NAME_BYTES_MAX - SUFFIX_DIGITS - "_".len();
    format!("{:.stem_bytes$}_{suffix}", cleaned(name))
}

impl ToolNames {
    /// The names of `tools`, which are in OpenAI's form.
    pub fn new(tools: &[String]) -> Self {
        let names = tools.iter().map(|tool| ToolView::parse(tool).name());
        Self(names.map(|name| (wire_name(&name), name)).collect())
    }

    /// Whether a tool has this name, on the wire or as stamped.
    pub(crate) fn is_offered(&self, name: &str) -> bool {
        self.0.contains_key(&wire_name(name))
    }

    /// The stamped name, or the name as it came where no tool has it.
    pub(crate) fn stamped<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_clean_to_the_same_text_stay_apart_and_map_back() {
        let names = ToolNames::new(&["a.b", "a/b", "a_b"].map(|name| format!(r#"{{"function":{{"name":"{name}"}}}}"#)));
        for name in ["a.b", "a/b", "a_b"] {
            assert!(wire_name(name).chars().all(is_allowed));
            assert_eq!(names.stamped(&wire_name(name)), name);
        }
    }

    #[test]
    fn a_name_is_changed_only_past_the_limit() {
        let longest = "x".repeat(NAME_BYTES_MAX);
        assert_eq!(wire_name(&longest), longest);
        assert_eq!(wire_name(&format!("{longest}x")).len(), NAME_BYTES_MAX);
    }
}
