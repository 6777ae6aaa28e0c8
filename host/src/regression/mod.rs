//! Turns recorded runs into regression tests.
//!
//! Today's agent is given each recorded input, and calls its real model. Its calls are answered from the recorded
//! results, so no tool runs. The two runs then pass if they made the same calls.

mod behaviour;
mod comparison;
mod conversations;
mod stand_in;

use std::sync::Arc;

use behaviour::{Behaviour, Episode, behaviour_of};
pub(crate) use comparison::Criteria;
use reseal_kernel::{Halt, State};
use stand_in::StandIn;

use crate::{Bindings, Error, ErrorKind, Host, Prepared, Result, Run, Snapshot};

/// How much of an input is enough to tell which one a difference follows.
const INPUT_CHARACTERS_SHOWN: usize = 60;

/// Runs one agent against recordings. Threads may share it.
pub(crate) struct Tester<'a> {
    /// A store for today's runs, which are thrown away.
    pub(crate) host: Host,
    pub(crate) agent: &'a Prepared<'a>,
    pub(crate) criteria: Arc<Criteria>,
    /// Whether today's run is wanted whole, as a new recording. If not, it stops at its first difference.
    pub(crate) runs_to_the_end: bool,
}

/// What came of one recording.
pub(crate) struct Trial {
    /// A short diff. It is empty if the behaviour is the same.
    pub(crate) differences: Vec<String>,
    /// A note on each of today's calls that had no recorded result.
    pub(crate) unrecorded: Vec<String>,
    /// A note on each part of the recording that was not tested.
    pub(crate) untested: Vec<String>,
    /// Why today's run must not replace the recording, if it must not.
    pub(crate) update_obstacle: Option<&'static str>,
    pub(crate) today: Snapshot,
}

impl Tester<'_> {
    pub(crate) fn try_against(&self, recording: &Snapshot) -> Result<Trial> {
        let Behaviour { episodes: recorded, left_out } = behaviour_of(recording)?;
        if recorded.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, "it has no input to give an agent")
                .with_hint("record a run that has a message from the user"));
        }
        if recorded.iter().all(|episode| episode.calls.is_empty() && episode.answer.is_none()) {
            return Err(Error::new(ErrorKind::NotFound, "it has no call and no answer to compare with")
                .with_hint("record a run in which the model replies"));
        }
        let mut untested = Vec::new();
        if left_out.replies > 0 {
            untested.push(format!(
                "replies in other conversations are not tested ({}); name one as REF@STEP",
                left_out.replies
            ));
        }
        if recorded.iter().any(|episode| episode.ends_among_children) {
            untested.push("it ends while children are at work, so their calls are not tested".into());
        }
        let mut update_obstacle =
            (left_out.calls > 0).then_some("it has other conversations with calls, which would be lost");

        let mut stand_in = StandIn::new(self.criteria.clone(), self.runs_to_the_end);
        let judge = stand_in.clone();
        let bindings = self.agent.bindings_answered_by(Arc::new(stand_in.clone()))?.check(move |_| Ok(judge.verdict()));
        let mut stamp = self.agent.stamp.clone();
        stamp.spec.context_tokens = stamp.spec.context_tokens.or_else(|| bindings.context_tokens());
        let host = self.host.clone().hiding_key_of(&bindings);
        let mut run = host.start(&host.fresh_name("test")?, stamp)?;

        let mut differences = Vec::new();
        for (number, episode) in (1..).zip(&recorded) {
            if !matches!(run.status().state, State::Idle | State::Finished) {
                run.cancel()?;
            }
            let first_step = run.status().step + 1;
            stand_in.begin(episode);
            run.input_with(&episode.input.text, &episode.input.attachments)?;
            drive_through_halts(&mut run, episode, &bindings, &mut stand_in)?;
            if run.status().halt.is_some() && episode.answer.is_some() {
                update_obstacle = Some("today's agent halted, where the recording has an answer");
            }

            let was_stopped = !self.runs_to_the_end && !stand_in.unrecorded().is_empty();
            let today = behaviour::episode_from(&run.snapshot(), first_step)?;
            let mut found = self.criteria.compare(episode, &today, was_stopped);
            if was_stopped && !found.iter().any(|line| line.starts_with('+')) {
                // A child that was stopped has not given its calls to its parent.
                found.extend(stand_in.unrecorded().iter().map(|note| format!("+ {note}")));
            }
            if found.is_empty() {
                continue;
            }
            let input = episode.input.text.lines().next().unwrap_or_default();
            differences.push(format!("input {number}: {input:.INPUT_CHARACTERS_SHOWN$}"));
            differences.extend(found);
            differences.extend(run.status().halt.iter().map(|halt| format!("  it halted: {halt}")));
            if !self.runs_to_the_end {
                break;
            }
        }
        Ok(Trial { differences, unrecorded: stand_in.unrecorded(), untested, update_obstacle, today: run.snapshot() })
    }
}

/// Drives an episode. If it halts, it is given what people gave the recorded one, once.
fn drive_through_halts(run: &mut Run, episode: &Episode, bindings: &Bindings, stand_in: &mut StandIn) -> Result<()> {
    let mut grants = episode.grants.iter();
    let mut may_resume = episode.was_resumed;
    loop {
        match run.drive(bindings, stand_in)?.halt {
            Some(Halt::RepeatedFailure) if std::mem::take(&mut may_resume) => run.resume()?,
            Some(Halt::Budget { .. }) if let Some(&(limit, amount)) = grants.next() => run.grant(limit, amount)?,
            _ => return Ok(()),
        };
    }
}
