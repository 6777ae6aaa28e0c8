//! Runs a chain's events again, and compares each root. No model and no external tool is called.
//!
//! A step depends only on its recorded parent, so steps can be replayed in any order. The chain is cut into batches
//! of consecutive steps, which several threads replay. Their reports are joined in order, so the first divergence is
//! the same however the threads ran. The chains of children are replayed afterwards.

mod parallel;
mod steps;
mod wasm_tools;

use std::collections::HashSet;

use reseal_guest_abi::Divergence;
use reseal_kernel::{Cause, Cid, Event};
use steps::Replayer;

use crate::{Result, Snapshot, Trust};

/// A chain of this many steps waits for optimised code, which the next process then finds in the cache.
const LONG_CHAIN_STEPS: usize = 20_000;

/// What a replay found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replay {
    /// The first step that is held. Unless it is 0, its own state is taken as given.
    pub first: u64,
    /// The head's step.
    pub steps: u64,
    /// The first step that does not follow from the one before.
    pub divergence: Option<Divergence>,
    /// Steps that could only be hash-checked: they need an erased block, or a wasm tool's fuel ran out.
    pub unchecked: Vec<u64>,
    /// The steps at which the definition was amended.
    pub amendments: Vec<u64>,
    /// How many steps only observe someone else's conversation.
    pub observed: u64,
    /// How many chains of children, at any depth, were replayed too.
    pub children: u64,
}

/// What replaying one step found.
enum Finding {
    Follows,
    /// It could not be run again, so only its hash was checked.
    Unchecked,
    Diverges(Divergence),
}

/// What replaying some consecutive steps found.
#[derive(Default)]
struct BatchReport {
    replay: Replay,
    /// The children whose ends these steps sealed.
    children: Vec<EndedChild>,
}

/// The head of a child's chain.
struct EndedChild {
    root: Cid,
    /// The step under which it is reported.
    step: u64,
}

impl BatchReport {
    /// Counts the kinds of step that a [`Replay`] reports.
    fn note_event(&mut self, checkpoint: &Cause) {
        match checkpoint.event {
            Event::Child { root, .. } => self.children.push(EndedChild { root, step: checkpoint.step }),
            Event::Observed { .. } => self.replay.observed += 1,
            Event::Amend { .. } => self.replay.amendments.push(checkpoint.step),
            _ => {}
        }
    }

    /// Adds up reports in order, as far as the first that fails or diverges.
    fn join(reports: Vec<Result<Self>>) -> Result<Self> {
        let mut total = Self::default();
        for report in reports {
            let Self { replay, children } = report?;
            total.replay.first = total.replay.first.max(replay.first);
            total.replay.observed += replay.observed;
            total.replay.unchecked.extend(replay.unchecked);
            total.replay.amendments.extend(replay.amendments);
            total.replay.divergence = replay.divergence;
            total.children.extend(children);
            if total.replay.divergence.is_some() {
                break;
            }
        }
        Ok(total)
    }
}

impl Snapshot {
    /// Replays the chain. `progress` is called with the steps done so far and the total.
    ///
    /// Only `allow_erased` is read from `trust`.
    pub fn replay(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64)) -> Result<Replay> {
        let chain = self.source().chain(self.root, 0)?;
        let check = || trust.accept(&self.check_blocks(&chain)?);
        let ((), replay) = self.replay_chain(&chain, check, progress)?;
        replay
    }

    /// Replays a chain, and the chain of every child whose end it seals. `check` runs on this thread meanwhile.
    ///
    /// The outer error is that of `check`, which also stops the replay. The inner error is the replay's own.
    pub(crate) fn replay_chain<T>(
        &self,
        chain: &[Cid],
        check: impl FnOnce() -> Result<T>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<(T, Result<Replay>)> {
        if chain.len() >= LONG_CHAIN_STEPS {
            self.engine.optimise()?;
        }
        let (checked, reports) = parallel::replay_batches(self, chain, check, progress)?;
        let replay = BatchReport::join(reports).and_then(|own| self.replay_children(own));
        Ok((checked, replay))
    }

    /// Completes the report on this chain with those on its children, at any depth.
    fn replay_children(&self, own: BatchReport) -> Result<Replay> {
        let BatchReport { mut replay, children: mut pending } = own;
        replay.steps = self.checkpoint()?.step;
        let mut replayer = Replayer::new(self);
        let mut seen = HashSet::new();
        while replay.divergence.is_none()
            && let Some(EndedChild { root, step }) = pending.pop()
        {
            if !seen.insert(root) {
                continue;
            }
            let chain = self.source().chain(root, 0)?;
            let child = replayer
                .replay_batch(&chain, true, &mut |_| {})
                .map_err(|error| error.within(format!("the child {root}, under step {step}")))?;

            // Every descendant is reported under the step of this chain that it descends from.
            for grandchild in child.children {
                pending.push(EndedChild { root: grandchild.root, step });
            }
            replay.children += 1;
            if !child.replay.unchecked.is_empty() || child.replay.first > 0 {
                replay.unchecked.push(step);
            }
            if let Some(divergence) = child.replay.divergence {
                let field = format!("child.{}.{}", divergence.step, divergence.field);
                replay.divergence = Some(Divergence { step, field, ..divergence });
            }
        }
        replay.unchecked.sort_unstable();
        replay.unchecked.dedup();
        Ok(replay)
    }
}
