//! Plays the moves of one case on three kernels, which must agree on every root and every refusal.
//!
//! The guest is the kernel under test, and its outcome goes to the auditor. The native kernel receives the same events.
//! The third kernel is restored from the previous root for each event, which shows that a checkpoint holds all the
//! state.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reseal_kernel::{
    CallId, Cid, Effect, Event, Finish, Limit, LocalTools, Mode, Payload, ProgramCall, ProgramReply, Resolution, Spec,
    Status, Usage,
};

use super::{
    FuzzReport, Promise, Violation,
    audit::{Auditor, Transition},
    moves::{Move, phantom_payload},
    program_audit::ProgramAuditor,
    trace::Trace,
};
use crate::{Engine, Error, ErrorKind, Result, Source, engine::Kernel, store::overlay::Staged};

/// A run's id affects only the idempotency keys of its calls, which are not audited.
const RUN_ID: &str = "";

struct Native {
    engine: Engine,
    kernel: Kernel,
}

/// An agent and an outside loop are promised different things.
enum AnyAuditor<'a> {
    Agent(Auditor<'a>),
    Program(ProgramAuditor<'a>),
}

pub(super) struct Harness<'a> {
    spec: &'a Spec,
    engine: &'a Engine,
    guest: Kernel,
    /// This is `None` if the guest has tools of its own, which the native kernel lacks.
    native: Option<Native>,
    blocks: Staged,
    /// The latest event, with the step that it answered, for [`Move::Again`].
    last_event: Option<(u64, Event)>,
    status: Status,
    auditor: AnyAuditor<'a>,
    /// An agent's auditor knows only the original definition, so it is not asked after an amendment.
    is_amended: bool,
    trace: Option<Trace>,
    events: u64,
    refused: u64,
}

impl<'a> Harness<'a> {
    /// Starts a run in memory.
    pub(super) fn new(spec: &'a Spec, engine: &'a Engine) -> Result<Self> {
        let mut guest = Kernel::new(engine);
        let mut blocks = Staged::over(Arc::new(()));
        let (definition, definition_blocks, _) = guest.define(spec)?;
        blocks.add(definition_blocks);
        let start = guest.start(definition, &blocks)?;
        blocks.add(start.blocks);
        let native = if guest.local_tools()?.is_empty() {
            let engine = Engine::native(LocalTools::new());
            let mut kernel = Kernel::new(&engine);
            kernel.restore(start.root, &blocks)?;
            Some(Native { engine, kernel })
        } else {
            None
        };
        let status = guest.status(RUN_ID, &blocks)?;
        let auditor = match &spec.outside {
            Some(_) => AnyAuditor::Program(ProgramAuditor::new(spec)),
            None => AnyAuditor::Agent(Auditor::new(spec, guest.memory(start.root, &blocks)?)),
        };
        Ok(Self {
            spec,
            engine,
            guest,
            native,
            blocks,
            last_event: None,
            status,
            auditor,
            is_amended: false,
            trace: None,
            events: 0,
            refused: 0,
        })
    }

    /// Keeps a trace of the case. Call this before the first move.
    pub(super) fn start_trace(&mut self) {
        self.trace = Some(Trace::new(self.spec, &self.status));
    }

    pub(super) fn take_trace(&mut self) -> Option<Trace> {
        self.trace.take()
    }

    pub(super) fn status(&self) -> &Status {
        &self.status
    }

    pub(super) fn limits_reached(&self) -> &BTreeSet<Limit> {
        match &self.auditor {
            AnyAuditor::Agent(auditor) => auditor.limits_reached(),
            AnyAuditor::Program(auditor) => auditor.limits_reached(),
        }
    }

    /// Adds this case's events and peaks to the totals.
    pub(super) fn add_to(&self, report: &mut FuzzReport) {
        report.events += self.events;
        report.refused += self.refused;
        report.limits_reached.extend(self.limits_reached());
        report.engines_compared = self.native.is_some();
        report.worst = report.worst.max(self.guest.peak());
    }

    /// Plays until `next_move` has no more moves, or a promise is broken.
    pub(super) fn play(&mut self, mut next_move: impl FnMut(&Self) -> Option<Move>) -> Option<Violation> {
        let mut moves = Vec::new();
        while let Some(chosen) = next_move(self) {
            moves.push(chosen.clone());
            if let Err(violation) = self.apply(chosen) {
                return Some(Violation { moves, ..violation });
            }
        }
        let violation = self.check_plan().err()?;
        Some(Violation { moves, ..violation })
    }

