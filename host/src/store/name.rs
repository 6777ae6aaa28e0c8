//! The names of runs and scenarios.

use crate::{Error, ErrorKind, Result};

/// A scenario's name becomes a file name, and most file systems allow 255 bytes.
pub(crate) const NAME_BYTES_MAX: usize = 200;
/// Room for a suffix that makes a name unique, such as `-2`.
const SUFFIX_BYTES_MAX: usize = 20;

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
    let rule =
        format!("start with a letter or digit, and continue with those or . _ - up to {NAME_BYTES_MAX} characters");
    Err(Error::new(ErrorKind::Name, format!("{name:?} cannot name a run or a scenario")).with_hint(rule))
}

/// A valid name that is near to `wanted`, with room for a suffix.
pub(crate) fn cleaned(wanted: &str) -> String {
    let cleaned = wanted.replace(|character| !is_name_character(character), "-");
    let trimmed = cleaned.trim_start_matches(['.', '_', '-']);
    let stem: String = trimmed.chars().take(NAME_BYTES_MAX - SUFFIX_BYTES_MAX).collect();
    if stem.is_empty() { "run".into() } else { stem }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_checked_at_its_limit() {
        assert!(check_name(&"a".repeat(NAME_BYTES_MAX)).is_ok());
        for name in ["", ".hidden", "-flag", "a/b", "a b", "é", &"a".repeat(NAME_BYTES_MAX + 1)] {
            assert!(check_name(name).unwrap_err().has_kind(ErrorKind::Name), "{name}");
        }
    }

    #[test]
    fn any_text_is_cleaned_into_a_name() {
        assert_eq!(cleaned("../my café"), "my-caf-");
        assert_eq!(cleaned("…"), "run");
        assert!(check_name(&format!("{}-99", cleaned(&"a".repeat(500)))).is_ok());
    }
}
