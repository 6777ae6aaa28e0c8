//! Maps tool names to those that every provider takes, and back.

use std::collections::HashMap;

use crate::json::Raw;

const NAME_BYTES_MAX: usize = 64;
const SUFFIX_DIGITS: usize = 8;

/// From each offered tool's name on the wire to its stamped name.
pub(super) struct Names(HashMap<String, String>);

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

/// Only the characters that providers allow in a name or an id.
pub(super) fn cleaned(text: &str) -> String {
    text.chars().map(|it| if is_allowed(it) { it } else { '_' }).collect()
}

/// A name for the wire. It depends on nothing else, so the prompt cache survives a change of tools.
pub(super) fn wire_name(name: &str) -> String {
    if (1..=NAME_BYTES_MAX).contains(&name.len()) && name.chars().all(is_allowed) {
        return name.into();
    }
    let suffix = &blake3::hash(name.as_bytes()).to_hex()[..SUFFIX_DIGITS];
    format!("{:.*}_{suffix}", NAME_BYTES_MAX - SUFFIX_DIGITS - 1, cleaned(name))
}

impl Names {
    /// The names of `tools`, which are in OpenAI's form.
    pub(super) fn new(tools: &[String]) -> Self {
        let names = tools.iter().map(|tool| Raw::parse(tool).get("function").get("name").text());
        Self(names.map(|name| (wire_name(&name), name)).collect())
    }

    pub(super) fn is_offered(&self, name: &str) -> bool {
        self.0.contains_key(&wire_name(name))
    }

    /// The stamped name, or the name as it came where no tool has it.
    pub(super) fn stamped<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}
