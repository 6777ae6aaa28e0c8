//! Copies a run from another store or a bundle: only the blocks that are missing, and only once they verify.

use reseal_kernel::{Cid, Event};
use serde::Serialize;

use crate::{
    Error, ErrorKind, Extras, Head, Host, Result, Run, Snapshot, Trust, record::snapshot::Contents,
    store::source::CidSet,
};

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

impl Host {
    /// Makes run `name` here go on from `from`, which is in another store. The copy has call keys of its own.
    pub fn receive(&self, from: &Snapshot, name: &str, transfer: &Transfer) -> Result<(Run, Transferred)> {
        crate::store::name::check_name(name)?;
        let (from, lock) = (from.clone().with_engine(self.engine.clone()), self.store.lock(name)?);
        let (old, mut held) = (self.store.head(name)?, None);
        if let Some(old) = &old {
            let (shared, (_, unadopted)) = (self.shared_step(&from, old)?, from.before_adoption()?);
            if shared.is_ok_and(|(_, root)| [from.root, unadopted].contains(&root)) {
                self.copy_signatures(&from)?;
                return Ok((Run::restore(self, old.clone(), Some(lock))?, Transferred::default()));
            }
            let refuse =
                |why: &str| Err(Error::new(ErrorKind::Conflict, format!("run {name} at the destination {why}")));
            // A parent's head stands still while its children work.
            let children = self.descendants(old, &self.snapshot(name)?.status()?)?;
            let has_children = children
                .iter()
                .try_fold(false, |any, it| self.store.head(&it.run).map(|head| any || head.is_some()))?;
            match shared {
                _ if self.waiting_parent(old)?.is_some() => return refuse("is a live child; choose another --name"),
                Ok(step) if !has_children => held = Some(step),
                _ if transfer.force => {}
                Ok(_) => return refuse("has children at work; choose another --name, or pass --force to cut them off"),
                Err(why) => return refuse(&format!("{why}; choose another --name, or pass --force to replace it")),
            }
        }
        let contents = from.contents(held.map_or(0, |(step, _)| step))?;
        if held.is_none() {
            from.verify(&Trust::for_copying(), &mut |_, _| {})?.into_result()?;
        } else if let Some(divergence) = from
            .replay_chain(
                &contents.chain,
                || from.check_links(&contents.chain, &mut CidSet::default()),
                &mut |_, _| {},
            )?
            .1?
            .divergence
        {
            return Err(Error::new(ErrorKind::Diverged, divergence));
        }
        // Bindings are this store's own affair.
        let mut run =
            Run::stage_copy(self, name, &from, old.as_ref().map(|old| old.notes.clone()).unwrap_or_default())?;
        run.lock = Some(lock);
        run.stage_adoption()?;
        run.commit_copy(&from, &contents, old).map(|sent| (run, sent))
    }

    /// The step at which `from` passes through `old`, or why it does not. Parents are hashed, and a store's index is not.
    fn shared_step(&self, from: &Snapshot, old: &Head) -> Result<Result<(u64, Cid), &'static str>> {
        let (step, base) = self.snapshot(&old.name)?.before_adoption()?;
        let chain = from.source().chain(from.root, step)?;
        Ok(match chain.iter().take(2).rposition(|root| [old.root, base].contains(root)) {
            Some(at) => Ok((from.source().position(chain[at])?.step, chain[at])),
            None if from.source().position(chain[0])?.step > step => {
                Err("ends before the history that the source still has")
            }
            None => Err("has steps that the source lacks"),
        })
    }

    fn copy_signatures(&self, from: &Snapshot) -> Result<()> {
        from.source()
            .signatures(from.root)?
            .iter()
            .try_for_each(|signature| self.store.add_signature(from.root, signature))
    }
}

impl Snapshot {
    /// This step, or the one before if this is only an adoption: a store's own mark on a copy.
    fn before_adoption(&self) -> Result<(u64, Cid)> {
        let head = self.checkpoint()?;
        Ok(head
            .parent
            .filter(|_| head.event == Event::Adopt)
            .map_or((head.step, self.root), |parent| (head.step.saturating_sub(1), parent)))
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
        let (source, host, mut sent) = (from.source(), self.host.clone(), Transferred::default());
        let wanted = || {
            let mut wanted = Vec::new();
            for cid in
                contents.held.chunks(10_000).map(|cids| host.store.lacking(cids)).collect::<Result<Vec<_>>>()?.concat()
            {
                wanted.extend((!host.has_erased(cid)?).then_some(cid));
            }
            Ok::<_, Error>(wanted)
        };
        let (mut missing, first) = (wanted()?, contents.chain[0]);
        let signatures = if self.status().root == from.root { source.signatures(from.root)? } else { Vec::new() };
        let start = (contents.first > 0 && missing.contains(&first)).then_some(first);
        let mut extras = Extras { erased: contents.erased.clone(), signatures, start, replaces };
        self.head.notes.claims_erasure |= !contents.erased.is_empty();
        let count = missing.len();
        let own = contents.held.iter().try_fold(0, |sum, cid| host.has_erased(*cid).map(|it| sum + usize::from(it)))?;
        sent.left_out = (contents.erased.len() + own) as u64;
        for is_first in [true, false] {
            let blocks = missing.iter().map(|cid| source.require(*cid));
            let mut blocks =
                blocks.inspect(|it| sent.bytes += it.as_ref().map_or(0, |block| block.bytes().len() as u64));
            self.commit_after(&mut blocks, &std::mem::take(&mut extras))?;
            sent.blocks += missing.len() as u64;
            // A clean-up may have taken a block that was only lying here. Now that a run needs it, none can.
            missing = if is_first && count < contents.held.len() { wanted()? } else { Vec::new() };
            if missing.is_empty() {
                break;
            }
        }
        Ok(sent)
    }
}
