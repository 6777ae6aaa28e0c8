//! The rules: how one event turns a checkpoint into the next.
//!
//! An [`Activation`] applies one event in two stages. First a `handle_*` method checks that the run is waiting for the
//! event, and records what it says. Then [`Activation::advance`] does everything that needs no further event: it runs
//! local calls, releases external ones, and decides whether the model may be asked again.
//!
//! All work is done on a copy of the state, so an error at any point changes nothing. A model's mistake is not an
//! error. It is sealed with a [`Note`] that corrects it.
//!
//! Replays recompute every root, so the order of the checks and of the notes is part of the rules version.
//!
//! | module | job |
//! |---|---|
//! | `episode` | inputs, checks, cancellation and amendments |
//! | `observed` | someone else's messages and requests |
//! | `reply`, `judge` | a model's reply, and its calls |
//! | `answer`, `nudges` | a final answer, and one that comes too early |
//! | `calls`, `release` | the stages of an open call, and when the host may start one |
//! | `local_calls`, `search`, `tasks` | the calls that run inside the kernel |
//! | `spawn`, `children` | the start and the end of child runs |
//! | `budget`, `compaction` | what an episode may spend, and when the window is summarised |
//! | `program` | an outside loop, in which a program asks for each call |

mod answer;
mod budget;
mod calls;
mod children;
mod compaction;
mod episode;
mod judge;
mod local_calls;
mod nudges;
mod observed;
mod program;
mod release;
mod reply;
mod search;
mod spawn;
mod tasks;

use alloc::{format, string::String, sync::Arc, vec::Vec};

use crate::{
    Agent, Block, Blocks, COUNT_MAX, CallId, Checkpoint, Code, Error, Event, Limit, LocalTools, Note, Phase,
    block::Salt, cache::Cache, definition::Definition, limits::add, memory::WorkingMemory, task::Task,
};

/// The code and the body of the note that answers a local call.
type LocalOutcome = (Code, String);

