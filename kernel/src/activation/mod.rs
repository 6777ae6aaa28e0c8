//! The rules: how one event turns a checkpoint into the next.
//!
//! All work is done on a copy of the state, so a refusal at any point changes nothing.

mod budget;
mod calls;
mod children;
mod compaction;
mod judge;
mod nudges;
pub(crate) mod search;
mod tasks;

use alloc::{format, string::String, sync::Arc, vec::Vec};

use crate::{
    Agent, Block, Blocks, COUNT_MAX, CallId, Checkpoint, Code, Error, Event, Exchange, Fill, Halt, Limit, LocalTools,
    Note, Payload, Phase, Role, Spent, block::Salt, cache::Cache, definition::Definition, limits::add,
    memory::WorkingMemory, task::Task,
};

/// What a local call is told.
type LocalOutcome = (Code, String);

pub(crate) struct Activation<'a> {
    pub(crate) next: Checkpoint,
    pub(crate) definition: Arc<Definition>,
    pub(crate) memory: Arc<WorkingMemory>,
    pub(crate) new_blocks: Vec<Block>,
    pub(crate) released: Vec<CallId>,
    /// The tasks, once they have been changed, and the texts written for them.
    tasks: Option<Vec<Task>>,
    task_texts: Vec<Block>,
    previous: &'a Checkpoint,
    local_tools: &'a LocalTools,
    cache: &'a mut Cache,
    blocks: &'a Blocks,
}

impl<'a> Activation<'a> {
    pub(crate) fn new(agent: &'a mut Agent, event: Event, blocks: &'a Blocks) -> Result<Self, Error> {
        let previous = &agent.checkpoint;
        if previous.step >= COUNT_MAX {
            return Err(Error::damaged(agent.root, "its step is too large to follow"));
        }
        Ok(Self {
            next: Checkpoint {
                step: previous.step + 1,
                parent: Some(agent.root),
                event,
                emitted: Vec::new(),
                origin: previous.origin.or((agent.definition.child && previous.step == 1).then_some(agent.root)),
                ..previous.clone()
            },
            definition: agent.definition.clone(),
            memory: agent.memory.clone(),
            new_blocks: Vec::new(),
            released: Vec::new(),
            tasks: None,
            task_texts: Vec::new(),
            previous,
            local_tools: &agent.local_tools,
            cache: &mut agent.cache,
            blocks,
        })
    }

    pub(crate) fn run(&mut self) -> Result<(), Error> {
        if let Event::Reply { source: Some(source), .. } | Event::Approve { source: Some(source), .. } = self.next.event
        {
            self.definition.limits.admit(Limit::InputBytes, source.content_bytes())?;
        }
        match self.next.event.clone() {
            Event::Start => return Err(self.out_of_turn()),
            Event::Input { .. } if self.definition.child && self.previous.step > 0 => {
                return Err(Error::OutOfTurn("a child has one episode; fork it with an agent to go on".into()));
            }
            Event::Input { text } => {
                self.expect_phase(&[Phase::Idle, Phase::Finished])?;
                self.definition.limits.admit(Limit::InputBytes, text.content_bytes())?;
                self.end_episode(Phase::Model);
            }
            Event::Reply { message, finish, usage, original, .. } => {
                self.handle_reply(message, finish, usage, original)?
            }
            Event::OversizeReply { size, usage } => self.handle_oversize_reply(size, usage)?,
            Event::Result { call, content, error } => self.handle_result(call, content, error)?,
            Event::OversizeResult { call, size } => self.handle_oversize_result(call, size)?,
            Event::Exhausted { call } => self.handle_exhausted(call)?,
            Event::Approve { call, arguments, .. } => self.handle_approve(call, arguments)?,
            Event::Deny { call, reason } => self.handle_deny(call, reason)?,
            Event::Resolve { call, outcome } if self.next.children.iter().any(|child| child.id == call) => {
                self.handle_resolve_child(call, outcome)?
            }
            Event::Child { child, root } => self.handle_child_end(child, root)?,
            Event::Overflow => self.handle_overflow()?,
            Event::Resolve { call, outcome } => self.handle_resolve(call, outcome)?,
            Event::Adopt => self.handle_adopt()?,
            Event::Grant { limit, amount } => self.handle_grant(limit, amount)?,
            Event::Resume if self.next.halt == Some(Halt::RepeatedFailure) => self.next.halt = None,
            Event::Resume => return Err(self.out_of_turn()),
            Event::Cancel => {
                self.expect_episode()?;
                self.expect_no_children()?;
                self.close_for_cancel()?;
                self.end_episode(Phase::Idle);
            }
            Event::Amend { definition } => self.handle_amend(definition)?,
            Event::Check { passed, output } => {
                self.expect_phase(&[Phase::Check])?;
                self.definition.limits.admit(Limit::ResultBytes, output.content_bytes())?;
                self.handle_check(passed);
            }
            Event::Observed { role, message, exchange } => self.handle_observed(role, message, exchange)?,
        }
        self.advance()?;
        self.seal_tasks()
    }

