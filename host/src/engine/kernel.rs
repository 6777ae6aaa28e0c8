//! Makes typed calls into an instance, supplies the blocks that it asks for, and checks what it returns.
//!
//! A guest cannot read the store. When it lacks blocks it responds with `Need`, and the host sends the same operation
//! again with those blocks. The guest then starts the operation over, so each method here sends along the blocks that
//! it can predict.
//!
//! The guest is not trusted. It may ask for a block only once in an operation, each block that it returns must match
//! its CID, and a checkpoint that it seals must follow the head.

use std::collections::HashSet;

use reseal_guest_abi::{Answer, Divergence, JsonText, Op, Request, Response, Structured, WireBlock};
use reseal_kernel::{Block, Checkpoint, Cid, Event, Phase, Plan, Spec, Status, Tool};

use super::{Engine, Instance};
use crate::{Error, ErrorKind, Result, Source, store::overlay::Overlay};

/// How many checkpoints to prefetch when a plan extends an earlier one. This covers most turns, which are a reply and
/// its results and decisions.
const RECENT_STEPS: u64 = 4;

/// An error that is the guest's fault. `what` completes a sentence that starts with "the guest".
pub(super) fn misbehaved(what: impl std::fmt::Display) -> Error {
    super::sandbox::module_error("guest", what)
}

/// Unpacks an answer that must match `$pattern`. Any other answer is the guest's fault.
macro_rules! expect {
    ($answer:expr, $pattern:pat => $value:expr) => {
        match $answer {
            $pattern => Ok($value),
            _ => Err(misbehaved("answered another question than the one asked")),
        }
    };
}

/// A checkpoint that a guest sealed, and the blocks that it made for it.
pub(crate) struct SealedStep {
    pub(crate) root: Cid,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) blocks: Vec<Block>,
}

/// The kernel, whether it runs in wasmtime or natively.
pub(crate) struct Kernel {
    engine: Engine,
    /// Started on first use, and again after a failure.
    instance: Option<Instance>,
}

