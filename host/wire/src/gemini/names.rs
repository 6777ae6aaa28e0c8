//! Gemini's one further rule for the name of a tool: it must start with a letter or an underscore.

use crate::names::ToolNames;

fn needs_prefix(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

/// The name to send for a tool whose name every other provider takes.
pub(super) fn for_gemini(wire_name: &str) -> String {
    if needs_prefix(wire_name) { format!("_{wire_name}") } else { wire_name.into() }
}

/// Undoes [`for_gemini`].
pub(super) fn from_gemini<'a>(name: &'a str, offered: &ToolNames) -> &'a str {
    name.strip_prefix('_').filter(|rest| needs_prefix(rest) && !offered.is_offered(name)).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_starts_with_a_digit_gets_a_prefix_and_loses_it_again() {
        let offered = ToolNames::new(&["2fa", "_3d"].map(|name| format!(r#"{{"function":{{"name":"{name}"}}}}"#)));
        assert_eq!(for_gemini("2fa"), "_2fa");
        assert_eq!([from_gemini("_2fa", &offered), from_gemini("_3d", &offered)], ["2fa", "_3d"]);
    }
}
