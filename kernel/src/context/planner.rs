//! Turns checkpoints, oldest first, into the entries of a plan.
//!
//! Each checkpoint contributes its event and then its notes. A reply is held back as an [`OpenTurn`] until all its
//! calls have results, because a provider refuses a request that has a call without its result.

use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::mem;

use super::{Entry, Plan};
use crate::{
    Attached, Blocks, CallId, Checkpoint, Code, Error, Event, Note, Part, Payload, Phase, Resolution, Role, attachment,
    builtin,
    definition::{Definition, descriptor},
    memory::Memory,
    offer::Offer,
    part,
    room::Room,
    task, wording,
};

/// A reply whose results are still being collected.
struct OpenTurn {
    step: u64,
    reply: Entry,
    /// The arguments that a person substituted, by the call's index.
    edits: BTreeMap<u32, Payload>,
    results: BTreeMap<u32, CallResult>,
}

struct CallResult {
    content: Vec<Part>,
    error: bool,
}

impl OpenTurn {
    /// The reply, then its results in call order, whatever order they arrived in.
    fn into_entries(self) -> Vec<Entry> {
        let mut entries = vec![self.reply];
        for (index, result) in self.results {
            let mut content: Vec<Part> = match self.edits.get(&index) {
                Some(edited) => vec![wording::EDITED_BEFORE.into(), Part::whole(*edited), wording::EDITED_AFTER.into()],
                None => Vec::new(),
            };
            content.extend(result.content);
            entries.push(Entry::Result { call: CallId { step: self.step, index }, content, error: result.error });
        }
        entries
    }
}