impl Kernel {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), instance: None }
    }

    pub(crate) fn peak(&self) -> super::Peak {
        self.instance.as_ref().map(Instance::peak).unwrap_or_default()
    }

    /// Makes one round trip.
    fn send(&mut self, op: Op, blocks: Vec<Block>) -> Result<Response> {
        // An instance that fails is not put back, because after a trap its memory may be in any state.
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.engine.instance()?,
        };
        let blocks = blocks.into_iter().map(WireBlock::from).collect();
        let response = instance.call(Request { op, blocks })?;
        self.instance = Some(instance);
        Ok(response)
    }

    /// Sends `op` with `blocks`, and repeats it with whatever the guest needs from `source` until it is answered.
    fn call(&mut self, op: Op, mut blocks: Vec<Block>, source: &dyn Source) -> Result<Answer> {
        let no_progress = || misbehaved("keeps asking for blocks that it has been given");
        let mut supplied = HashSet::new();
        loop {
            let needed = match self.send(op.clone(), blocks)? {
                Response::Ok(answer) => return Ok(answer),
                Response::Error { kind, message } => return Err(Error::new(kind, message)),
                Response::Need(cids) => cids,
            };
            // Every round must ask for new blocks, or a guest could keep the host in this loop forever.
            if needed.is_empty() {
                return Err(no_progress());
            }
            for cid in &needed {
                if !supplied.insert(*cid) {
                    return Err(no_progress());
                }
            }
            let prefetched: &dyn Source = &Overlay::holding(source.read_ahead(&needed)?, source);
            blocks = require_all(needed, prefetched)?;
        }
    }

    /// Sends `op` with the block that it is about.
    fn call_about(&mut self, op: Op, subject: Cid, source: &dyn Source) -> Result<Answer> {
        self.call(op, vec![source.require(subject)?], source)
    }

    fn call_without_blocks(&mut self, op: Op) -> Result<Answer> {
        match self.send(op, Vec::new())? {
            Response::Ok(answer) => Ok(answer),
            Response::Error { kind, message } => Err(Error::new(kind, message)),
            Response::Need(_) => Err(misbehaved("asked for blocks where it needs none")),
        }
    }

    pub(crate) fn local_tools(&mut self) -> Result<Vec<Tool>> {
        expect!(self.call_without_blocks(Op::Hello)?, Answer::Hello { tools, .. } => tools.0)
    }

    /// Whether the guest knows attachments and snapshots. The guest of the first release, which has only rules 1, does not.
    pub(crate) fn supports_files(&mut self) -> Result<bool> {
        expect!(self.call_without_blocks(Op::Hello)?, Answer::Hello { rules, .. } => rules > 1)
    }

    /// Stamps `spec`. Returns the definition's CID, its blocks, and the schema keywords that will not be checked.
    pub(crate) fn define(&mut self, spec: &Spec) -> Result<(Cid, Vec<Block>, Vec<String>)> {
        let answer = self.call_without_blocks(Op::Define(Box::new(JsonText(spec.clone()))))?;
        let (definition, blocks, unchecked) =
            expect!(answer, Answer::Defined { definition, blocks, unchecked } => (definition, blocks, unchecked))?;
        Ok((definition, check_cids(blocks)?, unchecked))
    }

    pub(crate) fn spec(&mut self, definition: Cid, source: &dyn Source) -> Result<Spec> {
        expect!(self.call_about(Op::Spec(definition), definition, source)?, Answer::Spec(spec) => spec.0)
    }

    pub(crate) fn bind(&mut self, definition: Cid, tools: Vec<Tool>, source: &dyn Source) -> Result<()> {
        let op = Op::Bind { definition, tools: JsonText(tools) };
        expect!(self.call_about(op, definition, source)?, Answer::Done => ())
    }

    pub(crate) fn start(&mut self, definition: Cid, source: &dyn Source) -> Result<SealedStep> {
        let answer = self.call_about(Op::Start(definition), definition, source)?;
        SealedStep::from_answer(answer, None, 0)
    }

    pub(crate) fn restore(&mut self, root: Cid, source: &dyn Source) -> Result<()> {
        expect!(self.call_about(Op::Restore(root), root, source)?, Answer::Done => ())
    }

    /// Feeds `event` to the agent. `head` is its root and step, and `read` is the payload that the kernel will read.
    pub(crate) fn feed(
        &mut self,
        head: (Cid, u64),
        event: Event,
        read: Option<Block>,
        source: &dyn Source,
    ) -> Result<SealedStep> {
        let (root, step) = head;
        let answer = self.call(Op::Feed { step, event: Structured(event) }, Vec::from_iter(read), source)?;
        SealedStep::from_answer(answer, Some(root), step + 1)
    }

    /// The agent's status. If its final answer has been erased, a placeholder stands in for the text.
    pub(crate) fn status(&mut self, run_id: &str, source: &dyn Source) -> Result<Status> {
        let op = |without_answer| Op::Status { run_id: run_id.into(), without_answer };
        match self.call(op(false), Vec::new(), source) {
            Err(error) if error.has_kind(ErrorKind::Erased) => {
                let answer = self.call(op(true), Vec::new(), source)?;
                let mut status = expect!(answer, Answer::Status(status) => *status)?;
                status.text = Some(crate::store::source::ERASED.into());
                Ok(status)
            }
            answer => expect!(answer?, Answer::Status(status) => *status),
        }
    }

    /// Plans what the model sees at `root`. With `since`, the plan may extend the one at that earlier root.
    pub(crate) fn plan(&mut self, root: Cid, since: Option<Cid>, source: &dyn Source) -> Result<Plan> {
        let head = source.checkpoint(root)?;
        let window_steps = head.step.saturating_sub(head.window) + 1;
        let prefetch_count = if since.is_some() { RECENT_STEPS } else { window_steps };
        let source: &dyn Source = &Overlay::holding(source.read_chain_ahead(root, prefetch_count)?, source);

        // Send the checkpoints that the plan covers. The guest would ask for them one by one, and start over each time.
        let mut blocks = vec![source.require(head.definition)?];
        let mut stop_at = if head.phase == Phase::Summary { None } else { since };
        let mut next = Some(root);
        while let Some(cid) = next
            && Some(cid) != stop_at
        {
            let block = source.require(cid)?;
            let checkpoint = block.checkpoint()?;
            if checkpoint.restarts_context() {
                // The earlier plan cannot be extended, so the guest needs the whole window.
                stop_at = None;
            }
            next = if checkpoint.step > head.window { checkpoint.parent } else { None };
            blocks.push(block);
        }
        expect!(self.call(Op::Context { root, since }, blocks, source)?, Answer::Context(plan) => plan)
    }

    /// Plans every message of the chain. If its first steps are no longer stored, this plans only the window.
    pub(crate) fn transcript(&mut self, root: Cid, source: &dyn Source) -> Result<Plan> {
        let chain = source.chain(root, 0)?;
        if source.checkpoint(chain[0])?.step > 0 {
            return self.plan(root, None, source);
        }
        let blocks = require_all(chain, source)?;
        expect!(self.call(Op::Transcript(root), blocks, source)?, Answer::Context(plan) => plan)
    }

    pub(crate) fn memory(&mut self, root: Cid, source: &dyn Source) -> Result<String> {
        expect!(self.call_about(Op::Memory(root), root, source)?, Answer::Memory(text) => text)
    }

    /// Computes `checkpoint` again from its event, and returns how the result differs, if it does.
    pub(crate) fn replay(
        &mut self,
        checkpoint: Block,
        event: &Event,
        source: &dyn Source,
    ) -> Result<Option<Divergence>> {
        let root = checkpoint.cid();
        let mut blocks = vec![checkpoint];
        if let Some(payload) = event.reads() {
            blocks.push(source.require(payload.cid())?);
        }
        expect!(self.call(Op::Replay(root), blocks, source)?, Answer::Replayed(divergence) => divergence)
    }

    /// Computes the checkpoints at `roots` again, and returns how many match before the first that does not.
    pub(crate) fn replay_all(&mut self, roots: Vec<Cid>, blocks: Vec<Block>, source: &dyn Source) -> Result<u64> {
        expect!(self.call(Op::ReplayAll(roots), blocks, source)?, Answer::Reproduced(count) => count)
    }
}

