//! The process groups that this process has started, so that none outlives its use.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

fn groups() -> MutexGuard<'static, Vec<Pid>> {
    static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends every running command and MCP server, and exits. For a handler of Ctrl-C.
///
/// The deaths are not sealed as results, so a write that was under way becomes unknown.
pub(crate) fn end_commands_and_exit(code: i32) -> ! {
    let groups = groups();
    groups.iter().for_each(|group| _ = kill_process_group(*group, Signal::KILL));
    std::process::exit(code)
}

/// A child that leads its own process group. Dropping it ends the whole group.
pub(super) struct Group(pub(super) Child);

impl Group {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut groups = groups();
        let child = command.process_group(0).spawn()?;
        groups.push(Pid::from_child(&child));
        Ok(Self(child))
    }

    /// A function that blocks until the leader ends. It leaves the id taken, so the group stays ours.
    pub(super) fn waiter(&self) -> impl FnOnce() + Send + use<> {
        let leader = Pid::from_child(&self.0);
        move || {
            _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(leader), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT))
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        let leader = Pid::from_child(&self.0);
        if groups().contains(&leader) {
            _ = kill_process_group(leader, signal);
        }
    }

    pub(super) fn end(&mut self) -> io::Result<ExitStatus> {
        self.signal(Signal::KILL);
        groups().retain(|group| *group != Pid::from_child(&self.0));
        // The leader may have left its group.
        _ = self.0.kill();
        self.0.wait()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        _ = self.end();
    }
}
