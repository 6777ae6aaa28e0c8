//! A shell script that enforces a call's timeout if the host dies. `attempt.rs` has the protocol that it is part of.

use std::{
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    time::{Duration, SystemTime},
};

use rustix::process::Pid;

use super::attempt::{CALL_KEY_VARIABLE, Marker};

/// `$1` is the deadline in seconds since 1970. The host sends two lines on stdin: the entry in the environment by which
/// a write can be recognised, and then the leader of the process group.
///
/// Only the host holds the other end of stdin, so the last `read` returns when the host dies. The script then kills the
/// group as soon as the leader has ended or the deadline has passed.
///
/// The host can die after it has started the command, and before it has sent the leader. The script then searches
/// `/proc` for a process that has the entry and leads a group. It pauses first, since that process may be in `exec`.
///
/// `kill -0` also succeeds for a zombie, so the script reads the leader's state too. An orphan stays a zombie until
/// process 1 reaps it, which in many containers is never.
const SCRIPT: &str = r#"read -r entry
read -r leader
read -r _
if [ -z "$leader" ] && [ -n "$entry" ]; then
    sleep 0.1
    for process in $(grep -lF "$entry" /proc/[0-9]*/environ | cut -d/ -f3); do
        if kill -s 0 -- "-$process"; then leader=$process; break; fi
    done
fi
[ -n "$leader" ] || exit
while kill -0 "$leader" && ! grep -q '^State:.Z' "/proc/$leader/status" && [ "$(date +%s)" -le "$1" ]; do sleep 0.1; done
kill -s KILL -- "-$leader""#;

/// A running watchdog. Dropping it kills the script, and leaves the watched group alone.
pub(super) struct Watchdog(Child);

impl Watchdog {
    /// Starts a watchdog for the call with this key. Start it before the call, so that the call is never without one.
    ///
    /// Without `/bin/sh` this returns `None`. The call still runs, but nothing enforces its timeout if the host dies.
    pub(super) fn start(key: &str, timeout: Duration, marker: Option<&Marker>) -> Option<Self> {
        // The script prints nothing. It gets the marker as its stdout only so that it holds the lock.
        let stdout = match marker.and_then(Marker::file) {
            Some(file) => file.try_clone().ok()?.into(),
            None => Stdio::null(),
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        // The shell compares signed numbers.
        let deadline = now.saturating_add(timeout).as_secs().min(i64::MAX as u64);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "reseal-watchdog", &deadline.to_string()]);
        command.env_clear().current_dir("/");
        // The system's folders come first, since a sandboxed program may be able to write to another on the list.
        let mut path = std::ffi::OsString::from("/usr/bin:/bin:");
        path.extend(std::env::var_os("PATH"));
        command.env("PATH", path);
        // In a group of its own, it survives a signal to the host's whole group.
        command.process_group(0).stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::null());
        let mut watchdog = Self(super::groups::spawn_helper(&mut command).ok()?);

        // Only a write is sure to be the one process with its key. A read may be running again under another host.
        let is_recognisable = marker.is_some() && !key.is_empty();
        watchdog.send_line(&if is_recognisable { format!("{CALL_KEY_VARIABLE}={key}") } else { String::new() });
        Some(watchdog)
    }

    /// Tells the script, and the marker, which process group the call runs in.
    pub(super) fn watch(&mut self, leader: Pid, marker: Option<&Marker>) {
        self.send_line(&leader.as_raw_nonzero().to_string());
        if let Some(marker) = marker {
            marker.record_group(leader);
        }
    }

    fn send_line(&mut self, line: &str) {
        if let Some(stdin) = &mut self.0.stdin {
            // One write, so that the script cannot read half a number. It fails only if the script has been killed.
            _ = stdin.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::{Markers, groups::Group};

    #[test]
    #[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
    fn a_write_is_ended_even_if_the_host_dies_before_it_names_the_group() {
        let folder = tempfile::tempdir().unwrap();
        let [key, other_key] = [(); 2].map(|()| data_encoding::HEXLOWER.encode(&crate::random::<16>().unwrap()));
        let marker = Markers::of_store(Some(folder.path())).create(&key).unwrap();
        let mut watchdog = Watchdog::start(&key, Duration::ZERO, Some(&marker)).unwrap();
        let [mut other, mut own] = [&other_key, &key]
            .map(|key| Group::spawn(Command::new("sleep").arg("60").env(CALL_KEY_VARIABLE, key), None).unwrap());

        // Waiting closes the script's stdin, as the host's death would.
        watchdog.0.wait().unwrap();
        assert_eq!(own.leader_process.wait().unwrap().code(), None, "it should end by a signal");
        assert_eq!(other.leader_process.try_wait().unwrap(), None);
    }
}
