//! Prints results to stdout, and progress and hints to stderr.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use reseal_kernel::Cid;
use serde::Serialize;

use super::Exit;
pub(crate) use super::printable::{printable, printable_json, printable_line};
use crate::{Error, ErrorKind, Result, atomic_file, secret::without_passwords};

/// Often enough to show that a command is alive, and seldom enough that a quick one says nothing.
const STILL_WORKING_INTERVAL: Duration = Duration::from_secs(3);

/// Whether the reader of stdout has gone away, as `head` does.
static STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// The start of a text, and how much is left out.
pub(crate) fn shortened(text: &str, bytes_max: usize) -> String {
    let end = text.floor_char_boundary(bytes_max);
    if end == text.len() { text.into() } else { format!("{}… ({} more bytes)", &text[..end], text.len() - end) }
}

/// A number with its noun, such as `1 block` or `2 blocks`.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    format!("{count} {noun}{}", if count.to_string() == "1" { "" } else { "s" })
}

/// Standard output, which notes when its reader has gone away.
struct Stdout(io::StdoutLock<'static>);

fn note_closing(cause: &io::Error) {
    STDOUT_CLOSED.fetch_or(cause.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(note_closing)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(note_closing)
    }
}

fn unwritable(cause: io::Error) -> Error {
    Error::io("write", "stdout".as_ref(), cause)
}

/// Lets `write` print to stdout. A reader that has gone away is no error.
fn print_with(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut stdout = Stdout(io::stdout().lock());
    let written = write(&mut stdout).and_then(|()| stdout.flush().map_err(unwritable));
    if is_closed() { Ok(()) } else { written }
}

pub(crate) fn bytes(bytes: &[u8]) -> Result<()> {
    print_with(|out| out.write_all(bytes).map_err(unwritable))
}

pub(crate) fn raw(text: &str) -> Result<()> {
    bytes(text.as_bytes())
}

/// Prints a text that must reach a file or a pipe unchanged. Only a terminal gets it with its controls made visible.
pub(crate) fn exact(text: &str) -> Result<()> {
    if io::IsTerminal::is_terminal(&io::stdout()) { raw(&printable(text)) } else { raw(text) }
}

pub(crate) fn is_closed() -> bool {
    STDOUT_CLOSED.load(Ordering::Relaxed)
}

pub(crate) fn line(text: impl Display) -> Result<()> {
    raw(&(printable(&text.to_string()) + "\n"))
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map(|text| printable_json(&text)).map_err(|cause| Error::new(ErrorKind::Io, cause))
}

/// Prints a value on one line of stdout.
pub fn json(value: &impl Serialize) -> Result<()> {
    raw(&(to_json(value)? + "\n"))
}

/// Prints a list on one line of stdout, and holds one item at a time.
///
/// A failure must not leave half a list, so `items` is read twice: first to see that every item can be.
pub(crate) fn json_list<T: Serialize, I: Iterator<Item = Result<T>>>(items: impl Fn() -> Result<I>) -> Result<()> {
    for item in items()? {
        item?;
    }
    print_with(|out| {
        let mut out = io::BufWriter::new(out);
        out.write_all(b"[").map_err(unwritable)?;
        for (index, item) in items()?.enumerate() {
            let separator = if index > 0 { "," } else { "" };
            write!(out, "{separator}{}", to_json(&item?)?).map_err(unwritable)?;
        }
        out.write_all(b"]\n").and_then(|()| out.flush()).map_err(unwritable)
    })
}

pub(crate) fn json_text(text: &str) -> Result<()> {
    raw(&(printable_json(text) + "\n"))
}

pub(crate) fn names_stdout(file: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|stdout| file == *stdout)
}

/// Lets `write` make the file that `-o` names, and says so. `-` is stdout.
pub(crate) fn to_file(
    as_json: bool,
    file: &Path,
    root: Cid,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Exit> {
    if names_stdout(file) {
        atomic_file::expect_no_terminal(&io::stdout())?;
        return print_with(write).map(|()| Exit::Done);
    }
    slow("writing", || atomic_file::write(file, write))?;
    match as_json {
        true => json(&serde_json::json!({"file": file.to_string_lossy(), "root": root}))?,
        false => hint(format!("Wrote {}, root {root}", file.display())),
    }
    Ok(Exit::Done)
}

/// An error in words, without passwords: a user may have given a store's URL where a name belongs.
///
/// Its notes are left as they are, since one may quote a tool's result.
pub(crate) fn in_words(error: &Error) -> String {
    error.reworded(without_passwords).to_string()
}

/// Prints an error to stderr.
pub fn print_error(error: &Error) {
    hint(format!("error: {}", in_words(error)));
}

/// Prints a line to stderr that may quote a URL.
pub fn complain(text: impl Display) {
    hint(without_passwords(text.to_string().trim_end()));
}

/// Does work that cannot tell how far it has come, and says now and then that it continues.
pub(crate) fn slow<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        // Dropping the sender, when the work returns, ends the thread.
        let (_working, ended) = mpsc::channel::<()>();
        let start = Instant::now();
        scope.spawn(move || {
            while ended.recv_timeout(STILL_WORKING_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                hint(format!("Still {doing}, after {} s", start.elapsed().as_secs()));
            }
        });
        work()
    })
}

/// Prints a line to stderr.
pub(crate) fn hint(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Says each second how far long work has come.
pub(crate) fn progress(what: &'static str) -> impl FnMut(u64, u64) {
    let mut last = Instant::now();
    move |done, all| {
        if last.elapsed() > Duration::from_secs(1) {
            last = Instant::now();
            hint(format!("{done} of {all} {what}"));
        }
    }
}
