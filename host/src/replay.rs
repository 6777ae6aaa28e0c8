//! Runs a chain's events again, and compares each root. No model and no external tool is called.

use std::collections::HashMap;

use reseal_guest_abi::Divergence;
use reseal_kernel::{Checkpoint, Cid, Event, Limit, Place, Spec};

use crate::{Outcome, Result, Snapshot, engine::Kernel, tools::WasmTool};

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
}

struct Replayer<'a> {
    snapshot: &'a Snapshot,
    kernel: Kernel,
    spec: Option<(Cid, Spec)>,
    modules: HashMap<Cid, WasmTool>,
}

enum Finding {
    Follows,
    Unchecked,
    Diverges(Divergence),
}

impl Snapshot {
    /// Replays the chain. `progress` hears the steps done and the steps in all.
    pub fn replay(&self, progress: &mut dyn FnMut(u64, u64)) -> Result<Replay> {
        let chain = self.source().chain(self.root, 0)?;
        self.check_blocks(&chain)?;
        self.replay_chain(&chain, progress)
    }

    pub(crate) fn replay_chain(&self, chain: &[Cid], progress: &mut dyn FnMut(u64, u64)) -> Result<Replay> {
        let mut replay = Replay { steps: self.checkpoint()?.step, ..Replay::default() };
        let mut replayer = Replayer { snapshot: self, kernel: self.kernel(), spec: None, modules: HashMap::new() };
        for (done, root) in (0..).zip(chain) {
            progress(done, chain.len() as u64);
            let checkpoint = self.source().checkpoint(*root)?;
            replay.observed += u64::from(matches!(checkpoint.event, Event::Observed { .. }));
            replay.amendments.extend(matches!(checkpoint.event, Event::Amend { .. }).then_some(checkpoint.step));
            if done == 0 && checkpoint.parent.is_some() {
                replay.first = checkpoint.step;
                continue;
            }
            match replayer.step(*root, &checkpoint) {
                Ok(Finding::Follows) => {}
                Ok(Finding::Unchecked) => replay.unchecked.push(checkpoint.step),
                Err(error) if error.kind() == "erased" => replay.unchecked.push(checkpoint.step),
                Ok(Finding::Diverges(divergence)) => return Ok(Replay { divergence: Some(divergence), ..replay }),
                Err(error) => return Err(error.within(format!("step {}", checkpoint.step))),
            }
        }
        Ok(replay)
    }
}

impl Replayer<'_> {
    fn step(&mut self, root: Cid, checkpoint: &Checkpoint) -> Result<Finding> {
        if let Some(divergence) = self.kernel.replay(root, &checkpoint.event, self.snapshot.source())? {
            return Ok(Finding::Diverges(divergence));
        }
        match checkpoint.event {
            Event::Exhausted { .. } => Ok(Finding::Unchecked),
            Event::Result { .. } | Event::OversizeResult { .. } => self.rerun_module(checkpoint),
            _ => Ok(Finding::Follows),
        }
    }

    /// If a result came from a wasm tool, runs that again and compares.
    fn rerun_module(&mut self, checkpoint: &Checkpoint) -> Result<Finding> {
        let source = self.snapshot.source();
        let (_, spec) = match &mut self.spec {
            Some(known) if known.0 == checkpoint.definition => known,
            other => other.insert((checkpoint.definition, self.kernel.spec(checkpoint.definition, source)?)),
        };
        let (true, Some(parent)) =
            (spec.tools.iter().any(|tool| matches!(tool.place, Place::Module(_))), checkpoint.parent)
        else {
            return Ok(Finding::Follows);
        };
        let calls = self.snapshot.at_root(parent).status()?.calls;
        let call = calls.iter().find(|call| Some(call.id) == checkpoint.event.call());
        let place = call.and_then(|call| spec.tools.iter().find(|tool| tool.name == call.name)).map(|tool| tool.place);
        let (Some(call), Some(Place::Module(module))) = (call, place) else { return Ok(Finding::Follows) };
        let tool = match self.modules.entry(module.cid()) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(slot) => {
                slot.insert(WasmTool::new(module.content(&source.require(module.cid())?)?)?)
            }
        };
        let replayed = crate::Runner::run(tool, call, spec.limits.allowed(Limit::ResultBytes));
        let recorded = match checkpoint.event {
            Event::Result { content, error, .. } => {
                let bytes = content.content(&source.require(content.cid())?)?.to_vec();
                if error { Outcome::Failed(bytes) } else { Outcome::Done(bytes) }
            }
            Event::OversizeResult { size, .. } => Outcome::Oversize(size),
            _ => return Ok(Finding::Follows),
        };
        Ok(match replayed {
            _ if replayed == recorded => Finding::Follows,
            Outcome::Exhausted => Finding::Unchecked,
            _ => Finding::Diverges(Divergence {
                step: checkpoint.step,
                field: "event.result.content".into(),
                recorded: describe(&recorded),
                replayed: describe(&replayed),
            }),
        })
    }
}

fn describe(outcome: &Outcome) -> String {
    let start = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).into_owned();
    match outcome {
        Outcome::Done(bytes) => format!("{:?}", start(bytes)),
        Outcome::Failed(bytes) => format!("the error {:?}", start(bytes)),
        other => format!("{other:?}"),
    }
}
