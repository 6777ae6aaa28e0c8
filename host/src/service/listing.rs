//! Reads the status of one run, or of a page of them.

use std::{num::NonZeroUsize, time::SystemTime};

use reseal_kernel::State;

use super::{FamilyStatus, Service};
use crate::{Head, HeadsPage, HeadsQuery, Result, Snapshot};

/// Which runs to list.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunFilter {
    /// Only those in one of these states, unless it is empty.
    pub states: Vec<State>,
    /// Only those that last moved or failed in this second or later.
    pub since: Option<SystemTime>,
    /// Only those that last did in this second or earlier.
    pub until: Option<SystemTime>,
    /// Whether the run that was made last comes first.
    pub newest_first: bool,
}

impl RunFilter {
    /// A run notes the state that its own driver saw. To others, a running write is unknown, and a run waits for
    /// whatever its children wait for.
    pub(crate) fn to_query(&self) -> HeadsQuery {
        let noted_as = |state: &State| match state {
            State::Unknown => vec![State::Unknown, State::Tools, State::Children],
            State::Approval => vec![State::Approval, State::Children],
            other => vec![*other],
        };
        let seconds = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        HeadsQuery {
            states: self.states.iter().flat_map(noted_as).collect(),
            updated: self.since.map_or(0, seconds)..=self.until.map_or(u64::MAX, seconds),
            newest_first: self.newest_first,
        }
    }
}

/// Reads a state as a person writes it in a filter.
pub(crate) fn parse_state(name: &str) -> Result<State, serde_json::Error> {
    serde_json::from_value(name.trim().to_lowercase().into())
}

/// Reads a time as a person writes it in a filter.
pub(crate) fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text.trim_end_matches(" ago")).ok()?);
    let midnight = || humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")).ok();
    let time = humantime::parse_rfc3339_weak(text).ok().or_else(midnight).or_else(ago);
    time.ok_or(
        "write a span such as 90m, 2h or 3d, or a date or time in UTC such as 2026-03-01 or 2026-03-01T09:30:00Z",
    )
}

/// Some of a store's runs.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RunsPage {
    /// Each run's name and status. One damaged run does not hide the others.
    pub runs: Vec<(String, Result<FamilyStatus>)>,
    /// What to pass as `after` for the next page. It is `None` on the last page.
    pub next: Option<u64>,
}

impl Service {
    /// The status of what a REF named.
    pub fn status(&self, snapshot: &Snapshot) -> Result<FamilyStatus> {
        let host = snapshot.head().map(|head| self.host_for(&head.notes)).transpose()?;
        FamilyStatus::at(host.as_ref(), snapshot)
    }

    /// At most `count` of the runs that pass `filter`. `after` is the [`RunsPage::next`] of the previous page.
    ///
    /// A run that cannot be read passes, if its notes do.
    pub fn runs_matching(&self, filter: &RunFilter, after: Option<u64>, count: NonZeroUsize) -> Result<RunsPage> {
        let Some(host) = self.existing_host()? else { return Ok(RunsPage::default()) };
        let query = filter.to_query();
        let mut page = RunsPage { runs: Vec::new(), next: after };
        while let Some(wanted) = NonZeroUsize::new(count.get() - page.runs.len()) {
            let HeadsPage { heads, next } = host.store().heads_matching(&query, page.next, wanted)?;
            for head in heads {
                let (name, status) = (head.name.clone(), self.status_of_head(head));
                let is_in_other_state = |family: &FamilyStatus| !filter.states.contains(&family.state());
                if filter.states.is_empty() || !status.as_ref().is_ok_and(is_in_other_state) {
                    page.runs.push((name, status));
                }
            }
            page.next = next;
            if next.is_none() {
                break;
            }
        }
        Ok(page)
    }

    pub(crate) fn status_of_head(&self, head: Head) -> Result<FamilyStatus> {
        let host = self.host_for(&head.notes)?;
        FamilyStatus::at(Some(&host), &host.snapshot_of(head))
    }
}
