//! Writes an erasure into the journal of each run that it touches.

use reseal_kernel::{Block, Cid};

use super::EraseTarget;
use crate::{
    Error, ErrorKind, Head, Host, Result,
    record::journal::{Entry, Incident, Journal},
    runs::journal::Attribution,
    store::source::ERASED,
};

impl Host {
    /// Moves the journal of each of `heads` on by one entry, and gives the blocks that the store must take with them.
    pub(super) fn record_erasure(
        &self,
        heads: &mut [Head],
        target: &EraseTarget,
        payloads: &[Cid],
    ) -> Result<Vec<Block>> {
        if heads.is_empty() || !self.store.keeps_journals() {
            return Ok(Vec::new());
        }
        // The record of an erasure must not bring the text back.
        let search = target.search()?;
        let holds_text = |words: &str| search.as_ref().is_some_and(|search| search.is_in(words.as_bytes()));
        let mut decider = self.decider.clone().unwrap_or_default();
        if decider.comment.as_deref().is_some_and(holds_text) {
            return Err(Error::new(ErrorKind::Usage, "nothing was erased, since the reason holds the text itself")
                .with_hint("give it in other words"));
        }
        if decider.by.as_deref().is_some_and(holds_text) {
            decider.by = Some(ERASED.into());
        }

        let mut attribution = Attribution::of(self, &decider, None)?;
        let erased_list =
            attribution.salted(self, &payloads.iter().map(|cid| format!("{cid}\n")).collect::<String>())?;
        let mut entries = Vec::new();
        for head in heads {
            let (journal, mut entry) = match self.next_entry_of(head) {
                Ok(next) => next,
                // A damaged run must not keep the text in the store, and the plan names it.
                Err(error) if error.is_bad_record() => continue,
                Err(error) => return Err(error),
            };
            entry.incident = Some(Incident::Erasure(erased_list));
            attribution.write_into(&mut entry);
            let (journal, block) = Journal::append(journal.as_ref(), entry, self.store.clone())?;
            head.notes.journal = Some(journal.head);
            entries.push(block);
        }
        Ok([attribution.blocks, entries].concat())
    }

    /// A run's journal, and an entry that seals no step.
    fn next_entry_of(&self, head: &Head) -> Result<(Option<Journal>, Entry)> {
        let run = self.snapshot_of(head.clone());
        let journal = run.journal()?;
        let mut entry = Entry::new((run.checkpoint()?.step, head.root), 0, run.usage()?);
        entry.run = journal.is_none().then(|| head.id.clone());
        Ok((journal, entry))
    }
}
