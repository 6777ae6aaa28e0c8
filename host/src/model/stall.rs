//! Ends an answer that stays open and brings nothing.
//!
//! The HTTP client's timeout counts silence, so any byte resets it. Servers send comments, pings, empty chunks and
//! spaces to keep a connection open, and could so hold a request for ever. Here only more of the reply counts.

use std::{
    cell::Cell,
    io::{self, Read},
    time::{Duration, Instant},
};

/// The error of a read that came too late.
#[derive(Debug, thiserror::Error)]
#[error("it kept the connection open for {0:?}, and sent no more of the reply")]
pub(crate) struct Stalled(Duration);

impl Stalled {
    pub(crate) fn is_cause_of(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// The time since an answer last brought something.
pub(crate) struct StallTimer {
    timeout: Duration,
    since: Cell<Instant>,
    counts_any_text: Cell<bool>,
}

impl StallTimer {
    pub(crate) fn start(timeout: Duration) -> Self {
        Self { timeout, since: Cell::new(Instant::now()), counts_any_text: Cell::new(false) }
    }

    /// Notes that more of the reply has come.
    pub(crate) fn reset(&self) {
        self.since.set(Instant::now());
    }

    /// Says whether every byte but a space is more of the reply, as it is in an answer that is one JSON value.
    pub(crate) fn count_any_text(&self, counts: bool) {
        self.counts_any_text.set(counts);
    }

    pub(crate) fn has_run_out(&self) -> bool {
        self.since.get().elapsed() > self.timeout
    }

    /// `body`, whose reads fail with [`Stalled`] once the time has run out.
    pub(crate) fn watch<R: Read>(&self, body: R) -> Watched<'_, R> {
        Watched { timer: self, body }
    }
}

pub(crate) struct Watched<'a, R> {
    timer: &'a StallTimer,
    body: R,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.timer.has_run_out() {
            return Err(io::Error::other(Stalled(self.timer.timeout)));
        }
        let count = self.body.read(buffer)?;
        if self.timer.counts_any_text.get() && !buffer[..count].trim_ascii().is_empty() {
            self.timer.reset();
        }
        Ok(count)
    }
}
