//! The contents of a store, held in memory for tests. It shares its commit sequence and its clean-up with the real stores.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use reseal_kernel::{Block, Cid};

use super::{
    Extras, Freed, Head,
    commit::{self, Transaction},
    maintenance::{self, BlockReader},
};
use crate::Result;

/// Heads and blocks. It has no locks, signatures or erasures.
#[derive(Clone, Default)]
pub(crate) struct MemoryTables {
    heads: RefCell<BTreeMap<String, Head>>,
    blocks: BTreeMap<Cid, Block>,
}

impl MemoryTables {
    pub(crate) fn head(&self, name: &str) -> Option<Head> {
        self.heads.borrow().get(name).cloned()
    }

    pub(crate) fn heads(&self) -> Vec<Head> {
        self.heads.borrow().values().cloned().collect()
    }

    pub(crate) fn get(&self, cid: Cid) -> Option<Block> {
        self.blocks.get(&cid).cloned()
    }

    pub(crate) fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Stores all of a commit, or none of it.
    pub(crate) fn commit(&mut self, head: &Head, blocks: Vec<Block>, extras: &Extras) -> Result<()> {
        let mut transaction = self.clone();
        commit::write(&mut transaction, head, &mut blocks.into_iter().map(Ok), extras)?;
        *self = transaction;
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.heads.get_mut().remove(name);
    }

    /// Frees every block that no run needs.
    pub(crate) fn collect(&mut self) -> Result<Freed> {
        let mut needed = BTreeSet::new();
        maintenance::mark(self, &self.heads(), None, &mut |cid| _ = needed.insert(cid))?;
        let mut freed = Freed::default();
        for (_, block) in self.blocks.extract_if(.., |cid, _| !needed.contains(cid)) {
            freed += Freed { blocks: 1, bytes: block.bytes().len() as u64 };
        }
        Ok(freed)
    }
}

impl BlockReader for MemoryTables {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        Ok(self.get(cid))
    }

    fn skip(&self, _root: Cid) -> Result<Option<Cid>> {
        Ok(None)
    }

    fn starts_at(&self, _root: Cid) -> Result<bool> {
        Ok(false)
    }
}

impl Transaction for MemoryTables {
    fn insert_head(&self, head: &Head) -> Result<bool> {
        let is_free = self.head(&head.name).is_none();
        if is_free {
            self.heads.borrow_mut().insert(head.name.clone(), head.clone());
        }
        Ok(is_free)
    }

    fn update_head(&self, head: &Head) -> Result<bool> {
        let precedes = |stored: Head| stored.id == head.id && stored.generation + 1 == head.generation;
        let can_move = self.head(&head.name).is_some_and(precedes);
        if can_move {
            self.heads.borrow_mut().insert(head.name.clone(), head.clone());
        }
        Ok(can_move)
    }

    fn delete_head(&self, _head: &Head) -> Result<()> {
        unreachable!("no test replaces a run in memory")
    }

    fn insert_block(&mut self, block: Block) -> Result<()> {
        self.blocks.insert(block.cid(), block);
        Ok(())
    }

    fn add_claimed_erasures(&self, cids: &[Cid]) -> Result<()> {
        assert!(cids.is_empty(), "no test imports erased blocks into memory");
        Ok(())
    }

    fn add_starts(&self, roots: &[Cid]) -> Result<()> {
        assert!(roots.is_empty(), "no test imports a shortened chain into memory");
        Ok(())
    }

    fn add_signature(&self, _root: Cid, _signature: &str) -> Result<()> {
        unreachable!("no test signs a run in memory")
    }
}
