//! Blocks in RAM over those of a source: made and not yet stored, or read ahead.

use std::{ops::Deref, sync::Arc};

use indexmap::IndexMap;
use reseal_kernel::{Block, Cid};

use crate::{Erasure, Result, Source};

pub(crate) struct Overlay<S> {
    /// In the order in which they were added.
    pub(crate) blocks: IndexMap<Cid, Block>,
    under: S,
}

/// Blocks that are not stored yet.
pub(crate) type Staged = Overlay<Arc<dyn Source>>;

impl<S> Overlay<S> {
    pub(crate) fn over(under: S) -> Self {
        Self { blocks: IndexMap::new(), under }
    }

    pub(crate) fn add(&mut self, blocks: impl IntoIterator<Item = Block>) {
        self.blocks.extend(blocks.into_iter().map(|block| (block.cid(), block)));
    }

    pub(crate) fn holding(blocks: Vec<Block>, under: S) -> Self {
        let mut overlay = Self::over(under);
        overlay.add(blocks);
        overlay
    }
}

impl<S: Deref<Target: Source> + Send + Sync> Source for Overlay<S> {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        self.blocks.get(&cid).map_or_else(|| self.under.block(cid), |block| Ok(Some(block.clone())))
    }

    fn read_ahead(&self, cids: &[Cid]) -> Result<Vec<Block>> {
        let absent: Vec<Cid> = cids.iter().copied().filter(|cid| !self.blocks.contains_key(cid)).collect();
        self.under.read_ahead(&absent)
    }

    fn read_chain_ahead(&self, root: Cid, count: u64) -> Result<Vec<Block>> {
        self.under.read_chain_ahead(root, count)
    }

    fn erasure(&self, cid: Cid) -> Result<Option<Erasure>> {
        self.under.erasure(cid)
    }

    fn signatures(&self, root: Cid) -> Result<Vec<String>> {
        self.under.signatures(root)
    }

    fn starts_at(&self, root: Cid, step: u64) -> Result<bool> {
        self.under.starts_at(root, step)
    }
}
