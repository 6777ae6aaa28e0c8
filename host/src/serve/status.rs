//! A run's status as the server gives it: that of `reseal status`, with what only the server knows.

use reseal_kernel::{CallState, Halt, Payload};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Server, activity::Driving, scheduler::WORKING_STATES, waiting::is_run_by_program};
use crate::{FamilyCall, FamilyStatus, Head, Result, Source, runs::show_as_ready};

impl Server {
    pub(super) fn status_of(&self, head: &Head) -> Result<Value> {
        self.describe(head, self.service.status_of_head(head.clone())?)
    }

    /// `family` was read from outside, even if this server is driving the run.
    pub(super) fn describe(&self, head: &Head, mut family: FamilyStatus) -> Result<Value> {
        let top = self.top_of(head)?;
        let is_served = self.agents.of(&top).is_some();
        let activity = self.activities.existing(&top.name);
        let is_busy_here = activity.as_ref().is_some_and(|activity| activity.is_busy());
        let driving = activity.and_then(|activity| activity.driving());
        if is_served && driving.is_none() && family.is_busy && family.first_call(CallState::Unknown).is_some() {
            // Its driver may have ended since the status was read, and taken the knowledge of its write with it.
            family = self.service.status_of_head(self.head(&head.name)?)?;
        }
        if is_busy_here {
            show_own_writes_as_ready(&mut family, driving.as_ref());
            family.is_busy |= WORKING_STATES.contains(&family.state());
        }
        if is_served && !family.is_busy && WORKING_STATES.contains(&family.state()) {
            // A driver may have come and gone since `head` was read. If it failed, it left an error and the same root.
            let latest = self.host.store().head(&head.name)?;
            family.is_busy = latest.is_some_and(|latest| latest.generation != head.generation);
        }
        if family.calls.iter().any(|open| is_run_by_program(&family, open)) {
            // On a call, `running` marks a command that has outlived its host, and so needs a person.
            family.calls.iter_mut().for_each(|open| open.still_running = None);
            family.is_busy = true;
        }
        let mut shown = family.json();
        shown["agent"] = self.agent_name(&top, &family)?.into();
        shown["parent"] = json!(head.notes.parent);
        shown["served"] = is_served.into();
        shown["halt"] = json!(family.status.halt.map(halt_json));
        Ok(shown)
    }

    /// The name under which the run's agent is served, or else the one that it stamped.
    pub(super) fn agent_name(&self, top: &Head, family: &FamilyStatus) -> Result<String> {
        #[derive(Deserialize)]
        struct Named {
            name: Option<Payload>,
        }
        if let Some(agent) = self.agents.of(top) {
            return Ok(agent.name.clone());
        }
        let source: &dyn Source = &**self.host.store();
        let Named { name } = source.require(family.status.definition)?.peek()?;
        Ok(name.map(|name| source.text(name)).transpose()?.flatten().unwrap_or_default())
    }
}

/// To the store, a write that has no result yet is unknown. The server knows which it is running, or is about to.
fn show_own_writes_as_ready(family: &mut FamilyStatus, driving: Option<&Driving>) {
    let is_own = |open: &FamilyCall| {
        let unknown_keys = driving.and_then(|driving| driving.unknown_keys.get());
        let is_running = unknown_keys.is_some_and(|keys| !keys.contains(&open.call.key));
        // A write that was lost has a report.
        open.call.state == CallState::Unknown && (open.is_unclaimed || (is_running && open.report.is_none()))
    };
    for open in family.calls.iter_mut().filter(|open| is_own(open)) {
        open.call.state = CallState::Ready;
        open.is_unclaimed = false;
        open.still_running = None;
        let child = family.descendants.iter_mut().find(|child| Some(&child.run) == open.child.as_ref());
        show_as_ready(child.map_or(&mut family.status, |child| &mut child.status), Some(open.call.id));
    }
}

pub(super) fn halt_json(halt: Halt) -> Value {
    let needed = match halt {
        Halt::Budget { limit, allowed, found } => Some(limit.show(found.saturating_sub(allowed))),
        _ => None,
    };
    json!({"reason": halt.reason(), "text": halt.to_string(), "needed": needed})
}
