//! Runs a chain's events again, and compares each root. No model and no external tool is called.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use reseal_guest_abi::Divergence;
use reseal_kernel::{Block, Cause, Cid, Event, Limit, Limits, Place};
use serde::Deserialize;

use crate::{ErrorKind, Outcome, Result, Runner, Snapshot, Trust, engine::Kernel, tools::WasmTool};

const STRETCH_STEPS: usize = 256;
const THREADS_MAX: usize = 8;
/// As much as a main thread has, for the native kernel.
const STACK_BYTES: usize = 8 << 20;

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
    stamped: Option<(Cid, Stamped)>,
    modules: HashMap<Cid, Result<WasmTool>>,
    sound_definitions: HashSet<Cid>,
}

/// What a wasm tool's rerun needs of a definition. None of it is in a payload, which could have been erased.
#[derive(Deserialize)]
struct Stamped {
    limits: Limits,
    #[serde(default)]
    tools: Vec<StampedTool>,
}

#[derive(Deserialize)]
struct StampedTool {
    #[serde(default)]
    place: Place,
}

/// What some steps in a row showed.
#[derive(Default)]
struct Stretch {
    replay: Replay,
    /// The children met, each with the step that sealed its end.
    children: Vec<(u64, Cid)>,
}

/// Adds up stretches in order, as far as the first that fails.
fn join(stretches: Vec<Result<Stretch>>) -> Result<Stretch> {
    let mut whole = Stretch::default();
    for stretch in stretches {
        let (Stretch { replay, children }, sum) = (stretch?, &mut whole.replay);
        (sum.first, sum.observed) = (sum.first.max(replay.first), sum.observed + replay.observed);
        sum.unchecked.extend(replay.unchecked);
        sum.amendments.extend(replay.amendments);
        sum.divergence = replay.divergence;
        whole.children.extend(children);
        if sum.divergence.is_some() {
            break;
        }
    }
    Ok(whole)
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
        self.replay_chain(&chain, || trust.accept(&self.check_blocks(&chain)?), progress)?.1
    }

    fn replayer(&self) -> Replayer<'_> {
        let (modules, sound_definitions) = Default::default();
        Replayer { snapshot: self, kernel: self.kernel(), stamped: None, modules, sound_definitions }
    }

    /// Runs `check` and, unless that fails, replays a chain and the chain of every child whose end it seals.
    pub(crate) fn replay_chain<T>(
        &self,
        chain: &[Cid],
        check: impl FnOnce() -> Result<T>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<(T, Result<Replay>)> {
        let (checked, stretches) = self.replay_stretches(chain, check, progress);
        Ok((checked?, join(stretches).and_then(|own| self.replay_children(own))))
    }

    /// Steps are independent, given their parents, so every core takes stretches of the chain in turn.
    fn replay_stretches<T>(
        &self,
        chain: &[Cid],
        check: impl FnOnce() -> Result<T>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> (Result<T>, Vec<Result<Stretch>>) {
        let stretches: Vec<&[Cid]> = chain.chunks(STRETCH_STEPS).collect();
        let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let work = |progress: &mut dyn FnMut(u64, u64)| {
            let (mut replayer, mut done) = (self.replayer(), Vec::new());
            while !has_failed.load(Relaxed)
                && let at = next.fetch_add(1, Relaxed)
                && at < stretches.len()
            {
                let before = (at * STRETCH_STEPS) as u64;
                let stretch =
                    replayer.stretch(stretches[at], at == 0, &mut |step| progress(before + step, chain.len() as u64));
                has_failed.fetch_or(!stretch.as_ref().is_ok_and(|it| it.replay.divergence.is_none()), Relaxed);
                done.push((at, stretch));
            }
            done
        };
        let cores = if stretches.len() > 1 { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        thread::scope(|scope| {
            let spawn =
                |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || work(&mut |_, _| {})).ok();
            let helpers: Vec<_> = (1..cores.min(stretches.len()).min(THREADS_MAX)).filter_map(spawn).collect();
            let checked = check();
            has_failed.fetch_or(checked.is_err(), Relaxed);
            let mut done = work(progress);
            done.extend(
                helpers.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            );
            done.sort_by_key(|(at, _)| *at);
            (checked, done.into_iter().map(|(_, stretch)| stretch).collect())
        })
    }

    fn replay_children(&self, Stretch { replay, children }: Stretch) -> Result<Replay> {
        let (mut replay, mut replayer) = (Replay { steps: self.checkpoint()?.step, ..replay }, self.replayer());
        // Each child is kept with the step of this chain that it descends from.
        let (mut pending, mut seen) = (children, HashSet::new());
        while let Some((step, root)) = pending.pop().filter(|_| replay.divergence.is_none()) {
            if !seen.insert(root) {
                continue;
            }
            let place = format!("the child {root}, under step {step}");
            let Stretch { replay: child, children } = replayer
                .stretch(&self.source().chain(root, 0)?, true, &mut drop)
                .map_err(|error| error.within(&place))?;
            pending.extend(children.into_iter().map(|(_, root)| (step, root)));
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
    fn stretch(&mut self, roots: &[Cid], starts_chain: bool, progress: &mut dyn FnMut(u64)) -> Result<Stretch> {
        let Stretch { mut replay, mut children } = Stretch::default();
        for (done, root) in (0..).zip(roots) {
            progress(done);
            let block = self.snapshot.source().require(*root)?;
            let checkpoint: Cause = block.peek()?;
            if let Event::Child { root, .. } = checkpoint.event {
                children.push((checkpoint.step, root));
            }
            replay.observed += u64::from(matches!(checkpoint.event, Event::Observed { .. }));
            replay.amendments.extend(matches!(checkpoint.event, Event::Amend { .. }).then_some(checkpoint.step));
            if starts_chain && done == 0 && checkpoint.parent.is_some() {
                // Its state is taken as given, but only under rules that are known.
                self.kernel.restore(*root, self.snapshot.source())?;
                self.check_definition(checkpoint.definition)?;
                replay.first = checkpoint.step;
                continue;
            }
            match self.step(block, &checkpoint) {
                Ok(Finding::Follows) => {}
                Ok(Finding::Unchecked) => replay.unchecked.push(checkpoint.step),
                Err(error) if error.has_kind(ErrorKind::Erased) => replay.unchecked.push(checkpoint.step),
                Ok(Finding::Diverges(divergence)) => {
                    replay.divergence = Some(divergence);
                    break;
                }
                Err(error) => return Err(error.within(format!("step {}", checkpoint.step))),
            }
        }
        Ok(Stretch { replay, children })
    }

    fn step(&mut self, block: Block, checkpoint: &Cause) -> Result<Finding> {
        if let Some(divergence) = self.kernel.replay(block, &checkpoint.event, self.snapshot.source())? {
            return Ok(Finding::Diverges(divergence));
        }
        self.check_definition(checkpoint.definition)?;
        match checkpoint.event {
            Event::Exhausted { .. } => Ok(Finding::Unchecked),
            Event::Result { .. } | Event::OversizeResult { .. } => self.rerun_module(checkpoint),
            _ => Ok(Finding::Follows),
        }
    }

    /// Reads a definition's texts, such as its prompt. No step needs them, so no replay would notice an unreadable one.
    fn check_definition(&mut self, definition: Cid) -> Result<()> {
        if !self.sound_definitions.contains(&definition)
            && let Err(error) = self.kernel.spec(definition, self.snapshot.source())
            && !error.has_kind(ErrorKind::Erased)
        {
            return Err(error);
        }
        self.sound_definitions.insert(definition);
        Ok(())
    }

    /// If a result came from a wasm tool, runs that again and compares.
    fn rerun_module(&mut self, checkpoint: &Cause) -> Result<Finding> {
        let source = self.snapshot.source();
        let (_, stamped) = match &mut self.stamped {
            Some(known) if known.0 == checkpoint.definition => known,
            other => other.insert((checkpoint.definition, source.require(checkpoint.definition)?.peek()?)),
        };
        let module_of = |tool: &StampedTool| if let Place::Module(module) = tool.place { Some(module) } else { None };
        let Some(parent) = checkpoint.parent.filter(|_| stamped.tools.iter().any(|tool| module_of(tool).is_some()))
        else {
            return Ok(Finding::Follows);
        };
        let (id, mut open) =
            (checkpoint.event.call(), source.checkpoint(parent)?.turn.into_iter().flat_map(|turn| turn.open));
        let tool = open
            .find(|call| Some(call.index) == id.map(|id| id.index))
            .and_then(|call| stamped.tools.get(call.tool? as usize));
        let Some(module) = tool.and_then(module_of) else { return Ok(Finding::Follows) };
        let calls = self.snapshot.at_root(parent).status()?.calls;
        let Some(call) = calls.iter().find(|call| Some(call.id) == id) else { return Ok(Finding::Follows) };
        let tool = match self.modules.entry(module.cid()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(WasmTool::new(module.content(&source.require(module.cid())?)?)),
        };
        let replayed = match tool {
            Ok(tool) => tool.run(call, stamped.limits.allowed(Limit::ResultBytes)),
            Err(error) if error.has_kind(ErrorKind::Exhausted) => Outcome::Exhausted,
            Err(error) if error.has_kind(ErrorKind::Guest) => Outcome::Lost("the module is no wasm tool".into()),
            Err(error) => return Err(error.clone()),
        };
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
        Outcome::Lost(why) => format!("nothing, since {why}"),
        other => format!("{other:?}"),
    }
}
