//! The journal: a second hash chain beside a run, which says when each step was sealed and who decided.
//!
//! Roots must be free of clocks and names, or equal runs would differ. So each commit also appends an entry here. Entries
//! are ordinary blocks, and a run's notes or a bundle's manifest name the latest.
//!
//! | module | has |
//! |---|---|
//! | `entry` | the stored form |
//! | `usage` | the running total of tokens and cost |
//! | `timeline` | the log, with what the journal adds to each step |
//! | `follower` | what is new in that log since it was last read |
//! | `check` | whether a journal fits its chain |
//! | `statement` | the text that a signed decision covers |
//! | `approvals` | whether every approval was signed by a trusted key |

mod approvals;
mod check;
mod entry;
mod follower;
pub(crate) mod statement;
mod timeline;
mod usage;

use std::{sync::Arc, time::SystemTime};

pub use approvals::Approval;
pub(crate) use entry::{Entry, Incident, Time, Timing};
pub(crate) use follower::{Follower, News};
use reseal_kernel::{Block, Cid};
pub(crate) use timeline::rfc3339;
pub use timeline::{LogDecision, LogIncident, TimedEntry};
pub use usage::TotalUsage;

use crate::{Result, Snapshot, Source, store::source::ERASED};

/// A journal up to one of its entries.
#[derive(Clone)]
pub(crate) struct Journal {
    source: Arc<dyn Source>,
    pub(crate) head: Cid,
    pub(crate) latest: Entry,
    /// The block of `latest`, if that was made up because the journal ends in the middle of a commit.
    pub(crate) unstored: Option<Block>,
}

/// When a run last moved or failed, and the error that it has not got past.
#[derive(Default)]
pub(crate) struct LastActivity {
    pub(crate) updated: Option<SystemTime>,
    pub(crate) last_error: Option<String>,
}

impl Journal {
    pub(crate) fn open(source: Arc<dyn Source>, head: Cid) -> Result<Self> {
        Ok(Self::at(Entry::read(&*source, head)?, head, source))
    }

    /// The same, where the latest entry has been read already.
    pub(crate) fn at(latest: Entry, head: Cid, source: Arc<dyn Source>) -> Self {
        Self { source, head, latest, unstored: None }
    }

    /// Gives `entry` the place after `journal`, or starts a journal with it. The caller stores the block in `source`.
    pub(crate) fn append(journal: Option<&Self>, mut entry: Entry, source: Arc<dyn Source>) -> Result<(Self, Block)> {
        entry.number = journal.map_or(0, |journal| journal.latest.number + 1);
        entry.previous = journal.map(|journal| journal.head);
        let block = Block::encode(&entry)?;
        Ok((Self { source, head: block.cid(), latest: entry, unstored: None }, block))
    }

    /// The entries that are stored, oldest first.
    pub(crate) fn stored_chain(&self) -> Result<Vec<Cid>> {
        let stored_head = if self.unstored.is_some() { self.latest.previous } else { Some(self.head) };
        stored_head.map_or(Ok(Vec::new()), |head| self.source.chain(head, 0))
    }

    /// The entries from this number on, oldest first.
    pub(crate) fn entries(&self, from: u64) -> Result<impl Iterator<Item = Result<Entry>> + '_> {
        self.latest.clone().with_earlier(&*self.source, from)
    }

    /// The journal up to its last entry that concerns `step` or an earlier one. That entry may reach beyond `step`.
    pub(crate) fn rewound_to(&self, step: u64) -> Result<Option<Self>> {
        let mut journal = self.clone();
        while journal.latest.first_step() > step {
            let far = self.source.skip(journal.head)?.map(|far| Self::open(self.source.clone(), far)).transpose()?;
            journal = match (far, journal.latest.previous) {
                (Some(far), _) if far.latest.first_step() > step => far,
                (_, Some(previous)) => Self::open(self.source.clone(), previous)?,
                (_, None) => return Ok(None),
            };
        }
        Ok(Some(journal))
    }

    /// An error counts until the next step, so a copy or an erasure does not clear it. An erasure is not an update.
    pub(crate) fn last_activity(&self) -> Result<LastActivity> {
        let mut updated = None;
        for entry in self.latest.clone().newest_first(&*self.source) {
            let entry = entry?;
            if !matches!(entry.incident, Some(Incident::Erasure(_))) {
                updated.get_or_insert(entry.time.into());
            }
            let last_error = match entry.incident {
                Some(Incident::Erasure(_) | Incident::Copy) => continue,
                Some(Incident::Failure(why) | Incident::Retry(why)) => {
                    Some(self.source.text(why)?.unwrap_or_else(|| ERASED.into()))
                }
                None => None,
            };
            return Ok(LastActivity { updated, last_error });
        }
        Ok(LastActivity { updated, last_error: None })
    }
}

/// What a chain has used up to `root`, which is at `step`. The steps that `latest` does not cover are read for it.
pub(crate) fn usage_after(source: &dyn Source, latest: Option<&Entry>, (step, root): (u64, Cid)) -> Result<TotalUsage> {
    let (mut total, first_step) = latest.map_or((TotalUsage::default(), 0), |entry| (entry.total, entry.at + 1));
    if first_step <= step {
        total += match TotalUsage::of_chain(source, root, first_step) {
            // Damage to its history must not keep a run from continuing.
            Err(error) if error.is_bad_record() => TotalUsage { unmetered: 1, ..TotalUsage::default() },
            counted => counted?,
        };
    }
    Ok(total)
}

impl Snapshot {
    /// The journal up to this step. A plain bundle, a bare root and a run that only release 1 has moved have none.
    pub(crate) fn journal(&self) -> Result<Option<Journal>> {
        let Some(head) = self.journal_head else { return Ok(None) };
        let step = self.source().position(self.root)?.step;
        let Some(journal) = Journal::open(self.source.clone(), head)?.rewound_to(step)? else { return Ok(None) };
        if journal.latest.at <= step {
            return Ok(Some(journal));
        }
        // The entry sealed later steps too. In its place comes one for the steps up to here, with the same time.
        let whole = journal.latest;
        let earlier = whole.previous.map(|previous| Journal::open(self.source.clone(), previous)).transpose()?;
        let total = usage_after(self.source(), earlier.as_ref().map(|it| &it.latest), (step, self.root))?;
        let mut part = Entry::new((step, self.root), step - whole.first_step() + 1, total);
        part.time = whole.time;
        part.run = whole.run;
        let (journal, block) = Journal::append(earlier.as_ref(), part, self.source.clone())?;
        Ok(Some(Journal { unstored: Some(block), ..journal }))
    }

    /// The chain of a child that has ended, with the journal that its parent's entry names.
    pub(crate) fn of_child(&self, root: Cid, journal_head: Option<Cid>) -> Self {
        Self { root, journal_head, head: None, bundle: None, ..self.clone() }
    }

    /// What the run had used by this step, with the children that had ended.
    pub fn usage(&self) -> Result<TotalUsage> {
        let step = self.source().position(self.root)?.step;
        usage_after(self.source(), self.journal()?.map(|journal| journal.latest).as_ref(), (step, self.root))
    }
}
