//! Detects a write that is still running after its host has died, so that a retry cannot run beside it.
//!
//! SIGKILL gives a host no chance to end its commands. The run's lock dies with the host, so nothing in the store
//! shows that the first attempt is alive. Two things outlive the host for that purpose:
//!
//! - A **marker** is a locked file, named after the call's key. The command inherits the lock, so the system releases
//!   it only when the command has ended.
//! - A **watchdog** is a small shell script that wakes when the host dies, and enforces the timeout in its place. It
//!   holds the marker too. That covers a program that closes the files it inherits, and an MCP server, which started
//!   before the marker existed.
//!
//! # Protocol
//!
//! 1. Before a write starts, the host creates and locks its marker with [`Markers::create`].
//! 2. The host starts the watchdog, and then the command, in a process group of its own. It tells the watchdog that
//!    group's id, and records the id in the marker, so that a person can be told what to kill.
//! 3. When the call returns, the host drops the watchdog. If the outcome is known, it calls [`Marker::remove`].
//!    Otherwise the file stays, since some process may still hold it.
//! 4. If the host dies first, the watchdog waits until the group's leader ends or the deadline passes. It then kills
//!    the group and exits, which releases the lock.
//! 5. Before a host accepts an event that would run an unknown write again, it asks [`Markers::running`], and refuses
//!    the event if the attempt is alive. A marker that exists but is not locked does not count as alive.
//! 6. Once an event has settled the unknown call, [`Markers::forget`] deletes the file.
//!
//! A process can both close the marker and leave its group, as one does that Python starts in a new session. It still
//! has the call's key in its environment, so on Linux `running` also searches `/proc` for that key.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Access, access},
    process::{Pid, getpgid},
};

/// The environment variable that gives a command its call's key.
pub(super) const CALL_KEY_VARIABLE: &str = "RESEAL_CALL_KEY";

/// The errors after which a call runs without a marker file, so that only its environment shows that it is alive. A
/// container may have no writable folder, and another user's marker cannot be replaced.
const NO_PLACE_FOR_A_FILE: [ErrorKind; 3] =
    [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::AlreadyExists];

/// A marker's name holds 128 bits of the key's hash, which is enough to rule out a collision.
const NAME_HEX_DIGITS: usize = 32;
const NAME_PREFIX: &str = "reseal-attempt-";
const OWNER_ONLY_MODE: u32 = 0o700;

/// The folder that holds the markers of one store.
#[derive(Clone, Debug)]
pub(crate) struct Markers(PathBuf);

