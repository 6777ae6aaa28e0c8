//! The commit sequence that every store follows.
//!
//! A store opens one transaction, calls [`write`], and makes the transaction durable. A crash before that leaves the old
//! head and none of the new blocks. A crash after it leaves the new head and all of them.
//!
//! The head moves first, by compare-and-swap on its generation. So the loser of a race fails before it writes a block.

use reseal_kernel::{Block, Cid};

use super::{
    Extras, Head,
    maintenance::{BlockReader, position_of, require},
};
use crate::Result;

/// A commit with more bytes than this is read as it is written, in a transaction of its own.
const SMALL_COMMIT_BYTES: usize = 256 << 10;

/// What came of reading a commit's blocks into memory.
pub(super) enum Gathered {
    All(Vec<Block>),
    /// They are too large, so only these were read.
    First(Vec<Block>),
}

pub(super) fn gather(blocks: &mut dyn Iterator<Item = Result<Block>>) -> Result<Gathered> {
    let mut gathered = Vec::new();
    let mut bytes = 0;
    for block in blocks {
        let block = block?;
        bytes += block.bytes().len();
        gathered.push(block);
        if bytes > SMALL_COMMIT_BYTES {
            return Ok(Gathered::First(gathered));
        }
    }
    Ok(Gathered::All(gathered))
}

/// The statements that a commit needs from an open transaction. Reads see what the transaction has written.
pub(super) trait Transaction: BlockReader {
    /// Adds a run. Gives `false` if the name is taken.
    fn insert_head(&self, head: &Head) -> Result<bool>;

    /// Replaces the head that has the same name and id, and is one generation older. Gives `false` if there is none.
    fn update_head(&self, head: &Head) -> Result<bool>;

    /// Deletes the head that has the same name, id and generation, if there is one.
    fn delete_head(&self, head: &Head) -> Result<()>;

    /// Adds a block, unless an intact copy is there. A store may buffer it until [`Transaction::flush_blocks`].
    fn insert_block(&mut self, block: Block) -> Result<()>;

    /// Writes the blocks that are buffered.
    fn flush_blocks(&mut self) -> Result<()> {
        Ok(())
    }

    /// Notes that someone else says that these blocks were erased. A block that the store holds is skipped.
    fn add_claimed_erasures(&self, cids: &[Cid]) -> Result<()>;

    /// Notes that the parents of these checkpoints are absent on purpose.
    fn add_starts(&self, roots: &[Cid]) -> Result<()>;

    fn add_signature(&self, root: Cid, signature: &str) -> Result<()>;
}

/// Writes one commit into `transaction`, and gives the size of its blocks in bytes.
pub(super) fn write(
    transaction: &mut impl Transaction,
    head: &Head,
    blocks: &mut dyn Iterator<Item = Result<Block>>,
    extras: &Extras,
) -> Result<u64> {
    if let Some(replaced) = &extras.replaces {
        transaction.delete_head(replaced)?;
    }
    move_head(transaction, head)?;

    // No head protects the blocks of a run that is still being made. So a clean-up may have freed some of them since
    // the caller saw that they were held. The blocks behind an existing head need no such check.
    let is_new_run = head.generation == 0;
    let mut added_bytes = 0;
    for block in blocks {
        let block = block?;
        if is_new_run && extras.start != Some(block.cid()) {
            require_parent(transaction, &block)?;
        }
        added_bytes += block.bytes().len() as u64;
        transaction.insert_block(block)?;
    }
    if is_new_run {
        require(transaction, head.root)?;
    }
    transaction.flush_blocks()?;

    transaction.add_claimed_erasures(&extras.erased)?;
    transaction.add_starts(extras.start.as_slice())?;
    for signature in &extras.signatures {
        transaction.add_signature(head.root, signature)?;
    }
    Ok(added_bytes)
}

/// Counts one more commit for each of `heads`, and stores the blocks that they have gained.
pub(super) fn advance_all(transaction: &mut impl Transaction, heads: &[Head], blocks: &[Block]) -> Result<()> {
    for head in heads {
        move_head(transaction, &head.next_generation())?;
    }
    for block in blocks {
        transaction.insert_block(block.clone())?;
    }
    transaction.flush_blocks()
}

/// The compare-and-swap. It fails with the kind `name_taken` for a new run, and `conflict` for an existing one.
fn move_head(transaction: &impl Transaction, head: &Head) -> Result<()> {
    let has_moved = match head.generation {
        0 => transaction.insert_head(head)?,
        _ => transaction.update_head(head)?,
    };
    if has_moved { Ok(()) } else { Err(head.not_moved()) }
}

fn require_parent(reader: &impl BlockReader, block: &Block) -> Result<()> {
    if let Some(parent) = position_of(block).and_then(|position| position.parent) {
        require(reader, parent)?;
    }
    Ok(())
}