    /// Plays a fixed list of moves.
    pub(super) fn replay<'m>(&mut self, mut moves: impl Iterator<Item = &'m Move>) -> Option<Violation> {
        self.play(|_| moves.next().cloned())
    }

    /// Checks what the model would be shown at the end of the case.
    fn check_plan(&mut self) -> Result<(), Violation> {
        if self.is_amended {
            return Ok(());
        }
        // The kernel plans no prompt for an outside loop.
        let AnyAuditor::Agent(auditor) = &mut self.auditor else { return Ok(()) };
        auditor.check_plan(&self.guest.plan(self.status.root, None, &self.blocks)?)
    }

    fn apply(&mut self, chosen: Move) -> Result<(), Violation> {
        let event = match chosen {
            Move::Input { bytes } => Event::input(phantom_payload(bytes)?),
            Move::Reply { message, bytes, finish, usage } => {
                Event::reply(self.put(&padded(message, bytes)), finish, usage)
            }
            Move::Result { call, bytes, error } => Event::result(self.call_id(call), phantom_payload(bytes)?, error),
            Move::Approve { call, arguments } => {
                let arguments = arguments.map(|text| self.put(&text));
                Event::approve(self.call_id(call), arguments)
            }
            Move::Deny { call } => Event::deny(self.call_id(call), None),
            Move::Resolve { call, retry } => {
                let resolution = if retry { Resolution::Retry } else { Resolution::Done(phantom_payload(0)?) };
                Event::resolve(self.call_id(call), resolution)
            }
            Move::Check { passed } => Event::check(passed, phantom_payload(1)?),
            Move::ProgramReply { bytes, usage } => {
                let mut reply = ProgramReply::new(phantom_payload(0)?, phantom_payload(bytes)?);
                reply.usage = usage;
                Event::ProgramReply(Box::new(reply))
            }
            Move::ProgramCall { name, effect, bytes } => {
                let mut call = ProgramCall::new(self.put(&name), self.put(&padded("{}".into(), bytes)));
                call.effect = effect;
                Event::ProgramCall(call)
            }
            Move::Launch { call } => Event::launch(self.call_id(call)),
            Move::Plain(event) => event,
            Move::EndChild => match self.status.children.first().copied() {
                Some((child, start)) => Event::child(child, self.finish_child(start)?),
                // There is no child, so the kernel should refuse this.
                None => Event::child(self.call_id(0), self.status.root),
            },
            Move::Amend { mode, effects } => Event::amend(self.define_under(mode, effects)?),
            Move::Again { is_stale } => return self.repeat_last_event(is_stale),
            Move::Restart => return self.restart(),
        };
        let step = self.status.step;
        self.last_event = Some((step, event.clone()));
        self.feed(step, event)
    }

    /// The id of the open call at `index`. Past the end, it is the id that the previous step's first call would have.
    fn call_id(&self, index: usize) -> CallId {
        match self.status.calls.get(index) {
            Some(call) => call.id,
            None => CallId { step: self.status.step.saturating_sub(1), index: 0 },
        }
    }

    fn put(&mut self, text: &str) -> Payload {
        let (payload, block) = Payload::new(text.as_bytes(), None);
        self.blocks.add([block]);
        payload
    }

    /// Stamps the agent again, with another mode. An outside loop may get other effects too.
    fn define_under(&mut self, mode: Mode, effects: Option<BTreeMap<String, Effect>>) -> Result<Cid> {
        let mut spec = self.spec.clone();
        spec.mode = mode;
        if let (Some(outside), Some(effects)) = (&mut spec.outside, effects) {
            outside.effects = effects;
        }
        let (definition, blocks, _) = self.guest.define(&spec)?;
        self.blocks.add(blocks);
        self.is_amended = true;
        if let AnyAuditor::Program(auditor) = &mut self.auditor {
            auditor.add_definition(definition, &spec);
        }
        if let Some(trace) = &mut self.trace {
            trace.add_definition(definition, &spec);
        }
        Ok(definition)
    }

    /// Has the child that starts at `start` answer in one reply, and returns its final root.
    fn finish_child(&mut self, start: Cid) -> Result<Cid> {
        let mut child = Kernel::new(self.engine);
        let message = self.put(r#"{"content":"Done."}"#);
        child.restore(start, &self.blocks)?;
        let reply = Event::reply(message, Finish::Stop, Some(Usage::new(0, 0)));
        let step = child.feed((start, 1), reply, None, &self.blocks)?;
        self.blocks.add(step.blocks);
        Ok(step.root)
    }

    fn repeat_last_event(&mut self, is_stale: bool) -> Result<(), Violation> {
        let Some((original_step, event)) = self.last_event.clone() else { return Ok(()) };
        let step = if is_stale { original_step } else { self.status.step };
        self.feed(step, event)
    }

    fn restart(&mut self) -> Result<(), Violation> {
        self.guest.restore(self.status.root, &self.blocks)?;
        if let Some(native) = &mut self.native {
            native.kernel.restore(self.status.root, &self.blocks)?;
        }
        self.status = self.guest.status(RUN_ID, &self.blocks)?;
        if let Some(trace) = &mut self.trace {
            trace.add_restart(&self.status);
        }
        match &mut self.auditor {
            AnyAuditor::Agent(_) if self.is_amended => Ok(()),
            AnyAuditor::Agent(auditor) => auditor.check_restart(&self.status),
            AnyAuditor::Program(auditor) => auditor.check_restart(&self.status),
        }
    }

    /// Feeds the guest an event that claims to answer `step`, audits the outcome, and compares the other kernels.
    fn feed(&mut self, step: u64, event: Event) -> Result<(), Violation> {
        let head = (self.status.root, step);
        let fed = self.guest.feed(head, event.clone(), None, &self.blocks);
        let guest_outcome = fed.as_ref().map(|sealed| sealed.root).map_err(Error::clone);
        let sealed = match fed {
            Ok(sealed) => {
                self.blocks.add(sealed.blocks);
                Ok(sealed.checkpoint)
            }
            Err(error) if is_failure(&error) => return Err(error.into()),
            Err(refusal) => {
                self.refused += 1;
                Err(refusal)
            }
        };
        self.events += 1;

        let after = self.guest.status(RUN_ID, &self.blocks)?;
        let before = std::mem::replace(&mut self.status, after);
        let source: &dyn Source = &self.blocks;
        let read = |payload: Payload| source.text(payload).ok().flatten().unwrap_or_default();
        let memory = self.guest.memory(self.status.root, source)?;
        let transition = Transition {
            before: &before,
            after: &self.status,
            event: &event,
            step,
            sealed: sealed.as_ref(),
            memory: &memory,
            read: &read,
        };
        if let Some(trace) = &mut self.trace {
            trace.add_event(&transition);
        }
        match &mut self.auditor {
            AnyAuditor::Agent(_) if self.is_amended => {}
            AnyAuditor::Agent(auditor) => auditor.check(&transition)?,
            AnyAuditor::Program(auditor) => auditor.check(&transition)?,
        }
        self.compare_kernels(head, &event, &guest_outcome)
    }

    fn compare_kernels(&mut self, head: (Cid, u64), event: &Event, expected: &Result<Cid>) -> Result<(), Violation> {
        let source: &dyn Source = &self.blocks;
        let compare = |kernel: &mut Kernel, promise: Promise| {
            let found = kernel.feed(head, event.clone(), None, source).map(|sealed| sealed.root);
            if found == *expected {
                return Ok(());
            }
            Err(Violation::new(promise, format!("one kernel gave {expected:?}, and the other {found:?}")))
        };
        if let Some(native) = &mut self.native {
            compare(&mut native.kernel, Promise::Engines)?;
        }
        let engine = self.native.as_ref().map_or(self.engine, |native| &native.engine);
        let mut restored = Kernel::new(engine);
        restored.restore(head.0, source)?;
        compare(&mut restored, Promise::Restore)
    }
}

/// Whether the kernel failed, as opposed to refusing an event.
fn is_failure(error: &Error) -> bool {
    matches!(error.typed_kind(), ErrorKind::Guest | ErrorKind::Exhausted | ErrorKind::MissingBlock | ErrorKind::Damaged)
}

/// Pads a message with spaces to `bytes`. The size is capped, since a saved move may ask for any amount.
fn padded(mut message: String, bytes: u64) -> String {
    let bytes = bytes.min(2 * Limit::ReplyBytes.ceiling()) as usize;
    let padding = " ".repeat(bytes.saturating_sub(message.len()));
    message.push_str(&padding);
    message
}
