//! Lines up recorded runs that did the same job, or reports the first difference between them.

use std::collections::BTreeSet;

use reseal_kernel::{Effect, State};
use reseal_wire::json::Raw;

use super::{
    episode::{CallOutcome, Episode},
    matcher::MATCHED_BYTES_MAX,
};
use crate::{Error, ErrorKind, Result, Snapshot, store::source::ERASED};

/// What several runs did. Each list of texts has one entry for each run, in the same order.
pub(super) struct Job {
    /// The agent's name, if it is the same in every run.
    pub(super) agent: Option<String>,
    pub(super) prompts: Vec<String>,
    /// There is at least one step.
    pub(super) steps: Vec<JobStep>,
    pub(super) answers: Vec<String>,
    /// Whether the last call is not known to change anything.
    pub(super) ends_in_read: bool,
}

/// One call, with its arguments and its result in each run.
pub(super) struct JobStep {
    pub(super) tool: String,
    pub(super) arguments: Vec<String>,
    pub(super) results: Vec<String>,
}

impl Job {
    /// Reads the latest episode of each named run.
    pub(super) fn read(runs: &[(String, Snapshot)]) -> Result<Self> {
        let mut episodes = Vec::new();
        let mut agents = BTreeSet::new();
        let mut writing_tools = BTreeSet::new();
        for (name, run) in runs {
            episodes.push(finished_episode(name, run)?);
            let spec = run.spec()?;
            agents.insert(spec.name);
            let writing = spec.tools.into_iter().filter(|tool| tool.effect != Effect::Read);
            writing_tools.extend(writing.map(|tool| tool.name));
        }
        let Some(first) = episodes.first() else {
            return Err(Error::new(ErrorKind::Scenario, "no run is given").with_hint("name one"));
        };
        check_same_calls(runs, &episodes)?;
        let shared_agent = if agents.len() == 1 { agents.pop_first() } else { None };
        Ok(Self {
            agent: shared_agent.filter(|name| !name.is_empty()),
            prompts: episodes.iter().map(|episode| episode.prompt.trim().into()).collect(),
            steps: (0..first.calls.len()).map(|index| JobStep::gather(&episodes, index)).collect(),
            answers: episodes.iter().map(|episode| episode.answer.clone().unwrap_or_default()).collect(),
            ends_in_read: first.calls.last().is_some_and(|call| !writing_tools.contains(&call.tool)),
        })
    }
}

impl JobStep {
    fn gather(episodes: &[Episode], index: usize) -> Self {
        let mut step = Self { tool: episodes[0].calls[index].tool.clone(), arguments: Vec::new(), results: Vec::new() };
        for episode in episodes {
            let call = &episode.calls[index];
            let CallOutcome::Succeeded(result) = &call.outcome else {
                unreachable!("every call of a finished episode has succeeded")
            };
            step.arguments.push(call.arguments.clone());
            step.results.push(result.clone());
        }
        step
    }
}

/// A run's latest episode, without the calls that never ran. It must have an answer, and all other calls must have
/// succeeded.
fn finished_episode(name: &str, run: &Snapshot) -> Result<Episode> {
    let unusable = |problem: &str| {
        Error::new(ErrorKind::Scenario, format!("{name} {problem}")).with_hint("choose a run that did the job well")
    };
    let is_over = matches!(run.status()?.state, State::Finished | State::Observed);
    let mut episode = match Episode::read(run, |_| true)? {
        Some(episode) if episode.has_files => {
            return Err(unusable("has an image or a PDF, which only a model can read"));
        }
        Some(episode) if is_over && episode.answer.is_some() => episode,
        _ => return Err(unusable("has not finished")),
    };
    episode.calls.retain(|call| call.outcome != CallOutcome::NotRun);
    for call in &mut episode.calls {
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        if !matches!(call.outcome, CallOutcome::Succeeded(_)) {
            return Err(unusable(&format!("has a call, {} to {}, that did not succeed", call.id, call.tool)));
        }
        if !Raw::parse(&call.arguments).is_object() {
            return Err(unusable(&format!("has a call, {} to {}, whose arguments are no object", call.id, call.tool)));
        }
    }
    if episode.calls.is_empty() {
        return Err(unusable("made no call in its latest episode"));
    }
    let prompt = episode.prompt.trim();
    if prompt.is_empty() || prompt == ERASED {
        return Err(unusable("has no prompt"));
    }
    if prompt.len() > MATCHED_BYTES_MAX {
        return Err(unusable(&format!("has a prompt of over {MATCHED_BYTES_MAX} bytes")));
    }
    Ok(episode)
}

/// Checks that every run calls the same tools as the first, in the same order and with the same argument names.
fn check_same_calls(runs: &[(String, Snapshot)], episodes: &[Episode]) -> Result<()> {
    let (first_name, _) = &runs[0];
    // The range goes one past the first run's last call, to catch a run that makes more calls.
    for index in 0..=episodes[0].calls.len() {
        let expected = describe_call(&episodes[0], index);
        for ((name, _), episode) in runs.iter().zip(episodes) {
            let found = describe_call(episode, index);
            if found != expected {
                let number = index + 1;
                let reason = format!("the runs differ at call {number}: {first_name} {expected}, and {name} {found}");
                return Err(Error::new(ErrorKind::Scenario, reason).with_hint("choose runs of the same job"));
            }
        }
    }
    Ok(())
}

/// A call's tool and the sorted names of its arguments.
fn describe_call(episode: &Episode, index: usize) -> String {
    let Some(call) = episode.calls.get(index) else { return "makes no more calls".into() };
    let keys: BTreeSet<String> = Raw::parse(&call.arguments).members().map(|(key, _)| key).collect();
    format!("calls {}({})", call.tool, Vec::from_iter(keys).join(", "))
}
