//! Replays consecutive steps on one kernel.

use std::collections::HashSet;

use reseal_kernel::{Block, Cause, Cid, Event};

use super::{BatchReport, EndedChild, Finding, wasm_tools::WasmToolChecker};
use crate::{ErrorKind, Result, Snapshot, engine::Kernel};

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
    pub(super) fn replay_batch(
        &mut self,
        roots: &[Cid],
        starts_chain: bool,
        progress: &mut dyn FnMut(u64),
    ) -> Result<BatchReport> {
        let mut report = BatchReport::default();
        for (done, &root) in (0..).zip(roots) {
            progress(done);
            let block = self.snapshot.source().require(root)?;
            let checkpoint: Cause = block.peek()?;
            let step = checkpoint.step;
            match checkpoint.event {
                Event::Child { root, .. } => report.children.push(EndedChild { root, step }),
                Event::Observed { .. } => report.replay.observed += 1,
                Event::Amend { .. } => report.replay.amendments.push(step),
                _ => {}
            }

            let is_parent_dropped = starts_chain && done == 0 && checkpoint.parent.is_some();
            if is_parent_dropped {
                // Its state is taken as given, but only under rules that are known.
                self.kernel.restore(root, self.snapshot.source())?;
                self.check_definition(checkpoint.definition)?;
                report.replay.first = step;
                continue;
            }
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

    fn replay_step(&mut self, block: Block, checkpoint: &Cause) -> Result<Finding> {
        if let Some(divergence) = self.kernel.replay(block, &checkpoint.event, self.snapshot.source())? {
            return Ok(Finding::Diverges(divergence));
        }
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
