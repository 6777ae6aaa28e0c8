//! What every store works out from its blocks: the index of steps, and what a clean-up must keep.

use reseal_kernel::{Block, Checkpoint, Cid, Codec, Position};

use super::{Extras, Head};
use crate::{
    Error, Result,
    store::source::{CidSet, expect_known_rules},
};

/// One checkpoint in this many has a skip. From any other, that is a short walk.
const SKIP_STRIDE: u64 = 8;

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
pub(super) fn mark(
    held: &impl Held,
    heads: &[Head],
    keep: Option<u64>,
    needed: &mut dyn FnMut(Cid),
) -> Result<Vec<Cid>> {
    let (mut seen, mut starts) = (CidSet::default(), Vec::new());
    for head in heads {
        let start = mark_chain(held, head.root, keep, &mut |cid| seen.insert(cid).then(|| needed(cid)).is_some());
        let place = format!("nothing was freed, since run {} cannot be read", head.name);
        starts.extend(start.map_err(|error| error.within(place))?);
    }
    Ok(starts)
}

fn mark_chain(
    held: &impl Held,
    mut root: Cid,
    keep: Option<u64>,
    is_new: &mut dyn FnMut(Cid) -> bool,
) -> Result<Option<Cid>> {
    let load = |cid: Cid| require(held, cid);
    let head = load(root)?;
    expect_known_rules(&head, |cid| held.block(cid))?;
    let head: Checkpoint = head.decode()?;
    // A parent links the whole chain of its child.
    let oldest = keep
        .filter(|_| head.origin.is_none())
        .map_or(0, |keep| head.window.min((head.step + 1).saturating_sub(keep.max(1))));
    loop {
        let block = load(root)?;
        let checkpoint: Checkpoint = block.decode()?;
        is_new(root);
        let mut pending: Vec<Cid> =
            block.links()?.iter().map(|link| link.cid).filter(|cid| Some(*cid) != checkpoint.parent).collect();
        while let Some(cid) = pending.pop() {
            if is_new(cid) && cid.codec() == Codec::DagCbor {
                pending.extend(load(cid)?.links()?.iter().map(|link| link.cid));
            }
        }
        match checkpoint.parent {
            None => return Ok(None),
            Some(parent) if checkpoint.step <= oldest || (held.starts_at(root)? && held.block(parent)?.is_none()) => {
                return Ok(Some(root));
            }
            Some(parent) => root = parent,
        }
    }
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
