//! Typed calls into an instance: supplies the blocks that it asks for, and checks what it returns.

use std::collections::HashSet;

use reseal_guest_abi::{Answer, Divergence, JsonText, Op, Request, Response, Structured, WireBlock};
use reseal_kernel::{Block, Checkpoint, Cid, Event, Phase, Plan, Spec, Status, Tool};

use super::{Engine, Instance};
use crate::{Error, ErrorKind, Result, Source, store::overlay::Overlay};

/// Enough for most turns: a reply, and its results and decisions.
const RECENT_STEPS: u64 = 4;

pub(super) fn misbehaved(what: impl std::fmt::Display) -> Error {
    super::sandbox::unfit("guest", what)
}

macro_rules! expect {
    ($answer:expr, $pattern:pat => $value:expr) => {
        match $answer? {
            $pattern => Ok($value),
            _ => Err(misbehaved("answered another question than the one asked")),
        }
    };
}

/// A checkpoint that a guest sealed, and the blocks that it made for it.
pub(crate) struct Step {
    pub(crate) root: Cid,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) blocks: Vec<Block>,
}

/// The kernel, wherever it runs.
pub(crate) struct Kernel {
    engine: Engine,
    instance: Option<Instance>,
}

impl Kernel {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), instance: None }
    }

    pub(crate) fn peak(&self) -> super::Peak {
        self.instance.as_ref().map(Instance::peak).unwrap_or_default()
    }

    fn send(&mut self, op: Op, blocks: Vec<Block>) -> Result<Response> {
        // An instance that fails is not put back: after a trap its memory may be in any state.
        let mut instance = self.instance.take().map_or_else(|| self.engine.instance(), Ok)?;
        let response = instance.call(Request { op, blocks: blocks.into_iter().map(WireBlock::from).collect() })?;
        self.instance = Some(instance);
        Ok(response)
    }

    fn call(&mut self, op: Op, mut blocks: Vec<Block>, source: &dyn Source) -> Result<Answer> {
        let mut supplied = HashSet::new();
        loop {
            match self.send(op.clone(), blocks)? {
                Response::Ok(answer) => return Ok(answer),
                Response::Error { kind, message } => return Err(Error::new(kind, message)),
                Response::Need(cids) if !cids.is_empty() && cids.iter().all(|cid| supplied.insert(*cid)) => {
                    let ahead: &dyn Source = &Overlay::holding(source.read_ahead(&cids)?, source);
                    blocks = cids.into_iter().map(|cid| ahead.require(cid)).collect::<Result<_>>()?;
                }
                Response::Need(_) => return Err(misbehaved("keeps asking for blocks that it has been given")),
            }
        }
    }

    fn call_without_blocks(&mut self, op: Op) -> Result<Answer> {
        match self.send(op, Vec::new())? {
            Response::Ok(answer) => Ok(answer),
            Response::Error { kind, message } => Err(Error::new(kind, message)),
            Response::Need(_) => Err(misbehaved("asked for blocks where it needs none")),
        }
    }

    pub(crate) fn local_tools(&mut self) -> Result<Vec<Tool>> {
        expect!(self.call_without_blocks(Op::Hello), Answer::Hello { tools, .. } => tools.0)
    }

    /// The definition's CID, its blocks, and the schema keywords that will not be checked.
    pub(crate) fn define(&mut self, spec: &Spec) -> Result<(Cid, Vec<Block>, Vec<String>)> {
        let answer = self.call_without_blocks(Op::Define(Box::new(JsonText(spec.clone()))));
        expect!(answer, Answer::Defined { definition, blocks, unchecked } => (definition, checked(blocks)?, unchecked))
    }

    pub(crate) fn spec(&mut self, definition: Cid, source: &dyn Source) -> Result<Spec> {
        expect!(self.call(Op::Spec(definition), vec![source.require(definition)?], source), Answer::Spec(spec) => spec.0)
    }

    pub(crate) fn bind(&mut self, definition: Cid, tools: Vec<Tool>, source: &dyn Source) -> Result<()> {
        let op = Op::Bind { definition, tools: JsonText(tools) };
        expect!(self.call(op, vec![source.require(definition)?], source), Answer::Done => ())
    }

    pub(crate) fn start(&mut self, definition: Cid, source: &dyn Source) -> Result<Step> {
        let answer = self.call(Op::Start(definition), vec![source.require(definition)?], source);
        step_of(answer, None)
    }

    pub(crate) fn restore(&mut self, root: Cid, source: &dyn Source) -> Result<()> {
        expect!(self.call(Op::Restore(root), vec![source.require(root)?], source), Answer::Done => ())
    }

    /// Feeds `event` to the agent at `head`, with `read`, the payload that the kernel will want.
    pub(crate) fn feed(
        &mut self,
        head: (Cid, u64),
        event: Event,
        read: Option<Block>,
        source: &dyn Source,
    ) -> Result<Step> {
        step_of(
            self.call(Op::Feed { step: head.1, event: Structured(event) }, Vec::from_iter(read), source),
            Some(head),
        )
    }

    pub(crate) fn status(&mut self, run_id: &str, source: &dyn Source) -> Result<Status> {
        let mut read =
            |without_answer| self.call(Op::Status { run_id: run_id.into(), without_answer }, Vec::new(), source);
        match read(false) {
            Err(error) if error.has_kind(ErrorKind::Erased) => {
                let mut status = expect!(read(true), Answer::Status(status) => *status)?;
                status.text = Some(crate::store::source::ERASED.into());
                Ok(status)
            }
            answer => expect!(answer, Answer::Status(status) => *status),
        }
    }

    pub(crate) fn plan(&mut self, root: Cid, since: Option<Cid>, source: &dyn Source) -> Result<Plan> {
        // The guest would ask for these one by one, and start over each time.
        let head = source.checkpoint(root)?;
        let count = if since.is_some() { RECENT_STEPS } else { head.step.saturating_sub(head.window) + 1 };
        let source: &dyn Source = &Overlay::holding(source.read_chain_ahead(root, count)?, source);
        let (mut blocks, mut next) = (vec![source.require(head.definition)?], Some(root));
        let mut stop = since.filter(|_| head.phase != Phase::Summary);
        while let Some(cid) = next.filter(|cid| Some(*cid) != stop) {
            let block = source.require(cid)?;
            let checkpoint = block.checkpoint()?;
            stop.take_if(|_| checkpoint.restarts_context());
            next = checkpoint.parent.filter(|_| checkpoint.step > head.window);
            blocks.push(block);
        }
        expect!(self.call(Op::Context { root, since }, blocks, source), Answer::Context(plan) => plan)
    }

    /// Every message of the chain, or of the window where earlier steps are no longer held.
    pub(crate) fn transcript(&mut self, root: Cid, source: &dyn Source) -> Result<Plan> {
        let chain = source.chain(root, 0)?;
        if source.checkpoint(chain[0])?.step > 0 {
            return self.plan(root, None, source);
        }
        let blocks = chain.into_iter().map(|cid| source.require(cid)).collect::<Result<_>>()?;
        expect!(self.call(Op::Transcript(root), blocks, source), Answer::Context(plan) => plan)
    }

    pub(crate) fn memory(&mut self, root: Cid, source: &dyn Source) -> Result<String> {
        expect!(self.call(Op::Memory(root), vec![source.require(root)?], source), Answer::Memory(text) => text)
    }

    pub(crate) fn replay(
        &mut self,
        checkpoint: Block,
        event: &Event,
        source: &dyn Source,
    ) -> Result<Option<Divergence>> {
        let (root, mut blocks) = (checkpoint.cid(), vec![checkpoint]);
        blocks.extend(event.reads().map(|payload| source.require(payload.cid())).transpose()?);
        expect!(self.call(Op::Replay(root), blocks, source), Answer::Replayed(divergence) => divergence)
    }
}

