//! The `tasks` tool. The kernel never reads a title or a note back, so either can be erased.

use alloc::{string::String, vec::Vec};

use super::{Activation, LocalOutcome};
use crate::{
    Block, Cid, Code, Error, Limit, Payload,
    block::Salt,
    json::Json,
    limits::add,
    task::{self, Task, TaskState},
    wording,
};

fn change(
    tasks: &mut Vec<Task>,
    changes: &Json,
    most: u64,
    mut put: impl FnMut(&str) -> Payload,
) -> Result<(), String> {
    let listed = |key: &str| changes.get(key).and_then(Json::as_array).unwrap_or_default();
    let (before, added) = (tasks.len(), listed("add").len());
    if added as u64 > most {
        return Err(wording::over_limit(Limit::Tasks, most, added as u64));
    }
    for title in listed("add").iter().filter_map(Json::as_str) {
        tasks.push(Task {
            id: add(tasks.last().map_or(0, |last| last.id), 1),
            status: TaskState::Pending,
            title: put(title),
            note: None,
        });
    }
    for update in listed("update") {
        let id = update.get("id").and_then(Json::as_count);
        let at = tasks.binary_search_by_key(&id, |task| Some(task.id)).map_err(|_| wording::unknown_task(tasks))?;
        let (task, text) = (&mut tasks[at], |key: &str| update.get(key).and_then(Json::as_str));
        task.status = text("status").and_then(TaskState::from_name).unwrap_or(task.status);
        task.note = text("note").map(&mut put).or(task.note);
    }
    // The oldest tasks that are done make room. The newest stays, since ids count on from it.
    while tasks.len() as u64 > most.max(before as u64) {
        let done = tasks[..tasks.len() - 1].iter().position(|task| task.status == TaskState::Done);
        tasks.remove(done.ok_or_else(|| wording::over_limit(Limit::Tasks, most, tasks.len() as u64))?);
    }
    Ok(())
}

impl Activation<'_> {
    pub(super) fn current_tasks(&self) -> Result<Vec<Task>, Error> {
        self.tasks.clone().map_or_else(|| task::load(self.next.tasks, self.blocks), Ok)
    }

    /// Applies all the changes, or none.
    pub(super) fn change_tasks(&mut self, changes: &Json, salt: Salt) -> Result<LocalOutcome, Error> {
        let mut tasks = self.current_tasks()?;
        let put = |text: &str| {
            let (payload, block) = salt.derive(text);
            self.task_texts.push(block);
            payload
        };
        if let Err(why) = change(&mut tasks, changes, self.definition.limits.allowed(Limit::Tasks), put) {
            return Ok((Code::LocalError, why));
        }
        Ok((Code::LocalResult, wording::task_list(self.tasks.insert(tasks))))
    }

    /// Makes the block of tasks that were changed, with the texts that are still in use.
    pub(super) fn seal_tasks(&mut self) -> Result<(), Error> {
        let Some(tasks) = self.tasks.take().filter(|tasks| !tasks.is_empty()) else { return Ok(()) };
        let used: alloc::collections::BTreeSet<Cid> =
            tasks.iter().flat_map(|task| task.note.iter().chain([&task.title])).map(Payload::cid).collect();
        let block = Block::encode(&tasks)?;
        self.next.tasks = Some(block.cid());
        self.new_blocks.extend(self.task_texts.drain(..).filter(|text| used.contains(&text.cid())).chain([block]));
        Ok(())
    }
}
