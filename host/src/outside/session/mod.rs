//! One execution of a program, from its start to its end or its crash.

mod calls;
mod matching;
mod pauses;
mod repeats;
mod requests;
mod results;
mod skipping;

use std::collections::{HashMap, HashSet};

pub(crate) use pauses::Waits;
use pauses::{LONG_PAUSE, Pauses, SHORT_PAUSE};
use reseal_kernel::{CallId, Event, Phase};

use super::{
    Answer, Divergence, ModelRequest,
    cursor::Cursor,
    divergence::{Comparison, Unmatched},
    history::{EntryKind, EntryNumber, Scope},
    identity::Identity,
    ledger::Ledger,
};
use crate::{Error, ErrorKind, Result, Run, Snapshot, Stamp, ignored::Ignored, record::journal::Time, tools::Marker};

/// With the short pause, a step waits about a minute for the run's lock.
const BUSY_ATTEMPTS_MAX: u32 = 1200;

/// A call that the program is running.
struct LiveCall {
    number: EntryNumber,
    /// Kept here so that an error can name the tool even when the store is out of reach.
    name: String,
    scope: Scope,
    marker: Option<Marker>,
    started: Time,
}

/// Answers one execution of a program.
///
/// [`request`](Self::request) and [`call`](Self::call) are answered from the chain, or go live. A live step ends with
/// [`seal_reply`](Self::seal_reply) or [`seal_result`](Self::seal_result), or is abandoned. Dropping a session is a crash.
///
/// A write goes live only in the answer to the step that released it, after that step is durable. So it runs at most once.
pub(crate) struct Session {
    ledger: Ledger,
    cursor: Cursor,
    waits: Waits,
    pauses: Pauses,
    /// The step of the latest reply or call that an earlier execution sealed.
    latest_inherited_step: u64,
    /// The calls of the replies that the program was given, by their scope and the id that the model gave them.
    calls_of_replies: HashMap<(Scope, String), CallId>,
    live_requests: HashMap<u64, (ModelRequest, Time)>,
    live_calls: HashMap<CallId, LiveCall>,
    last_ticket: u64,
    busy_attempts: u32,
    /// The scopes that were told to wait. A framework may have swallowed that, so nothing later in them is trusted.
    stopped_scopes: HashSet<Scope>,
    /// Once the program has diverged, it is stopped in every scope.
    divergence: Option<Divergence>,
}

impl Session {
    /// A session that advances `run`, under `options`.
    pub(crate) fn durable(mut run: Run, options: Stamp, waits: Waits, ignored: Ignored) -> Result<Self> {
        run.unlock();
        expect_outside_loop(&run.snapshot(), "give the program another name")?;
        Ok(Self::new(Ledger::open(run.snapshot(), Some((run, options)), ignored)?, waits))
    }

    /// A session that only answers from `recording`.
    pub(crate) fn replay(recording: Snapshot, ignored: Ignored) -> Result<Self> {
        expect_outside_loop(&recording, "check it with `reseal replay` instead")?;
        Ok(Self::new(Ledger::open(recording, None, ignored)?, Waits::default()))
    }

    fn new(ledger: Ledger, waits: Waits) -> Self {
        Self {
            cursor: Cursor::new(&ledger.history),
            latest_inherited_step: ledger.history.latest_entry_step,
            ledger,
            waits,
            pauses: Pauses::default(),
            calls_of_replies: HashMap::new(),
            live_requests: HashMap::new(),
            live_calls: HashMap::new(),
            last_ticket: 0,
            busy_attempts: 0,
            stopped_scopes: HashSet::new(),
            divergence: None,
        }
    }

    /// Whether it only answers from a recording.
    pub(crate) fn is_replay(&self) -> bool {
        self.ledger.is_replay()
    }

