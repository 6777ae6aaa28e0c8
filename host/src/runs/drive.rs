//! The blocking loop around a [`Driver`]. The driver decides, and this module asks the model, runs tools and seals.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use reseal_kernel::{Call, CallId, CallState, Limit, Place, Status};

use super::{Remarks, parking::GuestSlot};
use crate::{
    Action, Bindings, Cancellation, Driver, Error, ErrorKind, Head, Observer, Outcome, Progress, Reply, Request,
    Result, Run, Runner, Site, Step, Stop,
    record::journal::{Incident, Time, Timing},
};

/// A try costs one system call, or one query.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Run {
    /// Calls the model and the tools until the run finishes, halts, waits for a person or is paused.
    ///
    /// It blocks, and works on any thread. In async code, call it through `spawn_blocking` to keep other tasks moving.
    pub fn drive(&mut self, bindings: &Bindings, observer: &mut dyn Observer) -> Result<&Status> {
        self.drive_with(bindings, observer, &Cancellation::new())?;
        Ok(&self.status)
    }

    /// The same, until `cancellation` is given. That ends a model call or a read at once, and lets a write finish.
    pub fn drive_with(
        &mut self,
        bindings: &Bindings,
        observer: &mut dyn Observer,
        cancellation: &Cancellation,
    ) -> Result<Stop> {
        self.lock()?;
        self.bind(bindings)?;
        if !cancellation.is_cancelled() {
            if let Some(write) = self.head.notes.unclaimed {
                self.claim(write)?;
            }
            if self.drive_children_with_unclaimed_writes(bindings, observer, cancellation)? == Stop::Paused {
                return Ok(Stop::Paused);
            }
        }
        let site = Site { cancellation: cancellation.clone(), ..self.host.site() };
        let mut driving = Driving {
            run: self,
            driver: Driver::new(),
            bindings,
            observer,
            site: &site,
            queued: Vec::new(),
            timings: HashMap::new(),
            guest_slot: None,
        };
        driving.until_stopped().inspect_err(|error| driving.note_failure(error))
    }

    /// Takes the lock back, after it was let go so that someone else could decide. They may be driving the run now.
    pub(super) fn lock_when_free(&mut self, cancellation: &Cancellation) -> Result<()> {
        while let Err(error) = self.lock() {
            if !error.has_kind(ErrorKind::Busy) || cancellation.is_cancelled() {
                return Err(error);
            }
            cancellation.sleep(LOCK_POLL_INTERVAL);
        }
        Ok(())
    }

    /// Runs the ready calls that need no binding: those of wasm tools and of `recall`.
    pub fn run_unbound_tools(&mut self) -> Result<&Status> {
        while let Some(call) = self.ready_unbound_call() {
            let outcome = self.unbound_runner_of(&call)?.run(&call, self.spec.limits.allowed(Limit::ResultBytes));
            self.seal(Step::Outcome(call, outcome), &mut ())?;
        }
        Ok(&self.status)
    }

    fn ready_unbound_call(&self) -> Option<Call> {
        let mut ready = self.status.calls.iter().filter(|call| call.state == CallState::Ready);
        ready.find(|call| self.place_of(call) != Place::External).cloned()
    }
}

/// One attempt at a call, ready to run on any thread.
struct Attempt {
    call: Call,
    runner: Arc<dyn Runner>,
    result_bytes_max: u64,
}

impl Attempt {
    fn run(self, site: &Site) -> (CallId, Outcome, Timing) {
        let started = Time::now();
        // A tool that panics may have had its effect, so a write must become unknown.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.runner.run_at(&self.call, self.result_bytes_max, site)));
        (self.call.id, outcome.unwrap_or_else(|_| Outcome::Lost("the tool panicked".into())), Timing::since(started))
    }
}

/// A run while it is being driven.
struct Driving<'a> {
    run: &'a mut Run,
    driver: Driver,
    bindings: &'a Bindings,
    observer: &'a mut dyn Observer,
    site: &'a Site,
    /// The calls that the driver has asked for. They start together, when it has nothing more to ask.
    queued: Vec<Attempt>,
    /// How long each call took that is not sealed yet. The model's call has no id.
    timings: HashMap<Option<CallId>, Timing>,
    /// Held from the end of a wait until what it brought is sealed.
    guest_slot: Option<GuestSlot>,
}

