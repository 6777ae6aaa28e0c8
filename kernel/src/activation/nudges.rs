//! Nudges: an answer that comes while work is open is sent back, a few times, with ids and states only.

use alloc::vec::Vec;

use super::Activation;
use crate::{Code, Error, Limit, block::Salt, builtin, offer::Offer, task::TaskState, wording};

impl Activation<'_> {
    /// Nudges the model if it should be, and says whether it was. Tasks come before children.
    pub(super) fn nudge(&mut self) -> Result<bool, Error> {
        let (most, offer) =
            (self.definition.limits.allowed(Limit::Nudges), Offer::new(&self.definition, &self.next.found));
        let (can_move_tasks, can_wait) = (offer.shows_builtin(builtin::TASKS), offer.shows_builtin(builtin::WAIT));
        let tasks =
            if can_move_tasks && self.next.spent.task_nudges < most { self.current_tasks()? } else { Vec::new() };
        let open: Vec<_> = tasks.into_iter().filter(|task| task.status != TaskState::Done).collect();
        let (code, body) = if !open.is_empty() && open.iter().all(|task| task.status != TaskState::NeedsUser) {
            self.next.spent.task_nudges += 1;
            (Code::OpenTasks, wording::open_tasks(&open))
        } else if !self.next.children.is_empty() && self.next.spent.child_nudges < most {
            self.next.spent.child_nudges += 1;
            (Code::LiveChildren, wording::live_children(&self.next.children, can_wait))
        } else {
            return Ok(false);
        };
        self.note(None, code, Some((&body, Salt::default())));
        Ok(true)
    }
}
