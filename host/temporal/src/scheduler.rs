//! The connection to Temporal: a worker, orders and queries.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use reseal::{AgentFile, Error, Result, Service, console::complain};
use temporalio_client::{
    Client, ClientOptions, Connection, WorkflowQueryOptions, WorkflowStartOptions,
    envconfig::LoadClientConfigProfileOptions,
};
use temporalio_sdk::{
    Runtime, Worker, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, SlotSupplier, TunerHolder, WorkerTuner},
};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    activity::Steps,
    order::Order,
    workflow::{RunWorkflow, Schedule, Workload},
};

/// How long a workflow waits for the worker that had it, which may be dead.
const STICKY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a worker that is stopping waits for its calls before it cancels them. A write still runs to its end.
const GRACE: Duration = Duration::from_secs(60);
/// A workflow task only schedules the next activity, so many can run at once.
const WORKFLOW_TASKS_AT_ONCE: usize = 100;

pub(crate) struct Scheduler {
    client: Client,
    queue: String,
    runtime: tokio::runtime::Runtime,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new("temporal", format!("Temporal failed: {cause}"))
        .with_hint("check TEMPORAL_ADDRESS, and that a worker is running")
}

impl Scheduler {
    pub(crate) fn connect(queue: &str) -> Result<Self> {
        let runtime = tokio::runtime::Runtime::new().map_err(failed)?;
        let (connection, options) =
            ClientOptions::load_from_config(LoadClientConfigProfileOptions::default()).map_err(failed)?;
        let client = runtime.block_on(async {
            Client::new(Connection::connect(connection).await.map_err(failed)?, options).map_err(failed)
        })?;
        Ok(Self { client, queue: queue.into(), runtime })
    }

    fn workflow_id(&self, run: &str) -> String {
        format!("{}/{run}", self.queue)
    }

    /// Signals a run's workflow, and starts one if there is none.
    pub(crate) fn send(&self, run: &str, order: Order) -> Result<()> {
        let schedule = Schedule { run: run.into(), ..Schedule::default() };
        let options = WorkflowStartOptions::new(&self.queue, self.workflow_id(run)).build();
        let sent =
            self.client.signal_with_start_workflow(RunWorkflow::run, schedule, RunWorkflow::order, order, options);
        self.runtime.block_on(sent).map(drop).map_err(failed)
    }

    pub(crate) fn workload(&self, run: &str) -> Result<Workload> {
        let workflow = self.client.get_workflow_handle::<RunWorkflow>(self.workflow_id(run));
        self.runtime
            .block_on(workflow.query(RunWorkflow::workload, (), WorkflowQueryOptions::default()))
            .map_err(failed)
    }

    /// Works until SIGTERM or Ctrl-C, and then until each run is between calls.
    pub(crate) fn work(&self, service: Service, agents: Vec<AgentFile>, runs_at_once: usize) -> Result<()> {
        let stopping = Arc::new(AtomicBool::new(false));
        let slots = |count: usize| SlotSupplier::FixedSize(FixedSizeSlotSupplier::new(count));
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots(runs_at_once))
            .workflow_task_slot_supplier(slots(WORKFLOW_TASKS_AT_ONCE));
        let options = WorkerOptions::new(&self.queue)
            .tuner(WorkerTuner::from(
                tuner.local_activity_task_slot_supplier(slots(1)).nexus_task_slot_supplier(slots(1)).build(),
            ))
            .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
            .graceful_shutdown_period(GRACE)
            .register_activities(Steps::new(service, agents, stopping.clone())?)
            .register_workflow::<RunWorkflow>()
            .map_err(failed)?;
        self.runtime.block_on(async {
            let runtime = Runtime::from_current_tokio(Default::default()).map_err(failed)?;
            let mut worker = Worker::new(&runtime, self.client.clone(), options.build()).map_err(failed)?;
            let shut_down = worker.shutdown_handle();
            let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;
            tokio::spawn(async move {
                tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} }
                complain("Stopping, once the calls under way have ended.");
                stopping.store(true, Relaxed);
                shut_down();
            });
            complain(format!("Working on the queue {}.", self.queue));
            worker.run().await.map_err(failed)
        })
    }
}
