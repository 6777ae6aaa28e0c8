//! Notices a write that is still running after its host has died.
//!
//! SIGKILL gives a host no chance to end its commands. The run's lock goes with the host, so nothing in the store
//! shows that the first attempt is alive. Two things outlive the host for that purpose:
//!
//! - A **marker** is a locked file, named after the call's key. The command inherits the lock, so the system releases
//!   it only when the command has ended. While it is held, a retry is refused.
//! - A **watchdog** is a small shell script that wakes when the host dies, and enforces the timeout in its place. It
//!   holds the marker too, for a program that closes what it inherits, and for an MCP server, which started earlier.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, SystemTime},
};

use rustix::process::Pid;

/// Its arguments are the leader of a process group, and the deadline in seconds since 1970. Only the host holds the
/// other end of its stdin, so `read` returns when the host dies. The group then ends with its leader, or at the deadline.
///
/// An orphan that has ended stays a zombie until the first process reaps it, which in many containers is never.
const WATCHDOG: &str = r#"read -r _
while kill -0 "$1" && ! grep -q '^State:.Z' "/proc/$1/status" && [ "$(date +%s)" -le "$2" ]; do sleep 0.1; done
kill -s KILL -- "-$1""#;

/// Where the markers of one store are.
#[derive(Clone, Debug)]
pub(crate) struct Markers(PathBuf);

impl Markers {
    /// A store that has no folder uses a place that every user and every shell of this machine agrees on.
    pub(crate) fn of_store(folder: Option<&Path>) -> Self {
        Self(match folder {
            Some(folder) => folder.join("attempts"),
            None if rustix::fs::access("/tmp", rustix::fs::Access::WRITE_OK).is_ok() => "/tmp".into(),
            None => std::env::temp_dir(),
        })
    }

    /// Hashed, since other users can list a temporary folder.
    fn path(&self, key: &str) -> PathBuf {
        self.0.join(format!("reseal-attempt-{:.32}", blake3::hash(key.as_bytes()).to_hex().as_str()))
    }

    /// Marks the call with this key as running.
    pub(super) fn create(&self, key: &str) -> io::Result<Marker> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        self.forget(key);
        let path = self.path(key);
        let file = File::options().append(true).create_new(true).open(&path)?;
        // This waits only for whoever is asking about the call, and they share the lock for just a moment.
        file.lock()?;
        Ok(Marker { file, path })
    }

    /// The attempt at the call with this key that is alive on this machine, if there is one.
    pub(crate) fn running(&self, key: &str) -> Option<RunningAttempt> {
        let file = File::open(self.path(key)).ok()?;
        if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            return None;
        }
        let group = io::read_to_string(file).ok().and_then(|text| text.parse().ok());
        Some(RunningAttempt { group })
    }

    /// Removes a marker that is no longer needed. One that stays does no harm.
    pub(crate) fn forget(&self, key: &str) {
        _ = fs::remove_file(self.path(key));
    }
}

/// An attempt that has not ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunningAttempt {
    /// Its process group, unless its host died before it could note that.
    group: Option<u32>,
}

impl RunningAttempt {
    /// What a person can do about it.
    pub(crate) fn next_step(self) -> String {
        match self.group {
            Some(group) => format!("wait for it to end, or end its process group with `kill -- -{group}`"),
            None => "wait for it to end".into(),
        }
    }
}

/// The marker of a call that this process is running.
pub(super) struct Marker {
    pub(super) file: File,
    path: PathBuf,
}

impl Marker {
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
        if let Some(marker) = marker {
            // The number is only for a hint, so a full disk must not stop the call.
            _ = (&marker.file).write_all(leader.as_bytes());
            held = marker.file.try_clone().ok()?.into();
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
