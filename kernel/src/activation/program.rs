//! The rules of an outside loop, in which a program owns the prompt and the loop, and the kernel owns the effects.
//!
//! ```text
//!            approve          launch              result
//! Approval ──────────► Queued ───────► Released ─────────► closed
//!                        ▲                │                  ▲
//!                        └──── retry ─────┴───── resolve ────┘
//! ```
//!
//! A call that needs no approval and fits the budgets is released by the event that opens it. Any other call is released
//! only by a later `launch`. So no call starts unless the program asks, and a call that it skips is never in doubt. Calls
//! do not wait for each other, because the framework decides their order.
//!
//! Budgets are checked when the program wants to spend more. A reply is always accepted, since it has been paid for.

use alloc::{format, string::String};

use super::Activation;
use crate::{
    CallId, Code, Effect, Error, Event, Limit, OpenProgramCall, Payload, Permission, Phase, ProgramCall, ProgramReply,
    RequestMessages, Resolution, Stage, Turn,
    definition::{NAME_BYTES_MAX, validate_name},
    json::Json,
    limits::add,
};

/// Every checkpoint lists the open calls, so their number is bounded.
const OPEN_CALLS_MAX: usize = 4096;

impl Activation<'_> {
    pub(super) fn handle_program_event(&mut self) -> Result<(), Error> {
        match self.next.event.clone() {
            Event::ProgramRequest => self.handle_request(),
            Event::ProgramReply(reply) => self.handle_program_reply(&reply),
            Event::ProgramCall(call) => self.handle_program_call(&call),
            Event::Launch { call } => self.handle_launch(call),
            Event::ProgramEnd { answer } => self.handle_end(answer),
            Event::Approve { call, arguments, .. } => self.approve_program_call(call, arguments),
            Event::Deny { call, reason, .. } => {
                let position = self.find_program_call(call, |call| call.stage == Stage::Approval)?;
                self.close_program_call(position, Limit::InputBytes, reason)
            }
            Event::Result { attachments, .. } if !attachments.is_empty() => Err(Error::Event(
                "an outside loop keeps a result in its program's own form, so put the files in the content".into(),
            )),
            Event::Result { call, content, .. } => {
                let position = self.find_program_call(call, |call| call.stage.is_out())?;
                self.close_program_call(position, Limit::ResultBytes, Some(content))
            }
            Event::Resolve { call, outcome, .. } => self.resolve_program_call(call, outcome),
            Event::Adopt => self.adopt_program_calls(),
            Event::Cancel => self.cancel_program(),
            Event::Grant { limit, amount } => self.handle_grant(limit, amount),
            Event::Amend { definition } => self.handle_amend(definition),
            _ => Err(Error::OutOfTurn(format!(
                "the run takes no such {} event: its program owns the loop, so run that program",
                self.next.event.kind()
            ))),
        }
    }

    /// Starts the next episode if the last has finished. A cancelled run stays cancelled.
    fn expect_program(&mut self) -> Result<(), Error> {
        if self.next.phase == Phase::Finished {
            self.reset_episode();
            self.next.phase = Phase::Program;
        }
        self.expect_episode()
    }

    /// Halts the run if the budgets allow no further reply. Otherwise there is nothing to seal, so the event is refused.
    fn handle_request(&mut self) -> Result<(), Error> {
        self.expect_program()?;
        self.expect_phase(&[Phase::Program])?;
        self.halt_if_overspent();
        self.halt_unless_model_may_reply();
        match self.next.halt {
            Some(_) => Ok(()),
            None => Err(Error::OutOfTurn("the budgets allow a reply, so the request needs no event".into())),
        }
    }

    fn handle_program_reply(&mut self, reply: &ProgramReply) -> Result<(), Error> {
        self.expect_program()?;
        let limits = &self.definition.limits;
        limits.admit(Limit::ReplyBytes, reply.message.content_bytes())?;
        for payload in reply.request_payloads().chain(reply.input).chain([reply.original]) {
            limits.admit(Limit::InputBytes, payload.content_bytes())?;
        }
        let copies_messages = reply.messages.iter().any(|messages| matches!(messages, RequestMessages::Copy { .. }));
        if copies_messages != reply.base.is_some() || reply.base.is_some_and(|base| base >= self.next.step) {
            return Err(Error::Event("a request has a base, at an earlier step, exactly if it copies messages".into()));
        }
        self.count_reply(reply.usage)?;
        // Requests that were sent side by side can each fit the budget, and together exceed it.
        self.halt_unless_fits(Limit::ModelCallsPerEpisode, self.next.spent.model);
        self.halt_unless_fits(Limit::ModelCallsPerActivation, self.next.spent.activation);
        Ok(())
    }

    fn handle_program_call(&mut self, call: &ProgramCall) -> Result<(), Error> {
        self.expect_program()?;
        self.definition.limits.admit(Limit::ReplyBytes, call.arguments.content_bytes())?;
        if self.next.program_calls.len() >= OPEN_CALLS_MAX {
            return Err(Error::Event(format!("a run can have at most {OPEN_CALLS_MAX} open calls; settle some first")));
        }
        let name = self.tool_name(call.name)?;
        self.next.program_calls.push(OpenProgramCall {
            step: self.next.step,
            name: call.name,
            arguments: call.arguments,
            effect: self.listed_effect(&name).unwrap_or(call.effect),
            stage: Stage::Queued,
            approved: false,
        });
        self.release_if_allowed(self.next.program_calls.len() - 1)
    }

    fn handle_launch(&mut self, id: CallId) -> Result<(), Error> {
        self.expect_phase(&[Phase::Program])?;
        let position = self.find_program_call(id, |call| call.stage == Stage::Queued)?;
        self.release_if_allowed(position)
    }

    fn listed_effect(&self, tool: &str) -> Option<Effect> {
        self.definition.outside.as_ref()?.effects.get(tool).copied()
    }

    fn tool_name(&self, name: Payload) -> Result<String, Error> {
        // The size is checked first, so that a host never has to load a huge name.
        if name.content_bytes() > NAME_BYTES_MAX as u64 {
            return Err(Error::Event(format!("a tool's name can have at most {NAME_BYTES_MAX} bytes; shorten it")));
        }
        let name = self.blocks.text(&name)?;
        validate_name("tool", name).map_err(Error::Event)?;
        Ok(name.into())
    }

    /// Applies the gates to a queued call. No other code releases a program's call.
    ///
    /// They are applied afresh at a launch, because an amendment may have changed them, or the tool's effect, since the
    /// call was opened.
    fn release_if_allowed(&mut self, position: usize) -> Result<(), Error> {
        let call = self.next.program_calls[position];
        assert!(call.stage == Stage::Queued, "only a queued call is released");
        let name = self.tool_name(call.name)?;
        let always_asks = self.definition.outside.as_ref().is_some_and(|outside| outside.ask.contains(&name));
        let effect = self.listed_effect(&name).unwrap_or(call.effect);
        self.next.program_calls[position].effect = effect;
        // A fork does not give up a read, so two copies may hold this call. Any approval was of a read, too.
        let is_no_longer_a_read = call.effect == Effect::Read && effect != Effect::Read;
        match self.definition.mode.permission(effect, always_asks) {
            Permission::Refused => {
                self.next.program_calls.remove(position);
                self.note(Some(0), Code::ModeRefusal, None);
            }
            _ if is_no_longer_a_read => self.next.program_calls[position].stage = Stage::Approval,
            Permission::NeedsApproval if !call.approved => self.next.program_calls[position].stage = Stage::Approval,
            Permission::NeedsApproval | Permission::Runs => {
                self.halt_if_overspent();
                let external_calls = add(self.next.spent.external, 1);
                if self.halt_unless_fits(Limit::ExternalCallsPerEpisode, external_calls) {
                    self.next.program_calls[position].stage = Stage::Released;
                    self.next.spent.external = external_calls;
                    self.released.push(call.id());
                }
            }
        }
        Ok(())
    }

    fn approve_program_call(&mut self, id: CallId, edited: Option<Payload>) -> Result<(), Error> {
        let position = self.find_program_call(id, |call| call.stage == Stage::Approval)?;
        if let Some(arguments) = edited {
            self.check_edited_json(arguments)?;
            self.next.program_calls[position].arguments = arguments;
        }
        let call = &mut self.next.program_calls[position];
        call.stage = Stage::Queued;
        call.approved = true;
        Ok(())
    }

    /// The kernel has no schema for a program's tool, so the program checks the rest.
    fn check_edited_json(&self, arguments: Payload) -> Result<(), Error> {
        let limits = &self.definition.limits;
        limits.admit(Limit::ReplyBytes, arguments.content_bytes())?;
        match Json::parse(self.blocks.text(&arguments)?, limits.allowed(Limit::JsonDepth)) {
            Ok(_) => Ok(()),
            Err(fault) => Err(Error::Arguments(format!("they cannot be read as JSON: {fault}"))),
        }
    }

    fn resolve_program_call(&mut self, id: CallId, outcome: Resolution) -> Result<(), Error> {
        let position = self.find_program_call(id, |call| call.stage.is_in_doubt(call.effect))?;
        match outcome {
            Resolution::Done(text) | Resolution::Failed(text) => {
                self.close_program_call(position, Limit::ResultBytes, Some(text))
            }
            Resolution::Retry => {
                // This is the only way in which a call can be released a second time. It is no approval, so a call that an
                // amendment has gated since its release will still need one.
                self.next.program_calls[position].stage = Stage::Queued;
                Ok(())
            }
        }
    }

    /// Closes a call, unless the text that answers it exceeds `limit`.
    fn close_program_call(&mut self, position: usize, limit: Limit, text: Option<Payload>) -> Result<(), Error> {
        if let Some(text) = text {
            self.definition.limits.admit(limit, text.content_bytes())?;
        }
        self.next.program_calls.remove(position);
        self.start_activation();
        Ok(())
    }

    /// The position of the open call that the event names. The event is refused unless `takes_event` holds for it.
    fn find_program_call(&self, id: CallId, takes_event: impl Fn(&OpenProgramCall) -> bool) -> Result<usize, Error> {
        let calls = &self.next.program_calls;
        match calls.iter().position(|call| call.id() == id) {
            Some(position) if takes_event(&calls[position]) => Ok(position),
            position => Err(self.call_out_of_turn(id, position.map(|position| calls[position].stage))),
        }
    }

    fn adopt_program_calls(&mut self) -> Result<(), Error> {
        if !self.next.program_calls.iter().any(|call| call.stage.needs_adoption(call.effect)) {
            return Err(Error::OutOfTurn("the run has no call to adopt".into()));
        }
        for call in &mut self.next.program_calls {
            if call.stage.needs_adoption(call.effect) {
                call.stage = Stage::Unknown;
            }
        }
        Ok(())
    }

    fn cancel_program(&mut self) -> Result<(), Error> {
        self.expect_episode()?;
        if let Some(call) = self.next.program_calls.iter().find(|call| call.stage.is_in_doubt(call.effect)) {
            return Err(Error::OutOfTurn(format!("call {} may have had its effect; resolve it first", call.id())));
        }
        self.reset_episode();
        self.next.phase = Phase::Idle;
        Ok(())
    }

    /// Finishes the episode. A program may leave a read behind, as when it gives up on a slow one, but no other call.
    fn handle_end(&mut self, answer: Option<Payload>) -> Result<(), Error> {
        self.expect_phase(&[Phase::Program])?;
        let is_left_read = |call: &&OpenProgramCall| call.effect == Effect::Read && call.stage == Stage::Released;
        if let Some(call) = self.next.program_calls.iter().find(|call| !is_left_read(call)) {
            return Err(Error::OutOfTurn(format!("call {} is still open; settle it first", call.id())));
        }
        if let Some(reply) = answer {
            self.definition.limits.admit(Limit::ReplyBytes, reply.content_bytes())?;
            // A status reads the answer, so one that cannot be read is refused here.
            self.cache.reply(reply, self.blocks)?;
            let step = self.next.step;
            self.next.turn = Some(Turn { step, reply, open: [].into(), failed: [].into(), faulty: false });
        }
        self.next.program_calls.clear();
        self.next.phase = Phase::Finished;
        Ok(())
    }
}
