//! The loop that joins a run to its model, its tools and a person.

use std::sync::Arc;

use reseal_kernel::{Call, CallId, CallState, Checkpoint, Effect, Event, Limit, Place, State, Status, Tool};

use crate::{
    Decision, Error, ErrorKind, LogEntry, Model, Observer, Outcome, Progress, Request, Result, Run, Runner, WasmTool,
    runs::recall::Recall,
    secret::{Author, ModelKey},
};

const READS_AT_ONCE: usize = 16;
const UNSTORED_BYTES_SHOWN: usize = 4096;

type Check = dyn Fn(&str) -> Result<(bool, Vec<u8>)> + Send + Sync;

/// How this host reaches a run's model and tools. None of it is ever stored.
pub struct Bindings {
    model: Box<dyn Model>,
    tools: Vec<(Tool, Arc<dyn Runner>)>,
    check: Option<Box<Check>>,
}

impl Bindings {
    /// A model with no tools.
    pub fn new(model: impl Model + 'static) -> Self {
        Self { model: Box::new(model), tools: Vec::new(), check: None }
    }

    /// Registers a closure as an external tool. Its error is a result that the model is shown.
    #[must_use]
    pub fn tool(self, tool: Tool, run: impl Fn(&Call) -> Result<String, String> + Send + Sync + 'static) -> Self {
        self.runner(tool, Arc::new(run))
    }

    /// Registers an external tool that can also say that its outcome was lost.
    #[must_use]
    pub fn runner(mut self, tool: Tool, runner: Arc<dyn Runner>) -> Self {
        self.tools.push((tool, runner));
        self
    }

    /// Registers the judge of final answers. It says whether one passes, and why.
    #[must_use]
    pub fn check(mut self, check: impl Fn(&str) -> Result<(bool, Vec<u8>)> + Send + Sync + 'static) -> Self {
        self.check = Some(Box::new(check));
        self
    }

    /// The registered tools, for a [`Spec`](reseal_kernel::Spec).
    pub fn tools(&self) -> Vec<Tool> {
        self.tools.iter().map(|(tool, _)| tool.clone()).collect()
    }

    /// The size of the model's context, where its server can say.
    pub fn context_tokens(&self) -> Option<u64> {
        self.model.context_tokens()
    }

    pub(super) fn model_key(&self) -> ModelKey {
        ModelKey::new(self.model.secret())
    }
}

impl Run {
    /// Checks that `bindings` are exactly what the run stamped. Nothing runs.
    ///
    /// From here on, the model's key is blanked out of all that the run seals.
    pub fn bind(&mut self, bindings: &Bindings) -> Result<()> {
        self.host.model_key = bindings.model_key();
        if self.spec().observed.is_some() {
            return Err(Error::new(ErrorKind::OutOfTurn, "this run is someone else's conversation")
                .with_hint("fork it with --agent to go on"));
        }
        if self.spec().check && bindings.check.is_none() {
            return Err(Error::new(ErrorKind::Binding, "the run stamped a check, and none is given")
                .with_hint("put it back, or fork the run with --agent"));
        }
        self.bind_tools(bindings.tools()).map_err(|error| match error.typed_kind() {
            ErrorKind::Binding => Error::new(
                ErrorKind::Binding,
                format!("{error}. Put the tool back as it was, or fork the run with --agent"),
            ),
            _ => error,
        })
    }

    /// Calls the model and the tools until the run finishes, halts, waits for a person or is paused.
    pub fn drive(&mut self, bindings: &Bindings, observer: &mut dyn Observer) -> Result<&Status> {
        self.lock()?;
        self.bind(bindings)?;
        loop {
            // A lock can fail. If the head has moved, a write that was released here is no longer ours to start.
            if self.status().calls.iter().any(|call| call.state == CallState::Ready && call.effect == Effect::Write) {
                self.refresh()?;
            }
            let status = self.status().clone();
            let ready: Vec<Call> = status.calls.iter().filter(|call| call.state == CallState::Ready).cloned().collect();
            match status.state {
                // Even in a halted run: a released call that is not started now is lost.
                _ if !ready.is_empty() => {
                    self.run_calls(&ready[..ready.len().min(READS_AT_ONCE)], bindings, observer)?
                }
                State::Model if observer.wants_pause() => return Ok(self.status()),
                State::Model if self.reply_from_scenario(observer)? => {}
                State::Model => self.ask_model(bindings, observer)?,
                State::Check if let Some(check) = &bindings.check => {
                    let (passed, output) = check(status.text.as_deref().unwrap_or_default())?;
                    observer.progress(Progress::Sealed(self.check(passed, output)?));
                }
                State::Children if self.drive_children(bindings, observer)? => {}
                State::Approval if self.approve_for_scenario(observer)? || self.ask_person(observer)? => {}
                _ => return Ok(self.status()),
            }
        }
    }

