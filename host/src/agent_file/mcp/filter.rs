//! Lists that turn servers or tools on and off by name.

use super::keys::Keys;
use crate::Result;

/// A name passes if every list of the allowed ones has it, and the excluded ones do not.
#[derive(Clone, Debug, Default)]
pub(super) struct Filter {
    allowed: Vec<Vec<String>>,
    excluded: Vec<String>,
}

impl Filter {
    /// Adds the lists under these keys.
    pub(super) fn take_lists(&mut self, keys: &mut Keys, allowing: &[&str], excluding: &[&str]) -> Result<()> {
        for key in allowing {
            self.allowed.extend(keys.list(key)?);
        }
        for key in excluding {
            self.excluded.extend(keys.list(key)?.unwrap_or_default());
        }
        Ok(())
    }

    pub(super) fn exclude(&mut self, patterns: impl IntoIterator<Item = String>) {
        self.excluded.extend(patterns);
    }

    pub(super) fn exclude_all(&mut self) {
        self.excluded.push("*".into());
    }

    /// Whether something passes that goes by any of `names`.
    pub(super) fn passes(&self, names: &[&str]) -> bool {
        let is_in = |list: &Vec<String>| list.iter().any(|pattern| names.iter().any(|name| matches(pattern, name)));
        self.allowed.iter().all(is_in) && !is_in(&self.excluded)
    }
}

/// In a pattern, `*` stands for any text. Gemini CLI lets arguments follow a name in brackets, which are passed over.
fn matches(pattern: &str, name: &str) -> bool {
    let without_arguments = pattern.split('(').next().unwrap_or(pattern);
    let pieces: Vec<String> = without_arguments.split('*').map(regex_lite::escape).collect();
    pattern == name
        || regex_lite::Regex::new(&format!("^{}$", pieces.join(".*"))).is_ok_and(|regex| regex.is_match(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exclusion_wins_over_a_wildcard() {
        let filter =
            Filter { allowed: vec![vec!["find_*".into(), "pay(cents)".into()]], excluded: vec!["*_key".into()] };
        let passed: Vec<&str> =
            ["find_order", "find_key", "pay", "payroll"].into_iter().filter(|name| filter.passes(&[name])).collect();
        assert_eq!(passed, ["find_order", "pay"]);
    }
}
