//! What is printed, and exit statuses.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use reseal::{Error, Result, printable_json};
pub(crate) use reseal::{printable, printable_line};
use serde::Serialize;

static STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// An exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done,
    Error,
    Usage,
    Waits,
    Halted,
    BadRecord,
}

impl Exit {
    pub(crate) fn of(error: &Error) -> Self {
        match error.kind() {
            "usage" => Self::Usage,
            _ if error.is_bad_record() => Self::BadRecord,
            _ => Self::Error,
        }
    }
}

/// The start of a text, and how much is left out.
pub(crate) fn shortened(text: &str, bytes_max: usize) -> String {
    let end = text.floor_char_boundary(bytes_max);
    if end == text.len() { text.into() } else { format!("{}… ({} more bytes)", &text[..end], text.len() - end) }
}

/// Prints to stdout. A reader that has gone away is no error.
pub(crate) fn raw(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => STDOUT_CLOSED.store(true, Ordering::Relaxed),
        Err(cause) => return Err(Error::io("write", "stdout".as_ref(), cause)),
        Ok(()) => {}
    }
    Ok(())
}

pub(crate) fn is_closed() -> bool {
    STDOUT_CLOSED.load(Ordering::Relaxed)
}

pub(crate) fn line(text: impl Display) -> Result<()> {
    raw(&(printable(&text.to_string()) + "\n"))
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map(|text| printable_json(&text)).map_err(|cause| Error::new("io", cause))
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    raw(&(to_json(value)? + "\n"))
}

pub(crate) fn json_text(text: &str) -> Result<()> {
    raw(&(printable_json(text) + "\n"))
}

/// Says that a command wrote a file.
pub(crate) fn written(as_json: bool, file: &std::path::Path, root: reseal::kernel::Cid) -> Result<Exit> {
    match as_json {
        true => json(&serde_json::json!({"file": file.to_string_lossy(), "root": root}))?,
        false => hint(format!("Wrote {}, root {root}", file.display())),
    }
    Ok(Exit::Done)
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
