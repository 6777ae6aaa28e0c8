//! What every store works out from its blocks: the skips that speed up seeking, and what a clean-up must keep.
//!
//! A **skip** links a checkpoint to an earlier one, whose step is its own with the lowest set bit cleared. Following
//! skips reaches any step in a logarithmic number of reads.

use std::ops::RangeInclusive;

use reseal_kernel::{Block, Cid, Codec};

use super::Head;
use crate::{
    Error, Result,
    store::source::{CidSet, Position, expect_known_rules},
};

/// One checkpoint in this many has a skip. From any other, that is a short walk.
const SKIP_STRIDE: u64 = 8;
/// The walk to a skip's target takes single steps for less than a stride, then one skip for each bit of the step. The
/// bound matters where a chain has lost its skips, or lies about its steps.
const SKIP_WALK_MAX: u64 = SKIP_STRIDE + u64::BITS as u64;
/// How every key from [`pending_erasure_key`] starts.
pub(super) const PENDING_PREFIX: &[u8] = b"pending ";

/// Reads a store as one of its transactions sees it.
pub(super) trait BlockReader {
    fn block(&self, cid: Cid) -> Result<Option<Block>>;
    fn skip(&self, root: Cid) -> Result<Option<Cid>>;
    fn starts_at(&self, root: Cid) -> Result<bool>;

    /// The position of a block, if that is known without reading it.
    fn known_position(&self, _root: Cid) -> Option<Position> {
        None
    }
}

pub(crate) fn is_checkpoint(block: &Block) -> bool {
    block.cid().codec() == Codec::DagCbor && block.peek::<reseal_kernel::Position>().is_ok()
}

/// The position of a checkpoint or of a journal's entry. Any other block has none.
pub(super) fn position_of(block: &Block) -> Option<Position> {
    if block.cid().codec() == Codec::DagCbor { block.peek().ok() } else { None }
}

pub(super) fn require(reader: &impl BlockReader, cid: Cid) -> Result<Block> {
    reader.block(cid)?.ok_or_else(|| Error::missing(cid))
}

/// The skip to keep beside a block. Without one, seeking is only slower, so any failure gives `None`.
pub(super) fn skip_for(reader: &impl BlockReader, block: &Block) -> Option<Cid> {
    skip_from(reader, position_of(block)?)
}

/// The same for a block whose position is `own`.
pub(super) fn skip_from(reader: &impl BlockReader, own: Position) -> Option<Cid> {
    if !own.step.is_multiple_of(SKIP_STRIDE) {
        return None;
    }
    let target_step = own.step & own.step.checked_sub(1)?;
    let mut root = own.parent?;
    for _ in 0..SKIP_WALK_MAX {
        let Position { step, parent, .. } =
            reader.known_position(root).or_else(|| position_of(&reader.block(root).ok()??))?;
        if step <= target_step {
            return (step == target_step).then_some(root);
        }
        root = if step % SKIP_STRIDE == 0 { reader.skip(root).ok()?? } else { parent? };
    }
    None
}

/// Tells `on_needed` of each block that a run needs, and gives the checkpoints at which chains start once the rest is freed.
///
/// With `keep`, a run needs only that many steps, and its window. Each block is read once, however many forks share it.
pub(super) fn mark(
    reader: &impl BlockReader,
    heads: &[Head],
    keep: Option<u64>,
    on_needed: &mut dyn FnMut(Cid),
) -> Result<Vec<Cid>> {
    let unreadable =
        |head: &Head, error: Error| error.within(format!("nothing was freed, since run {} cannot be read", head.name));
    let mut chains = Vec::new();
    for head in heads {
        let oldest_step = oldest_step_kept(reader, head.root, keep).map_err(|error| unreadable(head, error))?;
        chains.push((oldest_step, head));
    }
    // The chains that reach furthest back go first. So whatever lies behind a marked checkpoint is marked far enough.
    chains.sort_by_key(|(oldest_step, _)| *oldest_step);
    let mut marker = Marker { marked: CidSet::default(), starts: Vec::new(), on_needed };
    for (oldest_step, head) in chains {
        marker.add_chain(reader, head.root, oldest_step).map_err(|error| unreadable(head, error))?;
        // A journal is kept whole, or nobody could tell a shortened one from one that was tampered with.
        if let Some(journal) = head.notes.journal {
            marker.add_with_links(reader, journal).map_err(|error| unreadable(head, error))?;
        }
    }
    Ok(marker.starts)
}

