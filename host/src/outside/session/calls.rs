//! How a session answers a call.

use reseal_kernel::{
    CallId, Code, DENIED, DENIED_BECAUSE, Effect, Event, Limit, OpenProgramCall, Payload, ProgramCall, Stage,
};
use reseal_wire::json::{Quoted, minify};

use super::{LiveCall, Session};
use crate::{
    Error, ErrorKind, Result,
    outside::{
        Answer, CallRequest,
        divergence::{Unmatched, erased},
        history::{EntryKind, EntryNumber, Outcome, Scope},
        identity,
    },
    record::journal::Time,
};

impl Session {
    /// Answers a call from the chain, or lets it start if the gates allow that.
    pub(crate) fn call(&mut self, call: &CallRequest) -> Result<Answer> {
        let scope = self.scope_of(call.inside)?;
        if call.is_resumed
            && scope.is_none()
            && let Some(provider_id) = &call.provider_id
        {
            self.skip_to_call(provider_id)?;
        }
        let asked_by = call.provider_id.clone().and_then(|id| self.calls_of_replies.get(&(scope, id)).copied());
        match self.stop_of(scope) {
            // The calls of one reply do not depend on each other, so one that waits does not hold up the rest.
            Some(Answer::Waiting) if asked_by.is_some() => {}
            Some(stop) => return Ok(stop),
            None => {}
        }
        let wanted = (scope, identity::of_call(&call.name, &call.arguments));
        if let Some(number) = self.match_call(wanted, call, asked_by)? {
            return self.unless_busy(|session| session.continue_call(number, call));
        }
        if self.ledger.is_replay() || self.must_follow_sealed_steps(scope, asked_by) {
            return self.hold_back(wanted, Unmatched::Call(call, asked_by));
        }
        self.unless_busy(|session| session.open_call(scope, call, asked_by))
    }

    /// Whether the program has yet to ask for a sealed step, apart from the other calls of the same reply.
    fn must_follow_sealed_steps(&self, scope: Scope, asked_by: Option<CallId>) -> bool {
        let is_sibling = |number: EntryNumber| {
            let other = self.ledger.history.entries[number].call().and_then(|call| call.asked_by);
            asked_by.zip(other).is_some_and(|(own, other)| own.step == other.step && own.index != other.index)
        };
        !self.cursor.unasked(scope).all(is_sibling)
    }

    fn open_call(&mut self, scope: Scope, call: &CallRequest, asked_by: Option<CallId>) -> Result<Answer> {
        // Every checkpoint lists the open calls, so thousands at once would make the chain grow quadratically.
        let running_count = self.live_calls.values().filter(|live| live.scope == scope).count();
        if running_count as u64 >= self.ledger.allowed(Limit::CallsPerReply).max(1) {
            return Ok(Answer::Again(self.pauses.join_queue()));
        }
        self.ledger.catch_up()?;
        self.refuse_misspelt_gate(&call.name)?;
        let (name, name_block) = self.ledger.payload(&call.name)?;
        let (arguments, arguments_block) = self.ledger.payload(&call.arguments)?;
        let mut event = ProgramCall::new(name, arguments);
        event.effect = call.effect;
        event.inside = call.inside;
        event.asked_by = asked_by;
        let sealed = self.ledger.seal(Event::ProgramCall(event), vec![name_block, arguments_block]);
        sealed.map_err(|error| error.within(format_args!("a call of {}", Quoted(&call.name))))?;

        let number = self.ledger.history.entries.len() - 1;
        self.cursor.add_unanswered(&self.ledger.history, number);
        self.answer_after_gates(number, &call.name)
    }

    /// A gate whose name is only nearly the tool's would let the call run with no approval.
    fn refuse_misspelt_gate(&self, name: &str) -> Result<()> {
        let gates = self.ledger.gates();
        if gates.ask.contains(name) || gates.effects.contains_key(name) {
            return Ok(());
        }
        let letters = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
        let Some(listed) = gates.ask.iter().find(|listed| letters(listed) == letters(name)) else { return Ok(()) };
        let reason = format!("`ask` lists {}, but the tool's name is {}", Quoted(listed), Quoted(name));
        Err(Error::new(ErrorKind::Request, reason)
            .with_hint("correct the spelling. If they are two tools, list this one in `effects`"))
    }

