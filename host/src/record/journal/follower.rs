//! Reads what is new in a run, each time that it has moved.

use reseal_kernel::Cid;
use serde::Serialize;

use super::{LogIncident, TimedEntry};
use crate::{Error, ErrorKind, Result, Snapshot};

/// Something that a follower has not been given yet.
pub(crate) enum News {
    Step(Box<TimedEntry>),
    Incident(LateIncident),
}

/// An incident that came after its step had been given.
#[derive(Serialize)]
pub(crate) struct LateIncident {
    after_step: u64,
    #[serde(flatten)]
    pub(crate) incident: LogIncident,
}

/// The last step that was given.
#[derive(Clone, Copy)]
struct Seen {
    step: u64,
    root: Cid,
    incidents: usize,
}

/// A place in a run's steps and incidents.
pub(crate) struct Follower {
    from: u64,
    seen: Option<Seen>,
}

impl Follower {
    /// Starts with the step `from`.
    pub(crate) fn starting_at(from: u64) -> Self {
        Self { from, seen: None }
    }

    /// Starts with the incidents of `step`, which the reader has had before.
    pub(crate) fn after(run: &Snapshot, step: u64) -> Result<Self> {
        Ok(Self { from: step, seen: Some(Seen { step, root: run.at(step)?.root(), incidents: 0 }) })
    }

    /// The step at which the next reading starts.
    pub(crate) fn step(&self) -> u64 {
        self.seen.map_or(self.from, |seen| seen.step)
    }

    /// What `run` has that was not given before. The caller may stop after any step, and continue later.
    pub(crate) fn news<'a>(&'a mut self, run: &'a Snapshot) -> Result<impl Iterator<Item = Result<Vec<News>>> + 'a> {
        if let Some(seen) = self.seen {
            let is_same_chain = match run.at(seen.step) {
                Err(error) if error.has_kind(ErrorKind::NotFound) => false,
                earlier => earlier?.root() == seen.root,
            };
            if !is_same_chain {
                return Err(Error::new(ErrorKind::Conflict, "the run was replaced by another, or lost its history")
                    .with_hint("follow it again"));
            }
        }
        Ok(run.timeline(self.step())?.map(|timed| Ok(self.take_in(timed?))))
    }

    fn take_in(&mut self, timed: TimedEntry) -> Vec<News> {
        let step = timed.entry.step;
        let seen_before = self.seen.replace(Seen { step, root: timed.entry.root, incidents: timed.incidents.len() });
        let Some(seen) = seen_before.filter(|seen| seen.step == step) else { return vec![News::Step(Box::new(timed))] };
        let late = timed.incidents.into_iter().skip(seen.incidents);
        late.map(|incident| News::Incident(LateIncident { after_step: step, incident })).collect()
    }
}
