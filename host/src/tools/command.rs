//! Runs a program as a tool or a check, with a timeout and a cap on its output.

use std::{
    io::Read,
    ops::RangeInclusive,
    process::ExitStatus,
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    thread,
    time::{Duration, Instant},
};

use reseal_kernel::Call;

use super::{
    OUTPUT_HEADING, Outcome, Runner, Site,
    attempt::{CALL_KEY_VARIABLE, Marker},
    groups::Group,
    input,
    launcher::Launcher,
    output::Output,
    watchdog::Watchdog,
};
use crate::{Cancellation, Error, ErrorKind, Result};

/// Past its cap a program may print this much more, so that it can finish its work.
const DRAINED_BYTES_MAX: u64 = 64 << 20;
/// How long output may still come after the exit. A process that left the group may hold the pipes open for ever.
const PIPE_TIMEOUT: Duration = Duration::from_millis(500);
/// The capacity of a pipe on Linux, so one read can empty it.
const READ_BYTES: usize = 64 << 10;
/// Only a few, so that a program that prints without end is slowed down and memory stays bounded.
const QUEUED_EVENTS_MAX: usize = 4;
/// How often the call of a quiet program looks for a cancellation. A person notices no delay this short.
const CANCELLATION_POLL: Duration = Duration::from_millis(50);
/// A shell exits with 128 and the number of the signal that ended its command.
const SIGNAL_EXIT_CODES: RangeInclusive<i32> = 129..=159;
/// A check's output is held in memory whole, and a check is not told the agent's own limit.
const CHECK_BYTES_MAX: u64 = 32 << 20;

impl Launcher {
    /// A program and its arguments. A relative path with a slash starts from the folder.
    pub fn program(&self, words: Vec<String>, timeout: Duration) -> Program {
        Program { launcher: self.clone(), words, timeout }
    }
}

/// A command as a tool: the arguments' text on stdin, the call's key in `RESEAL_CALL_KEY`, the result on stdout.
#[derive(Clone, Debug)]
pub struct Program {
    launcher: Launcher,
    words: Vec<String>,
    timeout: Duration,
}

/// What a program that exited left behind.
pub(super) struct Exit {
    pub(super) code: i32,
    output: Output,
    /// Whether it had started processes that were still running, and were ended with it.
    pub(super) left_processes: bool,
}

impl Exit {
    /// Both streams, with the status first.
    pub(super) fn report(&self) -> Vec<u8> {
        self.output.report(&format!("exit status {}", self.code))
    }
}

enum ProcessEvent {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exited,
}

/// Reports what a program does. Each pipe has a thread, so that none can block another.
fn connect(group: &mut Group) -> Receiver<ProcessEvent> {
    let (sender, events) = mpsc::sync_channel(QUEUED_EVENTS_MAX);
    forward(group.leader_process.stdout.take(), ProcessEvent::Stdout, sender.clone());
    forward(group.leader_process.stderr.take(), ProcessEvent::Stderr, sender.clone());
    let wait_for_exit = group.waiter();
    thread::spawn(move || {
        wait_for_exit();
        _ = sender.send(ProcessEvent::Exited);
    });
    events
}

fn forward(pipe: Option<impl Read + Send + 'static>, event: fn(Vec<u8>) -> ProcessEvent, to: SyncSender<ProcessEvent>) {
    let Some(mut pipe) = pipe else { return };
    thread::spawn(move || {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            if to.send(event(buffer[..count].into())).is_err() {
                break;
            }
        }
    });
}

/// What has been seen of a program.
struct Execution {
    output: Output,
    left_processes: bool,
    /// Whether it printed so much that it was no longer waited for.
    was_cut_off: bool,
    /// `None` unless it ended by itself.
    status: Option<ExitStatus>,
}

impl Program {
    fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// Runs the program to its end. With a `marker` it is a write.
    pub(super) fn execute(
        &self,
        input: &str,
        key: &str,
        bytes_max: u64,
        marker: Option<&Marker>,
        cancellation: &Cancellation,
    ) -> Result<Exit, Outcome> {
        let mut command = self.launcher.command(&self.words);
        let mut watchdog = Watchdog::start(key, self.timeout, marker);
        // The marker is a file in the store, so a confined program does not get it. The watchdog holds it instead.
        let shared = marker.and_then(Marker::file).filter(|_| !self.launcher.is_confined());
        let spawn = |stdin| Group::spawn(command.env(CALL_KEY_VARIABLE, key).stdin(stdin), shared);
        let mut group = input::holding(input.as_bytes()).and_then(spawn).map_err(|cause| {
            Outcome::Failed(self.launcher.with_sandbox_notes(format!("cannot start {}: {cause}", self.name()).into()))
        })?;
        if let Some(watchdog) = &mut watchdog {
            watchdog.watch(group.leader(), marker);
        }
        let execution = self.wait_for_end(&mut group, bytes_max, cancellation);
        self.exit_of(execution, bytes_max, marker.is_some())
    }

