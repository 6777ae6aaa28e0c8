//! Runs a program with no shell, a time-out, an output cap and none of the providers' keys.

use std::{
    io::{Read, Write},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, SyncSender},
    thread,
    time::{Duration, Instant},
};

use reseal_kernel::Call;

use super::{
    Outcome, Runner, Site,
    attempt::{CALL_KEY_VARIABLE, Marker, Watchdog},
    groups::Group,
};
use crate::{Error, ErrorKind, Result};

const KEY_VARIABLES: &[&str] = &[
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OLLAMA_API_KEY",
    "OPENROUTER_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
];
const STDERR_BYTES_MAX: usize = 64 << 10;
/// Past its cap a program may print this much more, so that it can finish its work.
const DRAINED_BYTES_MAX: u64 = 64 << 20;
/// A process that left the group may hold the pipes open for ever.
const PIPE_PATIENCE: Duration = Duration::from_millis(500);
/// A shell exits with 128 and the number of the signal that ended its command.
const SIGNAL_EXIT_CODES: RangeInclusive<i32> = 129..=159;
const CHECK_BYTES_MAX: u64 = 32 << 20;

/// Where programs start, and what they must not see.
#[derive(Clone, Debug)]
pub struct Launcher {
    folder: PathBuf,
    hidden: Vec<String>,
}

impl Launcher {
    /// Starts programs in `folder`, without the well-known providers' keys.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), hidden: KEY_VARIABLES.iter().map(|name| name.to_string()).collect() }
    }

    /// Hides one more environment variable.
    #[must_use]
    pub fn hiding(mut self, variable: &str) -> Self {
        self.hidden.push(variable.into());
        self
    }

    pub(crate) fn within(mut self, folder: &str) -> Self {
        self.folder.push(folder);
        self
    }

    /// A program and its arguments. A relative path with a slash starts from the folder.
    pub fn program(&self, words: Vec<String>, timeout: Duration) -> Program {
        Program { launcher: self.clone(), words, timeout }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn command(&self, words: &[String]) -> Command {
        let (program, arguments) = words.split_first().map_or(("", words), |(first, rest)| (first.as_str(), rest));
        let mut command = Command::new(if program.contains('/') { self.folder.join(program) } else { program.into() });
        command
            .args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.hidden.iter().for_each(|name| _ = command.env_remove(name));
        if std::env::var("RESEAL_STORE").is_ok_and(|store| crate::secret::without_passwords(&store) != store) {
            command.env_remove("RESEAL_STORE");
        }
        command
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
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
}

impl Exit {
    /// Both streams, with the status first.
    pub(super) fn report(&self) -> Vec<u8> {
        let mut report = format!("exit status {}", self.code).into_bytes();
        for stream in [&self.stdout, &self.stderr].into_iter().filter(|stream| !stream.is_empty()) {
            report.extend(Some(b'\n').filter(|end| report.last() != Some(end)));
            report.extend(stream);
        }
        report
    }
}

enum Heard {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exit,
}

fn listen(pipe: Option<impl Read + Send + 'static>, heard: fn(Vec<u8>) -> Heard, to: SyncSender<Heard>) {
    let Some(mut pipe) = pipe else { return };
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            if to.send(heard(buffer[..count].into())).is_err() {
                break;
            }
        }
    });
}

impl Program {
    /// Runs the program to its end. With a `marker` it is a write.
    pub(super) fn execute(
        &self,
        input: &str,
        key: &str,
        bytes_max: u64,
        marker: Option<&Marker>,
    ) -> Result<Exit, Outcome> {
        let name = self.words.first().map_or("", String::as_str);
        let mut command = self.launcher.command(&self.words);
        let mut group = Group::spawn(command.env(CALL_KEY_VARIABLE, key), marker.and_then(Marker::file))
            .map_err(|cause| Outcome::Failed(format!("cannot start {name}: {cause}").into()))?;
        let _watchdog = Watchdog::start(group.leader(), self.timeout, marker);
        let (sender, heard) = mpsc::sync_channel(4);
        let (stdin, input, wait) = (group.0.stdin.take(), input.to_owned(), group.waiter());
        thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        listen(group.0.stdout.take(), Heard::Stdout, sender.clone());
        listen(group.0.stderr.take(), Heard::Stderr, sender.clone());
        thread::spawn(move || {
            wait();
            _ = sender.send(Heard::Exit);
        });

        let (mut stdout, mut stderr, mut printed, mut status) = (Vec::new(), Vec::new(), 0, None);
        let (mut since, mut patience) = (Instant::now(), self.timeout);
        while let Some(next) = patience.checked_sub(since.elapsed()).and_then(|left| heard.recv_timeout(left).ok()) {
            match next {
                Heard::Stdout(bytes) => {
                    printed += bytes.len() as u64;
                    if printed <= bytes_max {
                        stdout.extend(bytes);
                    } else if printed - bytes_max > DRAINED_BYTES_MAX {
                        break;
                    }
                }
                Heard::Stderr(bytes) => {
                    stderr.extend(bytes);
                    stderr.drain(..stderr.len().saturating_sub(STDERR_BYTES_MAX));
                }
                Heard::Exit => (status, since, patience) = (group.end().ok(), Instant::now(), PIPE_PATIENCE),
            }
        }
        let was_cut_off = printed.saturating_sub(bytes_max) > DRAINED_BYTES_MAX;
        match status.map(|status| (status, status.code())) {
            Some((_, Some(code))) if marker.is_some() && SIGNAL_EXIT_CODES.contains(&code) => {
                Err(Outcome::Lost(format!("{name} exited with status {code}, so a signal ended what it ran")))
            }
            Some((_, Some(_))) if printed > bytes_max => Err(Outcome::Oversize(printed)),
            // A write that is ended before it finishes has not failed: nobody knows how far it came.
            None if was_cut_off && marker.is_some() => {
                Err(Outcome::Lost(format!("{name} was ended, since it printed far more than result_bytes")))
            }
            None if was_cut_off => Err(Outcome::Oversize(printed)),
            Some((_, Some(code))) => Ok(Exit { code, stdout, stderr }),
            Some((status, None)) => Err(Outcome::Lost(format!("{name} was ended by {status}"))),
            None => Err(Outcome::Lost(format!("{name} timed out after {:?} (timeout_seconds)", self.timeout))),
        }
    }

    /// Runs the program as a check, with the answer on stdin. It passes on exit status 0.
    pub fn judge(&self, answer: &str) -> Result<(bool, Vec<u8>)> {
        match self.execute(answer, "", CHECK_BYTES_MAX, None) {
            Ok(exit) => Ok((exit.code == 0, exit.report())),
            Err(Outcome::Lost(why)) => Ok((false, why.into())),
            Err(Outcome::Failed(why)) => Err(Error::new(
                ErrorKind::Binding,
                format!("the check failed to run: {}", String::from_utf8_lossy(&why)),
            )
            .with_hint("mend it")),
            Err(_) => {
                Err(Error::new(ErrorKind::Binding, format!("the check printed more than {CHECK_BYTES_MAX} bytes"))
                    .with_hint("make it print less"))
            }
        }
    }
}

impl Runner for Program {
    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.run_at(call, bytes_max, &Site::default())
    }

    fn run_at(&self, call: &Call, bytes_max: u64, site: &Site) -> Outcome {
        site.marking(call, |marker| match self.execute(&call.arguments, &call.key, bytes_max, marker) {
            Ok(exit) if exit.code == 0 => Outcome::Done(exit.stdout),
            Ok(exit) => Outcome::Failed(exit.report()),
            Err(outcome) => outcome,
        })
    }
}
