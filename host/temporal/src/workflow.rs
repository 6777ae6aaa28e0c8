//! A run as a workflow. It only decides when to run the activity; the chain decides all else.

use std::{collections::VecDeque, time::Duration};

use reseal::kernel::State;
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowContextView, WorkflowResult,
};

use crate::{
    activity::{Steps, Task},
    order::{Ending, Order, Report},
};

/// Each activity adds about six events, so a history stays far below Temporal's caps.
const ACTIVITIES_PER_HISTORY: usize = 50;
/// Orders past this many are stale or repeated, since each names its step.
const ORDERS_MAX: usize = 1000;
/// How long a dead worker's runs wait before another takes them.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// An activity may wait long for a model or a tool. Its heartbeat tells whether it lives.
const ACTIVITY_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) run: String,
    #[serde(default)]
    pub(crate) orders: VecDeque<Order>,
    /// Whether the run was paused in mid-episode.
    #[serde(default)]
    pub(crate) goes_on: bool,
    #[serde(default)]
    pub(crate) problem: Option<String>,
    /// Whether its first order waits for a person to fix a worker, and to send any other.
    #[serde(default)]
    pub(crate) is_stalled: bool,
}

/// What a workflow is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub(crate) is_busy: bool,
    /// The kind of the error that stopped it.
    pub(crate) problem: Option<String>,
}

#[workflow]
pub(crate) struct RunWorkflow {
    schedule: Schedule,
}

impl Schedule {
    fn has_work(&self) -> bool {
        !self.is_stalled && (self.goes_on || !self.orders.is_empty())
    }
}

#[workflow_methods]
impl RunWorkflow {
    #[init]
    fn new(_context: &WorkflowContextView, schedule: Schedule) -> Self {
        Self { schedule }
    }

    #[run(name = "reseal-run")]
    pub(crate) async fn run(context: &mut WorkflowContext<Self>) -> WorkflowResult<Report> {
        for _ in 0..ACTIVITIES_PER_HISTORY {
            context.wait_condition(|workflow| workflow.schedule.has_work()).await?;
            let task = context.state(|workflow| Task {
                run: workflow.schedule.run.clone(),
                order: workflow.schedule.orders.front().cloned(),
            });
            let retries = RetryPolicy::builder().maximum_interval(Duration::from_secs(30)).build();
            let options =
                ActivityOptions::with_start_to_close_timeout(ACTIVITY_TIMEOUT).heartbeat_timeout(HEARTBEAT_TIMEOUT);
            let had_order = task.order.is_some();
            let orders_before = context.state(|workflow| workflow.schedule.orders.len());
            let Ending { outcome, keeps_order } =
                context.execute_activity(Steps::advance, task, options.retry_policy(retries).build()).await?;
            let has_work = context.state_mut(|Self { schedule }| {
                // An order that came during the activity is the person's sign to try again.
                schedule.is_stalled = keeps_order && schedule.orders.len() == orders_before;
                if had_order && !keeps_order {
                    schedule.orders.pop_front();
                }
                schedule.goes_on = outcome.as_ref().is_ok_and(Report::needs_another_activity);
                schedule.problem = outcome.as_ref().err().cloned();
                schedule.has_work()
            });
            if let Ok(report) = outcome
                && !has_work
                && matches!(report.state, State::Finished | State::Idle)
            {
                return Ok(report);
            }
        }
        match context
            .continue_as_new(context.state(|workflow| workflow.schedule.clone()), ContinueAsNewOptions::default())? {}
    }

    #[signal]
    pub(crate) fn order(&mut self, _context: &mut SyncWorkflowContext<Self>, order: Order) {
        self.schedule.is_stalled = false;
        if self.schedule.orders.len() < ORDERS_MAX {
            self.schedule.orders.push_back(order);
        }
    }

    #[query]
    pub(crate) fn workload(&self, _context: &WorkflowContextView) -> Workload {
        Workload { is_busy: self.schedule.has_work(), problem: self.schedule.problem.clone() }
    }
}