    fn wait_for_end(&self, group: &mut Group, bytes_max: u64, cancellation: &Cancellation) -> Execution {
        let events = connect(group);
        let mut execution =
            Execution { output: Output::new(bytes_max), left_processes: false, was_cut_off: false, status: None };
        let mut since = Instant::now();
        let mut timeout = self.timeout;
        while !execution.was_cut_off && !cancellation.is_cancelled() {
            let Some(time_left) = timeout.checked_sub(since.elapsed()) else { break };
            match events.recv_timeout(time_left.min(CANCELLATION_POLL)) {
                Ok(ProcessEvent::Stdout(bytes)) => {
                    execution.output.add_stdout(&bytes);
                    execution.was_cut_off = execution.output.stdout_bytes.saturating_sub(bytes_max) > DRAINED_BYTES_MAX;
                }
                Ok(ProcessEvent::Stderr(bytes)) => execution.output.add_stderr(&bytes),
                Ok(ProcessEvent::Exited) => {
                    if let Ok((status, left_processes)) = group.end_after_exit() {
                        execution.status = Some(status);
                        execution.left_processes = left_processes;
                    }
                    since = Instant::now();
                    timeout = PIPE_TIMEOUT;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        execution
    }

    /// A write that is ended before it finishes has not failed: nobody knows how far it came.
    fn exit_of(&self, execution: Execution, bytes_max: u64, is_write: bool) -> Result<Exit, Outcome> {
        let Execution { output, left_processes, was_cut_off, status } = execution;
        let lost = |what_happened: String| {
            let mut why = format!("{} {what_happened}", self.name());
            if !output.is_empty() {
                why = String::from_utf8_lossy(&output.report(&format!("{why}{OUTPUT_HEADING}"))).into();
            }
            Outcome::Lost(why)
        };
        let Some(status) = status else {
            return Err(if !was_cut_off {
                lost(format!("timed out after {:?} (timeout_seconds)", self.timeout))
            } else if is_write {
                lost("was ended, since it printed far more than result_bytes".into())
            } else {
                Outcome::Oversize(output.stdout_bytes)
            });
        };
        let Some(code) = status.code() else { return Err(lost(format!("was ended by {status}"))) };
        if is_write && SIGNAL_EXIT_CODES.contains(&code) {
            return Err(lost(format!("exited with status {code}, so a signal ended what it ran")));
        }
        if output.stdout_bytes > bytes_max {
            return Err(Outcome::Oversize(output.stdout_bytes));
        }
        Ok(Exit { code, output, left_processes })
    }

    /// The result is stdout alone. A script may pass over a denial, though, which then shows only on stderr.
    fn result_of_success(&self, mut exit: Exit) -> Vec<u8> {
        let result = std::mem::take(&mut exit.output.stdout);
        self.launcher.with_notes_on(&exit.report(), result)
    }

    /// Runs the program as a check, with the answer on stdin. It passes on exit status 0.
    pub fn judge(&self, answer: &str) -> Result<(bool, Vec<u8>)> {
        match self.execute(answer, "", CHECK_BYTES_MAX, None, &Cancellation::new()) {
            Ok(exit) => Ok((exit.code == 0, self.launcher.with_sandbox_notes(exit.report()))),
            Err(Outcome::Lost(why)) => Ok((false, why.into())),
            Err(Outcome::Failed(why)) => Err(Error::new(
                ErrorKind::Binding,
                format!("the check failed to run: {}", String::from_utf8_lossy(&why)),
            )
            .with_hint("fix it")),
            Err(_) => {
                Err(Error::new(ErrorKind::Binding, format!("the check printed more than {CHECK_BYTES_MAX} bytes"))
                    .with_hint("make it print less"))
            }
        }
    }
}

impl Runner for Program {
    fn sandbox(&self) -> Option<String> {
        self.launcher.sandbox_description()
    }

    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.run_at(call, bytes_max, &Site::default())
    }

    fn run_cancellable(&self, call: &Call, bytes_max: u64, cancellation: &Cancellation) -> Outcome {
        self.run_at(call, bytes_max, &Site { cancellation: cancellation.clone(), ..Site::default() })
    }

    fn run_at(&self, call: &Call, bytes_max: u64, site: &Site) -> Outcome {
        let cancellation = site.cancellation_of(call);
        site.marking(call, |marker| match self.execute(&call.arguments, &call.key, bytes_max, marker, &cancellation) {
            Ok(exit) if exit.code == 0 => Outcome::Done(self.result_of_success(exit)),
            Ok(exit) => Outcome::Failed(self.launcher.with_sandbox_notes(exit.report())),
            Err(outcome) => outcome,
        })
    }
}
