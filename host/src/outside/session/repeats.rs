//! Decides when a call that has already started may run again. A write never does.

use reseal_kernel::{CallId, Effect, Event, ProgramCall};
use reseal_wire::json::Quoted;

use super::{SHORT_PAUSE, Session};
use crate::{
    Error, ErrorKind, Result,
    outside::{
        Answer, CallRequest,
        history::{EntryKind, EntryNumber, Outcome},
    },
};

impl Session {
    /// The effect that the program gives a call now, which need not be the one that it was sealed with.
    pub(super) fn effect_now(&self, call: &CallRequest) -> Effect {
        self.ledger.gates().effects.get(&call.name).copied().unwrap_or(call.effect)
    }

    /// Answers a call that had no result when its episode ended, which only a read can do.
    pub(super) fn continue_left_read(&mut self, number: EntryNumber, call: &CallRequest) -> Result<Answer> {
        let entry = &self.ledger.history.entries[number];
        let (id, scope, identity) = (entry.call_id(), entry.scope, entry.identity);
        let asked = *entry.call().expect("a request and a call never share an identity");
        // The program did without this result before, as when another read was faster. It will probably do so again.
        if !call.is_resumed && self.has_patience_for((scope, identity)) {
            return Ok(Answer::Again(SHORT_PAUSE));
        }
        if self.ledger.is_replay() {
            return Ok(self.wait_for_person(scope));
        }
        self.expect_no_write(id, call)?;
        self.retry_read(number, asked, call)
    }

    /// Refuses to start a call again that the program has since declared to be a write.
    pub(super) fn expect_no_write(&self, id: CallId, call: &CallRequest) -> Result<()> {
        if self.effect_now(call) != Effect::Write {
            return Ok(());
        }
        let reason = format!("call {id} of {} was interrupted, and has since become a write", Quoted(&call.name));
        Err(Error::new(ErrorKind::OutOfTurn, reason)
            .with_hint("find out whether it took effect. To run it again, give it its earlier effect for this run"))
    }

    /// A read whose failure is the last thing that the program learnt. It may have ended the program, and it may be over.
    pub(super) fn failed_read_to_retry(&self, number: EntryNumber) -> Option<ProgramCall> {
        let history = &self.ledger.history;
        let entry = &history.entries[number];
        let EntryKind::Call { asked, effect: Effect::Read, outcome: Some(Outcome::Result { step, failed, .. }) } =
            entry.kind
        else {
            return None;
        };
        let is_last = entry.episode == history.episodes && step > self.latest_inherited_step;
        (failed && is_last && !self.ledger.is_replay()).then_some(asked)
    }

    pub(super) fn retry_read(
        &mut self,
        number: EntryNumber,
        mut event: ProgramCall,
        call: &CallRequest,
    ) -> Result<Answer> {
        self.ledger.catch_up()?;
        event.replaces = Some(self.ledger.history.entries[number].call_id());
        event.inside = call.inside;
        self.ledger.seal(Event::ProgramCall(event), Vec::new())?;
        self.answer_after_gates(number, &call.name)
    }
}
