//! Stands in for the tools, the check and the approver of today's agent, with the answers of one recorded episode.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use reseal_kernel::Call as KernelCall;

use super::{
    behaviour::{Call, Episode, Fate},
    comparison::Criteria,
};
use crate::{Decision, Observer, Outcome, Progress, Runner};

/// What a model is told of a call that has no recorded result.
const NO_RESULT: &str = "No result was recorded for this call.";

#[derive(Default)]
struct State {
    /// The recorded calls that a tool or a person answered, and that today's agent has not made yet.
    unused: Vec<Call>,
    verdicts: VecDeque<(bool, String)>,
    /// Whether the episode ended in an answer. If not, today's agent is stopped where the record stops.
    has_answer: bool,
    ends_among_children: bool,
    /// Whether the last recorded call is one that the kernel answers, and so one that is not in `unused`.
    ends_in_local_call: bool,
    /// How many more replies the recorded episode has than today's.
    replies_left: usize,
    /// A note on each call that had no recorded result.
    unrecorded: Vec<String>,
}

#[derive(Clone)]
pub(super) struct StandIn {
    criteria: Arc<Criteria>,
    /// Whether the agent continues after a call that has no recorded result.
    continues: bool,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    pub(super) fn new(criteria: Arc<Criteria>, continues: bool) -> Self {
        Self { criteria, continues, state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(&self, episode: &Episode) {
        let is_answered_outside = |call: &&Call| matches!(call.fate, Fate::Open | Fate::Ran(_) | Fate::Denied(_));
        let mut state = self.state();
        state.unused = episode.calls.iter().filter(is_answered_outside).cloned().collect();
        state.verdicts = episode.verdicts.iter().cloned().collect();
        state.has_answer = episode.answer.is_some();
        state.ends_among_children = episode.ends_among_children;
        state.ends_in_local_call = episode.calls.last().is_some_and(|call| !is_answered_outside(&call));
        state.replies_left = episode.replies;
    }

    /// A check that gave fewer verdicts than are asked for now passes the rest.
    pub(super) fn verdict(&self) -> (bool, Vec<u8>) {
        let (passed, output) = self.state().verdicts.pop_front().unwrap_or((true, String::new()));
        (passed, output.into())
    }

    pub(super) fn unrecorded(&self) -> Vec<String> {
        self.state().unrecorded.clone()
    }

    fn position_of(&self, state: &State, call: &KernelCall) -> Option<usize> {
        let wanted = self.criteria.normal_arguments(&call.arguments);
        let has_arguments = |arguments: &String| self.criteria.normal_arguments(arguments) == wanted;
        let mut unused = state.unused.iter();
        unused.position(|recorded| {
            recorded.tool == call.name
                && (has_arguments(&recorded.arguments) || recorded.edited.iter().any(has_arguments))
        })
    }
}

impl Runner for StandIn {
    fn run(&self, call: &KernelCall, _bytes_max: u64) -> Outcome {
        let mut state = self.state();
        let exact = self.position_of(&state, call).map(|position| state.unused.remove(position));
        match exact.map(|recorded| recorded.fate) {
            Some(Fate::Ran(outcome)) => return outcome,
            Some(Fate::Open) => return Outcome::Failed(NO_RESULT.into()),
            _ => {}
        }
        let has_result = |recorded: &Call| recorded.tool == call.name && matches!(recorded.fate, Fate::Ran(_));
        let nearest = state.unused.iter().position(has_result).map(|position| state.unused.remove(position));
        let (given, outcome) = match nearest {
            Some(Call { arguments, fate: Fate::Ran(outcome), .. }) => {
                (format!("the result of {} {arguments}", call.name), outcome)
            }
            _ => ("an error".into(), Outcome::Failed(NO_RESULT.into())),
        };
        state
            .unrecorded
            .push(format!("{} {} has no recorded result, and was given {given}", call.name, call.arguments));
        outcome
    }
}

impl Observer for StandIn {
    fn progress(&mut self, progress: Progress<'_>) {
        if let Progress::Asking = progress {
            let mut state = self.state();
            state.replies_left = state.replies_left.saturating_sub(1);
        }
    }

    fn decide(&mut self, call: &KernelCall) -> Option<Decision> {
        let mut state = self.state();
        let Some(position) = self.position_of(&state, call) else { return Some(Decision::Approve(None)) };
        match state.unused[position].fate.clone() {
            Fate::Denied(reason) => {
                state.unused.remove(position);
                Some(Decision::Deny(reason))
            }
            _ => Some(Decision::Approve(state.unused[position].edited.clone())),
        }
    }

    fn wants_pause(&mut self) -> bool {
        let state = self.state();
        let is_off_the_record = !state.unrecorded.is_empty() && !self.continues;
        let has_replied_enough = state.replies_left == 0;
        let has_made_every_call = state.unused.is_empty() && (has_replied_enough || !state.ends_in_local_call);
        let is_at_end_of_record =
            if state.ends_among_children { has_replied_enough } else { !state.has_answer && has_made_every_call };
        is_off_the_record || is_at_end_of_record
    }
}