pub(super) struct Planner<'a> {
    definition: &'a Definition,
    offer: Offer<'a>,
    /// The latest step that changed the tools or the earlier messages. Replies up to this step are stale.
    prefix_step: Option<u64>,
    /// The step at which memory is shown.
    memory_step: Option<u64>,
    plan: Plan,
    turn: Option<OpenTurn>,
    /// Reports on children that have ended. They become the result of a `wait`, or a message once no turn is open.
    child_reports: Vec<Part>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        definition: &'a Definition,
        offer: Offer<'a>,
        prefix_step: Option<u64>,
        memory_step: Option<u64>,
    ) -> Self {
        Self {
            definition,
            offer,
            prefix_step,
            memory_step,
            plan: Plan::default(),
            turn: None,
            child_reports: Vec::new(),
        }
    }

    /// Starts a plan that does not extend another.
    pub(super) fn add_prompt_and_tools(&mut self) -> Result<(), Error> {
        let prompt = self.offer.system_prompt();
        if !prompt.is_empty() {
            self.plan.entries.push(Entry::System(prompt));
        }
        self.plan.tools.extend(self.offer.visible().map(|(_, tool)| Part::whole(tool.descriptor)));
        if self.definition.has_memory() {
            let writable = self.definition.planes.iter().filter(|plane| !plane.read_only);
            let names: Vec<&str> = writable.map(|plane| plane.name.as_str()).collect();
            let tool = wording::memory_tool(&names, Room::of(self.definition).memory);
            self.plan.tools.push(Part::Literal(descriptor(&tool)?));
        }
        Ok(())
    }

    /// Adds the next checkpoint of the chain.
    pub(super) fn add(&mut self, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<(), Error> {
        self.add_event(checkpoint);

        // What the kernel says outside any call. It must follow the turn that this step closes.
        let mut messages = Vec::new();
        for note in &checkpoint.emitted {
            match (note.code, note.call) {
                (Code::ChildFinished | Code::ChildFailed, _) => {
                    let heading = wording::child_heading(checkpoint.event.call(), self.child_reports.is_empty());
                    let report = self.note_text(note);
                    self.child_reports.push(Part::Literal(heading));
                    self.child_reports.extend(report);
                }
                (Code::Waited, Some(index)) if !self.child_reports.is_empty() => {
                    let reports = mem::take(&mut self.child_reports);
                    self.add_result(index, reports, false);
                }
                (Code::Summary, _) => messages.push(self.window_opening(note, checkpoint, blocks)?),
                (Code::EmptySummary, _) => {}
                (_, Some(index)) => self.add_result(index, self.note_text(note), note.code.is_error()),
                (_, None) => messages.push(self.note_text(note)),
            }
        }
        if checkpoint.phase != Phase::Tools
            && let Some(turn) = self.turn.take()
        {
            self.plan.entries.extend(turn.into_entries());
        }
        if self.turn.is_none() {
            messages.push(mem::take(&mut self.child_reports));
        }
        // The message that holds a summary includes memory already.
        let is_summary = checkpoint.step > 0 && checkpoint.step == checkpoint.window;
        if self.memory_step == Some(checkpoint.step) && !is_summary {
            messages.push(self.memory_section(checkpoint, blocks)?);
        }
        self.plan.entries.extend(messages.into_iter().filter(|parts| !parts.is_empty()).map(Entry::User));
        Ok(())
    }

    pub(super) fn finish(self) -> Plan {
        Plan { pending: self.turn.map(OpenTurn::into_entries).unwrap_or_default(), ..self.plan }
    }

    fn add_event(&mut self, checkpoint: &Checkpoint) {
        let step = checkpoint.step;
        match checkpoint.event {
            Event::Input { text, ref attachments, .. } => {
                self.plan.entries.push(Entry::User(with_files(vec![Part::whole(text)], attachments)));
            }
            // A dropped reply is never shown again, and a summary is shown through its note.
            Event::Reply { .. } if checkpoint.has_note(&[Code::OversizeReply, Code::Summary, Code::EmptySummary]) => {}
            // This resolves a child rather than a call, and its note is the report.
            Event::Resolve { .. } if checkpoint.has_note(&[Code::ChildFinished, Code::ChildFailed]) => {}
            Event::Reply { message, original, .. } => {
                let stale = self.prefix_step.is_some_and(|changed| step <= changed);
                let reply = Entry::Assistant { step, message, original, stale };
                self.turn = Some(OpenTurn { step, reply, edits: BTreeMap::new(), results: BTreeMap::new() });
            }
            Event::Result { call, content, error, ref attachments, .. } => {
                self.add_result(call.index, with_files(self.clip_result(content), attachments), error);
            }
            Event::Resolve { call, outcome: Resolution::Done(content), .. } => {
                self.add_result(call.index, self.clip_result(content), false);
            }
            Event::Resolve { call, outcome: Resolution::Failed(content), .. } => {
                self.add_result(call.index, self.clip_result(content), true);
            }
            Event::Approve { call, arguments: Some(edited), .. } => {
                if let Some(turn) = &mut self.turn {
                    turn.edits.insert(call.index, edited);
                }
            }
            Event::Deny { call, reason, .. } => {
                let mut content = vec![Part::from(wording::DENIED)];
                if let Some(reason) = reason {
                    content.push(Part::from(wording::DENIED_BECAUSE));
                    content.push(Part::whole(reason));
                }
                self.add_result(call.index, content, true);
            }
            Event::Check { passed: false, output, .. } => {
                let content = with_heading(wording::CHECK_FAILED, self.clip_result(output));
                self.plan.entries.push(Entry::User(content));
            }
            // The agent's prompt replaces the one that the observed conversation started with.
            Event::Observed { role: Role::System, .. }
                if self.definition.base_prompt().is_some() && self.plan.entries.len() == 1 => {}
            Event::Observed { message, .. } => self.plan.entries.push(Entry::Observed(message)),
            _ => {}
        }
    }

    fn add_result(&mut self, index: u32, mut content: Vec<Part>, error: bool) {
        if error {
            content.insert(0, wording::ERROR_PREFIX.into());
        }
        if let Some(turn) = &mut self.turn {
            turn.results.insert(index, CallResult { content, error });
        }
    }

    fn clip_result(&self, payload: Payload) -> Vec<Part> {
        Part::whole(payload).clipped(Room::of(self.definition).result)
    }

    /// A note's body, between the fixed words of its code.
    fn note_text(&self, note: &Note) -> Vec<Part> {
        let [before, after] = wording::frame(note.code);
        let mut parts = Vec::new();
        if !before.is_empty() {
            parts.push(Part::from(before));
        }
        if let Some(body) = note.body {
            parts.extend(self.clip_result(body));
        }
        if !after.is_empty() {
            parts.push(Part::from(after));
        }
        parts
    }

    /// The message that starts a new window: the summary, and the state that a summary must not lose.
    ///
    /// It holds text that a model wrote, so it must not have the authority of a system message.
    fn window_opening(&self, summary: &Note, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<Vec<Part>, Error> {
        let room = Room::of(self.definition);
        let tasks = self.task_section(checkpoint, blocks)?;

        let mut sections = Vec::new();
        if let Some(text) = summary.body {
            sections.push(with_heading(wording::SUMMARY_SHOWN, Part::whole(text).clipped(room.summary)));
        }
        sections.push(self.memory_section(checkpoint, blocks)?);
        sections.push(tasks);
        if !checkpoint.children.is_empty() {
            sections.push(vec![Part::Literal(wording::running(&checkpoint.children))]);
        }
        if self.offer.shows_builtin(builtin::RECALL) {
            sections.push(vec![Part::from(wording::RECALL_MENTION)]);
        }
        let fill = checkpoint.fill.unwrap_or_default();
        if let Some(input) = fill.input {
            let files = attachment::load_list(fill.attachments, blocks)?;
            sections.push(with_heading(wording::INPUT_SHOWN, carried_input(input, &files, room.input)));
        }
        Ok(part::paragraphs(sections))
    }

    fn memory_section(&self, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<Vec<Part>, Error> {
        if checkpoint.memory.is_none() || !self.definition.has_memory() {
            return Ok(Vec::new());
        }
        let memory = Memory::load(checkpoint.memory, blocks)?;
        Ok(with_heading(wording::MEMORY_SHOWN, memory.parts()))
    }

    fn task_section(&self, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<Vec<Part>, Error> {
        let tasks = task::load(checkpoint.tasks, blocks)?;
        if tasks.is_empty() || !self.offer.shows_builtin(builtin::TASKS) {
            return Ok(Vec::new());
        }
        let mut parts = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            parts.push(Part::Literal(wording::task_heading(task, index == 0)));
            parts.push(Part::whole(task.title));
            if let Some(note) = task.note {
                parts.push(Part::from(wording::TASK_NOTE));
                parts.push(Part::whole(note));
            }
        }
        Ok(parts)
    }
}

fn with_heading(heading: &str, body: Vec<Part>) -> Vec<Part> {
    let mut parts = vec![Part::from(heading)];
    parts.extend(body);
    parts
}

fn with_files(mut text: Vec<Part>, files: &[Attached]) -> Vec<Part> {
    text.extend(files.iter().map(Part::from));
    text
}

/// An input as a new window repeats it. Its text takes what it needs of `room`, and its files share the rest in order.
fn carried_input(text: Payload, files: &[Attached], room: u64) -> Vec<Part> {
    let mut parts = Part::whole(text).clipped(room);
    let mut room_left = room.saturating_sub(text.content_bytes());
    for file in files.iter().map(Part::from) {
        let size = file.size();
        parts.extend(file.clipped(room_left));
        if size <= room_left {
            room_left -= size;
        }
    }
    parts
}
