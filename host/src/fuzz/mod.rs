//! Asks whether any model can push an agent past its limits. No real model or tool is called.

mod audit;
mod player;
mod table;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use player::Player;
use reseal_kernel::{Limit, Spec};
use serde::{Deserialize, Serialize};
use table::{Move, Table};

use crate::{Engine, Result, engine::Peak};

const SHRINK_PLAYS_MAX: usize = 400;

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
    fn new(kind: &str, message: impl std::fmt::Display) -> Self {
        Self { kind: kind.into(), message: message.to_string(), moves: Vec::new() }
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
    /// The others, each with why.
    pub limits_unreached: BTreeMap<Limit, &'static str>,
    /// Whether the native kernel was compared. It cannot be where a guest has tools of its own.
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
}

impl<'a> Fuzzer<'a> {
    /// A fuzzer that has played nothing yet.
    pub fn new(spec: &'a Spec, engine: &'a Engine) -> Self {
        Self { spec, engine, report: FuzzReport::default() }
    }

    /// Plays `cases` cases. The first ones each aim at a limit, and the rest wander.
    pub fn run(mut self, seed: u64, cases: u64, progress: &mut dyn FnMut(u64, u64)) -> Result<FuzzReport> {
        let aims: Vec<Limit> =
            Limit::ALL.iter().copied().filter(|limit| out_of_reach(self.spec, *limit).is_none()).collect();
        let mut seeds = fastrand::Rng::with_seed(seed);
        while self.report.cases < cases && self.report.violations.is_empty() {
            progress(self.report.cases, cases);
            let mut player = Player::new(self.spec, seeds.fork(), aims.get(self.report.cases as usize).copied());
            let mut table = Table::new(self.spec, self.engine)?;
            let violation = table.play(|table| player.next(table));
            table.add_to(&mut self.report);
            if let Some(violation) = violation {
                self.report.violations.push(self.shrunk(violation)?);
            }
        }
        Ok(self.finish())
    }

    /// Plays the moves of a saved violation again.
    pub fn reproduce(mut self, saved: &Violation) -> Result<FuzzReport> {
        let (mut table, mut moves) = (Table::new(self.spec, self.engine)?, saved.moves.iter().cloned());
        self.report.violations.extend(table.play(|_| moves.next()));
        table.add_to(&mut self.report);
        Ok(self.finish())
    }

    /// Drops ever shorter stretches of moves, for as long as the same promise is broken.
    fn shrunk(&self, mut violation: Violation) -> Result<Violation> {
        let (mut stretch, mut at) = (violation.moves.len() / 2, 0);
        for _ in 0..SHRINK_PLAYS_MAX {
            if at >= violation.moves.len() {
                (stretch, at) = (stretch / 2, 0);
            }
            if stretch == 0 {
                break;
            }
            let mut moves = violation.moves[..at].iter().chain(violation.moves.iter().skip(at + stretch)).cloned();
            match Table::new(self.spec, self.engine)?.play(|_| moves.next()) {
                Some(shorter) if shorter.kind == violation.kind => violation = shorter,
                _ => at += stretch,
            }
        }
        Ok(violation)
    }

    fn finish(mut self) -> FuzzReport {
        let unreached = Limit::ALL.iter().filter(|limit| !self.report.limits_reached.contains(limit));
        let why = |&limit: &Limit| (limit, out_of_reach(self.spec, limit).unwrap_or("no case came to it"));
        self.report.limits_unreached = unreached.map(why).collect();
        self.report
    }
}

fn out_of_reach(spec: &Spec, limit: Limit) -> Option<&'static str> {
    let lacks = |name: &str| spec.tools.iter().all(|tool| tool.name != name);
    Some(match limit {
        _ if spec.limits.get(limit).is_none() => "it is off",
        Limit::FailedChecks if !spec.check => "the agent has no check",
        Limit::MemoryBytes if spec.planes.iter().all(|plane| plane.read_only) => "no memory can be patched",
        Limit::ExternalCallsPerEpisode | Limit::ResultBytes | Limit::ResultBytesShown | Limit::SchemaWork
            if spec.tools.is_empty() =>
        {
            "the agent has no tools"
        }
        Limit::Tasks if lacks("tasks") => "the agent has no tasks",
        Limit::Children | Limit::ChildDepth if lacks("spawn") => "the agent has no children",
        Limit::Nudges if lacks("tasks") && lacks("spawn") => "the agent has no tasks or children",
        Limit::ChildDepth => "children are played for one generation only",
        _ => return None,
    })
}
