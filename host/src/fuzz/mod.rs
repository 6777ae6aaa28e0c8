//! Tests whether any model can push an agent past its limits. No real model or tool is called.
//!
//! A case is one run. The `player` chooses each move of the model, the tools and the person. The `harness` turns the
//! move into an event, and feeds it to several kernels that must agree. The `audit` then checks the kernel's promises
//! against counts of its own. If a promise is broken, the case is shrunk to a short list of moves that can be saved and
//! replayed. An outside loop has a player and an auditor of its own, in `program_player` and `program_audit`.
//!
//! A seed must keep producing the same cases. Do not add, remove or reorder a random draw, even one whose result is
//! not used.

mod audit;
mod harness;
mod ledger;
mod memory;
mod moves;
mod player;
mod program_audit;
mod program_player;
mod replies;
mod trace;
mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use fastrand::Rng;
use harness::Harness;
use moves::Move;
use player::Player;
use program_player::{PROGRAM_LIMITS, ProgramPlayer, random_effects};
use reseal_kernel::{Limit, Mode, Spec};
use serde::{Deserialize, Serialize};
use trace::TraceFile;

use crate::{Engine, Error, Result, engine::Peak};

/// Each attempt to shrink a violation plays a whole case, so this bounds the time that shrinking takes.
const SHRINK_ATTEMPTS_MAX: usize = 400;
/// In the part of a traced case that has amendments, one move in this many is an amendment.
const MOVES_PER_AMENDMENT: u32 = 8;

/// What the kernel promises. Each is one kind of [`Violation`].
#[derive(Clone, Copy, Debug)]
enum Promise {
    /// No budget is overspent, and none halts a run early.
    Budget,
    /// Nothing passes any other limit, and an input within its limit is accepted.
    Limit,
    /// A call is released only when it may run, and only once.
    Approval,
    /// Memory changes exactly as its patches say.
    Memory,
    /// A stale or repeated event is refused, and a refusal changes nothing.
    Refusal,
    /// The guest and the native kernel agree.
    Engines,
    /// A restored kernel agrees with one that kept running.
    Restore,
    /// The guest never fails or reaches the engine's caps.
    Backstop,
}

impl Promise {
    fn name(self) -> &'static str {
        match self {
            Self::Budget => "budget",
            Self::Limit => "limit",
            Self::Approval => "approval",
            Self::Memory => "memory",
            Self::Refusal => "refusal",
            Self::Engines => "engines",
            Self::Restore => "restore",
            Self::Backstop => "backstop",
        }
    }
}

/// A promise that was broken, with the fewest moves found that break it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    /// Which promise: `budget`, `limit`, `approval`, `memory`, `refusal`, `engines`, `restore` or `backstop`.
    pub kind: String,
    /// What was seen.
    pub message: String,
    moves: Vec<Move>,
}

impl Violation {
    fn new(broken: Promise, message: impl std::fmt::Display) -> Self {
        Self { kind: broken.name().into(), message: message.to_string(), moves: Vec::new() }
    }
}

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self::new(Promise::Backstop, error)
    }
}

/// What fuzzing found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FuzzReport {
    /// The cases played.
    pub cases: u64,
    /// The events fed in them.
    pub events: u64,
    /// How many of those were refused.
    pub refused: u64,
    /// What went wrong. Fuzzing stops at the first.
    pub violations: Vec<Violation>,
    /// The limits that were seen to stop something.
    pub limits_reached: BTreeSet<Limit>,
    /// The other limits, each with the reason why it was not reached.
    pub limits_unreached: BTreeMap<Limit, &'static str>,
    /// Whether the native kernel was compared. That is not possible if the guest has tools of its own.
    pub engines_compared: bool,
    /// The most that one call into the guest took.
    #[serde(flatten)]
    pub worst: Peak,
}

/// Plays the model, the tools and the person against one agent.
pub struct Fuzzer<'a> {
    spec: &'a Spec,
    engine: &'a Engine,
    report: FuzzReport,
    trace_file: Option<TraceFile>,
}

impl<'a> Fuzzer<'a> {
    /// A fuzzer that has played nothing yet.
    pub fn new(spec: &'a Spec, engine: &'a Engine) -> Self {
        Self { spec, engine, report: FuzzReport::default(), trace_file: None }
    }

