//! Stores commits. A small one that continues a run is appended to the log. Any other goes into `blocks` and `runs`.

use reseal_kernel::Block;

use super::{
    heads::HeadRow,
    session::Session,
    space::{Room, Space},
    stored_block::{StoredBlock, key_of},
    tables::{Reach, Tables},
};
use crate::{
    Extras, Head, Result,
    store::{commit, maintenance},
};

/// Searching beyond the log costs more than a second copy of a smaller block does. `gc` removes such copies.
const SEARCHED_BLOCK_BYTES_MIN: usize = 2 << 10;

/// A commit whose blocks are in memory, so that another thread can store it.
#[derive(Debug)]
pub(super) struct SmallCommit {
    pub(super) head: Head,
    pub(super) blocks: Vec<Block>,
    pub(super) extras: Extras,
}

impl SmallCommit {
    /// Gives a bound on the bytes that it made loose.
    fn write(&self, tables: &mut Tables<'_>, room: Room) -> Result<u64> {
        // On a disk that is nearly full the log is kept empty, since `gc` would need room to unload it.
        if self.head.generation > 0 && self.extras.is_empty() && room.is_ample() {
            self.append(tables)?;
            return Ok(0);
        }
        write_loose(tables, &self.head, &mut self.blocks.iter().cloned().map(Ok), &self.extras)
    }

    fn append(&self, tables: &mut Tables<'_>) -> Result<()> {
        let head = HeadRow::of(&self.head)?;
        if !tables.is_next_head(&head)? {
            return Err(self.head.not_moved());
        }
        let first_block = tables.log.blocks().len();
        for block in &self.blocks {
            let is_small = block.bytes().len() < SEARCHED_BLOCK_BYTES_MIN;
            if !tables.holds(block, if is_small { Reach::Log } else { Reach::Everywhere })? {
                let position = maintenance::position_of(block);
                let skip = position.and_then(|position| maintenance::skip_from(tables, position));
                tables.log.add_block(key_of(block.cid()), StoredBlock::new(block, skip));
                tables.log.positions.extend(position.map(|position| (block.cid(), position)));
            }
        }
        tables.log.append(tables.connection, tables.page_bytes, head, first_block)
    }
}

/// Stores a commit in `blocks` and `runs`. Gives a bound on the bytes that it made loose.
fn write_loose(
    tables: &mut Tables<'_>,
    head: &Head,
    blocks: &mut dyn Iterator<Item = Result<Block>>,
    extras: &Extras,
) -> Result<u64> {
    let unloaded_bytes: usize = tables.log.blocks().iter().map(|(_, block)| block.size()).sum();
    tables.unload_log()?;
    Ok(unloaded_bytes as u64 + commit::write(tables, head, blocks, extras)?)
}

/// Stores one commit of any size. Gives a bound on the bytes that it made loose.
pub(super) fn store_alone(
    session: &mut Session,
    space: &Space,
    head: &Head,
    blocks: &mut dyn Iterator<Item = Result<Block>>,
    extras: &Extras,
) -> Result<u64> {
    session.write(|tables| {
        let loose_bytes = write_loose(tables, head, blocks, extras)?;
        space.admit(tables.connection, space.room(), loose_bytes)?;
        space.keep_reserve(head.notes.conversation.is_some());
        Ok(loose_bytes)
    })
}

/// Stores `commits` in one transaction. Gives each one's outcome, and a bound on the bytes that they made loose.
///
/// If one of them fails, the transaction is rolled back, and is tried again without that one.
pub(super) fn store_together(session: &mut Session, space: &Space, commits: &[SmallCommit]) -> (Vec<Result<()>>, u64) {
    let mut outcomes = vec![Ok(()); commits.len()];
    while outcomes.iter().any(Result::is_ok) {
        let mut has_culprit = false;
        let stored = session.write(|tables| {
            let room = space.room();
            let mut loose_bytes = 0;
            for (commit, outcome) in commits.iter().zip(&mut outcomes).filter(|(_, outcome)| outcome.is_ok()) {
                loose_bytes += commit.write(tables, room).inspect_err(|error| {
                    *outcome = Err(error.clone());
                    has_culprit = true;
                })?;
            }
            space.admit(tables.connection, room, loose_bytes)?;
            space.keep_reserve(commits.iter().all(|commit| commit.head.notes.conversation.is_some()));
            space.reserve_for_log(room, tables.log.bytes());
            Ok(loose_bytes)
        });
        match stored {
            Ok(loose_bytes) => return (outcomes, loose_bytes),
            Err(_) if has_culprit => {}
            Err(error) => {
                outcomes.iter_mut().filter(|outcome| outcome.is_ok()).for_each(|outcome| *outcome = Err(error.clone()));
            }
        }
    }
    (outcomes, 0)
}
