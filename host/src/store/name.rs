//! The names of runs and scenarios.

use crate::{Error, ErrorKind, Result};

const NAME_BYTES_MAX: usize = 200;

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(is_name_character)
        && name.len() <= NAME_BYTES_MAX
    {
        return Ok(());
    }
    let rule = format!("start with a letter or digit, and go on with those or . _ - up to {NAME_BYTES_MAX} characters");
    Err(Error::new(ErrorKind::Name, format!("{name:?} cannot name a run or a scenario")).with_hint(rule))
}

/// A valid name that is near to `wanted`, with room for a suffix.
pub(crate) fn cleaned(wanted: &str) -> String {
    let cleaned: String = wanted.chars().map(|it| if is_name_character(it) { it } else { '-' }).collect();
    let stem: String = cleaned.trim_start_matches(['.', '_', '-']).chars().take(NAME_BYTES_MAX - 20).collect();
    if stem.is_empty() { "run".into() } else { stem }
}
