//! Tracks the process groups that this process has started, so that none outlives its use.
//!
//! A group is in the list from its start until its leader is reaped. The system cannot reuse the id in that
//! time, so a signal to a listed group never reaches a stranger. The list's lock is also held around every spawn, so
//! that a file meant for one child is not inherited by another.

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

fn lock_groups() -> MutexGuard<'static, Vec<Pid>> {
    static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends every running command and MCP server, and exits. The handler of Ctrl-C calls this.
///
/// The deaths are not sealed as results, so a write that was under way becomes unknown.
pub(crate) fn end_commands_and_exit(code: i32) -> ! {
    // The lock is held until the exit, so that no other thread can start a command or report one as killed.
    let groups = lock_groups();
    for group in groups.iter() {
        _ = kill_process_group(*group, Signal::KILL);
    }
    std::process::exit(code)
}

/// Starts a child that is not to be ended with the others. It inherits nothing that is meant for a [`Group`].
pub(super) fn spawn_helper(command: &mut Command) -> io::Result<Child> {
    let _no_other_spawn = lock_groups();
    command.spawn()
}

/// Makes a command lead a process group that has no terminal.
///
/// A program in a background group that asks for a password on the terminal is stopped until its time is up. In a
/// session of its own it fails at once. Starting one needs a full `fork`, so that is done only if there is a terminal.
#[expect(unsafe_code, reason = "the standard library has no stable way to start a session")]
fn in_own_group(command: &mut Command) -> &mut Command {
    if File::open("/dev/tty").is_err() {
        return command.process_group(0);
    }
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// A child that leads its own process group. Dropping it ends the whole group.
pub(super) struct Group {
    pub(super) leader_process: Child,
}

impl Group {
    /// Starts `command`, which inherits the open file `shared`.
    pub(super) fn spawn(command: &mut Command, shared: Option<&File>) -> io::Result<Self> {
        // While the lock is held, no other thread starts a child, which would inherit the copy too.
        let mut groups = lock_groups();
        // Rust opens files as close-on-exec, and `dup` makes a copy without that flag.
        let _inheritable_copy = shared.map(rustix::io::dup).transpose()?;
        let child = in_own_group(command).spawn()?;
        groups.push(Pid::from_child(&child));
        Ok(Self { leader_process: child })
    }

    pub(super) fn leader(&self) -> Pid {
        Pid::from_child(&self.leader_process)
    }

    /// Returns a function that blocks until the leader ends. It does not reap the leader, so the id cannot be reused.
    pub(super) fn waiter(&self) -> impl FnOnce() + Send + use<> {
        let leader = self.leader();
        move || {
            _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(leader), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT))
        }
    }

    /// Signals the whole group, unless it has already been ended.
    pub(super) fn signal(&self, signal: Signal) {
        let leader = self.leader();
        if lock_groups().contains(&leader) {
            _ = kill_process_group(leader, signal);
        }
    }

    /// Reaps a leader that has exited, and kills the rest of its group. Returns its status, and whether there was a rest.
    pub(super) fn end_after_exit(&mut self) -> io::Result<(ExitStatus, bool)> {
        let leader = self.leader();
        let mut groups = lock_groups();
        let status = self.leader_process.wait()?;
        groups.retain(|group| *group != leader);
        // An unreaped leader would count as a member. A group's id stays reserved for as long as it has any other.
        Ok((status, kill_process_group(leader, Signal::KILL).is_ok()))
    }

    /// Kills the whole group, and reaps its leader.
    pub(super) fn end(&mut self) -> io::Result<ExitStatus> {
        self.signal(Signal::KILL);
        lock_groups().retain(|group| *group != self.leader());
        // The leader may have left its group.
        _ = self.leader_process.kill();
        self.leader_process.wait()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        _ = self.end();
    }
}
