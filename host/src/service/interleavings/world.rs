//! What the processes share: the store's contents, the run's lock, and the writes that have started.

use std::collections::{BTreeMap, BTreeSet};

use reseal_kernel::{Block, CallId, Cid};

use crate::{Extras, Head, Result, store::memory::MemoryTables};

/// The run that the processes share.
pub(super) const RUN: &str = "order";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StoreKind {
    /// A lock has one holder at a time, as on SQLite.
    Sound,
    /// Everyone gets the lock. That is the worst that broken connections to PostgreSQL can do.
    LosingLocks,
    /// As well, the last commit wins. No real store does that, so this only shows that the search can fail.
    OverwritingHeads,
}

/// A promise that was broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Breach {
    WriteStartedTwice,
    /// A step that a process reported as sealed is not in the run's chain.
    StepLost,
}

/// A head without its random id, and without the journal and the time, which differ between equal schedules.
pub(super) type HeadSummary = (Cid, u64, Option<CallId>);

pub(super) fn summarise(head: &Head) -> HeadSummary {
    (head.root, head.generation, head.notes.unclaimed)
}

#[derive(Clone)]
pub(super) struct World {
    pub(super) kind: StoreKind,
    pub(super) tables: MemoryTables,
    /// The process that holds the run's lock.
    pub(super) lock_holder: Option<usize>,
    /// The processes that have started each write, by the name of its tool.
    pub(super) starts: BTreeMap<String, Vec<usize>>,
    pub(super) acknowledged: BTreeSet<Cid>,
    /// Whether `gc` has run.
    pub(super) is_collected: bool,
    /// Whether a process has lost a race. This is only reported.
    pub(super) has_contention: bool,
}

impl World {
    pub(super) fn new(kind: StoreKind) -> Self {
        Self {
            kind,
            tables: MemoryTables::default(),
            lock_holder: None,
            starts: BTreeMap::new(),
            acknowledged: BTreeSet::new(),
            is_collected: false,
            has_contention: false,
        }
    }

    pub(super) fn head(&self) -> Head {
        self.tables.head(RUN).expect("nothing should remove the run")
    }

    pub(super) fn commit(&mut self, head: &Head, blocks: Vec<Block>, extras: &Extras) -> Result<()> {
        let mut head = head.clone();
        if let (StoreKind::OverwritingHeads, Some(stored)) = (self.kind, self.tables.head(&head.name)) {
            head.generation = stored.generation + 1;
        }
        self.tables.commit(&head, blocks, extras)
    }

    /// All that can make a difference to what happens next.
    ///
    /// Blocks are counted, since those of the journal hold times. A commit that left one out would lower the count.
    pub(super) fn summary(&self) -> impl std::hash::Hash {
        (summarise(&self.head()), self.lock_holder, &self.starts, &self.acknowledged, self.tables.block_count())
    }

    pub(super) fn breaches(&self) -> Vec<Breach> {
        let mut breaches = Vec::new();
        if self.starts.values().any(|starters| starters.len() > 1) {
            breaches.push(Breach::WriteStartedTwice);
        }
        if !self.acknowledged.is_subset(&self.chain()) {
            breaches.push(Breach::StepLost);
        }
        breaches
    }

    /// The roots that can be read, from the head back.
    fn chain(&self) -> BTreeSet<Cid> {
        let mut roots = BTreeSet::new();
        let mut next = Some(self.head().root);
        while let Some(block) = next.and_then(|root| self.tables.get(root)) {
            roots.insert(block.cid());
            next = block.checkpoint().expect("a root should be a checkpoint").parent;
        }
        roots
    }
}
