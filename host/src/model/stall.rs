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
}

impl StallTimer {
    pub(crate) fn start(timeout: Duration) -> Self {
        Self { timeout, since: Cell::new(Instant::now()) }
    }

    /// Notes that more of the reply has come.
    pub(crate) fn reset(&self) {
        self.since.set(Instant::now());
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
        if self.timer.since.get().elapsed() > self.timer.timeout {
            return Err(io::Error::other(Stalled(self.timer.timeout)));
        }
        self.body.read(buffer)
    }
}
