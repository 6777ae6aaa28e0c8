//! When to try something again that has failed: a run, or a request to the webhook.

use std::time::{Duration, Instant};

/// The wait doubles from the first of these to the second.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Backoff {
    wait: Duration,
    due: Instant,
}

impl Backoff {
    /// Starts the wait after a failure. `previous` is the wait before that attempt, if there was one.
    pub(super) fn after(previous: Option<Self>) -> Self {
        let wait = previous.map_or(FIRST_WAIT, |previous| (previous.wait * 2).min(LONGEST_WAIT));
        Self { wait, due: Instant::now() + wait }
    }

    pub(super) fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }

    /// A sentence for the log.
    pub(super) fn in_words(&self) -> String {
        format!("It is tried again in {} s.", self.wait.as_secs())
    }
}
