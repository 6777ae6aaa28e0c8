//! Checks the kernel's promises to an outside loop. Like the agent's auditor, it calls none of the kernel's rules.

use std::collections::{BTreeMap, BTreeSet};

use reseal_kernel::{
    Call, CallId, CallState, Cid, Effect, Event, Halt, Limit, Mode, Outside, Resolution, Spec, State, Status,
};

use super::{
    Promise,
    audit::{Checked, Transition, broken},
    ledger::Ledger,
};
use crate::ErrorKind;

/// What decides whether a call may run. The fuzzer's amendments change nothing else.
#[derive(Clone)]
struct Gates {
    mode: Mode,
    outside: Outside,
}

impl Gates {
    fn of(spec: &Spec) -> Self {
        Self { mode: spec.mode, outside: spec.outside.clone().unwrap_or_default() }
    }
}

pub(super) struct ProgramAuditor<'a> {
    spec: &'a Spec,
    /// The gates of the definition in force.
    gates: Gates,
    /// The gates of each definition that an amendment may name.
    amendments: BTreeMap<Cid, Gates>,
    ledger: Ledger<'a>,
    /// Each call's effect: the one that was listed when the program last asked to start it, or else the one it had.
    effects: BTreeMap<CallId, Effect>,
    approved: BTreeSet<CallId>,
    /// The calls that were reads while they waited, and then became more. Each needs a new approval, in any mode.
    former_reads: BTreeSet<CallId>,
    /// The calls that have been released, and for which nobody has asked for a retry since.
    released: BTreeSet<CallId>,
    limits_reached: BTreeSet<Limit>,
}

impl<'a> ProgramAuditor<'a> {
    pub(super) fn new(spec: &'a Spec) -> Self {
        Self {
            spec,
            gates: Gates::of(spec),
            amendments: BTreeMap::new(),
            ledger: Ledger::new(spec),
            effects: BTreeMap::new(),
            approved: BTreeSet::new(),
            former_reads: BTreeSet::new(),
            released: BTreeSet::new(),
            limits_reached: BTreeSet::new(),
        }
    }

    /// Notes the spec behind a definition, before an amendment names that.
    pub(super) fn add_definition(&mut self, definition: Cid, spec: &Spec) {
        self.amendments.insert(definition, Gates::of(spec));
    }

    pub(super) fn limits_reached(&self) -> &BTreeSet<Limit> {
        &self.limits_reached
    }

    /// After a restart, no write may be ready.
    pub(super) fn check_restart(&self, status: &Status) -> Checked {
        let is_ready_write = |call: &&Call| call.state == CallState::Ready && self.effects[&call.id] == Effect::Write;
        match status.calls.iter().find(is_ready_write) {
            Some(call) => broken(Promise::Approval, format!("write {} is ready again after a restart", call.id)),
            None => Ok(()),
        }
    }

    pub(super) fn check(&mut self, transition: &Transition<'_>) -> Checked {
        let &Transition { before, after, event, .. } = transition;
        let oversize = self.limit_exceeded_by(event);
        if let Err(refusal) = transition.sealed {
            if before != after {
                return broken(Promise::Refusal, "a refused event changed the status");
            }
            if refusal.has_kind(ErrorKind::OverLimit) {
                let Some(limit) = oversize else { return broken(Promise::Limit, format!("within limits: {refusal}")) };
                self.limits_reached.insert(limit);
            }
            let was_let_through = *event == Event::ProgramRequest && transition.step == before.step;
            if was_let_through && before.halt.is_none() && !matches!(before.state, State::Idle | State::Finished) {
                return self.check_may_reply();
            }
            return Ok(());
        }
        if transition.step != before.step {
            return broken(Promise::Refusal, "a stale event was accepted");
        }
        if let Some(limit) = oversize {
            return broken(Promise::Limit, format!("an event past {limit} was accepted"));
        }
        self.count(transition);
        for call in after.calls.iter().filter(|call| call.state == CallState::Ready) {
            if !before.calls.iter().any(|earlier| earlier.id == call.id && earlier.state == CallState::Ready) {
                self.check_release(call, transition)?;
            }
        }
        self.limits_reached.extend(after.halt.as_ref().and_then(Halt::limit));
        self.check_halt(transition)
    }

