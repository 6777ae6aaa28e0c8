//! The `tasks` tool, with which the model keeps a list of its work.
//!
//! The calls of a step edit one copy of the list in RAM. [`Activation::seal_tasks`] stores it at the end of the step,
//! so a step makes at most one block for the list, however many calls change it.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use super::{Activation, LocalOutcome};
use crate::{
    Block, Cid, Code, Error, Limit, Payload,
    block::Salt,
    json::Json,
    limits::add,
    task::{self, Task, TaskState},
    wording,
};

impl Activation<'_> {
    /// A copy of the list, including this step's changes.
    pub(super) fn current_tasks(&self) -> Result<Vec<Task>, Error> {
        match &self.tasks {
            Some(tasks) => Ok(tasks.clone()),
            None => task::load(self.next.tasks, self.blocks),
        }
    }

    /// Applies all the changes, or none.
    pub(super) fn change_tasks(&mut self, changes: &Json, salt: Salt) -> Result<LocalOutcome, Error> {
        let mut tasks = self.current_tasks()?;
        if let Err(why) = self.apply_task_changes(&mut tasks, changes, salt) {
            return Ok((Code::LocalError, why));
        }
        let list = wording::task_list(&tasks);
        self.tasks = Some(tasks);
        Ok((Code::LocalResult, list))
    }

    /// Adds tasks and then updates them, so that one call can do both. On an error, `tasks` may be partly changed.
    fn apply_task_changes(&mut self, tasks: &mut Vec<Task>, changes: &Json, salt: Salt) -> Result<(), String> {
        let tasks_max = self.definition.limits.allowed(Limit::Tasks);
        // An amendment can lower the limit below the current length, and the list must still take changes.
        let capacity = tasks_max.max(tasks.len() as u64);

        let titles = changes.get("add").and_then(Json::as_array).unwrap_or_default();
        if titles.len() as u64 > tasks_max {
            return Err(wording::over_limit(Limit::Tasks, tasks_max, titles.len() as u64));
        }
        for title in titles.iter().filter_map(Json::as_str) {
            let id = add(tasks.last().map_or(0, |last| last.id), 1);
            let title = self.put_task_text(title, salt);
            tasks.push(Task { id, status: TaskState::Pending, title, note: None });
        }

        for update in changes.get("update").and_then(Json::as_array).unwrap_or_default() {
            let id = update.get("id").and_then(Json::as_count);
            let Ok(position) = tasks.binary_search_by_key(&id, |task| Some(task.id)) else {
                return Err(wording::unknown_task(tasks));
            };
            if let Some(status) = update.get("status").and_then(Json::as_str).and_then(TaskState::from_name) {
                tasks[position].status = status;
            }
            if let Some(note) = update.get("note").and_then(Json::as_str) {
                tasks[position].note = Some(self.put_task_text(note, salt));
            }
        }

        // The oldest tasks that are done make room. The newest task always stays, since the next id follows from it.
        while tasks.len() as u64 > capacity {
            let older = &tasks[..tasks.len() - 1];
            let Some(position) = older.iter().position(|task| task.status == TaskState::Done) else {
                return Err(wording::over_limit(Limit::Tasks, tasks_max, tasks.len() as u64));
            };
            tasks.remove(position);
        }
        Ok(())
    }

    fn put_task_text(&mut self, text: &str, salt: Salt) -> Payload {
        let (payload, block) = salt.derive(text);
        self.task_texts.push(block);
        payload
    }

    /// Stores the list if this step has changed it, with those of the step's texts that the list still refers to.
    pub(super) fn seal_tasks(&mut self) -> Result<(), Error> {
        let Some(tasks) = self.tasks.take() else { return Ok(()) };
        if tasks.is_empty() {
            return Ok(());
        }
        let mut in_use: BTreeSet<Cid> = BTreeSet::new();
        for task in &tasks {
            in_use.insert(task.title.cid());
            if let Some(note) = task.note {
                in_use.insert(note.cid());
            }
        }
        self.task_texts.retain(|text| in_use.contains(&text.cid()));
        self.new_blocks.append(&mut self.task_texts);

        let list = Block::encode(&tasks)?;
        self.next.tasks = Some(list.cid());
        self.new_blocks.push(list);
        Ok(())
    }
}
