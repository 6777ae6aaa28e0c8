//! The life of a call: approval, release, result, and what happens when its outcome is lost.

use alloc::{format, string::String, sync::Arc, vec::Vec};

use super::{Activation, LocalOutcome};
use crate::{
    CallId, Code, Effect, Error, Event, Failures, Halt, Limit, OpenCall, Payload, Phase, Place, ReplyCall, Resolution,
    Stage, Turn, block::Salt, builtin, cache::ReadReply, definition::Definition, limits::add, room::Room, wording,
};

/// A small call can cost as much as the memory, the tools or the tasks that it goes through, so
/// those sizes are summed over a step. The default limits stay below this.
const LOCAL_WORK_MAX: u64 = 16 << 20;
const WORK_PER_ITEM: u64 = 32;

impl OpenCall {
    pub(crate) fn effect(&self, definition: &Definition) -> Effect {
        self.tool.map_or(Effect::Read, |tool| definition.tools[tool as usize].effect)
    }

    fn place(&self, definition: &Definition) -> Place {
        match self.tool.map(|tool| &definition.tools[tool as usize]) {
            Some(tool) if tool.is_builtin(builtin::RECALL) => Place::External,
            Some(tool) if tool.place != Place::Builtin => tool.place,
            _ => Place::Local,
        }
    }

    pub(super) fn is_out(&self) -> bool {
        matches!(self.stage, Stage::Released | Stage::Unknown)
    }

    /// Whether only its result or a person can say what became of it.
    fn is_in_doubt(&self, definition: &Definition) -> bool {
        self.stage == Stage::Unknown || (self.stage == Stage::Released && self.effect(definition) == Effect::Write)
    }

    /// Whether the run that this one was copied from may run it.
    pub(crate) fn needs_adoption(&self, definition: &Definition) -> bool {
        matches!(self.stage, Stage::Queued | Stage::Released) && self.effect(definition) != Effect::Read
    }
}