    /// Goes on until the agent must wait, finishes or halts.
    fn advance(&mut self) -> Result<(), Error> {
        if self.next.phase == Phase::Tools {
            self.halt_if_overspent();
            self.run_local_calls()?;
        }
        self.stop_waiting()?;
        if self.next.phase == Phase::Tools {
            self.halt_if_overspent();
            self.release_calls();
            self.close_turn_if_done();
        }
        self.measure_window();
        if matches!(self.next.phase, Phase::Model | Phase::Summary) {
            self.halt_if_overspent();
            self.halt_unless_model_may_reply();
        }
        Ok(())
    }

    fn end_episode(&mut self, phase: Phase) {
        self.next.phase = phase;
        self.next.spent = Spent::default();
        self.next.granted.clear();
        (self.next.halt, self.next.turn, self.next.failures) = (None, None, None);
    }

    fn handle_observed(&mut self, role: Role, message: Payload, exchange: Option<Exchange>) -> Result<(), Error> {
        self.expect_phase(&[Phase::Observed])?;
        for payload in exchange.iter().flat_map(|it| [it.request, it.response]).chain([message]) {
            self.definition.limits.admit(Limit::InputBytes, payload.content_bytes())?;
        }
        if exchange.is_some_and(|exchange| role != Role::Assistant || exchange.repeat > COUNT_MAX) {
            return Err(Error::Event(format!("an exchange ends in a reply, and repeats at most {COUNT_MAX} times")));
        }
        self.next.replies = add(self.next.replies, (role == Role::Assistant).into());
        Ok(())
    }

    fn handle_check(&mut self, passed: bool) {
        if passed {
            self.next.phase = Phase::Finished;
            return;
        }
        self.next.spent.failed_checks = add(self.next.spent.failed_checks, 1);
        (self.next.phase, self.next.turn) = (Phase::Model, None);
        self.start_activation();
    }

    fn handle_amend(&mut self, cid: crate::Cid) -> Result<(), Error> {
        let definition = Definition::load(cid, self.blocks)?;
        if definition.observed.is_some() || definition.child {
            return Err(Error::Event("a run cannot be amended to an observed conversation, or to a child".into()));
        }
        self.expect_no_children()?;
        self.keep_found(&definition);
        let fill = self.next.fill.unwrap_or(Fill { replied: self.next.replies > 0, ..Fill::default() });
        (self.next.fill, self.next.origin) = (definition.context_tokens.map(|_| Fill { overflows: 0, ..fill }), None);
        self.close_for_amendment()?;
        self.next.phase = match (self.next.phase, &self.previous.event) {
            (Phase::Observed, Event::Observed { role: Role::User | Role::Tool, .. }) => Phase::Model,
            (Phase::Observed, _) => Phase::Idle,
            (Phase::Summary, _) => Phase::Model,
            (Phase::Check, _) if !definition.check => Phase::Finished,
            (phase, _) => phase,
        };
        let mut memory = self.memory.sealed.clone();
        memory.amend(&definition.planes);
        (self.memory, self.definition) = (Arc::new(WorkingMemory::new(memory)), Arc::new(definition));
        (self.next.definition, self.next.halt) = (cid, None);
        Ok(())
    }

    fn note(&mut self, call: Option<u32>, code: Code, body: Option<(&str, Salt)>) {
        let body = body.map(|(text, salt)| {
            let (payload, block) = salt.derive(text);
            self.new_blocks.push(block);
            payload
        });
        self.next.emitted.push(Note { call, code, body });
        // A reply costs one correction, however many faults it has.
        let counted = |turn: &mut crate::Turn| core::mem::replace(&mut turn.faulty, true);
        if code.is_correction() && !self.next.turn.as_mut().is_some_and(counted) {
            self.next.spent.corrections = add(self.next.spent.corrections, 1);
        }
    }

    fn expect_phase(&self, phases: &[Phase]) -> Result<(), Error> {
        if phases.contains(&self.next.phase) && self.next.halt.is_none() { Ok(()) } else { Err(self.out_of_turn()) }
    }

    /// Expects an episode under way, halted or not.
    fn expect_episode(&self) -> Result<(), Error> {
        if matches!(self.next.phase, Phase::Model | Phase::Tools | Phase::Check | Phase::Summary | Phase::Children) {
            Ok(())
        } else {
            Err(self.out_of_turn())
        }
    }

    fn out_of_turn(&self) -> Error {
        let state: String = match (self.previous.halt, self.previous.phase) {
            (Some(halt), _) => format!("it is halted, since {halt}; resume or cancel it"),
            (_, Phase::Idle) => "it is idle, and waits for an input".into(),
            (_, Phase::Children) => "it waits for its children; resume or cancel it".into(),
            (_, Phase::Model | Phase::Summary) => "it waits for the model's reply; resume or cancel it".into(),
            (_, Phase::Tools) => "it has open calls; settle them, or cancel it".into(),
            (_, Phase::Check) => "it waits for its check; resume or cancel it".into(),
            (_, Phase::Finished) => "it has finished, and waits for the next input".into(),
            (_, Phase::Observed) => "it is someone else's conversation; fork it with an agent to go on".into(),
        };
        Error::OutOfTurn(format!("the run takes no {} event now: {state}", self.next.event.kind()))
    }
}