fn oldest_step_kept(reader: &impl BlockReader, root: Cid, keep: Option<u64>) -> Result<u64> {
    let block = require(reader, root)?;
    expect_known_rules(&block, |cid| reader.block(cid))?;
    let checkpoint = block.checkpoint()?;
    // A parent links the whole chain of its child, so a child is never shortened.
    let is_child = checkpoint.origin.is_some();
    let Some(keep) = keep.filter(|_| !is_child) else { return Ok(0) };
    let oldest_wanted = (checkpoint.step + 1).saturating_sub(keep.max(1));
    Ok(oldest_wanted.min(checkpoint.window))
}

struct Marker<'a> {
    marked: CidSet,
    starts: Vec<Cid>,
    on_needed: &'a mut dyn FnMut(Cid),
}

impl Marker<'_> {
    /// Marks one block, and says whether it is new.
    fn add(&mut self, cid: Cid) -> bool {
        let is_new = self.marked.insert(cid);
        if is_new {
            (self.on_needed)(cid);
        }
        is_new
    }

    /// Marks a chain back to `oldest_step`, or to where it joins one that is marked.
    fn add_chain(&mut self, reader: &impl BlockReader, mut root: Cid, oldest_step: u64) -> Result<()> {
        while self.add(root) {
            let block = require(reader, root)?;
            let checkpoint = block.checkpoint()?;
            for link in block.links()? {
                if Some(link.cid) != checkpoint.parent {
                    self.add_with_links(reader, link.cid)?;
                }
            }
            let Some(parent) = checkpoint.parent else { break };
            if checkpoint.step <= oldest_step || (reader.starts_at(root)? && reader.block(parent)?.is_none()) {
                self.starts.push(root);
                break;
            }
            root = parent;
        }
        Ok(())
    }

    /// Marks a block, and everything that can be reached from it.
    fn add_with_links(&mut self, reader: &impl BlockReader, cid: Cid) -> Result<()> {
        let mut pending = vec![cid];
        while let Some(cid) = pending.pop() {
            let is_new = self.add(cid);
            if is_new && cid.codec() == Codec::DagCbor {
                pending.extend(require(reader, cid)?.links()?.iter().map(|link| link.cid));
            }
        }
        Ok(())
    }
}

/// Lets an erasure continue without its sweep, which a damaged run prevents. The erasure's plan has named that run.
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

/// The base32 digits that every root starts with. They encode its version, codec and hash function.
const ROOT_TEXT_START: &str = "bafyr4i";
const ROOT_TEXT_LENGTH: usize = 59;

/// The roots whose text starts with `prefix`, or `None` if no root can.
pub(super) fn roots_with_prefix(prefix: &str) -> Option<RangeInclusive<Cid>> {
    if prefix.is_empty() {
        return None;
    }
    // In base32, `a` is the lowest digit and `7` the highest. The first and the last digit of a digest hold only three
    // of its bits, so their highest values are `h` and `4`.
    let complete = |first_digit: char, middle_digit: char, last_digit: char| {
        let mut text = prefix.to_owned();
        if text.len() == ROOT_TEXT_START.len() {
            text.push(first_digit);
        }
        while text.len() < ROOT_TEXT_LENGTH - 1 {
            text.push(middle_digit);
        }
        text.push(last_digit);
        text.parse::<Cid>().ok()
    };
    Some(complete('a', 'a', 'a')?..=complete('h', '7', '4')?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_of_a_root_covers_that_root() {
        let root = Cid::of(Codec::DagCbor, b"a block");
        let text = root.to_string();
        assert_eq!(text.len(), ROOT_TEXT_LENGTH);
        for length in ROOT_TEXT_START.len()..ROOT_TEXT_LENGTH {
            assert!(roots_with_prefix(&text[..length]).unwrap().contains(&root), "{length} characters");
        }
        assert!(!roots_with_prefix(&text[..20]).unwrap().contains(&Cid::of(Codec::DagCbor, b"another")));
    }

    #[test]
    fn text_that_starts_no_root_covers_nothing() {
        for prefix in ["", "monday", "bafyr4i!", "bafyr4ié"] {
            assert_eq!(roots_with_prefix(prefix), None, "{prefix}");
        }
    }
}