    /// Writes each event and its outcome to a file, for the model in `kernel/model`. Each case is then followed by one
    /// that has amendments. For an agent, only that model can judge those.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) fn trace_to(&mut self, path: &Path) -> Result<()> {
        self.trace_file = Some(TraceFile::create(path)?);
        Ok(())
    }

    /// Plays `cases` cases. The first ones each aim at one limit, and the rest make random moves.
    pub fn run(mut self, seed: u64, cases: u64, progress: &mut dyn FnMut(u64, u64)) -> Result<FuzzReport> {
        let aims: Vec<Limit> =
            Limit::ALL.iter().copied().filter(|limit| why_unreachable(self.spec, *limit).is_none()).collect();
        let mut seeds = Rng::with_seed(seed);
        // These cases draw from a source of their own, so that a seed plays the same other cases with or without them.
        let mut amending_seeds = Rng::with_seed(!seed);
        while self.report.cases < cases && self.report.violations.is_empty() {
            progress(self.report.cases, cases);
            let aim = aims.get(self.report.cases as usize).copied();
            self.play_case(seeds.fork(), aim, None)?;
            if self.trace_file.is_some() && self.report.violations.is_empty() {
                self.play_case(amending_seeds.fork(), None, Some(amending_seeds.fork()))?;
            }
            self.report.cases += 1;
        }
        Ok(self.finish())
    }

    /// Plays one case, and adds it to the report. With `amendments`, some moves change the mode, and an
    /// outside loop's effects.
    fn play_case(&mut self, rng: Rng, aim: Option<Limit>, mut amendments: Option<Rng>) -> Result<()> {
        let mut harness = Harness::new(self.spec, self.engine)?;
        if self.trace_file.is_some() {
            harness.start_trace();
        }
        let spec = self.spec;
        let mut amendment = || {
            let rng = amendments.as_mut()?;
            let mode = values::pick(rng, &[Mode::Chat, Mode::Task, Mode::Auto]);
            if rng.u32(..MOVES_PER_AMENDMENT) != 0 {
                return None;
            }
            let effects = spec.outside.as_ref().map(|outside| random_effects(rng, outside));
            Some(Move::Amend { mode, effects })
        };
        let violation = match &self.spec.outside {
            Some(outside) => {
                let mut player = ProgramPlayer::new(self.spec, outside, rng, aim);
                harness.play(|harness| {
                    let has_reached_aim = aim.is_some_and(|aim| harness.limits_reached().contains(&aim));
                    amendment().or_else(|| player.next_move(harness.status(), has_reached_aim))
                })
            }
            None => {
                let mut player = Player::new(self.spec, rng, aim);
                harness.play(|harness| {
                    amendment().or_else(|| player.next_move(harness.status(), harness.limits_reached()))
                })
            }
        };
        harness.add_to(&mut self.report);
        if let (Some(file), Some(trace)) = (&mut self.trace_file, harness.take_trace()) {
            file.append(&trace)?;
        }
        if let Some(violation) = violation {
            let shrunk = self.shrink(violation)?;
            self.report.violations.push(shrunk);
        }
        Ok(())
    }

    /// Plays the moves of a saved violation again.
    pub fn reproduce(mut self, saved: &Violation) -> Result<FuzzReport> {
        let mut harness = Harness::new(self.spec, self.engine)?;
        self.report.violations.extend(harness.replay(saved.moves.iter()));
        harness.add_to(&mut self.report);
        self.report.cases += 1;
        Ok(self.finish())
    }

    /// Removes chunks of moves for as long as the same promise is broken. Each pass halves the size of a chunk.
    fn shrink(&self, mut violation: Violation) -> Result<Violation> {
        let mut chunk_len = violation.moves.len() / 2;
        let mut start = 0;
        for _ in 0..SHRINK_ATTEMPTS_MAX {
            if start >= violation.moves.len() {
                chunk_len /= 2;
                start = 0;
            }
            if chunk_len == 0 {
                break;
            }
            let kept = violation.moves[..start].iter().chain(violation.moves.iter().skip(start + chunk_len));
            let outcome = Harness::new(self.spec, self.engine)?.replay(kept);
            match outcome {
                Some(shorter) if shorter.kind == violation.kind => violation = shorter,
                _ => start += chunk_len,
            }
        }
        Ok(violation)
    }

    fn finish(mut self) -> FuzzReport {
        for limit in Limit::ALL.iter() {
            if !self.report.limits_reached.contains(limit) {
                let reason = why_unreachable(self.spec, *limit).unwrap_or("no case came to it");
                self.report.limits_unreached.insert(*limit, reason);
            }
        }
        self.report
    }
}

/// Why no case can reach `limit` with this agent, or `None` if one can.
fn why_unreachable(spec: &Spec, limit: Limit) -> Option<&'static str> {
    if spec.limits.get(limit).is_none() {
        return Some("it is off");
    }
    if spec.outside.is_some() {
        return (!PROGRAM_LIMITS.contains(&limit)).then_some("the program owns the loop");
    }
    let lacks = |name: &str| spec.tools.iter().all(|tool| tool.name != name);
    let reason = match limit {
        Limit::FailedChecks if !spec.check => "the agent has no check",
        Limit::MemoryBytes if spec.planes.iter().all(|plane| plane.read_only) => "no memory can be patched",
        Limit::ExternalCallsPerEpisode | Limit::ResultBytes | Limit::ResultBytesShown if spec.tools.is_empty() => {
            "the agent has no tools"
        }
        Limit::SchemaWork if spec.tools.is_empty() && spec.output_schema.is_none() => "the agent has no tools",
        Limit::Tasks if lacks("tasks") => "the agent has no tasks",
        Limit::Children | Limit::ChildDepth if lacks("spawn") => "the agent has no children",
        Limit::Nudges if lacks("tasks") && lacks("spawn") => "the agent has no tasks or children",
        Limit::ChildDepth => "children are played for one generation only",
        _ => return None,
    };
    Some(reason)
}
