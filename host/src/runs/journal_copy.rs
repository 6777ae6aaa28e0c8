//! Gives a copy of a run its journal: that of its source, and then an entry with the copy's own id.

use reseal_kernel::Cid;

use crate::{
    Host, Result, Run, Snapshot,
    record::journal::{Entry, Incident, Journal},
};

impl Run {
    /// Continues the journal of `from`. This run must be a copy that stands at `from`, with nothing staged.
    pub(super) fn inherit_journal(&mut self, from: &Snapshot) -> Result<()> {
        self.journal_writer.total = Some(from.usage()?);
        if self.host.store.keeps_journals() {
            self.journal_writer.journal = from.journal()?;
            self.staged.add(self.journal_writer.journal.as_ref().and_then(|journal| journal.unstored.clone()));
        }
        self.stage_copy_entry()
    }

    /// The same, where the copy takes the place of a run that has its steps up to `held` already.
    ///
    /// That run's journal may have entries that the source's lacks. So it stays, and the source's later entries are
    /// written again after it. This gives those entries as the source has them, since their payloads must be copied.
    pub(super) fn extend_journal(&mut self, held: &Snapshot, from: &Snapshot) -> Result<Vec<Cid>> {
        self.journal_writer.total = Some(from.usage()?);
        self.journal_writer.journal = held.journal()?;
        self.staged.add(self.journal_writer.journal.as_ref().and_then(|journal| journal.unstored.clone()));
        let mut originals = Vec::new();
        if let Some(journal) = from.journal()? {
            let mut later = Vec::new();
            // The entry of an erasure is left out if this store still holds the payloads, since it would be false here.
            for (cid, entry) in self.entries_after(held.checkpoint()?.step, &journal, from)? {
                later.extend((!self.host.holds_what_was_erased(&entry, from)?).then_some((cid, entry)));
            }
            // Signed decisions cover the id of the run that took them.
            let has_one_id = later.iter().all(|(_, entry)| entry.run.is_none());
            let present_id = from.head().filter(|_| has_one_id).map(|head| head.id.clone());
            if let Some((_, first)) = later.first_mut() {
                first.run = Some(present_id.map_or_else(|| first.run_id(from.source()), Ok)?);
            }
            for (cid, entry) in later {
                originals.extend(Some(cid).filter(|cid| journal.unstored.is_none() || *cid != journal.head));
                self.stage_entry(entry, Vec::new())?;
            }
        }
        self.stage_copy_entry()?;
        Ok(originals)
    }

    /// The entries of `source` that this run's journal lacks, oldest first. This run's journal ends at `held_step`.
    fn entries_after(&self, held_step: u64, source: &Journal, from: &Snapshot) -> Result<Vec<(Cid, Entry)>> {
        let own = self
            .journal_writer
            .journal
            .iter()
            .flat_map(|journal| journal.latest.clone().newest_first(&*self.host.store));
        let own = own.take_while(|entry| entry.as_ref().is_ok_and(|entry| entry.steps == 0));
        let known_incidents = own.map(|entry| Ok(entry?.time)).collect::<Result<Vec<_>>>()?;

        let mut later = Vec::new();
        let mut next = Some(source.head);
        for entry in source.latest.clone().newest_first(from.source()) {
            let mut entry = entry?;
            let is_held = entry.at < held_step || (entry.at == held_step && entry.steps > 0);
            let Some(cid) = next.filter(|_| !is_held) else { break };
            next = entry.previous;
            entry.steps = entry.steps.min(entry.at - held_step);
            if entry.steps > 0 || !known_incidents.contains(&entry.time) {
                later.push((cid, entry));
            }
        }
        later.reverse();
        Ok(later)
    }

    fn stage_copy_entry(&mut self) -> Result<()> {
        let mut entry = self.new_entry(0)?;
        entry.run = Some(self.head.id.clone());
        entry.incident = Some(Incident::Copy);
        self.stage_entry(entry, Vec::new())
    }
}

impl Host {
    /// Whether an entry of `from` is an erasure of something that this store has.
    fn holds_what_was_erased(&self, entry: &Entry, from: &Snapshot) -> Result<bool> {
        let Some(Incident::Erasure(erased_list)) = entry.incident else { return Ok(false) };
        let erased_list = from.source().text(erased_list)?.unwrap_or_default();
        let payloads: Vec<Cid> = erased_list.lines().filter_map(|cid| cid.parse().ok()).collect();
        Ok(self.store.lacking(&payloads)?.len() < payloads.len())
    }

    /// Warns of how the steps up to `held` differ from the source's. A copy leaves them and their journal as they are.
    pub(super) fn warnings_on_held_steps(&self, held: &Snapshot, from: &Snapshot) -> Result<Vec<String>> {
        let Some(journal) = from.journal()? else { return Ok(Vec::new()) };
        let held_step = held.checkpoint()?.step;
        let mut warnings = Vec::new();
        let mut sealed_at = None;
        for entry in journal.latest.newest_first(from.source()) {
            let entry = entry?;
            if warnings.is_empty() && self.holds_what_was_erased(&entry, from)? {
                warnings.push("the destination still holds what was erased from the source; erase it there too".into());
            }
            if entry.steps > 0 && entry.first_step() <= held_step {
                sealed_at = Some(entry.time.into()).filter(|_| entry.at >= held_step);
                break;
            }
        }
        let own_time = held.timeline(held_step)?.next().transpose()?.and_then(|step| step.time);
        if sealed_at.is_some() && sealed_at != own_time {
            warnings.push(format!(
                "the destination had the steps up to {held_step} from elsewhere, and keeps its own times, names and \
                 signatures for them; copy under another --name to have the source's"
            ));
        }
        Ok(warnings)
    }
}