    /// The run as it stands, or the recording.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        self.ledger.snapshot()
    }

    /// Ends the session. If the program is `completed`, and has left nothing open, that finishes the episode.
    pub(crate) fn close(&mut self, completed: bool) -> Result<Answer> {
        if let Some(stop) = self.stop_of(None) {
            return Ok(stop);
        }
        if !completed {
            return Ok(Answer::Closed);
        }
        let has_skipped_steps = self.cursor.unasked(None).next().is_some();
        if self.ledger.is_replay() && has_skipped_steps {
            return self.diverge(None, Unmatched::End);
        }
        // A block that covers only an earlier turn of a conversation must not finish the latest.
        if self.ledger.is_replay() || has_skipped_steps || self.ledger.head.phase != Phase::Program {
            return Ok(Answer::Closed);
        }
        self.unless_busy(Self::seal_end)
    }

    fn seal_end(&mut self) -> Result<Answer> {
        let history = &self.ledger.history;
        let last_reply = history.last_reply().filter(|reply| reply.episode == history.episodes);
        let answer = last_reply.and_then(|reply| match reply.kind {
            EntryKind::Reply { message, .. } => Some(message),
            EntryKind::Call { .. } => None,
        });
        match self.ledger.seal(Event::program_end(answer), Vec::new()) {
            // A write is still open, or the run has halted. Its status goes on saying so.
            Err(error) if error.has_kind(ErrorKind::OutOfTurn) => Ok(Answer::Closed),
            sealed => sealed.map(|()| Answer::Closed),
        }
    }

    /// The scope of a step that is made `inside` a call.
    fn scope_of(&self, inside: Option<CallId>) -> Result<Scope> {
        let Some(call) = inside else { return Ok(None) };
        let Some(live) = self.live_calls.get(&call) else {
            let hint = "wait inside a tool for all the work that it starts";
            return Err(not_live(format!("call {call}")).with_hint(hint));
        };
        Ok(Some(live.number))
    }

    /// Why the program may not continue in `scope`, if it may not.
    fn stop_of(&self, scope: Scope) -> Option<Answer> {
        match &self.divergence {
            Some(divergence) => Some(Answer::Diverged(divergence.clone())),
            None => self.stopped_scopes.contains(&scope).then_some(Answer::Waiting),
        }
    }

    /// The answer to a step that needs a person.
    fn wait_for_person(&mut self, scope: Scope) -> Answer {
        if self.waits.for_person && !self.stopped_scopes.contains(&scope) {
            return Answer::Again(LONG_PAUSE);
        }
        self.stop(scope);
        Answer::Waiting
    }

    /// Stops the program in `scope` and in the calls around it, but not in what runs beside those.
    fn stop(&mut self, mut scope: Scope) {
        while self.stopped_scopes.insert(scope)
            && let Some(outer_call) = scope
        {
            scope = self.ledger.history.entries[outer_call].scope;
        }
    }

    /// The answer to a step that matches nothing, while the program has yet to ask for sealed steps.
    fn hold_back(&mut self, wanted: (Scope, Identity), unmatched: Unmatched<'_>) -> Result<Answer> {
        if !self.ledger.is_replay() && self.has_patience_for(wanted) {
            return Ok(Answer::Again(SHORT_PAUSE));
        }
        self.diverge(wanted.0, unmatched)
    }

    fn has_patience_for(&mut self, wanted: (Scope, Identity)) -> bool {
        self.pauses.hold(wanted) < self.waits.patience
    }

    fn diverge(&mut self, scope: Scope, unmatched: Unmatched<'_>) -> Result<Answer> {
        let history = &self.ledger.history;
        let comparison = Comparison {
            history,
            source: self.ledger.source(),
            unasked: self.cursor.unasked(scope).map(|number| &history.entries[number]).collect(),
            next_step: self.ledger.head.step + 1,
        };
        let divergence = comparison.explain(unmatched)?;
        self.divergence = Some(divergence.clone());
        Ok(Answer::Diverged(divergence))
    }

    /// Has the program ask again if another process holds the run's lock, as a person's decision does for a moment.
    fn unless_busy(&mut self, answer: impl FnOnce(&mut Self) -> Result<Answer>) -> Result<Answer> {
        match answer(self) {
            Err(error) if error.has_kind(ErrorKind::Busy) && self.busy_attempts < BUSY_ATTEMPTS_MAX => {
                self.busy_attempts += 1;
                Ok(Answer::Again(SHORT_PAUSE))
            }
            answered => {
                self.busy_attempts = 0;
                answered
            }
        }
    }
}

fn expect_outside_loop(snapshot: &Snapshot, hint: &str) -> Result<()> {
    if snapshot.spec()?.outside.is_some() {
        return Ok(());
    }
    let subject = snapshot.head().map_or("this run".into(), |head| format!("run {}", head.name));
    Err(Error::new(ErrorKind::Definition, format!("{subject} was not made by a durable program")).with_hint(hint))
}

fn not_live(what: String) -> Error {
    Error::new(ErrorKind::Request, format!("{what} is not live in this session"))
        .with_hint("use one that a `live` outcome gave, and use it once")
}
