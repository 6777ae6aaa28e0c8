//! Finds the payloads to erase in one run and its descendants.

use reseal_kernel::{Checkpoint, Cid, Codec};

use super::{EraseMatch, EraseTarget, Matches, Search, derived};
use crate::{Host, Result, Source, store::source::CidSet};

impl Host {
    /// The payloads that match in a run and its descendants. A target that cannot be erased is added to `obstacles`.
    pub(super) fn find_in_family(
        &self,
        run: &str,
        target: &EraseTarget,
        search: Option<&Search>,
        obstacles: &mut Vec<String>,
    ) -> Result<Matches> {
        let source: &dyn Source = &*self.store;
        let head = self.head(run)?;
        // A child that has not ended is not yet linked from its parent.
        let children = self.descendants(&head, &self.snapshot(run)?.status()?)?;
        let mut head_roots = vec![head.root];
        head_roots.extend(children.iter().map(|child| child.status.root));

        let named = if let EraseTarget::Block(cid) = target { Some(*cid) } else { None };
        let mut finder = Finder { source, named, search, matches: Matches::new(), obstacles };
        let mut seen = CidSet::default();
        for head_root in head_roots {
            for root in source.chain(head_root, 0)? {
                let checkpoint = source.checkpoint(root)?;
                source.walk(&[root], &mut seen, &mut |link, is_new| {
                    if is_new { finder.examine(link.cid, &checkpoint) } else { Ok(()) }
                })?;
            }
        }
        Ok(finder.matches)
    }
}

/// Collects the blocks that match a target.
struct Finder<'a> {
    source: &'a dyn Source,
    /// The target, if it is a block.
    named: Option<Cid>,
    /// The target, if it is a text.
    search: Option<&'a Search>,
    matches: Matches,
    obstacles: &'a mut Vec<String>,
}

impl Finder<'_> {
    /// Examines a block that `checkpoint` is the first to link.
    fn examine(&mut self, cid: Cid, checkpoint: &Checkpoint) -> Result<()> {
        let is_named = self.named == Some(cid);
        if !is_named && self.search.is_none() {
            return Ok(());
        }
        if cid.codec() != Codec::Raw {
            if is_named {
                let why = "is structured, and only payloads can be erased; `rm` the run instead";
                self.obstacles.push(format!("block {cid} {why}"));
            }
            return Ok(());
        }
        let Some(block) = self.source.block(cid)? else { return Ok(()) };
        let bytes = block.bytes();
        let is_whole = is_named || self.search.is_some_and(|search| search.is_in(bytes));
        if is_whole || self.quotes_part_of_text(cid, bytes, checkpoint) {
            let found = EraseMatch {
                cid,
                step: checkpoint.step,
                kind: checkpoint.event.kind(),
                bytes: bytes.len() as u64,
                derived: !is_whole,
            };
            self.matches.insert(cid, found);
        }
        Ok(())
    }

    /// Whether a payload is a note or a result of `recall` that was cut in the middle of the text.
    ///
    /// The payload that it quotes may have been erased earlier, so only the cut shows what it holds.
    fn quotes_part_of_text(&self, cid: Cid, bytes: &[u8], checkpoint: &Checkpoint) -> bool {
        let Some(search) = self.search else { return false };
        let is_note = checkpoint.emitted.iter().filter_map(|note| note.body).any(|body| body.cid() == cid);
        (is_note || derived::looks_like_recall_result(bytes)) && derived::is_cut_quotation(bytes, search)
    }
}
