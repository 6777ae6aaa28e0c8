//! What every store works out from its blocks: the index of steps, and what a clean-up must keep.

use reseal_kernel::{Block, Cid, Codec, Position};

use super::{Extras, Head};
use crate::{
    Error, Result,
    store::source::{CidSet, expect_known_rules},
};

/// One checkpoint in this many has a skip. From any other, that is a short walk.
const SKIP_STRIDE: u64 = 8;
/// How every key from [`pending_erasure_key`] starts.
pub(super) const PENDING_PREFIX: &[u8] = b"pending ";

/// A store as one of its transactions sees it.
pub(super) trait Held {
    fn block(&self, cid: Cid) -> Result<Option<Block>>;
    fn skip(&self, root: Cid) -> Result<Option<Cid>>;
    fn starts_at(&self, root: Cid) -> Result<bool>;
}

/// The skip to keep beside a block. Without one, seeking is only slower.
pub(super) fn skip_for(held: &impl Held, block: &Block) -> Option<Cid> {
    let position = |block: &Block| (block.cid().codec() == Codec::DagCbor).then(|| block.peek::<Position>().ok())?;
    let own = position(block).filter(|own| own.step % SKIP_STRIDE == 0)?;
    let (mut root, wanted) = (own.parent?, own.step & own.step.checked_sub(1)?);
    // The bound holds where a chain has lost its skips, or lies about its steps.
    for _ in 0..SKIP_STRIDE + u64::from(u64::BITS) {
        let Position { step, parent, .. } = position(&held.block(root).ok()??)?;
        if step <= wanted {
            return (step == wanted).then_some(root);
        }
        root = if step % SKIP_STRIDE == 0 { held.skip(root).ok()? } else { parent }?;
    }
    None
}

/// A new run may name a parent that a clean-up took since it was read.
pub(super) fn expect_parent(held: &impl Held, head: &Head, block: &Block, extras: &Extras) -> Result<()> {
    let is_new = head.generation == 0 && extras.start != Some(block.cid()) && block.cid().codec() == Codec::DagCbor;
    is_new
        .then(|| block.peek::<Position>().ok()?.parent)
        .flatten()
        .map_or(Ok(()), |parent| require(held, parent).map(drop))
}

pub(super) fn require(held: &impl Held, cid: Cid) -> Result<Block> {
    held.block(cid)?.ok_or_else(|| Error::missing(cid))
}

/// Tells `needed` of each block that a run needs, and lists the checkpoints at which chains now start short.
///
/// Each block is read once, however many forks share it.
pub(super) fn mark(
    held: &impl Held,
    heads: &[Head],
    keep: Option<u64>,
    needed: &mut dyn FnMut(Cid),
) -> Result<Vec<Cid>> {
    let unreadable =
        |head: &Head, error: Error| error.within(format!("nothing was freed, since run {} cannot be read", head.name));
    let mut chains = Vec::new();
    for head in heads {
        chains.push((oldest_step_kept(held, head.root, keep).map_err(|error| unreadable(head, error))?, head));
    }
    // The chains that reach furthest back go first. So whatever lies behind a marked checkpoint is marked far enough.
    chains.sort_by_key(|(oldest, _)| *oldest);
    let (mut seen, mut starts) = (CidSet::default(), Vec::new());
    let mut mark_block = |cid: Cid| {
        let is_new = seen.insert(cid);
        if is_new {
            needed(cid);
        }
        is_new
    };
    for (oldest, head) in chains {
        starts.extend(mark_chain(held, head.root, oldest, &mut mark_block).map_err(|error| unreadable(head, error))?);
    }
    Ok(starts)
}

fn oldest_step_kept(held: &impl Held, root: Cid, keep: Option<u64>) -> Result<u64> {
    let head = require(held, root)?;
    expect_known_rules(&head, |cid| held.block(cid))?;
    let head = head.checkpoint()?;
    Ok(match keep {
        // A parent links the whole chain of its child.
        Some(keep) if head.origin.is_none() => head.window.min((head.step + 1).saturating_sub(keep.max(1))),
        _ => 0,
    })
}

/// Marks a chain back to step `oldest`, or to where it joins one that is marked. `mark_block` says whether a block is new.
fn mark_chain(
    held: &impl Held,
    mut root: Cid,
    oldest: u64,
    mark_block: &mut dyn FnMut(Cid) -> bool,
) -> Result<Option<Cid>> {
    while mark_block(root) {
        let block = require(held, root)?;
        let checkpoint = block.checkpoint()?;
        let mut pending: Vec<Cid> =
            block.links()?.iter().map(|link| link.cid).filter(|cid| Some(*cid) != checkpoint.parent).collect();
        while let Some(cid) = pending.pop() {
            if mark_block(cid) && cid.codec() == Codec::DagCbor {
                pending.extend(require(held, cid)?.links()?.iter().map(|link| link.cid));
            }
        }
        let Some(parent) = checkpoint.parent else { break };
        if checkpoint.step <= oldest || (held.starts_at(root)? && held.block(parent)?.is_none()) {
            return Ok(Some(root));
        }
        root = parent;
    }
    Ok(None)
}

/// Lets an erasure go on without its sweep, which a damaged run prevents. Its plan has named that run.
pub(super) fn unless_damaged<T>(swept: &Result<T>) -> Result<()> {
    match swept {
        Err(error) if !error.is_bad_record() => Err(error.clone()),
        _ => Ok(()),
    }
}

/// A key for the table of erased blocks, which says that an erasure has begun and not finished.
///
/// A CID starts with the byte 1, so these sort after every CID, and no look-up of a block finds one.
pub(super) fn pending_erasure_key() -> Result<Vec<u8>> {
    Ok([PENDING_PREFIX, &crate::random::<8>()?].concat())
}

/// Adds to the error of a rewrite that the erasure is not complete.
pub(super) fn still_pending(error: Error) -> Error {
    error
        .within("the erasure is pending: its blocks are gone from every run, but their bytes may remain in the store's files")
        .with_note("Once that is put right, `reseal gc` or `reseal erase --yes` finishes it.")
}

/// The lowest and the highest root that start with `prefix`.
pub(super) fn prefix_bounds(prefix: &str) -> Option<(Cid, Cid)> {
    // In base32, `a` is the lowest digit and `7` the highest. The first and last of a digest hold three bits.
    let bound = |first: char, digit: &str, last: char| {
        let prefix = if prefix.len() == "bafyr4i".len() { format!("{prefix}{first}") } else { prefix.into() };
        format!("{prefix}{}{last}", digit.repeat(58usize.saturating_sub(prefix.len()))).parse::<Cid>().ok()
    };
    bound('a', "a", 'a').zip(bound('h', "7", '4')).filter(|_| !prefix.is_empty())
}
