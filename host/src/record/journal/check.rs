//! Checks that a journal is whole, and that it belongs to its chain.

use std::collections::HashSet;

use reseal_kernel::{Cid, Event};

use super::{Entry, Journal};
use crate::{Erasure, Error, ErrorKind, Result, Snapshot, record::CHILD_DEPTH_MAX, store::source::CidSet};

/// The last root and the journal of each child that has been checked. A forged family can link one many times.
type Children = HashSet<(Cid, Cid)>;

fn damaged(entry: &Entry, fault: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("entry {} of the journal {fault}", entry.number))
}

impl Snapshot {
    /// Checks the journal against `chain`, which ends here. Its blocks join `seen`, and those that are erased are listed.
    pub(crate) fn check_journal(&self, chain: &[Cid], seen: &mut CidSet) -> Result<Vec<(Cid, Erasure)>> {
        let Some(journal) = self.journal()? else { return Ok(Vec::new()) };
        let erased = self.check_links(&journal.stored_chain()?, seen)?;
        let run_id = self.check_entries(&journal, chain, 0, &mut HashSet::new())?;
        match &self.head {
            Some(head) if head.notes.journal == Some(journal.head) && head.id != run_id => {
                Err(damaged(&journal.latest, "is of another run"))
            }
            _ => Ok(erased),
        }
    }

    /// Gives the run's id at the latest entry. `depth` counts the parents of this chain.
    fn check_entries(&self, journal: &Journal, chain: &[Cid], depth: usize, checked: &mut Children) -> Result<String> {
        let first_held = self.source().position(chain[0])?.step;
        let mut run_id = None;
        let mut reached: Option<u64> = None;
        for (number, entry) in (0..).zip(journal.entries(0)?) {
            let entry = entry?;
            if entry.number != number || entry.previous.is_some() != (number > 0) {
                return Err(damaged(&entry, "has the wrong number"));
            }
            if entry.incident.is_some() != (entry.steps == 0) || entry.steps > entry.at + 1 {
                return Err(damaged(&entry, "has an impossible count of steps"));
            }
            // This is the step before the entry's own. Only the first entry can have none, by sealing step 0.
            let step_before = entry.at.checked_sub(entry.steps);
            if reached.is_some_and(|reached| step_before.is_none_or(|step| step < reached)) {
                return Err(damaged(&entry, "is out of order"));
            }
            reached = Some(entry.at);
            run_id = entry.run.clone().or(run_id);
            if run_id.is_none() {
                return Err(damaged(&entry, "names no run"));
            }
            // The steps before the held history cannot be compared.
            if let Some(position) = entry.at.checked_sub(first_held) {
                let root = chain.get(position as usize).filter(|root| entry.names(**root));
                let root = *root.ok_or_else(|| damaged(&entry, "names a root that is not in the chain"))?;
                self.check_child_journal(&entry, root, depth, checked)?;
            }
        }
        Ok(run_id.unwrap_or_default())
    }

    fn check_child_journal(&self, entry: &Entry, root: Cid, depth: usize, checked: &mut Children) -> Result<()> {
        let Some(head) = entry.child else { return Ok(()) };
        match self.source().checkpoint(root)?.event {
            Event::Child { root: end, .. } if entry.steps > 0 && depth < CHILD_DEPTH_MAX => {
                if !checked.insert((end, head)) {
                    return Ok(());
                }
                let journal = Journal::open(self.source.clone(), head)?;
                self.check_entries(&journal, &self.source().chain(end, 0)?, depth + 1, checked).map(drop)
            }
            _ => Err(damaged(entry, "has a child's journal, and no child ended there")),
        }
    }
}
