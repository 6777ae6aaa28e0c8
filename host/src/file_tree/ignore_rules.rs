//! Decides what git would ignore, from the `.gitignore` files and the repository's `info/exclude`.
//!
//! A user's global list is not read, so that a snapshot is the same on every machine.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::scan::read_file;

/// Git reads no larger list of patterns either.
const FILE_BYTES_MAX: u64 = 100 << 20;
/// Only a pattern that takes everything in a folder matches this name.
const UNLIKELY_NAME: &str = "Zq9";

/// Where the patterns of a file start, as seen from the workspace.
enum Start {
    /// In this folder inside it.
    Inside(PathBuf),
    /// In a folder above it, from which this path leads to it.
    Above(PathBuf),
}

/// The patterns of one file, and those that they take precedence over.
pub(super) struct IgnoreRules {
    patterns: Gitignore,
    start: Start,
    outer: Option<Arc<Self>>,
}

impl IgnoreRules {
    /// The rules that the repository has for a workspace, apart from those of the `.gitignore` files inside that.
    pub(super) fn around(folder: &Path) -> Option<Arc<Self>> {
        let top = folder.ancestors().find(|above| above.join(".git").exists())?;
        let path_from = |above: &Path| folder.strip_prefix(above).unwrap_or(folder).to_owned();
        let open = |above: &Path| Dir::open_ambient_dir(above, ambient_authority()).ok();

        let excluded =
            open(&common_git_folder(top)).and_then(|git| read_file(&git, "info/exclude".as_ref(), FILE_BYTES_MAX).ok());
        let mut rules = Self::add(excluded, Start::Above(path_from(top)), None);
        let above: Vec<&Path> = folder.ancestors().skip(1).filter(|above| above.starts_with(top)).collect();
        for above in above.into_iter().rev() {
            let text = open(above).and_then(|dir| read_file(&dir, ".gitignore".as_ref(), FILE_BYTES_MAX).ok());
            rules = Self::add(text, Start::Above(path_from(above)), rules);
        }
        // A scratch folder that the repository ignores is no part of it, and would otherwise be recorded as empty.
        rules.filter(|rules| top == folder || !rules.ignores(UNLIKELY_NAME.as_ref(), false))
    }

    /// Adds the `.gitignore` of a folder inside the workspace.
    pub(super) fn inside(root: &Dir, folder: &Path, outer: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let text = read_file(root, &folder.join(".gitignore"), FILE_BYTES_MAX).ok();
        Self::add(text, Start::Inside(folder.into()), outer)
    }

    /// Like git, this passes over a file or a pattern that it cannot read.
    fn add(text: Option<Vec<u8>>, start: Start, outer: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let Some(text) = text else { return outer };
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
            _ = builder.add_line(None, &with_literal_braces(line));
        }
        match builder.build() {
            Ok(patterns) => Some(Arc::new(Self { patterns, start, outer })),
            Err(_) => outer,
        }
    }

    /// The nearest pattern that matches decides.
    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let matched = match &self.start {
            Start::Inside(folder) => self.patterns.matched(path.strip_prefix(folder).unwrap_or(path), is_folder),
            Start::Above(path_to_workspace) => self.patterns.matched(path_to_workspace.join(path), is_folder),
        };
        if matched.is_none() {
            return self.outer.as_ref().is_some_and(|outer| outer.ignores(path, is_folder));
        }
        matched.is_ignore()
    }
}

/// A linked working tree has a file in place of `.git`, which leads by way of another to the repository's own folder.
fn common_git_folder(top: &Path) -> PathBuf {
    let read_path = |file: PathBuf| {
        let text = Some(file).filter(|file| file.is_file()).and_then(|file| fs::read_to_string(file).ok())?;
        Some(PathBuf::from(text.trim().trim_start_matches("gitdir: ")))
    };
    let git = top.join(read_path(top.join(".git")).unwrap_or(".git".into()));
    git.join(read_path(git.join("commondir")).unwrap_or_default())
}

/// The `ignore` crate reads `{a,b}` as a choice, and git as plain text.
fn with_literal_braces(pattern: &str) -> String {
    let mut escaped = String::new();
    let mut follows_backslash = false;
    for character in pattern.chars() {
        if matches!(character, '{' | '}') && !follows_backslash {
            escaped.push('\\');
        }
        follows_backslash = character == '\\' && !follows_backslash;
        escaped.push(character);
    }
    escaped
}