    /// Runs the ready calls that need no binding: those of wasm tools and of `recall`.
    pub fn run_unbound_tools(&mut self) -> Result<&Status> {
        let is_due = |run: &Self, call: &Call| call.state == CallState::Ready && run.place_of(call) != Place::External;
        while let Some(call) = self.status().calls.iter().find(|call| is_due(self, call)).cloned() {
            let outcome = self.runner_of(&call, &[])?.run(&call, self.spec().limits.allowed(Limit::ResultBytes));
            self.settle(&call, outcome, &mut ())?;
        }
        Ok(self.status())
    }

    /// Who writes the result of an open call.
    pub(super) fn author_of_result(&self, id: CallId) -> Author {
        match self.status().calls.iter().find(|call| call.id == id).map(|call| self.place_of(call)) {
            Some(Place::Module(_)) => Author::WasmTool,
            _ => Author::Program,
        }
    }

    fn place_of(&self, call: &Call) -> Place {
        self.spec().tools.iter().find(|tool| tool.name == call.name).map_or(Place::External, |tool| tool.place)
    }

    fn runner_of(&self, call: &Call, bound: &[(Tool, Arc<dyn Runner>)]) -> Result<Arc<dyn Runner>> {
        match (bound.iter().find(|(tool, _)| tool.name == call.name), self.place_of(call)) {
            (Some((_, runner)), _) => Ok(runner.clone()),
            (None, Place::Builtin) => Ok(Arc::new(Recall(self.snapshot()))),
            (None, Place::Module(module)) => {
                Ok(Arc::new(WasmTool::new(module.content(&self.snapshot().source().require(module.cid())?)?)?))
            }
            _ => Err(Error::new(ErrorKind::Binding, format!("tool {:?} is not registered", call.name))
                .with_hint("register it, then resume")),
        }
    }

    fn ask_model(&mut self, bindings: &Bindings, observer: &mut dyn Observer) -> Result<()> {
        let (spec, &Status { replies, wants_summary, .. }) = (self.spec().clone(), self.status());
        if wants_summary {
            observer.progress(Progress::Notice("summarising the conversation, which is near the model's limit"));
        }
        observer.progress(Progress::Asking);
        match bindings.model.reply(&Request { context: self.context()?, spec: &spec, replies, wants_summary }, observer)
        {
            Err(error) if error.has_kind(ErrorKind::ContextOverflow) => {
                self.overflow().map_err(|refusal| error.with_note(refusal))?
            }
            Err(error) => return Err(error),
            Ok(reply) => {
                if self.host.model_key.is_in(reply.message.as_bytes(), Author::Speaker) {
                    observer
                        .progress(Progress::Notice("the model wrote its key, so its text and calls have [key] there"));
                }
                self.reply(&reply)?
            }
        };
        self.report_step(observer)
    }

    /// Tells the observer of the step that was just sealed, and of what went wrong in it.
    fn report_step(&self, observer: &mut dyn Observer) -> Result<()> {
        let Checkpoint { event, emitted, .. } = self.checkpoint()?;
        if matches!(event, Event::Result { error: true, .. }) || emitted.iter().any(|note| note.code.is_error()) {
            // Only words are at stake, so a store that cannot be read must not stop a released call.
            for (call, why) in self.snapshot().entry().iter().flat_map(LogEntry::faults) {
                observer.progress(Progress::Failed(call, why));
            }
        }
        observer.progress(Progress::Sealed(self.status()));
        Ok(())
    }

