//! Confines the programs that tools start, and all that those start in turn.
//!
//! | layer | keeps a program from |
//! |---|---|
//! | Landlock | opening what is not granted, and signalling or tracing any process outside |
//! | seccomp | the network, and the system calls that Landlock does not cover |
//! | a mount namespace, where the system gives one | changing `.git/hooks`, and the permissions or times of files outside |
//!
//! The first two are required. Where they cannot be had, nothing runs.

mod environment;
mod grants;
mod reach;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[path = "unsupported.rs"]
mod system;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

pub(crate) use grants::programs_on_path;
pub(crate) use reach::{expect_out_of_reach, expect_store_out_of_reach};
pub(crate) use system::has_mount_namespaces;
use tempfile::TempDir;

use crate::{Error, ErrorKind, Result};

/// How the note on a denial starts.
pub(crate) const DENIAL_NOTE_START: &str = "[This ran in a sandbox";
/// How programs report the errors that the sandbox gives, in lower case.
const DENIAL_MARKS: [&str; 11] = [
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "eacces",
    "eperm",
    "erofs",
    "could not resolve",
    "name resolution",
    "eai_again",
    "failed to connect",
    "couldn't connect",
];

/// What a sandbox allows. Every path is a real one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    /// What may be read, beyond the system's programs.
    pub(crate) readable: Vec<PathBuf>,
    /// What may be read and written, beyond the private folder.
    pub(crate) writable: Vec<PathBuf>,
    /// What must stay as it is, although it is inside a writable folder.
    pub(crate) read_only: Vec<PathBuf>,
    /// What may not be read, although it is inside a readable folder.
    pub(crate) hidden: Vec<PathBuf>,
    /// The programs and scripts that the sandbox is for, as they are named.
    pub(crate) programs: Vec<PathBuf>,
    /// All that any tool of the agent can write. No link in these is trusted.
    pub(crate) untrusted: Vec<PathBuf>,
    pub(crate) has_network: bool,
    /// The environment variables that are passed on.
    pub(crate) variables: Vec<String>,
    /// All of this in words. It completes "it can …".
    pub(crate) description: String,
}

/// A policy that is ready to be applied to commands.
#[derive(Debug)]
pub(crate) struct Sandbox {
    policy: Policy,
    /// Holds the home folder and the temporary folder of its programs, and is deleted with the sandbox.
    private_folder: TempDir,
    confinement: system::Confinement,
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Binding, format!("the sandbox cannot be enforced here, so nothing ran: {why}"))
}

impl Sandbox {
    pub(crate) fn new(policy: Policy) -> Result<Self> {
        let failed = |cause| Error::io("make a private folder in", &std::env::temp_dir(), cause);
        let private_folder = environment::make_private_folder().map_err(failed)?;
        let private_path = private_folder.path().canonicalize().map_err(failed)?;
        let confinement = system::Confinement::new(&policy, &grants::readable(&policy), &private_path)?;
        Ok(Self { policy, private_folder, confinement })
    }

    /// Confines a command that starts in `folder`. Variables that are set on it later are passed on too.
    pub(crate) fn confine(&self, command: &mut Command, folder: &Path) {
        command.env_clear().envs(environment::variables(&self.policy, self.private_folder.path()));
        let mut read_only = self.policy.read_only.clone();
        read_only.extend(self.policy.writable.iter().filter_map(|folder| hooks_of(folder).ok().flatten()));
        self.confinement.apply_to(command, folder, &read_only);
    }

    pub(crate) fn read_only(&self) -> &[PathBuf] {
        &self.policy.read_only
    }

    /// A note for the model, if a program's output suggests that it was denied something.
    pub(crate) fn note_on(&self, output: &[u8]) -> Option<String> {
        let output = String::from_utf8_lossy(output).to_lowercase();
        let is_denial = DENIAL_MARKS.iter().any(|mark| output.contains(mark));
        let description = &self.policy.description;
        is_denial.then(|| format!("{DENIAL_NOTE_START}, which may be what denied it something. It can {description}.]"))
    }
}

/// What must be read-only to protect the hooks of a repository in `folder`. Git runs those later, outside any sandbox.
fn hooks_of(folder: &Path) -> io::Result<Option<PathBuf>> {
    let git = folder.join(".git");
    let kind = git.symlink_metadata()?.file_type();
    // In a linked working tree, this file says where the hooks are.
    if !kind.is_dir() {
        return Ok(kind.is_file().then_some(git));
    }
    let hooks = git.join("hooks");
    if !hooks.is_symlink() {
        fs::create_dir_all(&hooks)?;
    }
    Ok(Some(hooks))
}
