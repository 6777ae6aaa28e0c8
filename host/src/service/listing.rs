//! Reads the status of one run, or of a page of them.

use std::num::NonZeroUsize;

use super::{FamilyStatus, Service};
use crate::{Head, Result, Snapshot};

/// Some of a store's runs, oldest first.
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

    /// At most `count` runs. `after` is the [`RunsPage::next`] of the previous page.
    pub fn runs(&self, after: Option<u64>, count: NonZeroUsize) -> Result<RunsPage> {
        let Some(host) = self.existing_host()? else { return Ok(RunsPage::default()) };
        let page = host.store().heads_page(after, count)?;
        let runs = page.heads.into_iter().map(|head| (head.name.clone(), self.status_of_head(head))).collect();
        Ok(RunsPage { runs, next: page.next })
    }

    fn status_of_head(&self, head: Head) -> Result<FamilyStatus> {
        let host = self.host_for(&head.notes)?;
        FamilyStatus::at(Some(&host), &host.snapshot_of(head))
    }
}
