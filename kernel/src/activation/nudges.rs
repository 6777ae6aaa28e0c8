//! Nudges: an answer that comes while tasks are open or children are running is sent back to the model.
//!
//! The `nudges` limit bounds each of the two kinds in an episode, after which the answer is accepted. A nudge holds
//! only ids and states, so it needs no salt.

use alloc::vec::Vec;

use super::Activation;
use crate::{
    Code, Error, Limit,
    block::Salt,
    builtin,
    offer::Offer,
    task::{Task, TaskState},
    wording,
};

impl Activation<'_> {
    /// Nudges the model if a nudge is due, and returns whether it did. Tasks come before children.
    pub(super) fn nudge(&mut self) -> Result<bool, Error> {
        let nudges_max = self.definition.limits.allowed(Limit::Nudges);
        let offer = Offer::new(&self.definition, &self.next.found);
        let can_change_tasks = offer.shows_builtin(builtin::TASKS);
        let can_wait = offer.shows_builtin(builtin::WAIT);

        if can_change_tasks && self.next.spent.task_nudges < nudges_max {
            let mut open: Vec<Task> = self.current_tasks()?;
            open.retain(|task| task.status != TaskState::Done);
            // If a task needs the user, answering is the right thing to do.
            let needs_user = open.iter().any(|task| task.status == TaskState::NeedsUser);
            if !open.is_empty() && !needs_user {
                self.next.spent.task_nudges += 1;
                let body = wording::open_tasks(&open);
                self.note(None, Code::OpenTasks, Some((&body, Salt::default())));
                return Ok(true);
            }
        }
        if !self.next.children.is_empty() && self.next.spent.child_nudges < nudges_max {
            self.next.spent.child_nudges += 1;
            let body = wording::live_children(&self.next.children, can_wait);
            self.note(None, Code::LiveChildren, Some((&body, Salt::default())));
            return Ok(true);
        }
        Ok(false)
    }
}