    /// Answers a call that is in the chain already.
    fn continue_call(&mut self, number: EntryNumber, call: &CallRequest) -> Result<Answer> {
        if self.outcome_of(number).is_none() && !self.ledger.is_replay() {
            self.ledger.catch_up()?;
        }
        if let Some(outcome) = self.outcome_of(number) {
            return match self.failed_read_to_retry(number).filter(|_| self.effect_now(call) != Effect::Write) {
                Some(failed) => self.retry_read(number, failed, call),
                None => self.recorded_outcome(number, outcome),
            };
        }
        let entry = &self.ledger.history.entries[number];
        let (id, scope) = (entry.call_id(), entry.scope);
        let Some(open) = self.open_state_of(id) else { return self.continue_left_read(number, call) };
        match open.stage {
            // A recording ends here.
            _ if self.ledger.is_replay() => Ok(self.wait_for_person(scope)),
            Stage::Queued if self.ledger.head.halt.is_none() => {
                self.ledger.seal(Event::launch(id), Vec::new())?;
                self.answer_after_gates(number, &call.name)
            }
            // An earlier execution started it, and only a write must not be started again.
            Stage::Released if open.effect != Effect::Write => {
                self.expect_no_write(id, call)?;
                self.start(number, open, &call.name)
            }
            _ => Ok(self.wait_for_person(scope)),
        }
    }

    /// Answers a call that this session has just put to the gates. If it is released, this session released it.
    pub(super) fn answer_after_gates(&mut self, number: EntryNumber, name: &str) -> Result<Answer> {
        if let Some(outcome) = self.outcome_of(number) {
            return self.recorded_outcome(number, outcome);
        }
        let entry = &self.ledger.history.entries[number];
        match self.open_state_of(entry.call_id()) {
            Some(open) if open.stage == Stage::Released => self.start(number, open, name),
            _ => {
                let scope = entry.scope;
                if !self.waits.for_person {
                    // An equal call beside this one is another call, and needs its own approval.
                    self.cursor.mark_answered(&self.ledger.history, number);
                }
                Ok(self.wait_for_person(scope))
            }
        }
    }

    fn start(&mut self, number: EntryNumber, open: OpenProgramCall, name: &str) -> Result<Answer> {
        let id = open.id();
        let entry = &self.ledger.history.entries[number];
        let is_edited = entry.call().is_some_and(|asked| asked.arguments != open.arguments);
        let edited_arguments = is_edited.then(|| self.text_of(number, open.arguments)).transpose()?;
        let marker = if open.effect == Effect::Write { self.ledger.mark_running(id) } else { None };
        self.live_calls
            .insert(id, LiveCall { number, name: name.into(), scope: entry.scope, marker, started: Time::now() });
        self.cursor.mark_answered(&self.ledger.history, number);
        Ok(Answer::LiveCall { call: id, key: self.ledger.key_of(id), edited_arguments })
    }

    fn recorded_outcome(&mut self, number: EntryNumber, outcome: Outcome) -> Result<Answer> {
        let call = self.ledger.history.entries[number].call_id();
        let answer = match outcome {
            Outcome::Result { content, failed, .. } => {
                let text = self.text_of(number, content)?;
                match minify(&text) {
                    Ok(value) => Answer::RecordedCall { call, value, failed },
                    // Only a person gives a result that is not JSON, as with `fork --result`.
                    Err(_) => Answer::ResolvedCall { call, text, failed },
                }
            }
            Outcome::Resolved { text, failed } => {
                Answer::ResolvedCall { call, text: self.text_of(number, text)?, failed }
            }
            Outcome::Denied { reason: Some(reason) } => {
                let message = format!("{DENIED}{DENIED_BECAUSE}{}", self.text_of(number, reason)?);
                Answer::DeniedCall { call, message }
            }
            Outcome::Denied { reason: None } => Answer::DeniedCall { call, message: DENIED.into() },
            Outcome::RefusedByMode => Answer::DeniedCall { call, message: Code::ModeRefusal.frame().concat() },
        };
        self.cursor.mark_answered(&self.ledger.history, number);
        Ok(answer)
    }

    fn outcome_of(&self, number: EntryNumber) -> Option<Outcome> {
        match self.ledger.history.entries[number].kind {
            EntryKind::Call { outcome, .. } => outcome,
            EntryKind::Reply { .. } => None,
        }
    }

    pub(super) fn open_state_of(&self, id: CallId) -> Option<OpenProgramCall> {
        self.ledger.head.program_calls.iter().find(|open| open.id() == id).copied()
    }

    fn text_of(&self, number: EntryNumber, payload: Payload) -> Result<String> {
        self.ledger.source().text(payload)?.ok_or_else(|| erased(self.ledger.history.entries[number].step))
    }
}