/// Passes progress on, and keeps each retry in the journal at once, since a provider can be down for long.
struct RetryRecorder<'a> {
    run: &'a mut Run,
    observer: &'a mut dyn Observer,
}

impl Observer for RetryRecorder<'_> {
    fn progress(&mut self, progress: Progress<'_>) {
        if let Progress::Retrying(why) = progress {
            self.run.try_to_note(why, Incident::Retry);
        }
        self.observer.progress(progress);
    }

    fn wants_pause(&mut self) -> bool {
        self.observer.wants_pause()
    }
}

impl Driving<'_> {
    fn until_stopped(&mut self) -> Result<Stop> {
        let site = self.site;
        let (outcome_sender, outcomes) = mpsc::channel();
        thread::scope(|scope| {
            loop {
                self.pass_on_cancellation();
                for warning in self.run.warnings.drain(..) {
                    self.observer.progress(Progress::Notice(&format!("warning: {warning}")));
                }
                let action = self.driver.poll(&self.run.status);
                if !matches!(action, Some(Action::Seal(_))) {
                    self.guest_slot = None;
                }
                if let Some(action) = action {
                    match self.perform(action)? {
                        Some(stop) => return Ok(stop),
                        None => continue,
                    }
                }
                // Only calls can be in flight here. The first runs on this thread, so a lone call needs no other.
                let mut queued = std::mem::take(&mut self.queued).into_iter();
                let first = queued.next();
                for attempt in queued {
                    let sender = outcome_sender.clone();
                    scope.spawn(move || _ = sender.send(attempt.run(site)));
                }
                let ((call, outcome, timing), slot) = self.run.without_guest(|_| match first {
                    Some(attempt) => attempt.run(site),
                    None => outcomes.recv().expect("this function should hold a sender"),
                });
                self.guest_slot = slot;
                self.pass_on_cancellation();
                self.timings.insert(Some(call), timing);
                self.driver.handle_outcome(call, outcome);
            }
        })
    }

    /// Records in the journal why the run stopped, unless it was cancelled or the store cannot take a commit.
    fn note_failure(&mut self, error: &Error) {
        if !matches!(
            error.typed_kind(),
            ErrorKind::Store | ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::Cancelled
        ) {
            self.run.remarks.took = self.timings.remove(&None);
            self.run.try_to_note(&error.to_string(), Incident::Failure);
            self.run.remarks.took = None;
        }
    }

    fn seal(&mut self, step: Step) -> Result<()> {
        let mut remarks = Remarks::default();
        match &step {
            Step::Outcome(call, _) => {
                remarks.took = self.timings.remove(&Some(call.id));
                remarks.sandbox = self.bindings.runner_of(&call.name).and_then(|runner| runner.sandbox());
            }
            Step::Reply(_) | Step::Overflow(_) => remarks.took = self.timings.remove(&None),
            _ => {}
        }
        self.run.with_remarks(remarks, |run| run.seal(step, self.observer).map(drop))
    }

    fn pass_on_cancellation(&mut self) {
        if self.site.cancellation.is_cancelled() {
            self.driver.handle_cancellation();
        }
    }

    /// Does one action, and says whether it was to stop.
    fn perform(&mut self, action: Action) -> Result<Option<Stop>> {
        match action {
            Action::Stop(stop) => return Ok(Some(stop)),
            Action::Fail(error) => return Err(error),
            Action::Seal(step) => self.seal(step)?,
            Action::ConfirmHead => _ = self.run.refresh()?,
            Action::StartCall(call) => {
                self.queue(&call)?;
                self.observer.progress(Progress::Calling(&call));
            }
            Action::RetryCall(call) => self.queue(&call)?,
            Action::AskModel => self.ask_model()?,
            Action::RunCheck(answer) => match &self.bindings.check {
                Some(check) => self.driver.handle_verdict(check(&answer)),
                None => self.driver.handle_no_answer(),
            },
            Action::AskPerson(call) => self.ask_person(&call)?,
            Action::DriveChildren => self.drive_children()?,
        }
        Ok(None)
    }

    fn queue(&mut self, call: &Call) -> Result<()> {
        tracing::debug!(run = self.run.name(), call = %call.id, tool = call.name, "starting a call");
        let runner = match self.bindings.runner_of(&call.name) {
            Some(runner) => runner,
            None => self.run.unbound_runner_of(call)?,
        };
        let result_bytes_max = self.run.spec.limits.allowed(Limit::ResultBytes);
        self.queued.push(Attempt { call: call.clone(), runner, result_bytes_max });
        Ok(())
    }

    fn ask_model(&mut self) -> Result<()> {
        if self.observer.wants_pause() {
            self.driver.handle_pause();
            return Ok(());
        }
        let reply = match self.run.reply_from_scenario(self.observer)? {
            Some(reply) => Ok(reply),
            None => self.reply_from_model(),
        };
        self.pass_on_cancellation();
        self.driver.handle_reply(reply);
        Ok(())
    }

    fn reply_from_model(&mut self) -> Result<Reply> {
        let spec = self.run.spec.clone();
        let Status { replies, wants_summary, .. } = self.run.status;
        if wants_summary {
            self.observer.progress(Progress::Notice("summarising the conversation, which is near the model's limit"));
        }
        self.observer.progress(Progress::Asking);
        tracing::debug!(run = self.run.name(), replies, wants_summary, "asking the model");
        if self.run.context()?.has_newly_left_out_file {
            self.observer.progress(Progress::Notice(
                "warning: an attached file is left out of this request, since it does not fit context_tokens",
            ));
        }
        // The context is lent out, so that the run is free to note retries.
        let (root, context) = self.run.context.take().expect("the context should have just been made");
        let cancellation = &self.site.cancellation;
        let request = Request { context: &context, spec: &spec, replies, wants_summary, cancellation };
        let (reply, slot) = self.run.without_guest(|run| {
            let started = Time::now();
            let reply = self.bindings.model.reply(&request, &mut RetryRecorder { run, observer: self.observer });
            self.timings.insert(None, Timing::since(started));
            reply
        });
        self.guest_slot = slot;
        self.run.context = Some((root, context));
        reply
    }

    fn ask_person(&mut self, call: &Call) -> Result<()> {
        if self.run.approve_for_scenario(self.observer)? {
            return Ok(());
        }
        let asked_at = (self.run.head.id.clone(), self.run.head.root);
        let is_where_asked = |head: &Head| (&head.id, head.root) == (&asked_at.0, asked_at.1);
        let decision = self.observer.decide_while(call, &mut || {
            self.run.unlock();
            self.run.host.head(self.run.name()).is_ok_and(|head| is_where_asked(&head))
        });
        if self.run.lock.is_none() {
            self.take_run_back()?;
        }
        if !is_where_asked(&self.run.head) {
            self.observer.progress(Progress::Notice(&format!("call {} was decided by someone else", call.id)));
            self.driver = Driver::new();
            return Ok(());
        }
        match decision {
            Some(decision) => self.driver.handle_decision(call.id, decision),
            None => self.driver.handle_no_answer(),
        }
        Ok(())
    }

    /// Takes the run back from whoever decided, with any write that they left.
    fn take_run_back(&mut self) -> Result<()> {
        self.run.lock_when_free(&self.site.cancellation)?;
        self.run.bind(self.bindings)?;
        if let Some(write) = self.run.head.notes.unclaimed {
            self.run.claim(write)?;
        }
        Ok(())
    }

    fn drive_children(&mut self) -> Result<()> {
        let stop = self.run.drive_children(self.bindings, self.observer, &self.site.cancellation)?;
        self.pass_on_cancellation();
        match stop {
            // Their ends are sealed, so the driver finds the run at a new root.
            None => {}
            Some(Stop::Paused) => self.driver.handle_pause(),
            Some(Stop::Waiting | Stop::Cancelled) => self.driver.handle_no_answer(),
        }
        Ok(())
    }
}
