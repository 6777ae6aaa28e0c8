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
    AgentFile, Bindings, Error, Host, Observer, Progress, Result, Run,
    cli::{complain, print_error},
    kernel::Cid,
};
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::order::{Ending, Order, Report};

const REPLIES_PER_ACTIVITY: u32 = 20;
/// With the waits between them, these span about three minutes of a provider's outage.
const PROVIDER_ATTEMPTS: u32 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) run: String,
    pub(crate) order: Option<Order>,
}

pub(crate) struct Steps {
    host: Host,
    agents: Vec<AgentFile>,
    /// By definition, so that MCP servers start once.
    bindings: Mutex<HashMap<Cid, Arc<Bindings>>>,
    stopping: Arc<AtomicBool>,
}

struct Slice<'a> {
    run: &'a str,
    replies: u32,
    pauses: [&'a AtomicBool; 2],
}

impl Observer for Slice<'_> {
    fn progress(&mut self, progress: Progress<'_>) {
        if let Progress::Notice(notice) = progress {
            complain(format!("{}: {notice}", self.run));
        }
    }

    fn wants_pause(&mut self) -> bool {
        self.replies += 1;
        self.replies > REPLIES_PER_ACTIVITY || self.pauses.iter().any(|pause| pause.load(Relaxed))
    }
}

impl Steps {
    pub(crate) fn new(host: Host, agents: Vec<AgentFile>, stopping: Arc<AtomicBool>) -> Self {
        Self { host, agents, bindings: Mutex::default(), stopping }
    }

    /// A path in the shared store is never followed: only this worker's own files can make it run a command.
    fn bindings_for(&self, run: &Run) -> Result<Arc<Bindings>> {
        let (mut known, name) = (self.bindings.lock().unwrap_or_else(PoisonError::into_inner), &run.spec().name);
        if let Some(bindings) = known.get(&run.status().definition) {
            return Ok(bindings.clone());
        }
        let unknown =
            || Error::new("binding", format!("this worker has no agent named {name:?}; start it with that --agent"));
        let bindings = Arc::new(
            self.agents.iter().find(|file| file.name() == name).ok_or_else(unknown)?.bindings_for(run.spec())?,
        );
        known.insert(run.status().definition, bindings.clone());
        Ok(bindings)
    }

    fn drive(&self, task: &Task, cancelled: &AtomicBool, keeps_order: &mut bool) -> Result<Report> {
        let mut run = self.host.run(&task.run)?;
        let (bindings, mut slice) =
            (self.bindings_for(&run)?, Slice { run: &task.run, replies: 0, pauses: [cancelled, &self.stopping] });
        run.bind(&bindings)?;
        let mut carry_out = |order: &Order, run: &mut Run| {
            *keeps_order = false;
            order.carry_out(&self.host, run)
        };
        match task.order.as_ref().map(|order| (order, order.child.as_ref())) {
            Some((order, None)) => carry_out(order, &mut run)?,
            Some((order, Some(child))) if run.descendants()?.iter().any(|live| live.run == *child) => {
                // Only this copy of the child may start a write that it releases.
                let mut child = self.host.run(child)?;
                child.bind(&bindings)?;
                carry_out(order, &mut child)?;
                child.drive(&bindings, &mut slice)?;
            }
            _ => *keeps_order = false,
        }
        let status = run.drive(&bindings, &mut slice)?;
        Ok(Report { step: status.step, root: status.root, state: status.state })
    }

    /// An error that passes is tried again. Any other is the answer, and the workflow waits for a person.
    fn attempt(&self, task: &Task, attempt: u32, cancelled: &AtomicBool) -> Result<Ending, String> {
        let mut keeps_order = task.order.is_some();
        let outcome = self.drive(task, cancelled, &mut keeps_order).map_err(|error| {
            print_error(&error.clone().within(&task.run));
            error.kind().to_owned()
        });
        match outcome.as_ref().map_err(String::as_str) {
            Err(kind @ ("store" | "busy" | "conflict")) => return Err(kind.into()),
            Err(kind @ "provider") if attempt < PROVIDER_ATTEMPTS => return Err(kind.into()),
            _ => task.order.iter().filter(|_| !keeps_order).for_each(|order| order.discard_letter(&self.host)),
        }
        Ok(Ending { outcome, keeps_order })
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
        let (cancelled, attempt) = (Arc::new(AtomicBool::new(false)), context.info().attempt);
        let seen = cancelled.clone();
        let mut work = tokio::task::spawn_blocking(move || self.attempt(&task, attempt, &seen));
        loop {
            if let Ok(done) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
                return Ok(done?.map_err(|kind| Error::new("activity", format!("{kind}: see the worker's log")))?);
            }
            cancelled.store(context.is_cancelled(), Relaxed);
            context.record_heartbeat(()).await?;
        }
    }
}
