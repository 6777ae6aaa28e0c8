//! Replays consecutive steps on one kernel.

use std::collections::HashSet;

use reseal_kernel::{Block, Cause, Cid, Event};

use super::{BatchReport, Finding, wasm_tools::WasmToolChecker};
use crate::{ErrorKind, Result, Snapshot, engine::Kernel};

/// One call to the guest replays steps until their blocks have this size. That keeps them in the processor's cache.
const GROUP_BYTES: usize = 64 << 10;

/// One thread's kernel, and what that thread has already read.
pub(super) struct Replayer<'a> {
    snapshot: &'a Snapshot,
    kernel: Kernel,
    wasm_tools: WasmToolChecker,
    checked_definitions: HashSet<Cid>,
}

impl<'a> Replayer<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            kernel: snapshot.kernel(),
            wasm_tools: WasmToolChecker::default(),
            checked_definitions: HashSet::new(),
        }
    }

    /// Replays `roots` as far as the first divergence. `starts_chain` says that no earlier step is held.
    ///
    /// Many steps go to the guest in each call. If they do not all follow, the batch is replayed again one step at a
    /// time, which finds the step and the cause. That also suits the guest of release 1, which takes only one. It starts
    /// from the first step, because restoring at a later one could need a memory plane that was erased.
    pub(super) fn replay_batch(
        &mut self,
        roots: &[Cid],
        starts_chain: bool,
        progress: &mut dyn FnMut(u64),
    ) -> Result<BatchReport> {
        match self.replay_in_groups(roots, starts_chain, progress) {
            Some(report) => Ok(report),
            None => self.replay_singly(roots, starts_chain, progress),
        }
    }

    /// Gives `None` if anything is amiss.
    fn replay_in_groups(
        &mut self,
        roots: &[Cid],
        starts_chain: bool,
        progress: &mut dyn FnMut(u64),
    ) -> Option<BatchReport> {
        let (mut report, mut done) = self.begin(roots, starts_chain).ok()?;
        while done < roots.len() {
            progress(done as u64);
            let (checkpoints, blocks) = self.read_group(&roots[done..]).ok()?;
            let group = &roots[done..][..checkpoints.len()];
            let reproduced = self.kernel.replay_all(group.to_vec(), blocks, self.snapshot.source()).ok()?;
            if reproduced != group.len() as u64 {
                return None;
            }
            for checkpoint in &checkpoints {
                report.note_event(checkpoint);
                match self.check_step(checkpoint).ok()? {
                    Finding::Follows => {}
                    Finding::Unchecked => report.replay.unchecked.push(checkpoint.step),
                    Finding::Diverges(_) => return None,
                }
            }
            done += group.len();
        }
        Some(report)
    }

    fn replay_singly(
        &mut self,
        roots: &[Cid],
        starts_chain: bool,
        progress: &mut dyn FnMut(u64),
    ) -> Result<BatchReport> {
        let (mut report, skipped) = self.begin(roots, starts_chain)?;
        for (done, &root) in (0..).zip(roots).skip(skipped) {
            progress(done);
            let block = self.snapshot.source().require(root)?;
            let checkpoint: Cause = block.peek()?;
            let step = checkpoint.step;
            report.note_event(&checkpoint);
            match self.replay_step(block, &checkpoint) {
                Ok(Finding::Follows) => {}
                Ok(Finding::Unchecked) => report.replay.unchecked.push(step),
                Ok(Finding::Diverges(divergence)) => {
                    report.replay.divergence = Some(divergence);
                    break;
                }
                Err(error) if error.has_kind(ErrorKind::Erased) => report.replay.unchecked.push(step),
                Err(error) => return Err(error.within(format!("step {step}"))),
            }
        }
        Ok(report)
    }

    /// Starts a report, and says how many of `roots` it covers: the oldest step of a chain, if its parent was dropped.
    fn begin(&mut self, roots: &[Cid], starts_chain: bool) -> Result<(BatchReport, usize)> {
        let mut report = BatchReport::default();
        let Some(&oldest) = roots.first().filter(|_| starts_chain) else { return Ok((report, 0)) };
        let checkpoint: Cause = self.snapshot.source().require(oldest)?.peek()?;
        if checkpoint.parent.is_none() {
            return Ok((report, 0));
        }
        // Its state is taken as given, but only under rules that are known.
        self.kernel.restore(oldest, self.snapshot.source())?;
        self.check_definition(checkpoint.definition)?;
        report.note_event(&checkpoint);
        report.replay.first = checkpoint.step;
        Ok((report, 1))
    }

    /// Reads the first of `roots`, and as many more as fit one call. The blocks are those that their replay will need.
    fn read_group(&self, roots: &[Cid]) -> Result<(Vec<Cause>, Vec<Block>)> {
        let source = self.snapshot.source();
        let mut checkpoints = Vec::new();
        let mut blocks = Vec::new();
        let mut bytes = 0;
        for &root in roots {
            let block = source.require(root)?;
            let checkpoint: Cause = block.peek()?;
            let payload = checkpoint.event.reads().map(|payload| source.require(payload.cid())).transpose()?;
            for block in [block].into_iter().chain(payload) {
                bytes += block.bytes().len();
                blocks.push(block);
            }
            checkpoints.push(checkpoint);
            if bytes >= GROUP_BYTES {
                break;
            }
        }
        Ok((checkpoints, blocks))
    }

    fn replay_step(&mut self, block: Block, checkpoint: &Cause) -> Result<Finding> {
        match self.kernel.replay(block, &checkpoint.event, self.snapshot.source())? {
            Some(divergence) => Ok(Finding::Diverges(divergence)),
            None => self.check_step(checkpoint),
        }
    }

    /// Checks what a matching root does not show.
    fn check_step(&mut self, checkpoint: &Cause) -> Result<Finding> {
        self.check_definition(checkpoint.definition)?;
        match checkpoint.event {
            // Fuel differs between platforms, so running out of it cannot be confirmed.
            Event::Exhausted { .. } => Ok(Finding::Unchecked),
            Event::Result { .. } | Event::OversizeResult { .. } => self.wasm_tools.check(self.snapshot, checkpoint),
            _ => Ok(Finding::Follows),
        }
    }

    /// Reads a definition's texts, such as its prompt. No step needs them, so no replay would notice an unreadable one.
    fn check_definition(&mut self, definition: Cid) -> Result<()> {
        if self.checked_definitions.contains(&definition) {
            return Ok(());
        }
        if let Err(error) = self.kernel.spec(definition, self.snapshot.source())
            && !error.has_kind(ErrorKind::Erased)
        {
            return Err(error);
        }
        self.checked_definitions.insert(definition);
        Ok(())
    }
}
