//! Runs a chain's events again, and compares each root. No model and no external tool is called.

use std::collections::{HashMap, HashSet};

use reseal_guest_abi::Divergence;
use reseal_kernel::{Checkpoint, Cid, Event, Limit, Place, Spec};

use crate::{Outcome, Result, Snapshot, Trust, engine::Kernel, tools::WasmTool};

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

struct Replayer<'a> {
    snapshot: &'a Snapshot,
    kernel: Kernel,
    spec: Option<(Cid, Spec)>,
    modules: HashMap<Cid, WasmTool>,
    /// The children met, each with the step that sealed its end.
    children: Vec<(u64, Cid)>,
}

enum Finding {
    Follows,
    Unchecked,
    Diverges(Divergence),
}

impl Snapshot {
    /// Replays the chain. Of `trust`, only its word on erasure counts. `progress` hears the steps done and the steps in all.
    pub fn replay(&self, trust: &Trust, progress: &mut dyn FnMut(u64, u64)) -> Result<Replay> {
        let chain = self.source().chain(self.root, 0)?;
        trust.accept(&self.check_blocks(&chain)?)?;
        self.replay_chain(&chain, progress)
    }

    /// Replays a chain, and then the chain of every child whose end it seals.
    pub(crate) fn replay_chain(&self, chain: &[Cid], progress: &mut dyn FnMut(u64, u64)) -> Result<Replay> {
        let mut replayer = Replayer {
            snapshot: self,
            kernel: self.kernel(),
            spec: None,
            modules: HashMap::new(),
            children: Vec::new(),
        };
        let mut replay = Replay { steps: self.checkpoint()?.step, ..replayer.chain(chain, progress)? };
        // Each child is kept with the step of this chain that it descends from.
        let (mut pending, mut seen) = (std::mem::take(&mut replayer.children), HashSet::new());
        while let Some((step, root)) = pending.pop().filter(|_| replay.divergence.is_none()) {
            if !seen.insert(root) {
                continue;
            }
            let place = format!("the child {root}, under step {step}");
            let child =
                replayer.chain(&self.source().chain(root, 0)?, progress).map_err(|error| error.within(&place))?;
            pending.extend(replayer.children.drain(..).map(|(_, root)| (step, root)));
            replay.children += 1;
            replay.unchecked.extend((!child.unchecked.is_empty() || child.first > 0).then_some(step));
            replay.divergence =
                child.divergence.map(|it| Divergence { step, field: format!("child.{}.{}", it.step, it.field), ..it });
        }
        replay.unchecked.sort_unstable();
        replay.unchecked.dedup();
        Ok(replay)
    }
}

impl Replayer<'_> {
    fn chain(&mut self, chain: &[Cid], progress: &mut dyn FnMut(u64, u64)) -> Result<Replay> {
        let mut replay = Replay::default();
        for (done, root) in (0..).zip(chain) {
            progress(done, chain.len() as u64);
            let checkpoint = self.snapshot.source().checkpoint(*root)?;
            if let Event::Child { root, .. } = checkpoint.event {
                self.children.push((checkpoint.step, root));
            }
            replay.observed += u64::from(matches!(checkpoint.event, Event::Observed { .. }));
            replay.amendments.extend(matches!(checkpoint.event, Event::Amend { .. }).then_some(checkpoint.step));
            if done == 0 && checkpoint.parent.is_some() {
                replay.first = checkpoint.step;
                continue;
            }
            match self.step(*root, &checkpoint) {
                Ok(Finding::Follows) => {}
                Ok(Finding::Unchecked) => replay.unchecked.push(checkpoint.step),
                Err(error) if error.kind() == "erased" => replay.unchecked.push(checkpoint.step),
                Ok(Finding::Diverges(divergence)) => return Ok(Replay { divergence: Some(divergence), ..replay }),
                Err(error) => return Err(error.within(format!("step {}", checkpoint.step))),
            }
        }
        Ok(replay)
    }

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
