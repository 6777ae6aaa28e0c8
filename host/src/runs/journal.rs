//! Writes a run's journal. Each commit that seals steps stores one entry with them, in the same transaction.

use reseal_kernel::{Block, Cid, Event, Payload};

use crate::{
    Decider, Error, ErrorKind, Head, Host, Result, Run, Source, TotalUsage,
    record::journal::{Entry, Incident, Journal, Timing, statement, usage_after},
    secret::Author,
    store::overlay::Overlay,
};

/// An error may quote a whole response. Its start says what went wrong.
const ERROR_BYTES_MAX: usize = 16 << 10;

/// What the caller of an event knows about it, and the chain does not.
#[derive(Clone, Default)]
pub(crate) struct Remarks {
    /// Without one, a person's step is attributed to the host's own decider.
    pub(crate) decider: Option<Decider>,
    pub(crate) took: Option<Timing>,
    pub(crate) sandbox: Option<String>,
    /// The journal of the child whose end is sealed, and all that the child used.
    pub(crate) child: Option<(Option<Cid>, TotalUsage)>,
}

/// A decider's name, comment and signature, as payloads.
#[derive(Default)]
pub(super) struct Attribution {
    by: Option<Payload>,
    comment: Option<Payload>,
    signature: Option<Payload>,
    pub(super) blocks: Vec<Block>,
}

/// The journal of an open run, and what its next entry will say.
#[derive(Default)]
pub(super) struct JournalWriter {
    pub(super) journal: Option<Journal>,
    /// What the run has used, with its staged steps. It is worked out when it is first needed.
    pub(super) total: Option<TotalUsage>,
    /// How many steps are staged.
    pub(super) steps: u64,
    attribution: Attribution,
}

/// What an event adds to the journal, once the kernel has taken it.
pub(super) struct Addition {
    total: TotalUsage,
    attribution: Attribution,
}

impl JournalWriter {
    /// `source` is the host's store, perhaps with blocks that were read ahead.
    pub(super) fn of(host: &Host, head: &Head, source: &dyn Source) -> Result<Self> {
        let open = |cid| Ok::<_, Error>(Journal::at(Entry::read(source, cid)?, cid, host.store.clone()));
        let journal = head.notes.journal.map(open).transpose()?;
        Ok(Self { journal, ..Self::default() })
    }

    pub(super) fn add(&mut self, Addition { total, attribution }: Addition) {
        self.steps += 1;
        self.total = Some(total);
        self.attribution = attribution;
    }
}

impl Attribution {
    /// A name is short, so without a salt it could be guessed after it was erased.
    pub(super) fn salted(&mut self, host: &Host, text: &str) -> Result<Payload> {
        let text = host.model_key.blanked_from(text.as_bytes(), Author::Speaker);
        let (payload, block) = Payload::new(&text, Some(crate::random()?));
        self.blocks.push(block);
        Ok(payload)
    }

    pub(super) fn of(host: &Host, decider: &Decider, signature: Option<&str>) -> Result<Self> {
        decider.check()?;
        let mut attribution = Self::default();
        attribution.by = decider.by.as_deref().map(|by| attribution.salted(host, by)).transpose()?;
        attribution.comment = decider.comment.as_deref().map(|text| attribution.salted(host, text)).transpose()?;
        attribution.signature = signature.map(|text| attribution.salted(host, text)).transpose()?;
        Ok(attribution)
    }

    pub(super) fn write_into(&self, entry: &mut Entry) {
        entry.by = self.by;
        entry.comment = self.comment;
        entry.signature = self.signature;
    }
}

/// Whether a person causes this event, rather than a model, a tool or a scenario.
fn is_personal(event: &Event) -> bool {
    match event {
        Event::Approve { source, .. } => source.is_none(),
        Event::Grant { .. } | Event::Resume | Event::Cancel | Event::Amend { .. } => true,
        _ => statement::is_decision(event),
    }
}

impl Run {
    /// Runs `events`, and has the journal say that `decider` took the decisions and sent the messages among them.
    pub fn decided_by<T>(&mut self, decider: &Decider, events: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.with_remarks(Remarks { decider: Some(decider.clone()), ..Remarks::default() }, events)
    }

    pub(crate) fn with_remarks<T>(
        &mut self,
        remarks: Remarks,
        events: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let decider = remarks.decider.or_else(|| self.remarks.decider.clone());
        let earlier = std::mem::replace(&mut self.remarks, Remarks { decider, ..remarks });
        let outcome = events(self);
        self.remarks = earlier;
        outcome
    }

    /// What the run has used so far, with the children that have ended.
    pub fn usage(&self) -> Result<TotalUsage> {
        let latest = self.journal_writer.journal.as_ref().map(|journal| &journal.latest);
        self.journal_writer
            .total
            .map_or_else(|| usage_after(&self.staged, latest, (self.status.step, self.head.root)), Ok)
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.journal_writer.journal.as_ref()
    }