/// The work in progress on one event. The agent takes over the crate-visible fields if [`Activation::run`] succeeds.
pub(crate) struct Activation<'a> {
    /// The checkpoint being built. It starts as a copy of `previous`.
    pub(crate) next: Checkpoint,
    pub(crate) definition: Arc<Definition>,
    pub(crate) memory: Arc<WorkingMemory>,
    /// The blocks that this step has made, apart from those of memory and the checkpoint itself.
    pub(crate) new_blocks: Vec<Block>,
    /// The calls that this step has released.
    pub(crate) released: Vec<CallId>,
    /// The task list, once this step has changed it.
    tasks: Option<Vec<Task>>,
    /// The titles and notes that this step has written, including any that it has replaced since.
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
        // A child carries the root of its step 1, so that its parent can recognise the chain without walking it.
        let leaves_child_start = agent.definition.child && previous.step == 1;
        let origin = previous.origin.or(leaves_child_start.then_some(agent.root));
        Ok(Self {
            next: Checkpoint {
                step: previous.step + 1,
                parent: Some(agent.root),
                event,
                emitted: Vec::new(),
                origin,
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

    /// Applies the event, and everything that follows from it.
    pub(crate) fn run(&mut self) -> Result<(), Error> {
        self.handle_event()?;
        // Read the link only now. Handling an oversize reply replaces it with an event that has none, and a replay
        // will see only that one.
        self.next.workspace = self.next.event.workspace().or(self.previous.workspace);
        self.advance()?;
        self.seal_tasks()
    }

    fn handle_event(&mut self) -> Result<(), Error> {
        // No rule reads a source, but it is stored with the run, so its size is bounded.
        if let Event::Reply { source: Some(source), .. } | Event::Approve { source: Some(source), .. } = self.next.event
        {
            self.definition.limits.admit(Limit::InputBytes, source.content_bytes())?;
        }
        self.next.event.seal_usage_under(self.definition.price);
        if self.definition.outside.is_some() {
            return self.handle_program_event();
        }
        match self.next.event.clone() {
            Event::Start => Err(self.out_of_turn()),
            Event::Input { text, attachments, .. } => self.handle_input(text, &attachments),
            Event::Reply { message, finish, usage, original, .. } => {
                self.handle_reply(message, finish, usage, original)
            }
            Event::OversizeReply { size, usage } => self.handle_oversize_reply(size, usage),
            Event::Result { call, content, error, attachments, .. } => {
                self.handle_result(call, content, error, &attachments)
            }
            Event::OversizeResult { call, size, .. } => self.handle_oversize_result(call, size),
            Event::Exhausted { call } => self.handle_exhausted(call),
            Event::Approve { call, arguments, .. } => self.handle_approve(call, arguments),
            Event::Deny { call, reason, .. } => self.handle_deny(call, reason),
            Event::Resolve { call, outcome, .. } if self.next.children.iter().any(|child| child.id == call) => {
                self.handle_resolve_child(call, outcome)
            }
            Event::Resolve { call, outcome, .. } => self.handle_resolve(call, outcome),
            Event::Child { child, root, .. } => self.handle_child_end(child, root),
            Event::Overflow => self.handle_overflow(),
            Event::Adopt => self.handle_adopt(),
            Event::Grant { limit, amount } => self.handle_grant(limit, amount),
            Event::Resume => self.handle_resume(),
            Event::Cancel => self.handle_cancel(),
            Event::Amend { definition } => self.handle_amend(definition),
            Event::Check { passed, output, .. } => self.handle_check(passed, output),
            Event::Observed { role, message, exchange, provenance } => {
                self.handle_observed(role, message, exchange, &provenance)
            }
            Event::Aside(aside) => self.handle_aside(&aside),
            Event::Snapshot { .. } => self.expect_phase(&[Phase::Observed]),
            Event::ProgramRequest
            | Event::ProgramReply(_)
            | Event::ProgramCall(_)
            | Event::Launch { .. }
            | Event::ProgramEnd { .. } => {
                Err(Error::OutOfTurn("only an outside loop takes this event; start another run for the program".into()))
            }
        }
    }

    /// Continues until the agent must wait, finishes or halts.
    fn advance(&mut self) -> Result<(), Error> {
        if self.next.phase == Phase::Tools {
            self.halt_if_overspent();
            self.run_local_calls()?;
        }
        self.stop_waiting()?;
        if self.next.phase == Phase::Tools {
            // A local call may have cost a correction, so the budgets are checked again before anything is released.
            self.halt_if_overspent();
            self.release_calls();
            self.close_turn_if_done();
        }
        self.measure_window()?;
        if matches!(self.next.phase, Phase::Model | Phase::Summary) {
            self.halt_if_overspent();
            self.halt_unless_model_may_reply();
        }
        Ok(())
    }

    /// Tells the model something about the call at index `call`, or about its whole reply if that is `None`.
    ///
    /// A body that quotes or derives from a reply must come with that reply's salt.
    fn note(&mut self, call: Option<u32>, code: Code, body: Option<(&str, Salt)>) {
        let mut note = Note { call, code, body: None };
        if let Some((text, salt)) = body {
            let (payload, block) = salt.derive(text);
            self.new_blocks.push(block);
            note.body = Some(payload);
        }
        self.next.emitted.push(note);
        if code.is_correction() {
            self.count_correction();
        }
    }

    /// A reply costs one correction, however many faults it has.
    fn count_correction(&mut self) {
        if let Some(turn) = &mut self.next.turn {
            if turn.faulty {
                return;
            }
            turn.faulty = true;
        }
        self.next.spent.corrections = add(self.next.spent.corrections, 1);
    }

    /// Refuses the event unless the run is in one of `phases` and has not halted.
    fn expect_phase(&self, phases: &[Phase]) -> Result<(), Error> {
        if phases.contains(&self.next.phase) && self.next.halt.is_none() { Ok(()) } else { Err(self.out_of_turn()) }
    }

    /// Refuses the event unless an episode is under way, halted or not.
    fn expect_episode(&self) -> Result<(), Error> {
        match self.next.phase {
            Phase::Model | Phase::Tools | Phase::Check | Phase::Summary | Phase::Children | Phase::Program => Ok(()),
            Phase::Idle | Phase::Finished | Phase::Observed => Err(self.out_of_turn()),
        }
    }

    /// The error for an event that the run is not waiting for. It says what the run does wait for.
    fn out_of_turn(&self) -> Error {
        let state: String = match (self.previous.halt, self.previous.phase) {
            (Some(halt), _) => format!("it is halted, since {halt}; resume or cancel it"),
            (_, Phase::Program) => "it waits for its program; run that".into(),
            (_, Phase::Idle) if self.definition.outside.is_some() => "it was cancelled; use another name".into(),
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