impl SealedStep {
    /// Checks that the guest sealed a checkpoint with this `parent` and this `number`, and returned it last.
    fn from_answer(answer: Answer, parent: Option<Cid>, number: u64) -> Result<Self> {
        let (root, blocks) = expect!(answer, Answer::Sealed { root, blocks } => (root, check_cids(blocks)?))?;
        let root_block = blocks.last().filter(|block| block.cid() == root);
        match root_block.and_then(|block| block.decode::<Checkpoint>().ok()) {
            Some(checkpoint) if checkpoint.parent == parent && checkpoint.step == number => {
                Ok(Self { root, checkpoint, blocks })
            }
            _ => Err(misbehaved("sealed something that is not the next checkpoint")),
        }
    }

    /// Adds those of `payloads` that the step links to, and checks that every other link has a target.
    ///
    /// `previous` is the checkpoint before this one. What it links to was checked earlier, and is not looked up again.
    pub(crate) fn complete(
        &mut self,
        payloads: Vec<Block>,
        previous: Option<&Block>,
        source: &dyn Source,
    ) -> Result<()> {
        let mut unresolved = HashSet::new();
        for block in &self.blocks {
            unresolved.extend(linked_cids(block)?);
        }
        // The payloads go in front, so that the checkpoint stays last.
        let linked_payloads = payloads.into_iter().filter(|payload| unresolved.contains(&payload.cid()));
        self.blocks.splice(..0, linked_payloads);

        for block in &self.blocks {
            unresolved.remove(&block.cid());
        }
        if let Some(previous) = previous {
            unresolved.remove(&previous.cid());
            for cid in linked_cids(previous)? {
                unresolved.remove(&cid);
            }
        }
        for cid in unresolved {
            if source.intact_size(cid)?.is_none() && source.erasure(cid)?.is_none() {
                return Err(misbehaved(format!("linked block {cid}, which does not exist")));
            }
        }
        Ok(())
    }
}

fn require_all(cids: Vec<Cid>, source: &dyn Source) -> Result<Vec<Block>> {
    cids.into_iter().map(|cid| source.require(cid)).collect()
}

/// Hashes each block that a guest returned, and refuses one that does not match its CID.
fn check_cids(blocks: Vec<WireBlock>) -> Result<Vec<Block>> {
    let check = |block: WireBlock| {
        let cid = block.cid;
        Block::try_from(block).map_err(|_| misbehaved(format!("returned a block that does not match its CID, {cid}")))
    };
    blocks.into_iter().map(check).collect()
}

fn linked_cids(block: &Block) -> Result<Vec<Cid>> {
    let links = block.links().map_err(|error| misbehaved(format!("returned a malformed block ({error})")))?;
    Ok(links.into_iter().map(|link| link.cid).collect())
}