    /// Works out what `event` adds to the journal. This can fail, so it is done before the kernel takes the event.
    pub(super) fn addition_for(&self, event: &Event, payloads: &[Block]) -> Result<Addition> {
        let needs_payloads = matches!(event, Event::Observed { exchange: Some(_), .. }) || is_personal(event);
        let source = Overlay::holding(if needs_payloads { payloads.to_vec() } else { Vec::new() }, &self.staged);
        let mut total = self.usage()?;
        total += match (event, self.remarks.child) {
            (Event::Child { .. }, Some((_, used))) => used,
            (Event::Child { root, .. }, None) => TotalUsage::of_chain(&source, *root, 0)?,
            _ => TotalUsage::of_event(&source, event, self.spec.price)?,
        };
        let decider = match event {
            // Whoever runs the host need not have written a message, so that has a name only if one is given.
            Event::Input { .. } => self.remarks.decider.as_ref(),
            _ => self.remarks.decider.as_ref().or(self.host.decider.as_ref()).filter(|_| is_personal(event)),
        };
        let Some(decider) = decider else {
            return Ok(Addition { total, attribution: Attribution::default() });
        };
        let mut signature = None;
        if let Some(signing) = &decider.signing {
            if !self.host.store.keeps_journals() {
                return Err(Error::new(ErrorKind::Store, "this store keeps no journal, so a signature would be lost")
                    .with_hint("decide without one"));
            }
            signature = self.statement_of(event, &source)?.map(|statement| signing.sign(&statement)).transpose()?;
        }
        Ok(Addition { total, attribution: Attribution::of(&self.host, decider, signature.as_deref())? })
    }

    /// What a signature of `event` must cover, if that is a decision on an open call.
    pub(crate) fn statement_of(&self, event: &Event, source: &dyn Source) -> Result<Option<String>> {
        let point = statement::DecisionPoint { run_id: &self.head.id, root: self.head.root, calls: &self.status.calls };
        point.statement(event, source)
    }

    /// An entry at the head, which seals this many steps.
    pub(super) fn new_entry(&self, steps: u64) -> Result<Entry> {
        Ok(Entry::new((self.status.step, self.head.root), steps, self.usage()?))
    }

    /// Stages the entry for the steps that are staged, if there are any.
    pub(super) fn stage_entry_for_steps(&mut self) -> Result<()> {
        if self.journal_writer.steps == 0 {
            return Ok(());
        }
        let mut entry = self.new_entry(self.journal_writer.steps)?;
        self.journal_writer.steps = 0;
        let attribution = std::mem::take(&mut self.journal_writer.attribution);
        attribution.write_into(&mut entry);
        let mut blocks = attribution.blocks;
        entry.took = self.remarks.took.take();
        entry.child = self.remarks.child.and_then(|(journal, _)| journal);
        if let Some(sandbox) = &self.remarks.sandbox {
            // Without a salt, it is stored once for all calls.
            let (payload, block) = Payload::new(sandbox.as_bytes(), None);
            entry.sandbox = Some(payload);
            blocks.push(block);
        }
        self.stage_entry(entry, blocks)
    }

    /// Stages an entry, after the `payloads` that it links.
    pub(super) fn stage_entry(&mut self, mut entry: Entry, payloads: Vec<Block>) -> Result<()> {
        if !self.host.store.keeps_journals() {
            return Ok(());
        }
        if self.journal_writer.journal.is_none() {
            entry.run.get_or_insert_with(|| self.head.id.clone());
        }
        let (journal, block) = Journal::append(self.journal_writer.journal.as_ref(), entry, self.host.store.clone())?;
        self.staged.add(payloads.into_iter().chain([block]));
        self.head.notes.journal = Some(journal.head);
        self.journal_writer.journal = Some(journal);
        Ok(())
    }

    /// Keeps an error in the journal, where `status` and `log` show it. No step is sealed.
    ///
    /// [`drive`](Self::drive) does this itself. It is for a program that calls its own model.
    pub fn note_failure(&mut self, why: &str) -> Result<()> {
        self.lock()?;
        self.commit_incident(why, Incident::Failure)
    }

    /// Records in the journal that a person has asked for another try.
    pub(crate) fn note_retry(&mut self, why: &str) -> Result<()> {
        self.commit_incident(why, Incident::Retry)
    }

    /// Records an incident if it can. The caller has an error of its own to report, so a failure here is only logged.
    pub(super) fn try_to_note(&mut self, why: &str, incident: fn(Payload) -> Incident) {
        if !self.in_doubt
            && let Err(error) = self.commit_incident(why, incident)
        {
            tracing::warn!("the journal could not keep an error: {error}");
        }
    }

    fn commit_incident(&mut self, why: &str, incident: fn(Payload) -> Incident) -> Result<()> {
        if !self.host.store.keeps_journals() {
            return Ok(());
        }
        // A cut could fall inside the key, and leave its start.
        let why = self.host.model_key.blanked_from_text(why, Author::Program);
        let (kept, rest) = why.split_at(why.floor_char_boundary(ERROR_BYTES_MAX));
        let kept = if rest.is_empty() { kept.into() } else { format!("{kept}… ({} more bytes)", rest.len()) };

        let asked_by = self.remarks.decider.as_ref().map(|decider| Attribution::of(&self.host, decider, None));
        let mut attribution = asked_by.transpose()?.unwrap_or_default();
        let mut entry = self.new_entry(0)?;
        attribution.write_into(&mut entry);
        entry.incident = Some(incident(attribution.salted(&self.host, &kept)?));
        entry.took = self.remarks.took;
        self.stage_entry(entry, attribution.blocks)?;
        self.commit()
    }
}