    fn ask_person(&mut self, observer: &mut dyn Observer) -> Result<bool> {
        let Some(call) = self.status().calls.iter().find(|call| call.state == CallState::Approval).cloned() else {
            return Ok(false);
        };
        let decided = match observer.decide(&call) {
            None => return Ok(false),
            Some(Decision::Approve(arguments)) => self.approve(call.id, arguments.as_deref()),
            Some(Decision::Deny(reason)) => self.deny(call.id, reason.as_deref()),
        };
        match decided {
            Ok(status) => observer.progress(Progress::Sealed(status)),
            Err(error) if error.has_kind(ErrorKind::Arguments) => {
                observer.progress(Progress::Notice(&error.to_string()))
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Runs calls side by side, and feeds their results in call order, however they finish.
    fn run_calls(&mut self, calls: &[Call], bindings: &Bindings, observer: &mut dyn Observer) -> Result<()> {
        let bytes_max = self.spec().limits.allowed(Limit::ResultBytes);
        let runners = calls.iter().map(|call| self.runner_of(call, &bindings.tools)).collect::<Result<Vec<_>>>()?;
        calls.iter().for_each(|call| observer.progress(Progress::Calling(call)));
        let site = &self.host.site();
        // If a tool panics, this run must not offer its write as ready again.
        let attempt = move |call: &Call, runner: &dyn Runner| {
            let once =
                || std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runner.run_at(call, bytes_max, site)));
            let once = || once().unwrap_or_else(|_| Outcome::Lost("the tool panicked".into()));
            match once() {
                Outcome::Lost(_) if call.effect != Effect::Write => once(),
                outcome => outcome,
            }
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = calls
                .iter()
                .zip(&runners)
                .skip(1)
                .map(|(call, runner)| scope.spawn(move || attempt(call, &**runner)))
                .collect();
            let others =
                others.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            let outcomes = std::iter::once(attempt(&calls[0], &*runners[0])).chain(others);
            calls.iter().zip(outcomes).try_for_each(|(call, outcome)| self.settle(call, outcome, observer))
        })
    }

    fn settle(&mut self, call: &Call, outcome: Outcome, observer: &mut dyn Observer) -> Result<()> {
        match outcome {
            Outcome::Done(content) => self.store_result(call, &content, false)?,
            Outcome::Failed(content) => self.store_result(call, &content, true)?,
            Outcome::Oversize(size) => _ = self.feed(Event::oversize_result(call.id, size), Vec::new())?,
            Outcome::Exhausted => _ = self.feed(Event::exhausted(call.id), Vec::new())?,
            Outcome::Lost(why) if call.effect == Effect::Write => {
                let why = self.host.model_key.blanked_from(why.as_bytes(), Author::Program);
                let why = String::from_utf8_lossy(&why);
                observer.progress(Progress::Notice(&format!("call {} to {}: {why}", call.id, call.name)));
                return self.reload();
            }
            Outcome::Lost(why) => _ = self.result(call.id, format!("{why}, on both of two attempts"), true)?,
        }
        self.report_step(observer)
    }

    fn store_result(&mut self, call: &Call, content: &[u8], is_error: bool) -> Result<()> {
        let error = match self.result(call.id, content, is_error) {
            Err(error) if call.effect == Effect::Write => error,
            stored => return stored.map(drop),
        };
        // A connection can break between a commit and its acknowledgement. The run is now where the store has it.
        let is_stored = |head: Checkpoint| matches!(head.event, Event::Result { call: id, .. } if id == call.id);
        let is_open = self.status().calls.iter().any(|open| open.id == call.id);
        if !is_open && self.checkpoint().is_ok_and(is_stored) {
            return Ok(());
        }
        Err(error.with_note(unstored_result(call, &self.host.model_key.blanked_from(content, Author::Program))))
    }
}

/// What a person will need, to resolve a write whose result could not be stored.
fn unstored_result(call: &Call, content: &[u8]) -> String {
    let (start, rest) = content.split_at(content.len().min(UNSTORED_BYTES_SHOWN));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more bytes", rest.len()) };
    let (id, start) = (call.id, String::from_utf8_lossy(start));
    format!("Call {id} ran, and its result is not stored. You will need it for `reseal resolve`: {start:?}{more}")
}
