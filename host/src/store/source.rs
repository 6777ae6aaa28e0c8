//! Where blocks come from, and walks over the chains that they form.

use std::collections::HashSet;

use reseal_kernel::{Block, Checkpoint, Cid, Codec, Link, Part, Payload, Position, Stamped, check_rules};

use crate::{Error, ErrorKind, Result};

/// What stands in for an erased payload.
pub(crate) const ERASED: &str = "[erased]";

const FIRST_STRETCH: u64 = 64;

/// Who says that a block was erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Erasure {
    /// This store erased it.
    Local,
    /// A bundle says so.
    Claimed,
}

/// A place that holds blocks: a store or a bundle.
pub trait Source: Send + Sync {
    /// The block, checked against its CID.
    fn block(&self, cid: Cid) -> Result<Option<Block>>;

    /// Any of these blocks that are worth getting now, in one trip. A source that is near gives none.
    fn read_ahead(&self, _cids: &[Cid]) -> Result<Vec<Block>> {
        Ok(Vec::new())
    }

    /// The same for `count` checkpoints, from `root` back.
    fn read_chain_ahead(&self, _root: Cid, _count: u64) -> Result<Vec<Block>> {
        Ok(Vec::new())
    }

    /// The size of an intact block.
    fn intact_size(&self, cid: Cid) -> Result<Option<u64>> {
        Ok(self.block(cid)?.map(|block| block.bytes().len() as u64))
    }

    /// Whether an absent block is said to be erased.
    fn erasure(&self, _cid: Cid) -> Result<Option<Erasure>> {
        Ok(None)
    }

    /// The ancestor of a checkpoint whose step is its own with the lowest set bit cleared.
    /// These links are the index that makes seeking quick, and not every checkpoint needs one.
    fn skip(&self, _root: Cid) -> Result<Option<Cid>> {
        Ok(None)
    }

    /// The signatures of a root.
    fn signatures(&self, _root: Cid) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether the history before this checkpoint was dropped on purpose.
    fn starts_at(&self, _root: Cid, _step: u64) -> Result<bool> {
        Ok(false)
    }
}

/// A set of CIDs at 20 bytes each, so that walking a large run takes little memory.
#[derive(Default)]
pub(crate) struct CidSet(HashSet<ShortKey>);

/// Words, since comparing bytes is a call to `memcmp`.
pub(crate) type ShortKey = [u32; 5];

pub(crate) fn short_key(cid: Cid) -> ShortKey {
    let mut key: ShortKey = std::array::from_fn(|at| u32::from_le_bytes(cid.digest().as_chunks().0[at]));
    key[4] = key[4] << 8 | cid.codec() as u32;
    key
}

impl CidSet {
    pub(crate) fn insert(&mut self, cid: Cid) -> bool {
        self.0.insert(short_key(cid))
    }

    pub(crate) fn has_key(&self, key: &ShortKey) -> bool {
        self.0.contains(key)
    }
}

/// Refuses a checkpoint that was sealed under later rules. Any other fault is left for its reader to find.
pub(crate) fn expect_known_rules(checkpoint: &Block, read: impl Fn(Cid) -> Result<Option<Block>>) -> Result<()> {
    let definition = checkpoint.peek().ok().and_then(|Stamped { definition }| read(definition).ok()?);
    Ok(definition.as_ref().map_or(Ok(()), check_rules)?)
}