fn checked(blocks: Vec<WireBlock>) -> Result<Vec<Block>> {
    let check = |block: WireBlock| {
        let cid = block.cid;
        Block::try_from(block).map_err(|_| misbehaved(format!("returned a block that does not match its CID, {cid}")))
    };
    blocks.into_iter().map(check).collect()
}

fn step_of(answer: Result<Answer>, head: Option<(Cid, u64)>) -> Result<Step> {
    let (root, blocks) = expect!(answer, Answer::Sealed { root, blocks } => (root, checked(blocks)?))?;
    let checkpoint =
        blocks.last().filter(|block| block.cid() == root).and_then(|block| block.decode::<Checkpoint>().ok());
    let follows =
        |it: &Checkpoint| (it.parent, it.step) == head.map_or((None, 0), |(root, step)| (Some(root), step + 1));
    let checkpoint =
        checkpoint.filter(follows).ok_or_else(|| misbehaved("sealed something that is not the next checkpoint"))?;
    Ok(Step { root, checkpoint, blocks })
}

impl Step {
    /// Adds those of `payloads` that the step links, and refuses a link that leads nowhere.
    pub(crate) fn complete(
        &mut self,
        payloads: Vec<Block>,
        previous: Option<&Block>,
        source: &dyn Source,
    ) -> Result<()> {
        let links =
            |block: &Block| block.links().map_err(|error| misbehaved(format!("returned a malformed block ({error})")));
        let mut wanted = HashSet::new();
        for block in &self.blocks {
            wanted.extend(links(block)?.into_iter().map(|link| link.cid));
        }
        self.blocks.splice(..0, payloads.into_iter().filter(|payload| wanted.contains(&payload.cid())));
        let inherited = previous.map(links).transpose()?.into_iter().flatten().map(|link| link.cid);
        for held in self.blocks.iter().chain(previous).map(Block::cid).chain(inherited) {
            wanted.remove(&held);
        }
        for cid in wanted {
            if source.intact_size(cid)?.is_none() && source.erasure(cid)?.is_none() {
                return Err(misbehaved(format!("linked block {cid}, which does not exist")));
            }
        }
        Ok(())
    }
}
