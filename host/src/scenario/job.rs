//! Recorded runs that did the same job, or the first difference between them.

use std::collections::BTreeSet;

use reseal_kernel::{Effect, State};

use super::{
    episode::{Ending, Episode},
    template::MATCHED_BYTES_MAX,
};
use crate::{Error, ErrorKind, Result, Snapshot, json::Raw, store::source::ERASED};

/// One step, with its arguments and its result in each run.
pub(super) struct JobStep {
    pub(super) tool: String,
    pub(super) arguments: Vec<String>,
    pub(super) results: Vec<String>,
}

pub(super) struct Job {
    pub(super) agent: Option<String>,
    pub(super) prompts: Vec<String>,
    pub(super) steps: Vec<JobStep>,
    pub(super) answers: Vec<String>,
    /// Whether the last call is not known to change anything.
    pub(super) ends_in_read: bool,
}

fn unfit(why: String) -> Error {
    Error::new(ErrorKind::Scenario, why)
}

/// A run's latest episode, with the calls that ran.
fn finished_episode(name: &str, run: &Snapshot) -> Result<Episode> {
    let refuse = |why: &str| Err(unfit(format!("{name} {why}; choose a run that did the job well")));
    let is_over = matches!(run.status()?.state, State::Finished | State::Observed);
    let Some(mut episode) = Episode::read(run, |_| true)?.filter(|it| is_over && it.answer.is_some()) else {
        return refuse("has not finished");
    };
    episode.calls.retain(|call| call.ending != Ending::Unrun);
    for call in &mut episode.calls {
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        if !matches!(call.ending, Ending::Done(_)) {
            return refuse(&format!("has a call, {} to {}, that did not succeed", call.id, call.tool));
        }
        if !Raw::parse(&call.arguments).is_object() {
            return refuse(&format!("has a call, {} to {}, whose arguments are no object", call.id, call.tool));
        }
    }
    match episode.prompt.trim() {
        _ if episode.calls.is_empty() => refuse("made no call in its latest episode"),
        "" | ERASED => refuse("has no prompt"),
        prompt if prompt.len() > MATCHED_BYTES_MAX => {
            refuse(&format!("has a prompt of over {MATCHED_BYTES_MAX} bytes"))
        }
        _ => Ok(episode),
    }
}

/// A call's tool and the names of its arguments.
fn outline(episode: &Episode, at: usize) -> String {
    let Some(call) = episode.calls.get(at) else { return "makes no more calls".into() };
    let keys: BTreeSet<String> = Raw::parse(&call.arguments).members().map(|(key, _)| key).collect();
    format!("calls {}({})", call.tool, Vec::from_iter(keys).join(", "))
}

impl Job {
    pub(super) fn read(runs: &[(String, Snapshot)]) -> Result<Self> {
        let mut episodes: Vec<(&String, Episode)> = Vec::new();
        let (mut agents, mut writes) = (BTreeSet::new(), BTreeSet::new());
        for (name, run) in runs {
            episodes.push((name, finished_episode(name, run)?));
            let spec = run.spec()?;
            agents.insert(spec.name);
            writes.extend(spec.tools.into_iter().filter(|tool| tool.effect != Effect::Read).map(|tool| tool.name));
        }
        let Some((first_name, first)) = episodes.first() else { return Err(unfit("no run is given; name one".into())) };
        for at in 0..=first.calls.len() {
            if let Some((name, other)) = episodes.iter().find(|(_, other)| outline(other, at) != outline(first, at)) {
                let (one, other, number) = (outline(first, at), outline(other, at), at + 1);
                return Err(unfit(format!(
                    "the runs differ at call {number}: {first_name} {one}, and {name} {other}; choose runs of the same job"
                )));
            }
        }
        let step = |at: usize| {
            let calls = || episodes.iter().map(move |(_, episode)| &episode.calls[at]);
            let result = |ending: &Ending| if let Ending::Done(text) = ending { text.clone() } else { String::new() };
            JobStep {
                tool: first.calls[at].tool.clone(),
                arguments: calls().map(|call| call.arguments.clone()).collect(),
                results: calls().map(|call| result(&call.ending)).collect(),
            }
        };
        Ok(Self {
            ends_in_read: first.calls.last().is_some_and(|call| !writes.contains(&call.tool)),
            agent: agents.pop_first().filter(|name| !name.is_empty() && agents.is_empty()),
            prompts: episodes.iter().map(|(_, episode)| episode.prompt.trim().into()).collect(),
            steps: (0..first.calls.len()).map(step).collect(),
            answers: episodes.iter().map(|(_, episode)| episode.answer.clone().unwrap_or_default()).collect(),
        })
    }
}
