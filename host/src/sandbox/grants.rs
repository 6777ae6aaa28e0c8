//! Works out what a confined program may read: the system's programs, what those need, and what is listed.

use std::{
    collections::BTreeSet,
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{Policy, environment::rust_folders};
use crate::real_path::folder_controlling;

const SYSTEM_PATHS: [&str; 17] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr",
    "/opt",
    "/nix/store",
    "/snap",
    "/etc",
    // These two are often links that lead out of /etc.
    "/etc/resolv.conf",
    "/etc/localtime",
    // Landlock keeps a program from the memory and the environment of any process outside.
    "/proc",
    "/sys/devices/system",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/dev/random",
];
/// A sandbox that root starts could read these, although their permissions keep other users out.
const SYSTEM_SECRETS: [&str; 3] = ["/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private"];
/// The names that a folder of programs has inside an installation, such as a virtual environment or pyenv.
const PROGRAM_FOLDER_NAMES: [&str; 3] = ["bin", "sbin", "shims"];
/// The parts of an installation that its programs need. The rest may hold a person's credentials or data.
const INSTALLATION_PARTS: [&str; 12] = [
    "bin",
    "shims",
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "pyvenv.cfg",
    "version",
    "versions",
    "plugins",
    "pyenv.d",
];
/// The same for the folder of Cargo, whose tokens are in another file.
const CARGO_PARTS: [&str; 6] = ["bin", "registry", "git", "config", "config.toml", ".package-cache"];
const OTHERS_READ: u32 = 0o004;

fn path_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// The files that a program's bare name could stand for, in the order of `PATH`. They need not exist.
pub(crate) fn programs_on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    path_folders().into_iter().map(move |folder| folder.join(name))
}

/// The real paths of all that may be read.
pub(super) fn readable(policy: &Policy) -> Vec<PathBuf> {
    let mut installed: Vec<PathBuf> = SYSTEM_PATHS.iter().map(PathBuf::from).collect();
    let home = env::home_dir().unwrap_or_default();
    for folder in path_folders().into_iter().filter(|folder| !home.starts_with(folder)) {
        installed.extend(installation_of(&folder));
        installed.push(folder);
    }
    for program in policy.programs.iter().filter(|program| folder_controlling(program, &policy.untrusted).is_none()) {
        // The Python of a virtual environment is a link, and needs both the environment and its own installation.
        for file in [Some(program.clone()), program.canonicalize().ok()].into_iter().flatten() {
            installed.extend(file.parent().map(installation_of).unwrap_or_default());
            installed.push(file);
        }
    }
    let [(_, cargo), (_, rustup)] = rust_folders();
    installed.extend(cargo.iter().flat_map(|cargo| CARGO_PARTS.map(|part| cargo.join(part))));
    installed.extend(rustup);
    installed.retain(|path| path.exists() && folder_controlling(path, &policy.untrusted).is_none());

    let mut hidden = policy.hidden.clone();
    hidden.extend(SYSTEM_SECRETS.iter().map(PathBuf::from).chain(private_entries_of("/etc".as_ref())));
    let mut granted = Vec::new();
    let real_paths: BTreeSet<PathBuf> = installed.iter().filter_map(|path| path.canonicalize().ok()).collect();
    for path in real_paths.iter().chain(&policy.readable) {
        grant_without(path, &hidden, &mut granted);
    }
    granted
}

/// What the programs in `folder` need beside it.
fn installation_of(folder: &Path) -> Vec<PathBuf> {
    let is_in_installation = PROGRAM_FOLDER_NAMES.iter().any(|name| folder.ends_with(name));
    let Some(top) = folder.parent().filter(|_| is_in_installation) else { return Vec::new() };
    // In these two places `share` holds a person's data, such as their key rings.
    let is_personal = top.ends_with(".local") || Some(top) == env::home_dir().as_deref();
    INSTALLATION_PARTS.iter().filter(|part| !is_personal || **part != "share").map(|part| top.join(part)).collect()
}

fn private_entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.metadata().is_ok_and(|it| it.mode() & OTHERS_READ == 0)).map(|entry| entry.path())
}

/// Landlock only grants. So a folder that holds something hidden is granted entry by entry, without that.
fn grant_without(path: &Path, hidden: &[PathBuf], granted: &mut Vec<PathBuf>) {
    if hidden.iter().any(|hidden| hidden == path) {
        return;
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return granted.push(path.into());
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        // Granting a link would grant its target.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            grant_without(&entry.path(), hidden, granted);
        }
    }
}
