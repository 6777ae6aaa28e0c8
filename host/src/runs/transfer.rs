//! Copies a run from another store or a bundle: only the blocks that are missing, and only once they verify.

use reseal_kernel::{Cid, Event};
use serde::Serialize;

use crate::{
    Error, ErrorKind, Extras, Head, Host, Result, Run, Snapshot, Source, Trust,
    record::snapshot::Contents,
    store::{name::check_name, source::CidSet},
};

/// Keeps one question to a remote store under half a megabyte.
const CIDS_PER_QUERY: usize = 10_000;

/// How a run is copied between stores.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Transfer {
    /// Whether a run of that name may lose steps that the source lacks.
    pub force: bool,
}

/// What a copy sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transferred {
    /// Blocks.
    pub blocks: u64,
    /// Their size.
    pub bytes: u64,
    /// Payloads that were left out, since one store or the other has erased them.
    pub left_out: u64,
}

/// A step of a chain.
#[derive(Clone, Copy)]
struct ChainPoint {
    step: u64,
    root: Cid,
}

/// How the source of a copy relates to the run that has its name at the destination.
#[derive(Clone, Copy)]
enum Lineage {
    /// The source's chain passes through that run's head, here.
    Extends(ChainPoint),
    /// It does not, for this reason, which completes "the run at the destination …".
    Apart(&'static str),
}

impl Host {
    /// Makes run `name` here continue from `from`, which is in another store. The copy has call keys of its own.
    pub fn receive(&self, from: &Snapshot, name: &str, transfer: &Transfer) -> Result<(Run, Transferred)> {
        check_name(name)?;
        let from = from.clone().with_engine(self.engine.clone());
        let lock = self.store.lock(name)?;
        let old = self.store.head(name)?;

        // The step up to which this store has the chain already, and need not check it again.
        let mut shared_step = None;
        let mut warnings = Vec::new();
        if let Some(old) = &old {
            let lineage = self.lineage(&from, old)?;
            if let Lineage::Extends(shared) = lineage {
                warnings = self.warnings_on_held_steps(&self.snapshot_of(old.clone()).at(shared.step)?, &from)?;
                let is_up_to_date = [from.root, from.before_adoption()?.root].contains(&shared.root);
                if is_up_to_date {
                    self.copy_signatures(&from)?;
                    let mut run = Run::restore(self, old.clone(), Some(lock))?;
                    run.warnings = warnings;
                    return Ok((run, Transferred::default()));
                }
            }
            shared_step = self.check_replaceable(old, lineage, transfer)?;
        }
        match shared_step {
            Some(step) => from.verify_steps(&from.source().chain(from.root, step)?)?,
            None => _ = from.verify(&Trust::for_copying(), &mut |_, _| {})?.into_result()?,
        }

        // Bindings name files on a machine, so the destination keeps its own.
        let notes = old.as_ref().map(|old| old.notes.clone()).unwrap_or_default();
        let mut run = Run::stage_bare_copy(self, name, &from, notes)?;
        let contents = match old.as_ref().zip(shared_step) {
            Some((old, step)) => {
                let entries = run.extend_journal(&self.snapshot_of(old.clone()).at(step)?, &from)?;
                from.contents_with(step, &entries)?.without(&entries)
            }
            None => {
                run.inherit_journal(&from)?;
                from.contents_with_journal(0)?
            }
        };
        run.lock = Some(lock);
        run.warnings = warnings;
        // The destination's folder has the files of the run that is being replaced.
        run.head.notes.folder = None;
        run.stage_adoption()?;
        let transferred = run.commit_copy(&from, &contents, old)?;
        Ok((run, transferred))
    }

    /// Whether `from` continues the run at `old`.
    ///
    /// This follows parent links, because those are hashed and a store's index of steps is not.
    fn lineage(&self, from: &Snapshot, old: &Head) -> Result<Lineage> {
        let old_base = self.snapshot_of(old.clone()).before_adoption()?;
        let chain = from.source().chain(from.root, old_base.step)?;
        // The chain starts at the old run's base, so its head is one of the first two, if it is there at all.
        let shared_root = chain.iter().take(2).rfind(|root| [old.root, old_base.root].contains(root));
        if let Some(&root) = shared_root {
            return Ok(Lineage::Extends(ChainPoint { step: from.source().position(root)?.step, root }));
        }
        let first_step_held = from.source().position(chain[0])?.step;
        Ok(Lineage::Apart(match first_step_held > old_base.step {
            true => "ends before the history that the source still has",
            false => "has steps that the source lacks",
        }))
    }

