//! An agent in RAM: restored from a root, and moved one event at a time.
//!
//! A host gets an [`Agent`] from [`Agent::start`] or [`Agent::restore`], and then repeats three steps. It reads
//! [`Agent::status`] to learn what the run waits for, gives that event to [`Agent::feed`], and stores the [`Sealed`]
//! blocks before it acts on the new state. If a method returns [`Error::Missing`], the host adds those blocks to its
//! pool and calls the method again.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    vec::Vec,
};

use crate::{
    Block, Blocks, CallId, Checkpoint, Cid, Error, Event, Fill, LocalTools, Payload, Place, Spec, Spent, Stamped,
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
    /// The open calls that this value released. It is never stored, so after a restore a released write
    /// is reported as unknown and cannot be started again.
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

    /// Seals step 0 of `definition`, which is already loaded and has the address `cid`.
    pub(crate) fn begin(cid: Cid, definition: Definition, local_tools: LocalTools) -> Result<(Self, Sealed), Error> {
        let memory = Memory::initial(&definition.planes);
        let memory_block = memory.block()?;
        let checkpoint = Checkpoint {
            step: 0,
            parent: None,
            event: Event::Start,
            definition: cid,
            phase: definition.first_phase(),
            halt: None,
            memory: memory_block.as_ref().map(Block::cid),
            window: 0,
            replies: 0,
            spent: Spent::default(),
            granted: BTreeMap::new(),
            turn: None,
            failures: None,
            fill: definition.context_tokens.map(|_| Fill { opening: memory.size(), ..Fill::default() }),
            found: BTreeSet::new(),
            tasks: None,
            children: Vec::new(),
            origin: None,
            workspace: None,
            program_calls: Vec::new(),
            emitted: Vec::new(),
        };
        let block = Block::encode_record(&checkpoint)?;
        let root = block.cid();
        let mut blocks = Vec::from_iter(memory_block);
        blocks.push(block);
        let agent = Self::new(root, checkpoint, definition, memory, local_tools);
        Ok((agent, Sealed { root, blocks }))
    }

    /// Restores the agent at `root`. This reads the head and what it names, never the history.
    pub fn restore(root: Cid, blocks: &Blocks, local_tools: LocalTools) -> Result<Self, Error> {
        let checkpoint = load_head(root, blocks)?;
        blocks.require([checkpoint.definition].into_iter().chain(checkpoint.memory))?;
        let definition = Definition::load(checkpoint.definition, blocks)?;
        let memory = Memory::load(checkpoint.memory, blocks)?;
        // The rules index the tools by these numbers without checking them again.
        let open = checkpoint.turn.iter().flat_map(|turn| &turn.open);
        if open.filter_map(|call| call.tool).any(|tool| tool as usize >= definition.tools.len()) {
            return Err(Error::damaged(root, "it calls a tool that its definition lacks"));
        }
        Ok(Self::new(root, checkpoint, definition, memory, local_tools))
    }

    fn new(root: Cid, checkpoint: Checkpoint, definition: Definition, memory: Memory, local_tools: LocalTools) -> Self {
        Self {
            root,
            checkpoint,
            definition: Arc::new(definition),
            memory: Arc::new(WorkingMemory::new(memory)),
            local_tools,
            cache: Cache::default(),
            released_here: Vec::new(),
        }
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
        // A copy of a run must be able to take these two events even in a guest that lacks its local tools.
        if !matches!(event, Event::Amend { .. } | Event::Adopt) {
            self.bind_local_tools()?;
        }
        let mut activation = Activation::new(self, event, blocks)?;
        activation.run()?;
        let Activation { mut next, definition, memory, mut new_blocks, released, .. } = activation;

        if memory.sealed != self.memory.sealed {
            let memory_block = memory.sealed.block()?;
            next.memory = memory_block.as_ref().map(Block::cid);
            new_blocks.extend(memory.written_since(&self.memory.sealed));
            new_blocks.extend(memory_block);
        }
        let block = Block::encode_record(&next)?;
        let root = block.cid();
        new_blocks.push(block);

        // Nothing can fail from here on, so the agent can change.
        let turn_step = next.turn.as_ref().map(|turn| turn.step);
        let is_program_call = |id: &CallId| next.program_calls.iter().any(|call| call.id() == *id);
        self.released_here.retain(|id| Some(id.step) == turn_step || is_program_call(id));
        self.released_here.extend(released);
        self.root = root;
        self.checkpoint = next;
        self.definition = definition;
        self.memory = memory;
        Ok(Sealed { root, blocks: new_blocks })
    }

    /// Checks, once for each definition, that this guest has every stamped local tool with the same descriptor.
    fn bind_local_tools(&mut self) -> Result<(), Error> {
        if self.cache.bound == Some(self.checkpoint.definition) {
            return Ok(());
        }
        for stamped in self.definition.tools.iter().filter(|tool| tool.place == Place::Local) {
            let unbound = |why: &str| Error::Binding { tool: stamped.name.clone(), why: why.into() };
            let Some((tool, _)) = self.local_tools.find(&stamped.name) else {
                return Err(unbound("is missing: it is a local tool of another guest, so supply that guest"));
            };
            let (registered, _) = Payload::new(descriptor(tool)?.as_bytes(), None);
            if registered != stamped.descriptor {
                return Err(unbound("has changed: this guest's description or schema differs from the stamped one"));
            }
        }
        self.cache.bound = Some(self.checkpoint.definition);
        Ok(())
    }
}

/// Decodes the checkpoint at `root`.
fn load_head(root: Cid, blocks: &Blocks) -> Result<Checkpoint, Error> {
    let head = blocks.get(root)?;
    let decoded = head.checkpoint();
    // Later rules may have changed the checkpoint's fields. If so, naming their version makes the more useful error.
    if decoded.is_err()
        && let Ok(Stamped { definition }) = head.peek::<Stamped>()
    {
        check_rules(blocks.get(definition)?)?;
    }
    decoded
}
