//! Decides what a run does next. It does no I/O, starts no thread and reads no clock.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use reseal_kernel::{Call, CallId, CallState, Cid, Effect, State, Status};

use crate::{Decision, Error, ErrorKind, Outcome, Reply, Result, tools::OUTPUT_HEADING};

/// Each call in flight takes a thread, and often a process. One reply can ask for many more.
const CALLS_AT_ONCE: usize = 16;

/// What the caller of [`Driver::poll`] must do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Get the model's reply, and give it to [`Driver::handle_reply`].
    AskModel,
    /// Call [`Run::refresh`](crate::Run::refresh), because a write is about to start. A lock can fail, and if the head
    /// has moved, that write is no longer this process's to start.
    ConfirmHead,
    /// Start this call, and give its outcome to [`Driver::handle_outcome`].
    StartCall(Call),
    /// The same, for a read or an idempotent call whose first outcome was lost.
    RetryCall(Call),
    /// Judge this final answer, and give the verdict to [`Driver::handle_verdict`].
    RunCheck(String),
    /// Ask a person about this call, and give the answer to [`Driver::handle_decision`].
    AskPerson(Call),
    /// Drive the run's children, and seal their ends.
    DriveChildren,
    /// Give this to [`Run::seal`](crate::Run::seal). If that fails, drop the driver.
    Seal(Step),
    /// Stop. Nothing is in flight.
    Stop(Stop),
    /// Stop with this error. The run can be driven again.
    Fail(Error),
}

/// Something to make durable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// The model's reply.
    Reply(Reply),
    /// The provider's refusal of a request that was too long.
    Overflow(Error),
    /// What became of a call.
    Outcome(Call, Outcome),
    /// Whether the final answer passed its check, and the check's output.
    Verdict(bool, Vec<u8>),
    /// A person's decision on a call.
    Decision(CallId, Decision),
    /// A released write that will not be started here. It is left for the next driver to claim.
    Unstarted(CallId),
}

/// Why driving ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The run has finished or halted, or it needs a person. Its status says which.
    Waiting,
    /// A pause was asked for. Driving again continues the run.
    Paused,
    /// The work in flight was cancelled. Driving again repeats it.
    Cancelled,
}

/// Decides what a run does next, and leaves the doing to its caller.
///
/// [`Run::drive`](crate::Run::drive) is a blocking loop around one. A program with its own event loop can use it directly:
///
/// 1. Call [`poll`](Self::poll) with the run's current status, and do the [`Action`] that it gives.
/// 2. Report what came of the action to the matching `handle_*` method, at once or when it ends.
/// 3. When `poll` gives `None`, wait for something that is in flight.
///
/// [`Run::drive`](crate::Run::drive) also does three things that such a program must do for itself. It
/// [claims](crate::Run::claim) an unclaimed write first. It runs [wasm tools and `recall`](crate::Run::run_unbound_tools).
/// And it gives each [child](crate::Run::tend_children) a driver of its own.
///
/// The driver keeps these rules:
///
/// - A write starts alone, only after the head has been confirmed, and never twice.
/// - Other calls run side by side. Their outcomes are sealed in call order, so the root does not depend on timing.
/// - A call that is safe to repeat gets a second attempt if its outcome is lost.
/// - A pause takes effect only before a reply, when no call is in flight. A cancellation never abandons a write.
#[derive(Debug, Default)]
pub struct Driver {
    /// Actions that are decided, and not yet polled.
    actions: VecDeque<Action>,
    /// The calls that have been started and not yet sealed, in call order.
    attempts: VecDeque<Attempt>,
    /// The root at which a reply, a verdict, a decision or the children were asked for, until the answer comes.
    asked_at: Option<Cid>,
    /// The root at which the head was last confirmed.
    confirmed_at: Option<Cid>,
    /// The last write that was started, and the root at which that was.
    started_write: Option<(CallId, Cid)>,
    is_paused: bool,
    is_cancelled: bool,
    /// Whether an outcome was discarded. Later ones must be too, or they would be sealed out of call order.
    has_skipped_a_call: bool,
}

#[derive(Debug)]
struct Attempt {
    call: Call,
    is_retry: bool,
    state: AttemptState,
}

#[derive(Debug, PartialEq)]
enum AttemptState {
    Running,
    Ended(Outcome),
    /// It ended after the cancellation, so its outcome may only say that it was interrupted.
    Discarded,
}

impl Driver {
    /// A driver with nothing in flight.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next thing to do, or `None` until something in flight has been reported.
    pub fn poll(&mut self, status: &Status) -> Option<Action> {
        if let Some(action) = self.actions.pop_front() {
            return Some(action);
        }
        while let Some(attempt) = self.attempts.pop_front_if(|attempt| attempt.state != AttemptState::Running) {
            match attempt.state {
                AttemptState::Ended(outcome) if !self.has_skipped_a_call => {
                    return Some(Action::Seal(Step::Outcome(attempt.call, outcome)));
                }
                _ => self.has_skipped_a_call = true,
            }
        }
        // A caller may answer by sealing a step itself. The root then differs, and the question is over.
        let awaits_answer = self.asked_at == Some(status.root);
        if awaits_answer || !self.attempts.is_empty() {
            return None;
        }
        self.decide(status)
    }