    /// Refuses to lose anything of `old` without `force`. If the copy only extends it, gives the step that they share.
    fn check_replaceable(&self, old: &Head, lineage: Lineage, transfer: &Transfer) -> Result<Option<u64>> {
        let refusal = |fault: &str, hint: &str| {
            Error::new(ErrorKind::Conflict, format!("run {} at the destination {fault}", old.name)).with_hint(hint)
        };
        if self.waiting_parent(old)?.is_some() {
            return Err(refusal("is a live child", "choose another --name"));
        }
        match lineage {
            Lineage::Extends(shared) if !self.has_started_children(old)? => Ok(Some(shared.step)),
            _ if transfer.force => Ok(None),
            Lineage::Extends(_) => {
                Err(refusal("has children at work", "choose another --name, or pass --force to cut them off"))
            }
            Lineage::Apart(fault) => Err(refusal(fault, "choose another --name, or pass --force to replace it")),
        }
    }

    /// A parent's head stands still while its children work, so its chain does not show what they would lose.
    fn has_started_children(&self, parent: &Head) -> Result<bool> {
        let status = self.snapshot_of(parent.clone()).status()?;
        for child in self.descendants(parent, &status)? {
            if self.store.head(&child.run)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn copy_signatures(&self, from: &Snapshot) -> Result<()> {
        for signature in from.source().signatures(from.root)? {
            self.store.add_signature(from.root, &signature)?;
        }
        Ok(())
    }

    /// Those of `cids` that the store lacks and has not erased.
    fn blocks_to_copy(&self, cids: &[Cid]) -> Result<Vec<Cid>> {
        let mut wanted = Vec::new();
        for chunk in cids.chunks(CIDS_PER_QUERY) {
            for cid in self.store.lacking(chunk)? {
                if !self.has_erased(cid)? {
                    wanted.push(cid);
                }
            }
        }
        Ok(wanted)
    }
}

impl Snapshot {
    /// This step, or the one before if this is only an adoption, which is a store's own mark on a copy.
    fn before_adoption(&self) -> Result<ChainPoint> {
        let head = self.checkpoint()?;
        Ok(match head.parent {
            Some(root) if head.event == Event::Adopt => ChainPoint { step: head.step.saturating_sub(1), root },
            _ => ChainPoint { step: head.step, root: self.root },
        })
    }

    /// Checks the links of the checkpoints in `chain`, and replays them from the first.
    fn verify_steps(&self, chain: &[Cid]) -> Result<()> {
        let check_links = || self.check_links(chain, &mut CidSet::default());
        let (_, replay) = self.replay_chain(chain, check_links, &mut |_, _| {})?;
        match replay?.divergence {
            Some(divergence) => Err(Error::new(ErrorKind::Diverged, divergence)),
            None => Ok(()),
        }
    }
}

impl Run {
    /// Commits a copy of `from`, with those of its `contents` that the store lacks and has not erased.
    pub(crate) fn commit_copy(
        &mut self,
        from: &Snapshot,
        contents: &Contents,
        replaces: Option<Head>,
    ) -> Result<Transferred> {
        let source = from.source();
        let missing = self.host.blocks_to_copy(&contents.held)?;
        let mut transferred = Transferred { left_out: contents.erased.len() as u64, ..Transferred::default() };
        for cid in &contents.held {
            transferred.left_out += u64::from(self.host.has_erased(*cid)?);
        }

        // A signature is of one root, so it does not carry over to a copy that has taken further steps.
        let signatures = if self.status.root == from.root { source.signatures(from.root)? } else { Vec::new() };
        let oldest_root = contents.chain[0];
        let start = (contents.first > 0 && missing.contains(&oldest_root)).then_some(oldest_root);
        let extras = Extras { erased: contents.erased.clone(), signatures, start, replaces };
        self.head.notes.claims_erasure |= !contents.erased.is_empty();
        self.commit_blocks(source, &missing, &extras, &mut transferred)?;

        // A clean-up may have freed a block that was here and that no run needed. Now that one does, it cannot again.
        if missing.len() < contents.held.len() {
            let freed_meanwhile = self.host.blocks_to_copy(&contents.held)?;
            if !freed_meanwhile.is_empty() {
                self.commit_blocks(source, &freed_meanwhile, &Extras::default(), &mut transferred)?;
            }
        }
        Ok(transferred)
    }

    /// Reads the blocks one at a time as the store takes them, so a copy of any size needs little memory.
    fn commit_blocks(
        &mut self,
        source: &dyn Source,
        cids: &[Cid],
        extras: &Extras,
        transferred: &mut Transferred,
    ) -> Result<()> {
        let read_and_count = |cid: &Cid| {
            let block = source.require(*cid)?;
            transferred.blocks += 1;
            transferred.bytes += block.bytes().len() as u64;
            Ok(block)
        };
        self.commit_after(&mut cids.iter().map(read_and_count), extras)
    }
}
