//! Fills in variables, so that a secret need not be written in a file.

use crate::{Error, ErrorKind, Result};

/// A `${…}` in a text.
struct Reference<'a> {
    before: &'a str,
    name: &'a str,
    default: Option<&'a str>,
    after: &'a str,
}

fn first_reference(text: &str) -> Option<Reference<'_>> {
    let (before, opened) = text.split_once("${")?;
    let (inside, after) = opened.split_once('}')?;
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inside, None),
    };
    Some(Reference { before, name: name.trim_start_matches("env:"), default, after })
}

/// The names of the variables that a text refers to.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(first_reference(text), |earlier| first_reference(earlier.after)).map(|found| found.name)
}

/// Fills in variables from the environment.
pub(crate) fn expand(text: &str) -> Result<String> {
    expand_with(text, &|name| std::env::var(name).ok())
}

/// Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. What is filled in is not expanded again.
pub(crate) fn expand_with(text: &str, look_up: &dyn Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some(Reference { before, name, default, after }) = first_reference(rest) {
        let value = look_up(name);
        let Some(value) = value.as_deref().or(default) else {
            return Err(Error::new(ErrorKind::AgentFile, format!("{name} is not set")).with_hint(how_to_set(name)));
        };
        expanded.push_str(before);
        expanded.push_str(value);
        rest = after;
    }
    expanded.push_str(rest);
    Ok(expanded)
}

/// The environment variable that answers an editor's prompt `${input:ID}`, since there is nobody here to ask.
pub(crate) fn variable_for_input(id: &str) -> String {
    let plain = |character: char| if character.is_ascii_alphanumeric() { character.to_ascii_uppercase() } else { '_' };
    format!("RESEAL_INPUT_{}", id.chars().map(plain).collect::<String>())
}

fn how_to_set(name: &str) -> String {
    match name.split_once(':') {
        Some(("input", id)) => format!("put its value in the environment variable {}", variable_for_input(id)),
        Some(_) => "only an editor knows it, so write its value or an environment variable there".into(),
        None => "set it".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand_known(text: &str) -> Result<String> {
        expand_with(text, &|name| match name {
            "USER" => Some("ann".into()),
            "EMPTY" => Some(String::new()),
            "NESTED" => Some("${USER}".into()),
            _ => None,
        })
    }

    #[test]
    fn variables_are_filled_in_once() {
        assert_eq!(expand_known("a ${USER} b ${env:USER}").unwrap(), "a ann b ann");
        assert_eq!(expand_known("${NESTED}").unwrap(), "${USER}");
        assert_eq!(expand_known("$USER ${USER").unwrap(), "$USER ${USER");
        assert_eq!(names_in("${A}:${env:B:-x}").collect::<Vec<_>>(), ["A", "B"]);
    }

    #[test]
    fn a_default_applies_only_to_a_variable_that_is_not_set() {
        assert_eq!(expand_known("${UNSET:-x}|${USER:-x}|${EMPTY:-x}|${UNSET:-}").unwrap(), "x|ann||");
        assert_eq!(expand_known("${UNSET}").unwrap_err().to_string(), "UNSET is not set; set it");
    }

    #[test]
    fn an_editors_prompt_names_the_variable_that_answers_it() {
        assert!(expand_known("${input:api-key}").unwrap_err().to_string().ends_with("RESEAL_INPUT_API_KEY"));
    }
}
