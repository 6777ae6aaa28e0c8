//! Ends a live call, with a result or without one.

use reseal_kernel::{CallId, Effect, Event};
use reseal_wire::json::Quoted;

use super::{Session, not_live};
use crate::{Result, outside::Answer};

impl Session {
    /// Seals the result of a live call, which is JSON text.
    pub(crate) fn seal_result(&mut self, id: CallId, value: &str, failed: bool) -> Result<Answer> {
        let live = self.live_calls.get(&id).ok_or_else(|| not_live(format!("call {id}")))?;
        let (number, name, started) = (live.number, live.name.clone(), live.started);
        // A step inside the call was stopped, and the tool carried on without it, so this is not its true result.
        if self.stopped_scopes.contains(&Some(number)) {
            self.abandon_call(id);
            return Ok(Answer::Waiting);
        }
        let answer = self.unless_busy(|session| {
            let (content, block) = session.ledger.payload(value)?;
            session.ledger.timed(started, |ledger| ledger.seal_result(Event::result(id, content, failed), block))?;
            Ok(Answer::Sealed)
        });
        if !matches!(answer, Ok(Answer::Again(_))) {
            self.abandon_call(id);
        }
        answer.map_err(|error| {
            error
                .within(format_args!("the result of {} (call {id}) was not stored", Quoted(&name)))
                .with_note("A write is not repeated. `reseal resolve` records what became of it.")
        })
    }

    /// Stops tracking a live call. If it has no result, it stays open, as after a crash, so a write is unknown.
    pub(crate) fn abandon_call(&mut self, id: CallId) {
        let Some(live) = self.live_calls.remove(&id) else { return };
        if let Some(marker) = live.marker {
            marker.remove();
        }
        let Some(open) = self.open_state_of(id) else { return };
        // A program that tries again must meet this call, and not start an equal one.
        self.cursor.put_back(&self.ledger.history, live.number);
        // The program may take the write for a failure, and would then continue on a path that no restart takes.
        if open.effect == Effect::Write {
            self.stop(live.scope);
        }
    }
}