    fn decide(&mut self, status: &Status) -> Option<Action> {
        let ready: Vec<&Call> = status.calls.iter().filter(|call| call.state == CallState::Ready).collect();
        if self.is_cancelled {
            self.actions
                .extend(ready.iter().filter(|call| is_write(call)).map(|call| Action::Seal(Step::Unstarted(call.id))));
            self.actions.push_back(Action::Stop(Stop::Cancelled));
            return self.actions.pop_front();
        }
        // This comes before the state, since even a halted run must start a call that it has released.
        match ready.first() {
            Some(call) if is_write(call) => Some(self.start_write(call, status.root)),
            Some(_) => {
                for call in ready.into_iter().take_while(|call| !is_write(call)).take(CALLS_AT_ONCE) {
                    let start = self.start(call);
                    self.actions.push_back(start);
                }
                self.actions.pop_front()
            }
            None => Some(self.ask(status)),
        }
    }

    fn start_write(&mut self, call: &Call, root: Cid) -> Action {
        if self.confirmed_at != Some(root) {
            self.confirmed_at = Some(root);
            return Action::ConfirmHead;
        }
        // Sealing any outcome moves the root, or makes the write unknown.
        assert_ne!(self.started_write, Some((call.id, root)), "a write must not start twice: seal its outcome first");
        self.started_write = Some((call.id, root));
        self.start(call)
    }

    fn start(&mut self, call: &Call) -> Action {
        self.attempts.push_back(Attempt { call: call.clone(), is_retry: false, state: AttemptState::Running });
        Action::StartCall(call.clone())
    }

    /// What a run with no ready call needs.
    fn ask(&mut self, status: &Status) -> Action {
        let needs_approval = status.calls.iter().find(|call| call.state == CallState::Approval);
        let question = match status.state {
            State::Model | State::Children if self.is_paused => return Action::Stop(Stop::Paused),
            State::Model => Action::AskModel,
            State::Children => Action::DriveChildren,
            State::Check => Action::RunCheck(status.text.clone().unwrap_or_default()),
            State::Approval if let Some(call) = needs_approval => Action::AskPerson(call.clone()),
            _ => return Action::Stop(Stop::Waiting),
        };
        self.asked_at = Some(status.root);
        question
    }

    fn answer_with(&mut self, action: Action) {
        self.asked_at = None;
        self.actions.push_back(action);
    }

    /// Reports the model's reply, or why there is none.
    pub fn handle_reply(&mut self, reply: Result<Reply>) {
        self.answer_with(match reply {
            // A whole reply has been paid for, so it is kept even after a cancellation.
            Ok(reply) => Action::Seal(Step::Reply(reply)),
            Err(_) if self.is_cancelled => Action::Stop(Stop::Cancelled),
            Err(error) if error.has_kind(ErrorKind::ContextOverflow) => Action::Seal(Step::Overflow(error)),
            Err(error) => Action::Fail(error),
        });
    }

    /// Reports what became of a call.
    ///
    /// # Panics
    ///
    /// If this driver did not start the call, or has had its outcome already.
    pub fn handle_outcome(&mut self, id: CallId, outcome: Outcome) {
        let is_in_flight = |attempt: &&mut Attempt| attempt.call.id == id && attempt.state == AttemptState::Running;
        let attempt = self.attempts.iter_mut().find(is_in_flight).expect("an outcome should be of a call in flight");
        match outcome {
            // A write is neither repeated nor forgotten.
            _ if is_write(&attempt.call) => attempt.state = AttemptState::Ended(outcome),
            _ if self.is_cancelled => attempt.state = AttemptState::Discarded,
            Outcome::Lost(_) if !attempt.is_retry => {
                attempt.is_retry = true;
                self.actions.push_back(Action::RetryCall(attempt.call.clone()));
            }
            Outcome::Lost(why) => {
                let (reason, output) = why.split_at(why.find(OUTPUT_HEADING).unwrap_or(why.len()));
                let failure = format!("{reason}, on both of two attempts{output}");
                attempt.state = AttemptState::Ended(Outcome::Failed(failure.into_bytes()));
            }
            _ => attempt.state = AttemptState::Ended(outcome),
        }
    }

    /// Reports whether the final answer passed and what the check printed, or why the check could not run.
    pub fn handle_verdict(&mut self, verdict: Result<(bool, Vec<u8>)>) {
        self.answer_with(match verdict {
            Ok((passed, output)) => Action::Seal(Step::Verdict(passed, output)),
            Err(error) => Action::Fail(error),
        });
    }

    /// Reports a person's decision on a call.
    pub fn handle_decision(&mut self, call: CallId, decision: Decision) {
        self.answer_with(Action::Seal(Step::Decision(call, decision)));
    }

    /// Reports that what was asked for cannot be had now: nobody decides, or a child waits for a person.
    pub fn handle_no_answer(&mut self) {
        self.answer_with(Action::Stop(if self.is_cancelled { Stop::Cancelled } else { Stop::Waiting }));
    }

    /// Stops the run before its next reply. It can also be the answer to [`Action::AskModel`] or
    /// [`Action::DriveChildren`]. Do not call it while a reply is in flight.
    pub fn handle_pause(&mut self) {
        self.is_paused = true;
        self.asked_at = None;
    }

    /// Stops the run as soon as all that is in flight has been reported. Outcomes of reads are ignored from here on.
    pub fn handle_cancellation(&mut self) {
        self.is_cancelled = true;
    }
}

fn is_write(call: &Call) -> bool {
    call.effect == Effect::Write
}
