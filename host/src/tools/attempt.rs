//! Notices a write that is still running after its host has died.
//!
//! SIGKILL gives a host no chance to end its commands. The run's lock goes with the host, so nothing in the store
//! shows that the first attempt is alive. Two things outlive the host for that purpose:
//!
//! - A **marker** is a locked file, named after the call's key. The command inherits the lock, so the system releases
//!   it only when the command has ended. While it is held, a retry is refused.
//! - A **watchdog** is a small shell script that wakes when the host dies, and enforces the timeout in its place. It
//!   holds the marker too, for a program that closes what it inherits, and for an MCP server, which started earlier.
//!
//! A process can both close the marker and leave its group, as one does that Python starts in a new session. It still
//! has the call's key in its environment, and on Linux it is found by that.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{Access, access},
    process::{Pid, getpgid},
};

/// The environment variable that gives a command its call's key.
pub(super) const CALL_KEY_VARIABLE: &str = "RESEAL_CALL_KEY";

/// Its arguments are the leader of a process group, and the deadline in seconds since 1970. Only the host holds the
/// other end of its stdin, so `read` returns when the host dies. The group then ends with its leader, or at the deadline.
///
/// An orphan that has ended stays a zombie until the first process reaps it, which in many containers is never.
const WATCHDOG: &str = r#"read -r _
while kill -0 "$1" && ! grep -q '^State:.Z' "/proc/$1/status" && [ "$(date +%s)" -le "$2" ]; do sleep 0.1; done
kill -s KILL -- "-$1""#;

/// A container may have no folder to write to, and another user's marker cannot be replaced. The call then runs without
/// the file, and only its environment shows that it is alive.
const NO_PLACE_FOR_A_FILE: [ErrorKind; 3] =
    [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::AlreadyExists];

/// Where the markers of one store are.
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

    /// Hashed, since other users can list a temporary folder.
    fn path(&self, key: &str) -> PathBuf {
        self.0.join(format!("reseal-attempt-{:.32}", blake3::hash(key.as_bytes()).to_hex().as_str()))
    }

    /// Marks the call with this key as running.
    pub(super) fn create(&self, key: &str) -> io::Result<Marker> {
        self.forget(key);
        let path = self.path(key);
        let folder = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        let file = match folder.and_then(|()| File::options().append(true).create_new(true).open(&path)) {
            Err(cause) if NO_PLACE_FOR_A_FILE.contains(&cause.kind()) => return Ok(Marker { file: None, path }),
            file => file?,
        };
        // This waits only for whoever is asking about the call, and they share the lock for just a moment.
        file.lock()?;
        Ok(Marker { file: Some(file), path })
    }

    /// The attempt at the call with this key that is alive on this machine, if there is one.
    pub(crate) fn running(&self, key: &str) -> Option<RunningAttempt> {
        let opened = File::open(self.path(key));
        // Reading every process is slow, and a listing can have thousands of calls that never started here.
        let is_absent = opened.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
        if is_absent && self.0.ancestors().find(|it| it.exists()).is_some_and(is_writable) {
            return None;
        }
        let held = opened.ok().filter(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
        let mut groups = groups_with_call_key(key);
        if groups.is_empty() {
            // The file is empty if its host died before it could note the group.
            groups.extend(io::read_to_string(held?).ok().and_then(|text| text.parse::<i32>().ok()));
        }
        Some(RunningAttempt { groups })
    }

    /// Removes a marker that is no longer needed. One that stays does no harm.
    pub(crate) fn forget(&self, key: &str) {
        _ = fs::remove_file(self.path(key));
    }
}

fn is_writable(folder: &Path) -> bool {
    access(folder, Access::WRITE_OK).is_ok()
}

/// The groups of the processes that were started with this call's key. Without `/proc` there are none.
fn groups_with_call_key(key: &str) -> BTreeSet<i32> {
    let wanted = format!("{CALL_KEY_VARIABLE}={key}");
    let group_of = |entry: fs::DirEntry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let has_key = environment.split(|byte| *byte == 0).any(|variable| variable == wanted.as_bytes());
        Some(getpgid(Some(has_key.then_some(process)?)).ok()?.as_raw_nonzero().get())
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(group_of).collect()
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
pub(super) struct Marker {
    file: Option<File>,
    path: PathBuf,
}

impl Marker {
    /// The locked file, unless there was no place for one.
    pub(super) fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// For an attempt whose outcome is known. Otherwise the marker stays, since some process may still hold it.
    pub(super) fn remove(self) {
        _ = fs::remove_file(&self.path);
    }
}

/// A watchdog. Dropping it ends it.
pub(super) struct Watchdog(Child);

impl Watchdog {
    /// Watches the process group of `leader`. Without `/bin/sh` there is none, which costs an orphan only its timeout.
    pub(super) fn start(leader: Pid, timeout: Duration, marker: Option<&Marker>) -> Option<Self> {
        let leader = leader.as_raw_nonzero().to_string();
        let mut held = Stdio::null();
        if let Some(mut file) = marker.and_then(Marker::file) {
            // The number is only for a hint, so a full disk must not stop the call.
            _ = file.write_all(leader.as_bytes());
            held = file.try_clone().ok()?.into();
        }
        // The shell compares signed numbers.
        let deadline = SystemTime::UNIX_EPOCH.elapsed().ok()?.saturating_add(timeout).as_secs().min(i64::MAX as u64);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG, "reseal-watchdog", &leader, &deadline.to_string()]);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
        // In a group of its own, it survives a signal to the host's whole group.
        command.process_group(0).stdin(Stdio::piped()).stdout(held).stderr(Stdio::null());
        super::groups::spawn_helper(&mut command).ok().map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
