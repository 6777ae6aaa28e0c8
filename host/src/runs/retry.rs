//! Keeps a second attempt at a write from running beside the first.

use std::{
    thread,
    time::{Duration, Instant},
};

use reseal_kernel::{CallState, Event, Resolution};

use crate::{Error, ErrorKind, Result, Run};

/// A command that was just killed takes a moment to go, and its watchdog looks ten times a second.
const ENDING_PATIENCE: Duration = Duration::from_millis(500);
/// Short beside that patience, and each look is only one file lock.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Run {
    /// Refuses an event that would have an unknown write run again while its first attempt is alive.
    ///
    /// If the event answers an unknown call, this gives the call's key.
    pub(super) fn check_no_attempt_is_running(&mut self, event: &Event) -> Result<Option<String>> {
        let mut unknown = self.status().calls.iter().filter(|call| call.state == CallState::Unknown);
        let Some(call) = unknown.find(|call| Some(call.id) == event.call()).cloned() else {
            return Ok(None);
        };
        // A model that is told of a failure tries again, so that is a retry too.
        let leads_to_retry = matches!(
            event,
            Event::Resolve { outcome: Resolution::Retry | Resolution::Failed(_), .. }
                | Event::Result { error: true, .. }
        );
        let was_never_started = self.head.notes.unclaimed == Some(call.id);
        if !leads_to_retry || was_never_started {
            return Ok(Some(call.key));
        }
        let markers = self.host.site().markers();
        let start = Instant::now();
        while let Some(attempt) = markers.running(&call.key) {
            if start.elapsed() > ENDING_PATIENCE {
                let why =
                    format!("the first attempt at call {} is still running, and may yet have its effect", call.id);
                return Err(Error::new(ErrorKind::StillRunning, why).with_hint(attempt.next_step()));
            }
            thread::sleep(POLL_INTERVAL);
        }
        self.yield_to_first_driver()?;
        Ok(Some(call.key))
    }

    /// Where a lock can be lost, its holder may be alive and running the write. It gets time to take the lock back.
    fn yield_to_first_driver(&mut self) -> Result<()> {
        let Some(time) = self.host.store.lock_recovery_time() else { return Ok(()) };
        let step = self.status.step;
        self.unlock();
        thread::sleep(time);
        self.lock()?;
        self.expect_step(step)
    }
}
