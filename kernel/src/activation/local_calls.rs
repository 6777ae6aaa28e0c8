//! Runs the calls that need no host: `memory_patch`, a guest's own tools, and the built-in tools except `recall`.
//!
//! They run in the order of the reply, before any external call is released, and each is answered with a note. The
//! exception is `wait`, which stays open until `children` closes it.

use alloc::{string::String, sync::Arc, vec::Vec};

use super::{Activation, LocalOutcome};
use crate::{
    Code, Error, Limit, Place, Stage, builtin, cache::ReadReply, definition::StampedTool, limits::add, room::Room,
    wording,
};

/// The work after which a step runs no more local calls, in bytes. The default limits stay below it.
///
/// A small call can cost as much as the memory, the tools or the tasks that it goes through, so counting calls is not
/// enough to bound a step.
const LOCAL_WORK_MAX: u64 = 16 << 20;
/// Going through one tool or one task counts as this many bytes of memory.
const WORK_PER_ITEM: u64 = 32;

impl Activation<'_> {
    pub(super) fn run_local_calls(&mut self) -> Result<(), Error> {
        let definition = self.definition.clone();
        let mut work = 0;
        for call in self.open_calls() {
            if call.place(&definition) != Place::Local || call.stage == Stage::Waiting {
                continue;
            }
            let count = add(self.next.spent.local, 1);
            if !self.halt_unless_fits(Limit::LocalCallsPerActivation, count) {
                break;
            }
            self.next.spent.local = count;

            let tool = call.stamped_tool(&definition);
            if tool.is_some_and(|tool| tool.is_builtin(builtin::WAIT)) {
                self.start_waiting(call.index)?;
                continue;
            }
            let reply = self.turn_mut()?.reply;
            let read = self.cache.reply(reply, self.blocks)?;
            let (code, body) = if work <= LOCAL_WORK_MAX {
                self.run_local_call(tool, call.index, &read)?
            } else {
                (Code::OverLimit, String::from(wording::TOO_MUCH_LOCAL_WORK))
            };
            work = add(work, self.work_of_call(tool));

            // The kernel's own results are bounded already, but a guest's tool can return anything.
            let is_registered = tool.is_some_and(|tool| tool.place == Place::Local);
            let size = body.len() as u64;
            if is_registered && size > definition.limits.allowed(Limit::ResultBytes) {
                self.note_oversize(call.index, size);
                self.close_call(call.index, true)?;
            } else {
                self.note(Some(call.index), code, Some((&body, read.salt)));
                self.close_call(call.index, code == Code::LocalError)?;
            }
        }
        // Memory is shared with the agent, so `make_mut` would copy it even if there were nothing to seal.
        if self.memory.has_drafts() {
            Arc::make_mut(&mut self.memory).seal_drafts();
        }
        Ok(())
    }

    fn start_waiting(&mut self, index: u32) -> Result<(), Error> {
        for call in &mut self.turn_mut()?.open {
            if call.index == index {
                call.stage = Stage::Waiting;
            }
        }
        Ok(())
    }

    /// What a call to `tool` counts against [`LOCAL_WORK_MAX`]. `None` is `memory_patch`.
    fn work_of_call(&self, tool: Option<&StampedTool>) -> u64 {
        let Some(tool) = tool else { return self.memory.size() };
        let items = if tool.is_builtin(builtin::SEARCH) {
            self.definition.tools.len()
        } else if tool.is_builtin(builtin::TASKS) {
            self.tasks.as_ref().map_or(0, Vec::len)
        } else {
            0
        };
        WORK_PER_ITEM * items as u64
    }

    fn run_local_call(
        &mut self,
        tool: Option<&StampedTool>,
        index: u32,
        read: &ReadReply,
    ) -> Result<LocalOutcome, Error> {
        match tool {
            None => self.patch_memory(index, read),
            Some(tool) if tool.is_builtin(builtin::SEARCH) => self.search_tools(&read.arguments(index)?),
            Some(tool) if tool.is_builtin(builtin::TASKS) => self.change_tasks(&read.arguments(index)?, read.salt),
            Some(tool) if tool.is_builtin(builtin::SPAWN) => {
                self.spawn(&read.arguments(index)?, read.reply.calls.len() as u32, read.salt)
            }
            Some(tool) => self.run_registered(&tool.name, &read.call(index)?.arguments),
        }
    }

    fn patch_memory(&mut self, index: u32, read: &ReadReply) -> Result<LocalOutcome, Error> {
        let patch = read.arguments(index)?;
        let bytes_max = Room::of(&self.definition).memory;
        let memory = Arc::make_mut(&mut self.memory);
        match memory.patch(&patch, &self.definition.planes, bytes_max, read.salt, self.blocks)? {
            Ok(changes) => Ok((Code::LocalResult, changes)),
            Err(why) => Ok((Code::BadPatch, why)),
        }
    }

    /// Runs a tool that the guest has registered.
    fn run_registered(&self, name: &str, arguments: &str) -> Result<LocalOutcome, Error> {
        let Some((_, function)) = self.local_tools.find(name) else {
            return Err(Error::Binding { tool: name.into(), why: "is missing from this guest".into() });
        };
        match function(arguments) {
            Ok(result) => Ok((Code::LocalResult, result)),
            Err(why) => Ok((Code::LocalError, why)),
        }
    }
}
