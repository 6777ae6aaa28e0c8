//! Says when a step that cannot be answered yet should ask again, and when it has asked for long enough.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::outside::{history::Scope, identity::Identity};

/// How soon a step asks again while it waits for other threads, or for the run's lock.
pub(super) const SHORT_PAUSE: Duration = Duration::from_millis(50);
/// How soon a step asks again while it waits for a person.
pub(super) const LONG_PAUSE: Duration = Duration::from_millis(250);
/// The calls that wait for room ask this far apart, so that thousands of them cost no more than a few do.
const QUEUE_SPACING: Duration = Duration::from_millis(2);

/// How long the steps of a session wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waits {
    /// Whether a step that needs a person asks again, rather than stopping the program.
    pub(crate) for_person: bool,
    /// How long a new step waits for the program to ask for the sealed ones, before it counts as changed.
    pub(crate) patience: Duration,
}

impl Default for Waits {
    fn default() -> Self {
        Self { for_person: false, patience: Duration::from_secs(2) }
    }
}

struct Held {
    waited: Duration,
    last_asked: Instant,
}

#[derive(Default)]
pub(super) struct Pauses {
    held: HashMap<(Scope, Identity), Held>,
    end_of_queue: Option<Instant>,
}

impl Pauses {
    /// Notes that a step has asked, and returns how long it has waited since the program last made progress.
    pub(super) fn hold(&mut self, wanted: (Scope, Identity)) -> Duration {
        let now = Instant::now();
        let held = self.held.entry(wanted).or_insert(Held { waited: Duration::ZERO, last_asked: now });
        // A longer gap means that the whole program stalled, so its other threads had no chance to ask.
        held.waited += (now - held.last_asked).min(SHORT_PAUSE);
        held.last_asked = now;
        held.waited
    }

    pub(super) fn note_progress(&mut self) {
        self.held.clear();
    }

    /// The pause for a call that must wait until fewer calls are running.
    pub(super) fn join_queue(&mut self) -> Duration {
        let now = Instant::now();
        let queued = self.end_of_queue.map_or(Duration::ZERO, |end| end.saturating_duration_since(now));
        let pause = SHORT_PAUSE.max(queued + QUEUE_SPACING);
        self.end_of_queue = Some(now + queued + QUEUE_SPACING);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outside::identity;

    #[test]
    fn equal_steps_do_not_use_up_each_others_patience() {
        let mut pauses = Pauses::default();
        let started = Instant::now();
        let waited = (0..1000).map(|_| pauses.hold((None, identity::of_call("sample", "{}")))).max().unwrap();
        assert!(waited <= started.elapsed());
    }

    #[test]
    fn the_last_of_a_long_queue_waits_for_those_before_it() {
        let mut pauses = Pauses::default();
        let started = Instant::now();
        assert_eq!(pauses.join_queue(), SHORT_PAUSE);
        let longest = (1..5000).map(|_| pauses.join_queue()).max().unwrap();
        assert!(longest + started.elapsed() >= QUEUE_SPACING * 5000);
    }
}
