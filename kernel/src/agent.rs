//! An agent in RAM: restored from a root, and moved one event at a time.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    vec::Vec,
};

use crate::{
    Block, Blocks, CallId, Checkpoint, Cid, Error, Event, Fill, LocalTools, Payload, Phase, Place, Spec, Spent,
    Stamped,
    activation::Activation,
    cache::Cache,
    check_rules,
    definition::{Definition, descriptor},
    memory::{Memory, WorkingMemory},
};

/// An agent at the head of its chain.
#[derive(Debug)]
pub struct Agent {
    pub(crate) root: Cid,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) definition: Arc<Definition>,
    pub(crate) memory: Arc<WorkingMemory>,
    pub(crate) local_tools: LocalTools,
    pub(crate) cache: Cache,
    /// Calls that this very value released. To anyone else, a released write is unknown.
    pub(crate) released_here: Vec<CallId>,
}

/// The outcome of an accepted event.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a step is lost unless its blocks are stored"]
pub struct Sealed {
    /// The new head.
    pub root: Cid,
    /// The blocks that the kernel made, with the checkpoint last. Store them with the payloads
    /// that the checkpoint links, before acting on the new state.
    pub blocks: Vec<Block>,
}

impl Agent {
    /// Stamps `spec` and seals step 0, into `blocks`. The agent has no local tools of its own.
    pub fn create(spec: &Spec, blocks: &mut Blocks) -> Result<Self, Error> {
        let defined = spec.define()?;
        blocks.extend(defined.blocks);
        let (agent, sealed) = Self::start(defined.definition, blocks, LocalTools::new())?;
        blocks.extend(sealed.blocks);
        Ok(agent)
    }

    /// Seals step 0 of a stamped definition.
    pub fn start(definition: Cid, blocks: &Blocks, local_tools: LocalTools) -> Result<(Self, Sealed), Error> {
        Self::begin(definition, Definition::load(definition, blocks)?, local_tools)
    }

    pub(crate) fn begin(definition: Cid, rules: Definition, local_tools: LocalTools) -> Result<(Self, Sealed), Error> {
        let memory = Memory::initial(&rules.planes);
        let mut new_blocks = Vec::from_iter(memory.block()?);
        let checkpoint = Checkpoint {
            step: 0,
            parent: None,
            event: Event::Start,
            definition,
            phase: if rules.observed.is_some() { Phase::Observed } else { Phase::Idle },
            halt: None,
            memory: new_blocks.first().map(Block::cid),
            window: 0,
            replies: 0,
            spent: Spent::default(),
            granted: BTreeMap::new(),
            turn: None,
            failures: None,
            fill: rules.context_tokens.map(|_| Fill { opening: memory.size(), ..Fill::default() }),
            found: BTreeSet::new(),
            tasks: None,
            children: Vec::new(),
            origin: None,
            emitted: Vec::new(),
        };
        let block = Block::encode(&checkpoint)?;
        let root = block.cid();
        new_blocks.push(block);
        Ok((Self::new(root, checkpoint, rules, memory, local_tools), Sealed { root, blocks: new_blocks }))
    }

    /// Restores the agent at `root`. This reads the head and what it names, never the history.
    pub fn restore(root: Cid, blocks: &Blocks, local_tools: LocalTools) -> Result<Self, Error> {
        let head = blocks.get(root)?;
        let checkpoint = head.checkpoint().or_else(|error| {
            // Later rules may have changed the checkpoint too, and their version is the better thing to name.
            head.peek().map_or(Ok(()), |Stamped { definition }| check_rules(blocks.get(definition)?)).and(Err(error))
        })?;
        blocks.require([checkpoint.definition].into_iter().chain(checkpoint.memory))?;
        let definition = Definition::load(checkpoint.definition, blocks)?;
        let memory = Memory::load(checkpoint.memory, blocks)?;
        let open = checkpoint.turn.iter().flat_map(|turn| &turn.open);
        if open.filter_map(|call| call.tool).any(|tool| tool as usize >= definition.tools.len()) {
            return Err(Error::damaged(root, "it calls a tool that its definition lacks"));
        }
        Ok(Self::new(root, checkpoint, definition, memory, local_tools))
    }

    fn new(root: Cid, checkpoint: Checkpoint, definition: Definition, memory: Memory, local_tools: LocalTools) -> Self {
        let (definition, memory) = (Arc::new(definition), Arc::new(WorkingMemory::new(memory)));
        Self { root, checkpoint, definition, memory, local_tools, cache: Cache::default(), released_here: Vec::new() }
    }

    /// The head's CID.
    pub fn root(&self) -> Cid {
        self.root
    }

    /// The head.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Feeds an event that answers the head at `step`, and refuses it if the head has moved.
    pub fn feed_at(&mut self, step: u64, event: Event, blocks: &Blocks) -> Result<Sealed, Error> {
        if step != self.checkpoint.step {
            return Err(Error::Stale { answers: step, head: self.checkpoint.step });
        }
        self.feed(event, blocks)
    }

    /// Feeds one event and seals the checkpoint after it. On an error nothing has changed.
    pub fn feed(&mut self, event: Event, blocks: &Blocks) -> Result<Sealed, Error> {
        if !matches!(event, Event::Amend { .. } | Event::Adopt) {
            self.bind_local_tools()?;
        }
        let mut activation = Activation::new(self, event, blocks)?;
        activation.run()?;
        let Activation { mut next, definition, memory, mut new_blocks, released, .. } = activation;
        if memory.sealed != self.memory.sealed {
            let block = memory.sealed.block()?;
            next.memory = block.as_ref().map(Block::cid);
            new_blocks.extend(memory.written_since(&self.memory.sealed).chain(block));
        }
        let block = Block::encode(&next)?;
        self.root = block.cid();
        new_blocks.push(block);
        let turn_step = next.turn.as_ref().map(|turn| turn.step);
        self.released_here.retain(|call| Some(call.step) == turn_step);
        self.released_here.extend(released);
        (self.checkpoint, self.definition, self.memory) = (next, definition, memory);
        Ok(Sealed { root: self.root, blocks: new_blocks })
    }

    fn bind_local_tools(&mut self) -> Result<(), Error> {
        if self.cache.bound == Some(self.checkpoint.definition) {
            return Ok(());
        }
        for stamped in self.definition.tools.iter().filter(|tool| tool.place == Place::Local) {
            let unbound = |why: &str| Error::Binding { tool: stamped.name.clone(), why: why.into() };
            let found = self.local_tools.find(&stamped.name);
            let (tool, _) = found
                .ok_or_else(|| unbound("is missing: it is a local tool of another guest, so supply that guest"))?;
            if Payload::new(descriptor(tool)?.as_bytes(), None).0 != stamped.descriptor {
                return Err(unbound("has changed: this guest's description or schema differs from the stamped one"));
            }
        }
        self.cache.bound = Some(self.checkpoint.definition);
        Ok(())
    }
}