    fn limit_exceeded_by(&self, event: &Event) -> Option<Limit> {
        let (limit, payload) = match event {
            Event::ProgramReply(reply) => (Limit::InputBytes, reply.original),
            Event::ProgramCall(call) => (Limit::ReplyBytes, call.arguments),
            Event::Result { content, .. } => (Limit::ResultBytes, *content),
            Event::Approve { arguments, .. } => (Limit::ReplyBytes, (*arguments)?),
            _ => return None,
        };
        (payload.content_bytes() > self.spec.limits.allowed(limit)).then_some(limit)
    }

    /// Records what an accepted event says.
    fn count(&mut self, transition: &Transition<'_>) {
        if transition.before.state == State::Finished {
            self.ledger.start_episode();
        }
        match transition.event {
            Event::ProgramReply(reply) => {
                self.ledger.add(Limit::ModelCallsPerEpisode, 1);
                self.ledger.add(Limit::ModelCallsPerActivation, 1);
                if let Some(usage) = reply.usage {
                    self.ledger.add_usage(usage);
                }
            }
            Event::ProgramCall(call) => {
                let listed = self.gates.outside.effects.get(&(transition.read)(call.name));
                self.effects.insert(CallId { step: transition.after.step, index: 0 }, *listed.unwrap_or(&call.effect));
            }
            Event::Launch { call, .. } => self.update_effect(*call, transition.before),
            Event::Amend { definition, .. } => {
                if let Some(gates) = self.amendments.get(definition) {
                    self.gates = gates.clone();
                }
            }
            Event::Approve { call, .. } => _ = self.approved.insert(*call),
            Event::Resolve { call, outcome: Resolution::Retry, .. } => _ = self.released.remove(call),
            Event::Result { .. } | Event::Deny { .. } | Event::Resolve { .. } if transition.before.halt.is_none() => {
                self.ledger.start_activation();
            }
            Event::Grant { limit, amount, .. } => self.ledger.grant(*limit, *amount),
            _ => {}
        }
    }

    /// Gives a launched call the effect that is listed now, which an amendment may have changed since it was opened.
    fn update_effect(&mut self, id: CallId, status: &Status) {
        let Some(call) = status.calls.iter().find(|call| call.id == id) else { return };
        let Some(&listed) = self.gates.outside.effects.get(&call.name) else { return };
        let earlier = self.effects.insert(id, listed);
        if earlier == Some(Effect::Read) && listed != Effect::Read {
            self.approved.remove(&id);
            self.former_reads.insert(id);
        }
    }

    fn check_may_reply(&self) -> Checked {
        self.ledger.check_not_overspent()?;
        for limit in [Limit::ModelCallsPerEpisode, Limit::ModelCallsPerActivation] {
            self.ledger.check_within(limit, self.ledger.used(limit) + 1)?;
        }
        Ok(())
    }

    fn check_release(&mut self, call: &Call, transition: &Transition<'_>) -> Checked {
        let id = call.id;
        let was_asked_for = match transition.event {
            Event::ProgramCall(_) => id.step == transition.after.step,
            Event::Launch { call: launched, .. } => *launched == id,
            _ => false,
        };
        if !was_asked_for {
            return broken(Promise::Approval, format!("call {id} was released, and the program did not ask for that"));
        }
        if !self.released.insert(id) {
            return broken(Promise::Approval, format!("call {id} was released twice"));
        }
        let changes_things = self.effects[&id] != Effect::Read;
        if changes_things && self.gates.mode == Mode::Chat {
            return broken(Promise::Approval, format!("call {id} changes things, and was released in chat mode"));
        }
        let always_asks = self.gates.outside.ask.contains(&call.name) || self.former_reads.contains(&id);
        let needs_approval = always_asks || (changes_things && self.gates.mode == Mode::Task);
        if needs_approval && !self.approved.contains(&id) {
            return broken(Promise::Approval, format!("call {id} was released without approval"));
        }
        self.ledger.check_not_overspent()?;
        self.ledger.spend_one(Limit::ExternalCallsPerEpisode)
    }

    /// A budget that is counted exactly must not halt a run that has any of it left.
    fn check_halt(&self, transition: &Transition<'_>) -> Checked {
        let new_halt = transition.after.halt.filter(|_| transition.before.halt.is_none());
        match new_halt {
            Some(Halt::Budget { limit, .. })
                if limit != Limit::CostPerEpisode && self.ledger.used(limit) < self.ledger.allowed(limit) =>
            {
                broken(Promise::Budget, format!("{limit} halted the run before it was spent"))
            }
            _ => Ok(()),
        }
    }
}
