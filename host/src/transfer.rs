//! Copies a run from another store or a bundle: only the blocks that are missing, and only once they verify.

use reseal_kernel::{Cid, Event};
use serde::Serialize;

use crate::{Claims, Error, Head, Host, Result, Run, Snapshot, Trust, snapshot::Contents, source::CidSet};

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
}

impl Host {
    /// Makes run `name` here go on from `from`, which is in another store. The copy has call keys of its own.
    pub fn receive(&self, from: &Snapshot, name: &str, transfer: &Transfer) -> Result<(Run, Transferred)> {
        crate::host::check_name(name)?;
        let (from, claim) = (from.clone().with_engine(self.engine.clone()), self.store.claim(name)?);
        let (old, mut held) = (self.store.head(name)?, None);
        if let Some(old) = &old {
            let head = self.snapshot(name)?.checkpoint()?;
            // An adoption is this store's own mark on an earlier copy.
            let base = head.parent.filter(|_| head.event == Event::Adopt).map(|parent| (head.step - 1, parent));
            let is_ancestor = |(step, root): &(u64, Cid)| from.at(*step).is_ok_and(|there| there.root == *root);
            held = [(head.step, old.root)].into_iter().chain(base).find(is_ancestor);
            if held.is_some_and(|(_, root)| root == from.root) {
                self.copy_signatures(&from)?;
                return Ok((Run::restore(self, old.clone(), Some(claim))?, Transferred::default()));
            }
            if (held.is_none() && !transfer.force) || self.waiting_parent(old)?.is_some() {
                let next = "copy the other way, choose another --name, or pass --force to drop them";
                return Err(Error::new(
                    "conflict",
                    format!("run {name} there has steps that the source lacks; {next}"),
                ));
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
            return Err(Error::new("diverged", divergence));
        }
        // Bindings are this store's own affair.
        let mut run =
            Run::stage_copy(self, name, &from, old.as_ref().map(|old| old.notes.clone()).unwrap_or_default())?;
        run.claim = Some(claim);
        run.stage_adoption()?;
        run.commit_copy(&from, &contents, old).map(|sent| (run, sent))
    }

    fn copy_signatures(&self, from: &Snapshot) -> Result<()> {
        from.source()
            .signatures(from.root)?
            .iter()
            .try_for_each(|signature| self.store.add_signature(from.root, signature))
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
        let mut claims = Claims { erased: contents.erased.clone(), signatures, start, replaces };
        self.head.notes.claims_erasure |= !contents.erased.is_empty();
        let count = missing.len();
        for is_first in [true, false] {
            let blocks = missing.iter().map(|cid| source.require(*cid));
            let mut blocks =
                blocks.inspect(|it| sent.bytes += it.as_ref().map_or(0, |block| block.bytes().len() as u64));
            self.commit_after(&mut blocks, &std::mem::take(&mut claims))?;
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