impl Activation<'_> {
    pub(super) fn turn_mut(&mut self) -> Result<&mut Turn, Error> {
        self.next.turn.as_mut().ok_or_else(|| Error::OutOfTurn("the run has no open calls".into()))
    }

    pub(super) fn open_calls(&self) -> Vec<OpenCall> {
        self.next.turn.as_ref().map(|turn| turn.open.clone()).unwrap_or_default()
    }

    /// Finds the open call that an event answers, and starts a new activation.
    fn answered(&mut self, id: CallId, waits: impl Fn(&OpenCall, &Definition) -> bool) -> Result<&mut OpenCall, Error> {
        self.start_activation();
        let kind = self.next.event.kind();
        let turn = self.next.turn.as_mut().filter(|turn| turn.step == id.step);
        let why = match turn.and_then(|turn| turn.open.iter_mut().find(|call| call.index == id.index)) {
            None => "it is not open, so it was never made or has been settled already",
            Some(call) if waits(call, &self.definition) => return Ok(call),
            Some(call) => match call.stage {
                Stage::Approval => "it waits for approval",
                Stage::Queued => "it is queued, and has not been released",
                Stage::Released => "it has been released, and waits for its result",
                Stage::Waiting => "it waits for the run's children",
                Stage::Unknown => "its outcome is unknown, and it waits to be resolved",
            },
        };
        Err(Error::OutOfTurn(format!("call {id} takes no {kind} event: {why}; the run's status lists its open calls")))
    }

    pub(super) fn close_call(&mut self, index: u32, failed: bool) -> Result<(), Error> {
        self.turn_mut()?.open.retain(|call| call.index != index);
        if failed { self.count_failure(index) } else { Ok(()) }
    }

    pub(super) fn count_failure(&mut self, index: u32) -> Result<(), Error> {
        let turn = self.turn_mut()?;
        // Sorted, so that the state does not depend on the order of results.
        turn.failed.insert(turn.failed.partition_point(|other| *other < index), index);
        let reply = turn.reply;
        let Some(failures) = self.next.failures.clone() else { return Ok(()) };
        let earlier = self.cache.failure_identities(&failures, self.blocks)?;
        if earlier.contains(&self.cache.reply(reply, self.blocks)?.identity(index)?) {
            self.next.halt.get_or_insert(Halt::RepeatedFailure);
        }
        Ok(())
    }

    pub(super) fn handle_result(&mut self, id: CallId, content: Payload, error: bool) -> Result<(), Error> {
        if content.content_bytes() > self.definition.limits.allowed(Limit::ResultBytes) {
            return self.handle_oversize_result(id, content.content_bytes());
        }
        self.answered(id, |call, _| call.is_out())?;
        self.close_call(id.index, error)
    }

    pub(super) fn handle_oversize_result(&mut self, id: CallId, size: u64) -> Result<(), Error> {
        self.answered(id, |call, _| call.is_out())?;
        self.expect_oversize(Limit::ResultBytes, size)?;
        self.next.event = Event::OversizeResult { call: id, size };
        self.note_oversize(id.index, size);
        self.close_call(id.index, true)
    }

    fn note_oversize(&mut self, index: u32, size: u64) {
        let body = wording::over_limit(Limit::ResultBytes, self.definition.limits.allowed(Limit::ResultBytes), size);
        self.note(Some(index), Code::OversizeResult, Some((&body, Salt::default())));
    }

    pub(super) fn handle_exhausted(&mut self, id: CallId) -> Result<(), Error> {
        self.answered(id, |call, definition| call.is_out() && matches!(call.place(definition), Place::Module(_)))?;
        self.note(Some(id.index), Code::Exhausted, None);
        self.close_call(id.index, true)
    }

    pub(super) fn handle_approve(&mut self, id: CallId, edited: Option<Payload>) -> Result<(), Error> {
        let call = self.answered(id, |call, _| call.stage == Stage::Approval)?;
        (call.stage, call.edited) = (Stage::Queued, edited);
        let (tool, Some(edited)) = (call.tool, edited) else { return Ok(()) };
        self.definition.limits.admit(Limit::ReplyBytes, edited.content_bytes())?;
        let mut work = self.schema_work(edited.content_bytes());
        let judged = self.judge_arguments(tool.map(|tool| tool as usize), self.blocks.text(&edited)?, &mut work)?;
        judged.map(drop).map_err(|(code, why)| match code {
            Code::DuplicateKey => Error::Arguments(format!("the key {why} appears twice")),
            _ => Error::Arguments(why),
        })
    }

    pub(super) fn handle_deny(&mut self, id: CallId, reason: Option<Payload>) -> Result<(), Error> {
        self.answered(id, |call, _| call.stage == Stage::Approval)?;
        self.definition.limits.admit(Limit::InputBytes, reason.map_or(0, |reason| reason.content_bytes()))?;
        self.close_call(id.index, false)
    }

    pub(super) fn handle_resolve(&mut self, id: CallId, outcome: Resolution) -> Result<(), Error> {
        let call = self.answered(id, OpenCall::is_in_doubt)?;
        let (Resolution::Done(content) | Resolution::Failed(content)) = outcome else {
            call.stage = Stage::Queued;
            return Ok(());
        };
        self.definition.limits.admit(Limit::ResultBytes, content.content_bytes())?;
        self.close_call(id.index, matches!(outcome, Resolution::Failed(_)))
    }

    pub(super) fn handle_adopt(&mut self) -> Result<(), Error> {
        let open = self.next.turn.iter_mut().flat_map(|turn| &mut turn.open);
        let adopted =
            open.filter(|call| call.needs_adoption(&self.definition)).map(|call| call.stage = Stage::Unknown).count();
        let children =
            self.next.children.iter_mut().filter(|child| !child.unknown).map(|child| child.unknown = true).count();
        if adopted + children == 0 { Err(Error::OutOfTurn("the run has no call to adopt".into())) } else { Ok(()) }
    }

    pub(super) fn close_for_cancel(&mut self) -> Result<(), Error> {
        self.close_all(OpenCall::is_in_doubt, "may have had its effect; resolve it first")
    }

    pub(super) fn close_for_amendment(&mut self) -> Result<(), Error> {
        self.close_all(|call, _| call.is_out(), "has been released; settle it first, or fork from another step")
    }

    fn close_all(&mut self, blocks_it: impl Fn(&OpenCall, &Definition) -> bool, why: &str) -> Result<(), Error> {
        for call in self.open_calls() {
            if blocks_it(&call, &self.definition) {
                return Err(Error::OutOfTurn(format!("call {}.{} {why}", self.turn_mut()?.step, call.index)));
            }
            self.note(Some(call.index), if call.is_out() { Code::Abandoned } else { Code::NotRun }, None);
            self.close_call(call.index, false)?;
        }
        Ok(())
    }

    pub(super) fn run_local_calls(&mut self) -> Result<(), Error> {
        let definition = self.definition.clone();
        let mut work = 0;
        let is_due = |call: &OpenCall| call.place(&definition) == Place::Local && call.stage != Stage::Waiting;
        for call in self.open_calls().into_iter().filter(is_due) {
            let count = add(self.next.spent.local, 1);
            if !self.halt_unless_fits(Limit::LocalCallsPerActivation, count) {
                break;
            }
            self.next.spent.local = count;
            if call.tool.is_some_and(|tool| definition.tools[tool as usize].is_builtin(builtin::WAIT)) {
                self.turn_mut()?
                    .open
                    .iter_mut()
                    .filter(|open| open.index == call.index)
                    .for_each(|open| open.stage = Stage::Waiting);
                continue;
            }
            let reply = self.turn_mut()?.reply;
            let read = self.cache.reply(reply, self.blocks)?;
            let (code, body) = match work <= LOCAL_WORK_MAX {
                true => self.run_local(call, &read)?,
                false => (Code::OverLimit, wording::TOO_MUCH_LOCAL_WORK.into()),
            };
            work = add(
                work,
                match call.tool.map(|tool| &definition.tools[tool as usize]) {
                    Some(tool) if tool.is_builtin(builtin::SEARCH) => WORK_PER_ITEM * definition.tools.len() as u64,
                    Some(tool) if tool.is_builtin(builtin::TASKS) => {
                        WORK_PER_ITEM * self.tasks.as_ref().map_or(0, Vec::len) as u64
                    }
                    Some(_) => 0,
                    None => self.memory.size(),
                },
            );
            let is_registered = call.tool.is_some_and(|tool| definition.tools[tool as usize].place == Place::Local);
            let oversize = is_registered && body.len() as u64 > definition.limits.allowed(Limit::ResultBytes);
            match oversize {
                true => self.note_oversize(call.index, body.len() as u64),
                false => self.note(Some(call.index), code, Some((&body, read.salt))),
            }
            self.close_call(call.index, oversize || code == Code::LocalError)?;
        }
        if self.memory.has_drafts() {
            Arc::make_mut(&mut self.memory).seal_drafts();
        }
        Ok(())
    }

    fn run_local(&mut self, call: OpenCall, read: &ReadReply) -> Result<LocalOutcome, Error> {
        let definition = self.definition.clone();
        let (outcome, failure) = match call.tool.map(|tool| &definition.tools[tool as usize]) {
            Some(tool) if tool.is_builtin(builtin::SEARCH) => return self.search_tools(&read.arguments(call.index)?),
            Some(tool) if tool.is_builtin(builtin::TASKS) => {
                return self.change_tasks(&read.arguments(call.index)?, read.salt);
            }
            Some(tool) if tool.is_builtin(builtin::SPAWN) => {
                return self.spawn(&read.arguments(call.index)?, read.reply.calls.len() as u32, read.salt);
            }
            Some(tool) => (self.run_registered(&tool.name, read.call(call.index)?)?, Code::LocalError),
            None => (
                Arc::make_mut(&mut self.memory).patch(
                    &read.arguments(call.index)?,
                    &definition.planes,
                    Room::of(&definition).memory,
                    read.salt,
                    self.blocks,
                )?,
                Code::BadPatch,
            ),
        };
        Ok(outcome.map_or_else(|why| (failure, why), |result| (Code::LocalResult, result)))
    }

    fn run_registered(&self, name: &str, call: &ReplyCall) -> Result<Result<String, String>, Error> {
        let missing = || Error::Binding { tool: name.into(), why: "is missing from this guest".into() };
        Ok(self.local_tools.find(name).ok_or_else(missing)?.1(&call.arguments))
    }

    /// Releases the next queued calls once none is out: reads together, any other alone.
    pub(super) fn release_calls(&mut self) {
        let mut open = self.open_calls();
        if self.next.halt.is_some() || open.iter().any(OpenCall::is_out) {
            return;
        }
        let mut released = Vec::new();
        for call in open.iter_mut().filter(|call| call.stage == Stage::Queued) {
            let (count, is_read) = (add(self.next.spent.external, 1), call.effect(&self.definition) == Effect::Read);
            let goes = match released.is_empty() {
                true => self.halt_unless_fits(Limit::ExternalCallsPerEpisode, count),
                false => is_read && self.fits(Limit::ExternalCallsPerEpisode, count),
            };
            if goes {
                (call.stage, self.next.spent.external) = (Stage::Released, count);
                released.push(call.index);
            }
            if !goes || !is_read {
                break;
            }
        }
        if let Some(turn) = &mut self.next.turn {
            turn.open = open;
            self.released.extend(released.into_iter().map(|index| CallId { step: turn.step, index }));
        }
    }

    pub(super) fn close_turn_if_done(&mut self) {
        if let Some(turn) = self.next.turn.take_if(|turn| turn.open.is_empty()) {
            self.next.failures =
                (!turn.failed.is_empty()).then_some(Failures { reply: turn.reply, calls: turn.failed });
            self.next.phase = Phase::Model;
        }
    }
}
