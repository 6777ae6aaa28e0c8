//! One process's view of the store and the tools. It stops before each operation, until the search gives it a turn.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc, Mutex, MutexGuard,
        mpsc::{Receiver, Sender},
    },
};

use reseal_kernel::{Block, Call, Cid, Status};

use super::world::{StoreKind, World, summarise};
use crate::{
    Error, ErrorKind, Extras, Freed, Head, Lock, Observer, Outcome, Progress, Result, Runner, Source, Store,
    store::busy,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    ReadHead,
    /// Any number of reads in a row. Blocks never change, and a clean-up does the most harm before the first read.
    ReadBlocks,
    Commit,
    Lock,
    Unlock,
    Collect,
    StartWrite,
}

/// Where a process has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pause {
    pub(super) next: Operation,
    /// A hash of all that the process has done and seen. It is deterministic, so this stands for its whole state.
    pub(super) history: u64,
}

/// How a process and the search take turns. The process has crashed once the search drops its end of `turns`.
pub(super) struct Turns {
    pub(super) pauses: Sender<Pause>,
    pub(super) turns: Receiver<()>,
}

struct Private {
    /// Without these, the process never stops.
    turns: Option<Turns>,
    history: DefaultHasher,
    last_operation: Option<Operation>,
    has_crashed: bool,
}

#[derive(Clone)]
pub(super) struct Process {
    id: usize,
    world: Arc<Mutex<World>>,
    private: Arc<Mutex<Private>>,
}

impl Process {
    pub(super) fn new(id: usize, world: &Arc<Mutex<World>>, turns: Option<Turns>) -> Self {
        let history = DefaultHasher::new();
        let private = Private { turns, history, last_operation: None, has_crashed: false };
        Self { id, world: world.clone(), private: Arc::new(Mutex::new(private)) }
    }

    /// A process that has the world to itself.
    pub(super) fn alone(world: &Arc<Mutex<World>>) -> Self {
        Self::new(usize::MAX, world, None)
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn private(&self) -> MutexGuard<'_, Private> {
        self.private.lock().unwrap()
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.private().has_crashed
    }

    /// Tells the search that this process has ended.
    pub(super) fn end(&self) {
        self.private().turns = None;
    }

    /// Notes that the process has told somebody that this step is sealed.
    pub(super) fn acknowledge(&self, status: &Status) {
        if !self.has_crashed() {
            self.world().acknowledged.insert(status.root);
        }
    }

    /// Waits until the process may do `next`. After a crash every operation fails, so its thread does nothing more.
    fn take_turn(&self, next: Operation) -> Result<MutexGuard<'_, World>> {
        let mut private = self.private();
        let continues_reading = next == Operation::ReadBlocks && private.last_operation == Some(next);
        if !continues_reading {
            private.last_operation = Some(next);
            next.hash(&mut private.history);
        }
        // Only `gc` can change what a read of a block gives.
        let is_order_irrelevant = next == Operation::ReadBlocks && self.world().is_collected;
        if !continues_reading && !is_order_irrelevant && !private.has_crashed {
            let pause = Pause { next, history: private.history.finish() };
            let has_turn = |it: &Turns| it.pauses.send(pause).is_ok() && it.turns.recv().is_ok();
            private.has_crashed = !private.turns.as_ref().is_none_or(has_turn);
        }
        if private.has_crashed {
            return Err(Error::new(ErrorKind::Store, "the process has crashed"));
        }
        Ok(self.world())
    }

    fn observe(&self, seen: impl Hash) {
        seen.hash(&mut self.private().history);
    }
}

impl Source for Process {
    fn block(&self, cid: Cid) -> Result<Option<Block>> {
        let block = self.take_turn(Operation::ReadBlocks)?.tables.get(cid);
        self.observe(block.is_some());
        Ok(block)
    }
}

impl Store for Process {
    fn head(&self, name: &str) -> Result<Option<Head>> {
        let head = self.take_turn(Operation::ReadHead)?.tables.head(name);
        self.observe(head.as_ref().map(summarise));
        Ok(head)
    }

    fn heads(&self) -> Result<Vec<Head>> {
        let heads = self.take_turn(Operation::ReadHead)?.tables.heads();
        self.observe(Vec::from_iter(heads.iter().map(summarise)));
        Ok(heads)
    }

    fn keeps_journals(&self) -> bool {
        true
    }

    fn commit(&self, head: &Head, blocks: &mut dyn Iterator<Item = Result<Block>>, extras: &Extras) -> Result<()> {
        let blocks = blocks.collect::<Result<_>>()?;
        let committed = self.take_turn(Operation::Commit)?.commit(head, blocks, extras);
        self.observe(committed.is_ok());
        committed
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        if self.world().kind != StoreKind::Sound {
            return Ok(Box::new(()));
        }
        let mut world = self.take_turn(Operation::Lock)?;
        let is_free = world.lock_holder.is_none();
        world.lock_holder.get_or_insert(self.id);
        drop(world);
        self.observe(is_free);
        if is_free { Ok(Box::new(HeldLock(self.clone()))) } else { Err(busy(name)) }
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.take_turn(Operation::Commit)?.tables.remove(name);
        Ok(())
    }

    fn collect(&self, _keep: Option<u64>) -> Result<Freed> {
        let mut world = self.take_turn(Operation::Collect)?;
        world.is_collected = true;
        world.tables.collect()
    }

    fn roots_starting_with(&self, _prefix: &str) -> Result<Vec<Cid>> {
        unreachable!("no role looks for a root")
    }

    fn add_signature(&self, _root: Cid, _signature: &str) -> Result<()> {
        unreachable!("no role signs")
    }

    fn erase(&self, _payloads: &[Cid]) -> Result<()> {
        unreachable!("no role erases")
    }
}

struct HeldLock(Process);

impl Drop for HeldLock {
    /// The system frees the lock of a process that has crashed, so that does not wait for a turn.
    fn drop(&mut self) {
        drop(self.0.take_turn(Operation::Unlock));
        self.0.world().lock_holder = None;
    }
}

impl Runner for Process {
    fn run(&self, call: &Call, _bytes_max: u64) -> Outcome {
        let Ok(mut world) = self.take_turn(Operation::StartWrite) else { return Outcome::Lost("it crashed".into()) };
        world.starts.entry(call.name.clone()).or_default().push(self.id);
        Outcome::Done("done".into())
    }
}

impl Observer for Process {
    fn progress(&mut self, progress: Progress<'_>) {
        if let Progress::Sealed(status) = progress {
            self.acknowledge(status);
        }
    }
}
