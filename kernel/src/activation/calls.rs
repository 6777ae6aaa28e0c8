//! The life of an open call: its approval, its result, and what happens when its outcome is lost.
//!
//! ```text
//!            approve          release             result
//! Approval ──────────► Queued ───────► Released ─────────► closed
//!                        ▲ │              │                  ▲
//!                        │ └─ adopt ──┐   │ adopt            │
//!                        │            ▼   ▼                  │
//!                        └─ retry ── Unknown ── result or resolve
//! ```
//!
//! A call opens at `Approval` or `Queued`, as `judge` decides, and a denial closes it. A call is *out* once a host may
//! have started it. It is *in doubt* if it is unknown or is a released write, since the host that started that write
//! may have died. Only a call in doubt can be resolved, and it must be settled before its episode can be cancelled.

use alloc::{format, vec::Vec};

use super::Activation;
use crate::{
    Attached, CallId, Code, Effect, Error, Event, Failures, Halt, Limit, OpenCall, Payload, Phase, Place, Resolution,
    Stage, Turn, attachment,
    block::Salt,
    builtin,
    definition::{Definition, StampedTool},
    wording,
};

// These rules hold for a model's call and for a program's call alike.
impl Stage {
    /// Whether a host may have started a call at this stage.
    pub(crate) fn is_out(self) -> bool {
        matches!(self, Self::Released | Self::Unknown)
    }

    /// Whether only its result or a person can say what became of the call.
    pub(crate) fn is_in_doubt(self, effect: Effect) -> bool {
        self == Self::Unknown || (self == Self::Released && effect == Effect::Write)
    }

    /// Whether the run that this one was copied from may run the call.
    pub(crate) fn needs_adoption(self, effect: Effect) -> bool {
        matches!(self, Self::Queued | Self::Released) && effect != Effect::Read
    }
}

impl OpenCall {
    /// Its tool, or `None` for `memory_patch`, which is not stamped.
    pub(super) fn stamped_tool<'a>(&self, definition: &'a Definition) -> Option<&'a StampedTool> {
        self.tool.map(|index| &definition.tools[index as usize])
    }

    pub(crate) fn effect(&self, definition: &Definition) -> Effect {
        self.stamped_tool(definition).map_or(Effect::Read, |tool| tool.effect)
    }

    /// Where it runs. This is never `Builtin`: the host answers `recall`, and the kernel runs the other built-in tools.
    pub(super) fn place(&self, definition: &Definition) -> Place {
        match self.stamped_tool(definition) {
            Some(tool) if tool.is_builtin(builtin::RECALL) => Place::External,
            Some(tool) if tool.place != Place::Builtin => tool.place,
            _ => Place::Local,
        }
    }

    fn is_in_doubt(&self, definition: &Definition) -> bool {
        self.stage.is_in_doubt(self.effect(definition))
    }
}