impl dyn Source + '_ {
    /// Says why a block is absent.
    pub(crate) fn absence(&self, cid: Cid) -> Error {
        match self.erasure(cid) {
            Ok(Some(_)) => Error::new(ErrorKind::Erased, format!("block {cid} was erased"))
                .with_hint("use a later step of the run"),
            Ok(None) => Error::missing(cid),
            Err(error) => error,
        }
    }

    pub(crate) fn require(&self, cid: Cid) -> Result<Block> {
        self.block(cid)?.ok_or_else(|| self.absence(cid))
    }

    pub(crate) fn checkpoint(&self, root: Cid) -> Result<Checkpoint> {
        let block = self.require(root)?;
        // Later rules may have changed the checkpoint too, and their version is the better thing to name.
        block.checkpoint().or_else(|error| expect_known_rules(&block, |cid| self.block(cid)).and(Err(error.into())))
    }

    pub(crate) fn position(&self, root: Cid) -> Result<Position> {
        Ok(self.require(root)?.peek()?)
    }

    /// The text of a payload, or `None` if it was erased.
    pub(crate) fn text(&self, payload: Payload) -> Result<Option<String>> {
        self.range(payload, 0, payload.content_bytes())
    }

    fn range(&self, payload: Payload, start: u64, end: u64) -> Result<Option<String>> {
        let block = match self.require(payload.cid()) {
            Err(error) if error.has_kind(ErrorKind::Erased) => return Ok(None),
            found => found?,
        };
        let content = payload.content(&block)?;
        let (mut start, mut end) = ((start as usize).min(content.len()), (end as usize).min(content.len()));
        let splits = |at: usize| at > 0 && content.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
        for _ in 0..3 {
            (start, end) = (start + usize::from(splits(start)), end - usize::from(splits(end)));
        }
        Ok(Some(String::from_utf8_lossy(content.get(start..end).unwrap_or_default()).into()))
    }

    pub(crate) fn splice(&self, parts: &[Part]) -> Result<String> {
        let text = |part: &Part| match *part {
            Part::Literal(ref text) => Ok(text.clone()),
            Part::Range { payload, start, end } => {
                Ok(self.range(payload, start, end)?.unwrap_or_else(|| ERASED.into()))
            }
            _ => Err(Error::unknown_plan()),
        };
        parts.iter().map(text).collect()
    }

    /// The parent of a checkpoint, unless the held history starts there.
    pub(crate) fn held_parent(&self, root: Cid, checkpoint: &Position) -> Result<Option<Cid>> {
        let Some(parent) = checkpoint.parent else { return Ok(None) };
        let dropped =
            checkpoint.step > 0 && self.starts_at(root, checkpoint.step)? && self.intact_size(parent)?.is_none();
        Ok((!dropped).then_some(parent))
    }

    /// The ancestor of `root` at `step`.
    pub(crate) fn seek(&self, mut root: Cid, step: u64) -> Result<Cid> {
        loop {
            let checkpoint = self.position(root)?;
            let here = checkpoint.step;
            if here == step {
                return Ok(root);
            }
            let no_step = |why: &str| {
                Error::new(ErrorKind::NotFound, format!("there is no step {step}: the chain {why} at step {here}"))
            };
            if here < step {
                return Err(no_step("ends"));
            }
            root = match self.skip(root)?.filter(|_| here & (here - 1) >= step) {
                Some(ancestor) if self.intact_size(ancestor)?.is_some() => ancestor,
                _ => self.held_parent(root, &checkpoint)?.ok_or_else(|| no_step("is held only from its start"))?,
            };
        }
    }

    /// The roots that are held from step `from` to `root`, oldest first.
    pub(crate) fn chain(&self, root: Cid, from: u64) -> Result<Vec<Cid>> {
        let (mut roots, mut next, mut later) = (Vec::new(), Some(root), None);
        while let Some(root) = next {
            let checkpoint = self.position(root)?;
            // A replay would notice too, unless the later step's reply was erased.
            if let Some(later) =
                later.replace(checkpoint.step).filter(|later: &u64| later.checked_sub(1) != Some(checkpoint.step))
            {
                let why = format!(
                    "block {root} is step {}, and the parent of step {later}; get a sound copy",
                    checkpoint.step
                );
                return Err(Error::new(ErrorKind::Damaged, why));
            }
            roots.push(root);
            next = if from > 0 && checkpoint.step <= from { None } else { self.held_parent(root, &checkpoint)? };
        }
        roots.reverse();
        Ok(roots)
    }

    /// The same roots, with no walk over the whole chain before the first, where there is an index.
    pub(crate) fn chain_lazily(&self, root: Cid, from: u64) -> Result<impl Iterator<Item = Result<Cid>> + '_> {
        let mut marks = vec![(self.position(root)?.step, root)];
        while let Some(&(step, root)) = marks.last().filter(|(step, _)| *step > FIRST_STRETCH) {
            let earlier = 1 << (step - 1).ilog2();
            match self.seek(root, earlier) {
                Ok(root) if earlier >= from => marks.push((earlier, root)),
                Err(error) if !error.has_kind(ErrorKind::NotFound) => return Err(error),
                _ => break,
            }
        }
        let mut first = from;
        Ok(marks.into_iter().rev().flat_map(move |(step, root)| {
            match self.chain(root, std::mem::replace(&mut first, step + 1)) {
                Ok(roots) => roots.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        }))
    }

    /// Visits every link under the checkpoints of `chain`, each block after those that it links.
    ///
    /// `visit` is told whether a block is met for the first time. Payloads are not read.
    pub(crate) fn walk(
        &self,
        chain: &[Cid],
        seen: &mut CidSet,
        visit: &mut dyn FnMut(Link, bool) -> Result<()>,
    ) -> Result<()> {
        for &root in chain {
            // A child's chain hangs from a link, so the depth has no bound.
            let mut pending = vec![(Link::from(root), false)];
            while let Some((link, is_expanded)) = pending.pop() {
                if is_expanded || !seen.insert(link.cid) {
                    visit(link, is_expanded)?;
                    continue;
                }
                pending.push((link, true));
                if link.cid.codec() == Codec::DagCbor {
                    let block = self.require(link.cid)?;
                    let parent = if link.cid == root { block.peek::<Position>()?.parent } else { None };
                    let links = block.links()?.into_iter().rev();
                    pending.extend(links.filter(|inner| Some(inner.cid) != parent).map(|inner| (inner, false)));
                }
            }
        }
        Ok(())
    }
}

/// No blocks at all.
impl Source for () {
    fn block(&self, _: Cid) -> Result<Option<Block>> {
        Ok(None)
    }
}