impl Markers {
    /// A store that has no folder uses a place that every user and every shell of this machine agrees on.
    pub(crate) fn of_store(folder: Option<&Path>) -> Self {
        Self(match folder {
            Some(folder) => folder.join("attempts"),
            None if is_writable("/tmp".as_ref()) => "/tmp".into(),
            None => std::env::temp_dir(),
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// Whether a file is named as a marker is. The folder may be shared with other programs.
    pub(super) fn is_own_file(file: &Path) -> bool {
        file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(NAME_PREFIX))
    }

    /// The key is hashed, since other users can list a temporary folder.
    pub(super) fn path(&self, key: &str) -> PathBuf {
        let hash = blake3::hash(key.as_bytes()).to_hex();
        self.0.join(format!("{NAME_PREFIX}{}", &hash.as_str()[..NAME_HEX_DIGITS]))
    }

    /// Marks the call with this key as running.
    pub(crate) fn create(&self, key: &str) -> io::Result<Marker> {
        self.forget(key);
        let path = self.path(key);
        let file = match self.create_file(&path) {
            Ok(file) => file,
            Err(cause) if NO_PLACE_FOR_A_FILE.contains(&cause.kind()) => return Ok(Marker { file: None, path }),
            Err(cause) => return Err(cause),
        };
        // This can only wait for a caller of `running`, which holds a shared lock for just a moment.
        file.lock()?;
        Ok(Marker { file: Some(file), path })
    }

    pub(super) fn create_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(OWNER_ONLY_MODE).create(&self.0)
    }

    fn create_file(&self, path: &Path) -> io::Result<File> {
        self.create_folder()?;
        File::options().append(true).create_new(true).open(path)
    }

    /// The attempt at the call with this key that is alive on this machine, if there is one.
    pub(crate) fn running(&self, key: &str) -> Option<RunningAttempt> {
        let opened = File::open(self.path(key));
        // Where a marker could have been made, its absence proves that the call is not running. That saves reading
        // every process, which is too slow for a listing with thousands of calls that never started here.
        let is_absent = opened.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
        if is_absent && self.can_hold_files() {
            return None;
        }
        let locked_marker = opened.ok().filter(is_locked);
        let groups = groups_with_call_key(key);
        if !groups.is_empty() {
            return Some(RunningAttempt { groups });
        }
        // The file is empty if its host died before it could record the group.
        let text = io::read_to_string(locked_marker?).unwrap_or_default();
        let recorded_group = text.parse::<i32>().ok();
        Some(RunningAttempt { groups: BTreeSet::from_iter(recorded_group) })
    }

    /// Whether the folder is writable, or could be created.
    fn can_hold_files(&self) -> bool {
        self.0.ancestors().find(|folder| folder.exists()).is_some_and(is_writable)
    }

    /// Removes a marker that is no longer needed, and any report beside it. A marker that stays does no harm.
    pub(crate) fn forget(&self, key: &str) {
        _ = fs::remove_file(self.path(key));
        self.forget_report(key);
    }
}

fn is_writable(folder: &Path) -> bool {
    access(folder, Access::WRITE_OK).is_ok()
}

/// Whether an attempt holds the marker. If none does, the caller has a shared lock until it closes the file.
fn is_locked(marker: &File) -> bool {
    matches!(marker.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// The groups of the processes that were started with this call's key. Without `/proc` there are none.
fn groups_with_call_key(key: &str) -> BTreeSet<i32> {
    let Ok(entries) = fs::read_dir("/proc") else { return BTreeSet::new() };
    let assignment = format!("{CALL_KEY_VARIABLE}={key}");
    entries.flatten().filter_map(|entry| group_if_started_with(&entry, &assignment)).collect()
}

/// The process group of an entry of `/proc`, if the entry is a process whose environment has `assignment`.
fn group_if_started_with(entry: &fs::DirEntry, assignment: &str) -> Option<i32> {
    let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
    let environment = fs::read(entry.path().join("environ")).ok()?;
    if !environment.split(|byte| *byte == 0).any(|variable| variable == assignment.as_bytes()) {
        return None;
    }
    let group = getpgid(Some(process)).ok()?;
    Some(group.as_raw_nonzero().get())
}

/// An attempt that has not ended.
#[derive(Clone, Debug)]
pub(crate) struct RunningAttempt {
    /// Its process groups, as far as they are known.
    groups: BTreeSet<i32>,
}

impl RunningAttempt {
    /// What a person can do about it.
    pub(crate) fn next_step(&self) -> String {
        if self.groups.is_empty() {
            return "wait for it to end".into();
        }
        let groups: Vec<String> = self.groups.iter().map(|group| format!("-{group}")).collect();
        format!("wait for it to end, or end it with `kill -- {}`", groups.join(" "))
    }
}

/// The marker of a call that this process is running.
pub(crate) struct Marker {
    file: Option<File>,
    path: PathBuf,
}

impl Marker {
    /// The locked file, unless there was no place for one.
    pub(super) fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// The id is only for a hint, so a full disk must not stop the call.
    pub(super) fn record_group(&self, leader: Pid) {
        if let Some(mut file) = self.file() {
            _ = file.write_all(leader.as_raw_nonzero().to_string().as_bytes());
        }
    }

    /// Deletes the file. Call this only if the outcome is known, since otherwise some process may still hold it.
    pub(crate) fn remove(self) {
        _ = fs::remove_file(&self.path);
    }
}
