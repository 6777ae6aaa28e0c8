//! Releasing a call: the decision that lets a host start it.
//!
//! Queued calls are released in the order of the reply, and only while no call is out. Consecutive reads are released
//! together. Any other call is released alone, so a crash leaves at most one write in doubt.
//!
//! The assertions here catch the kernel's own bugs before they can repeat or misplace a write. A checkpoint may come
//! from anywhere, so they compare this step with the previous one and assume nothing about how that one was made.

use super::Activation;
use crate::{CallId, Effect, Event, Limit, OpenCall, Permission, Resolution, Stage, limits::add};

impl Activation<'_> {
    /// Releases the next queued call, and if it is a read, the reads that follow it.
    pub(super) fn release_calls(&mut self) {
        let open = self.open_calls();
        if self.next.halt.is_some() || open.iter().any(|call| call.stage.is_out()) {
            return;
        }
        let mut queued = open.iter().enumerate().filter(|(_, call)| call.stage == Stage::Queued);

        let Some((position, first)) = queued.next() else { return };
        if !self.halt_unless_fits(Limit::ExternalCallsPerEpisode, add(self.next.spent.external, 1)) {
            return;
        }
        self.release(position);
        if first.effect(&self.definition) != Effect::Read {
            return;
        }

        // A read that does not fit the budget stays queued without a halt, so that those before it can finish.
        for (position, call) in queued {
            let is_read = call.effect(&self.definition) == Effect::Read;
            if !is_read || !self.fits(Limit::ExternalCallsPerEpisode, add(self.next.spent.external, 1)) {
                break;
            }
            self.release(position);
        }
    }

    /// Releases the call at `position` among the open calls. No other code releases a call of a turn.
    fn release(&mut self, position: usize) {
        let turn = self.next.turn.as_ref().expect("an open call belongs to a turn");
        let call = turn.open[position];
        let id = CallId { step: turn.step, index: call.index };

        assert!(self.next.halt.is_none(), "a halted run releases nothing");
        assert!(call.stage == Stage::Queued, "only a queued call is released");
        if call.effect(&self.definition) != Effect::Read {
            assert!(!turn.open.iter().any(|call| call.stage.is_out()), "a write is released only while no call is out");
            assert!(self.was_queued_by_the_rules(id, &call), "a write needs permission, and a retry to run again");
        }

        let turn = self.next.turn.as_mut().expect("an open call belongs to a turn");
        turn.open[position].stage = Stage::Released;
        self.next.spent.external = add(self.next.spent.external, 1);
        self.released.push(id);
    }

    /// Whether this step's event accounts for the call being queued. It is worked out afresh, as a check on the rest.
    fn was_queued_by_the_rules(&self, id: CallId, call: &OpenCall) -> bool {
        let event = &self.next.event;
        if matches!(event, Event::Reply { .. }) {
            // The call was made in this step, so nobody can have approved it.
            let tool = call.stamped_tool(&self.definition);
            return tool.is_some_and(|tool| self.definition.permission(tool) == Permission::Runs);
        }
        let Some(turn) = &self.previous.turn else { return false };
        let answers_call = event.call() == Some(id);
        let is_approval = answers_call && matches!(event, Event::Approve { .. });
        let is_retry = answers_call && matches!(event, Event::Resolve { outcome: Resolution::Retry, .. });
        turn.open.iter().filter(|before| before.index == id.index).any(|before| match before.stage {
            Stage::Queued => true,
            Stage::Approval => is_approval,
            Stage::Released | Stage::Unknown => is_retry,
            Stage::Waiting => false,
        })
    }
}