impl Activation<'_> {
    pub(super) fn handle_approve(&mut self, id: CallId, edited: Option<Payload>) -> Result<(), Error> {
        let call = self.expect_call(id, |call, _| call.stage == Stage::Approval)?;
        call.stage = Stage::Queued;
        call.edited = edited;
        let tool = call.tool;
        match edited {
            Some(arguments) => self.check_edited_arguments(tool, arguments),
            None => Ok(()),
        }
    }

    /// Holds a person's arguments to the same rules as a model's. A fault is an error, as there is no model to correct.
    fn check_edited_arguments(&mut self, tool: Option<u32>, arguments: Payload) -> Result<(), Error> {
        self.definition.limits.admit(Limit::ReplyBytes, arguments.content_bytes())?;
        let mut work = self.schema_work(arguments.content_bytes());
        let text = self.blocks.text(&arguments)?;
        match self.judge_arguments(tool, text, &mut work)? {
            Ok(_) => Ok(()),
            Err((Code::DuplicateKey, key)) => Err(Error::Arguments(format!("the key {key} appears twice"))),
            Err((_, why)) => Err(Error::Arguments(why)),
        }
    }

    pub(super) fn handle_deny(&mut self, id: CallId, reason: Option<Payload>) -> Result<(), Error> {
        self.expect_call(id, |call, _| call.stage == Stage::Approval)?;
        if let Some(reason) = reason {
            self.definition.limits.admit(Limit::InputBytes, reason.content_bytes())?;
        }
        // A denial is a person's choice, so it does not count towards a repeated failure.
        self.close_call(id.index, false)
    }

    pub(super) fn handle_result(
        &mut self,
        id: CallId,
        content: Payload,
        failed: bool,
        files: &[Attached],
    ) -> Result<(), Error> {
        let size = attachment::total_bytes(content, files)?;
        if size > self.definition.limits.allowed(Limit::ResultBytes) {
            return self.handle_oversize_result(id, size);
        }
        let call = *self.expect_call(id, |call, _| call.stage.is_out())?;
        // A replay runs a wasm tool again and compares its output, which could not vouch for a file.
        if !files.is_empty() && matches!(call.place(&self.definition), Place::Module(_)) {
            return Err(Error::Event(format!("call {id} is to a wasm tool, whose result can have no attachments")));
        }
        self.close_call(id.index, failed)
    }

    pub(super) fn handle_oversize_result(&mut self, id: CallId, size: u64) -> Result<(), Error> {
        self.expect_call(id, |call, _| call.stage.is_out())?;
        self.expect_oversize(Limit::ResultBytes, size)?;
        // The event may have been the result itself. Only its size is sealed, so that its content need not be stored.
        self.next.event = Event::oversize_result(id, size).with_workspace(self.next.event.workspace());
        self.note_oversize(id.index, size);
        self.close_call(id.index, true)
    }

    pub(super) fn note_oversize(&mut self, index: u32, size: u64) {
        let body = wording::over_limit(Limit::ResultBytes, self.definition.limits.allowed(Limit::ResultBytes), size);
        self.note(Some(index), Code::OversizeResult, Some((&body, Salt::default())));
    }

    pub(super) fn handle_exhausted(&mut self, id: CallId) -> Result<(), Error> {
        self.expect_call(id, |call, definition| {
            call.stage.is_out() && matches!(call.place(definition), Place::Module(_))
        })?;
        self.note(Some(id.index), Code::Exhausted, None);
        self.close_call(id.index, true)
    }

    pub(super) fn handle_resolve(&mut self, id: CallId, outcome: Resolution) -> Result<(), Error> {
        let call = self.expect_call(id, OpenCall::is_in_doubt)?;
        let (content, failed) = match outcome {
            Resolution::Done(content) => (content, false),
            Resolution::Failed(content) => (content, true),
            Resolution::Retry => {
                // This is the only way in which a call can be released a second time.
                call.stage = Stage::Queued;
                return Ok(());
            }
        };
        self.definition.limits.admit(Limit::ResultBytes, content.content_bytes())?;
        self.close_call(id.index, failed)
    }

    /// Marks as unknown every call and child that the original run may execute, so that this copy cannot repeat one.
    pub(super) fn handle_adopt(&mut self) -> Result<(), Error> {
        let mut adopted_any = false;
        if let Some(turn) = &mut self.next.turn {
            for call in &mut turn.open {
                if call.stage.needs_adoption(call.effect(&self.definition)) {
                    call.stage = Stage::Unknown;
                    adopted_any = true;
                }
            }
        }
        for child in &mut self.next.children {
            if !child.unknown {
                child.unknown = true;
                adopted_any = true;
            }
        }
        if adopted_any { Ok(()) } else { Err(Error::OutOfTurn("the run has no call to adopt".into())) }
    }

    /// Finds the open call that the event answers, and refuses the event unless `takes_event` holds for that call.
    ///
    /// An answer from outside also starts a new activation.
    fn expect_call(
        &mut self,
        id: CallId,
        takes_event: impl Fn(&OpenCall, &Definition) -> bool,
    ) -> Result<&mut OpenCall, Error> {
        self.start_activation();
        let open = self.next.turn.iter().filter(|turn| turn.step == id.step).flat_map(|turn| &turn.open);
        match open.enumerate().find(|(_, call)| call.index == id.index) {
            Some((position, call)) if takes_event(call, &self.definition) => Ok(&mut self.turn_mut()?.open[position]),
            found => Err(self.call_out_of_turn(id, found.map(|(_, call)| call.stage))),
        }
    }

    /// The error for an event that a call does not take at this `stage`, which is `None` if the call is not open.
    pub(super) fn call_out_of_turn(&self, id: CallId, stage: Option<Stage>) -> Error {
        let why = match stage {
            None => "it is not open, so it was never made or has been settled already",
            Some(Stage::Approval) => "it waits for approval",
            Some(Stage::Queued) => "it is queued, and has not been released",
            Some(Stage::Released) => "it has been released, and waits for its result",
            Some(Stage::Waiting) => "it waits for the run's children",
            Some(Stage::Unknown) => "its outcome is unknown, and it waits to be resolved",
        };
        let kind = self.next.event.kind();
        Error::OutOfTurn(format!("call {id} takes no {kind} event: {why}; the run's status lists its open calls"))
    }

    pub(super) fn turn_mut(&mut self) -> Result<&mut Turn, Error> {
        self.next.turn.as_mut().ok_or_else(|| Error::OutOfTurn("the run has no open calls".into()))
    }

    /// A copy of the open calls, so that a loop over them can close some.
    pub(super) fn open_calls(&self) -> Vec<OpenCall> {
        self.next.turn.as_ref().map(|turn| turn.open.clone()).unwrap_or_default()
    }

    pub(super) fn close_call(&mut self, index: u32, failed: bool) -> Result<(), Error> {
        self.turn_mut()?.open.retain(|call| call.index != index);
        if failed { self.count_failure(index) } else { Ok(()) }
    }

    /// Records that a call failed, and halts the run if an equal call failed in the previous reply.
    pub(super) fn count_failure(&mut self, index: u32) -> Result<(), Error> {
        let turn = self.turn_mut()?;
        // The list is kept sorted, so that the state does not depend on the order of results.
        let position = turn.failed.partition_point(|other| *other < index);
        turn.failed.insert(position, index);
        let reply = turn.reply;

        let Some(failures) = self.next.failures.clone() else { return Ok(()) };
        let earlier = self.cache.failure_identities(&failures, self.blocks)?;
        let identity = self.cache.reply(reply, self.blocks)?.identity(index)?;
        if earlier.contains(&identity) {
            self.next.halt.get_or_insert(Halt::RepeatedFailure);
        }
        Ok(())
    }

    /// A cancellation abandons a released call that is safe to repeat, but not one in doubt.
    pub(super) fn close_for_cancel(&mut self) -> Result<(), Error> {
        self.close_all(OpenCall::is_in_doubt, "may have had its effect; resolve it first")
    }

    /// An amendment abandons no call that is out.
    pub(super) fn close_for_amendment(&mut self) -> Result<(), Error> {
        self.close_all(|call, _| call.stage.is_out(), "has been released; settle it first, or fork from another step")
    }

    /// Closes every open call without a result, or refuses the event with `why` if any of them `must_stay_open`.
    fn close_all(&mut self, must_stay_open: impl Fn(&OpenCall, &Definition) -> bool, why: &str) -> Result<(), Error> {
        for call in self.open_calls() {
            if must_stay_open(&call, &self.definition) {
                let id = CallId { step: self.turn_mut()?.step, index: call.index };
                return Err(Error::OutOfTurn(format!("call {id} {why}")));
            }
            let code = if call.stage.is_out() { Code::Abandoned } else { Code::NotRun };
            self.note(Some(call.index), code, None);
            self.close_call(call.index, false)?;
        }
        Ok(())
    }

    /// Returns to the model once no call is open. The turn's failures are kept, to compare with those of the next.
    pub(super) fn close_turn_if_done(&mut self) {
        let Some(turn) = self.next.turn.take_if(|turn| turn.open.is_empty()) else { return };
        self.next.failures =
            if turn.failed.is_empty() { None } else { Some(Failures { reply: turn.reply, calls: turn.failed }) };
        self.next.phase = Phase::Model;
    }
}
