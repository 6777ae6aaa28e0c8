//! A repository can name programs that git runs later, outside any sandbox.
//!
//! Its hooks are made read-only. Its settings must stay writable for ordinary work, so those are watched.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// The settings that ordinary work changes, in lower case. None of them names a program.
const HARMLESS_KEYS: [&str; 16] = [
    "name",
    "email",
    "url",
    "pushurl",
    "fetch",
    "remote",
    "merge",
    "rebase",
    "defaultbranch",
    "repositoryformatversion",
    "filemode",
    "bare",
    "logallrefupdates",
    "ignorecase",
    "symlinks",
    "autocrlf",
];
/// Git takes more settings or other hooks from these, if they are there.
const REDIRECTING_FILES: [&str; 2] = ["commondir", "config.worktree"];
/// No real list of settings is this long.
const SETTINGS_BYTES_MAX: u64 = 1 << 20;

/// What must be read-only to protect the hooks of a repository in `folder`.
pub(super) fn hooks_of(folder: &Path) -> Vec<PathBuf> {
    let git = folder.join(".git");
    let Ok(metadata) = git.symlink_metadata() else { return Vec::new() };
    // In a linked working tree, this file says where the hooks are.
    if !metadata.is_dir() {
        return vec![git];
    }
    let hooks = git.join("hooks");
    // A folder that is missing cannot be made read-only.
    _ = fs::create_dir(&hooks);
    let target =
        hooks.canonicalize().ok().filter(|target| *target != hooks && target.starts_with(folder) && target != folder);
    [hooks].into_iter().filter(|hooks| hooks.symlink_metadata().is_ok()).chain(target).collect()
}

/// All that could have git run a program for the repository in `folder`, each as a person is told of it.
pub(super) fn ways_to_run_programs(folder: &Path) -> BTreeSet<String> {
    let git = folder.join(".git");
    let mut ways = BTreeSet::new();
    for name in REDIRECTING_FILES.iter().filter(|name| git.join(name).symlink_metadata().is_ok()) {
        ways.insert(format!(".git/{name}"));
    }
    for hook in git.join("hooks").read_dir().into_iter().flatten().flatten() {
        let name = hook.file_name().to_string_lossy().into_owned();
        ways.extend((!name.ends_with(".sample")).then(|| format!(".git/hooks/{name}")));
    }
    // The host must not follow a link here to a file that the sandbox could not read, or wait on a pipe.
    let settings = git.join("config");
    match settings.symlink_metadata() {
        Ok(metadata) if metadata.is_file() && metadata.len() <= SETTINGS_BYTES_MAX && !git.is_symlink() => {
            let text = String::from_utf8_lossy(&fs::read(settings).unwrap_or_default()).into_owned();
            ways.extend(
                text.lines().filter(|line| !is_harmless(line)).map(|line| format!("`{}` in .git/config", line.trim())),
            );
        }
        Ok(_) => _ = ways.insert(".git/config".into()),
        Err(_) => {}
    }
    ways
}

fn is_harmless(line: &str) -> bool {
    match line.split_once('=') {
        Some((key, _)) => HARMLESS_KEYS.contains(&key.trim().to_lowercase().as_str()),
        // A heading, or a key with no value.
        None => true,
    }
}
