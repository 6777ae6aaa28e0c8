//! The one activity: it carries out an order, and drives the run for a while.
//!
//! Temporal may run it any number of times. Each attempt restores the run, so a write that an
//! earlier one released is unknown, and waits for a person.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use reseal::{
    AgentFile, Bindings, Cancellation, Error, ErrorKind, Executor, Host, Observer, Progress, Result, Run, RunNotes,
    Service, Stop,
    console::{complain, print_error},
    kernel::Cid,
};
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::order::{Ending, Order, Report};

/// After this many replies, a run gives its worker's slot to the next in the queue.
const REPLIES_PER_ACTIVITY: u32 = 20;
/// With the waits between them, these span at least three minutes of a provider's outage. A refusal gets only one.
const PROVIDER_ATTEMPTS: u32 = 10;
/// A tenth of the time after which Temporal takes a worker for dead.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) run: String,
    pub(crate) order: Option<Order>,
}

pub(crate) struct Steps {
    service: Service,
    /// Runs are opened through this, so always in the stock guest and with no path from the store.
    host: Host,
    agents: Vec<AgentFile>,
    /// By definition, so that MCP servers start once.
    bindings: Mutex<HashMap<Cid, Arc<Bindings>>>,
    is_stopping: Arc<AtomicBool>,
}

/// Logs notices, and pauses the run when its activity has done its share or its worker is stopping.
struct ActivityObserver<'a> {
    run: &'a str,
    replies: u32,
    is_stopping: &'a AtomicBool,
}

impl Observer for ActivityObserver<'_> {
    fn progress(&mut self, progress: Progress<'_>) {
        if let Progress::Notice(notice) = progress {
            complain(format!("{}: {notice}", self.run));
        }
    }

    fn wants_pause(&mut self) -> bool {
        self.replies += 1;
        self.replies > REPLIES_PER_ACTIVITY || self.is_stopping.load(Relaxed)
    }
}

impl Steps {
    pub(crate) fn new(service: Service, agents: Vec<AgentFile>, is_stopping: Arc<AtomicBool>) -> Result<Self> {
        Ok(Self { host: service.host()?, service, agents, bindings: Mutex::default(), is_stopping })
    }

    /// A path in the shared store is never followed: only this worker's own files can make it run a command.
    fn bindings_for(&self, run: &Run) -> Result<Arc<Bindings>> {
        let mut known = self.bindings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bindings) = known.get(&run.status().definition) {
            return Ok(bindings.clone());
        }
        let name = &run.spec().name;
        let Some(file) = self.agents.iter().find(|file| file.name() == name) else {
            return Err(Error::new(ErrorKind::Binding, format!("this worker has no agent named {name:?}"))
                .with_hint("start it with that --agent"));
        };
        let bindings = Arc::new(file.for_run(self.service.location(), &RunNotes::default()).bindings_for(run.spec())?);
        known.insert(run.status().definition, bindings.clone());
        Ok(bindings)
    }

    fn open(&self, name: &str) -> Result<(Run, Arc<Bindings>)> {
        let mut run = self.host.run(name)?;
        let bindings = self.bindings_for(&run)?;
        run.bind(&bindings)?;
        Ok((run, bindings))
    }

    fn carry_out(&self, order: &Order, run: &mut Run, bindings: &Bindings) -> Result<()> {
        let apply = |run: &mut Run, executor| match order.command_for(run, &self.host)? {
            Some(command) => self.service.apply(run, command, executor),
            None => Ok(()),
        };
        match &order.child {
            None => apply(run, Executor::Here),
            Some(child) if run.descendants()?.iter().any(|live| live.run == *child) => {
                let mut child = self.host.run(child)?;
                child.bind(bindings)?;
                apply(&mut child, Executor::Elsewhere)
            }
            // The child has ended, so the order is stale.
            Some(_) => Ok(()),
        }
    }

    fn advance_run(
        &self,
        task: &Task,
        mut run: Run,
        bindings: &Bindings,
        cancellation: &Cancellation,
    ) -> Result<Report> {
        if let Some(order) = &task.order {
            self.carry_out(order, &mut run, bindings)?;
        }
        let mut observer = ActivityObserver { run: &task.run, replies: 0, is_stopping: &self.is_stopping };
        let stop = run.drive_with(bindings, &mut observer, cancellation)?;
        let status = run.status();
        Ok(Report { step: status.step, root: status.root, state: status.state, is_paused: stop != Stop::Waiting })
    }

    /// An error that may pass is returned, so that Temporal tries again. Any other is the activity's result, and the
    /// workflow then waits for a person.
    fn attempt(&self, task: &Task, attempt: u32, cancellation: &Cancellation) -> Result<Ending> {
        let opened = self.open(&task.run);
        let keeps_order = task.order.is_some() && opened.is_err();
        let outcome = opened.and_then(|(run, bindings)| self.advance_run(task, run, &bindings, cancellation));
        if let Err(error) = &outcome {
            print_error(&error.clone().within(&task.run));
            let may_pass = match error.typed_kind() {
                ErrorKind::Store | ErrorKind::Busy | ErrorKind::Conflict => true,
                ErrorKind::Provider => error.is_temporary() && attempt < PROVIDER_ATTEMPTS,
                _ => false,
            };
            if may_pass {
                // Only the kind goes into Temporal's history, since the words may quote the run.
                return Err(Error::new("activity", format!("{}: see the worker's log", error.kind())));
            }
        }
        if let Some(order) = task.order.as_ref().filter(|_| !keeps_order) {
            order.discard_letter(&self.host);
        }
        Ok(Ending { outcome: outcome.map_err(|error| error.kind().to_owned()), keeps_order })
    }
}

#[activities]
impl Steps {
    #[activity(name = "reseal-advance")]
    pub(crate) async fn advance(
        self: Arc<Self>,
        context: ActivityContext,
        task: Task,
    ) -> Result<Ending, ActivityError> {
        let attempt = context.info().attempt;
        let cancellation = Cancellation::new();
        let workers_cancellation = cancellation.clone();
        let mut work = tokio::task::spawn_blocking(move || self.attempt(&task, attempt, &workers_cancellation));
        loop {
            if let Ok(joined) = tokio::time::timeout(HEARTBEAT_INTERVAL, &mut work).await {
                return Ok(joined??);
            }
            if context.is_cancelled() {
                cancellation.cancel();
            }
            context.record_heartbeat(()).await?;
        }
    }
}
