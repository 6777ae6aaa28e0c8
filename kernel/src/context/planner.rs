//! Turns checkpoints, oldest first, into the entries of a plan.

use alloc::{collections::BTreeMap, vec, vec::Vec};

use super::{Entry, Part, Plan, Room};
use crate::{
    Blocks, CallId, Checkpoint, Code, Error, Event, Note, Payload, Phase, Resolution, Role,
    activation::tasks,
    builtin,
    definition::{Definition, descriptor},
    memory::Memory,
    persona::Offer,
    wording,
};

struct OpenTurn {
    step: u64,
    reply: Entry,
    edits: BTreeMap<u32, Payload>,
    results: BTreeMap<u32, (Vec<Part>, bool)>,
}

impl OpenTurn {
    /// The reply, then its results in call order, however they finished.
    fn entries(self) -> Vec<Entry> {
        let results = self.results.into_iter().map(|(index, (mut content, error))| {
            if let Some(edited) = self.edits.get(&index) {
                content.splice(..0, [wording::EDITED[0].into(), Part::whole(*edited), wording::EDITED[1].into()]);
            }
            Entry::Result { call: CallId { step: self.step, index }, content, error }
        });
        [self.reply].into_iter().chain(results).collect()
    }
}

pub(super) struct Planner<'a> {
    definition: &'a Definition,
    offer: Offer<'a>,
    /// The latest step that changed the messages or tools before it.
    changed: Option<u64>,
    /// The step at which memory is shown.
    anew: Option<u64>,
    plan: Plan,
    turn: Option<OpenTurn>,
    /// What became of children, until a `wait` or the end of the turn gives it a place.
    reports: Vec<Part>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(definition: &'a Definition, offer: Offer<'a>, changed: Option<u64>, anew: Option<u64>) -> Self {
        Self { definition, offer, changed, anew, plan: Plan::default(), turn: None, reports: Vec::new() }
    }

    pub(super) fn finish(self) -> Plan {
        Plan { pending: self.turn.map(OpenTurn::entries).unwrap_or_default(), ..self.plan }
    }

    pub(super) fn open(&mut self) -> Result<(), Error> {
        self.plan.entries.extend(Some(self.offer.system()).filter(|parts| !parts.is_empty()).map(Entry::System));
        self.plan.tools.extend(self.offer.visible().map(|(_, tool)| Part::whole(tool.descriptor)));
        if self.definition.has_memory() {
            self.plan.tools.push(Part::Literal(descriptor(&wording::memory_tool(self.definition))?));
        }
        Ok(())
    }

    fn bounded(&self, payload: Payload) -> Vec<Part> {
        Part::whole(payload).clipped(Room::of(self.definition).result)
    }

    fn answer(&mut self, index: u32, mut content: Vec<Part>, error: bool) {
        if error {
            content.insert(0, wording::ERROR_PREFIX.into());
        }
        if let Some(turn) = &mut self.turn {
            turn.results.insert(index, (content, error));
        }
    }

    fn worded(&self, note: &Note) -> Vec<Part> {
        let [before, after] = wording::frame(note.code).map(|words| (!words.is_empty()).then(|| Part::from(words)));
        before.into_iter().chain(note.body.into_iter().flat_map(|body| self.bounded(body))).chain(after).collect()
    }

    fn add_event(&mut self, checkpoint: &Checkpoint) {
        let step = checkpoint.step;
        let has_note = |codes: &[Code]| checkpoint.emitted.iter().any(|note| codes.contains(&note.code));
        match checkpoint.event {
            Event::Input { text } => self.plan.entries.push(Entry::User(vec![Part::whole(text)])),
            Event::Reply { .. } if has_note(&[Code::OversizeReply, Code::Summary, Code::EmptySummary]) => {}
            Event::Resolve { .. } if has_note(&[Code::ChildFinished, Code::ChildFailed]) => {}
            Event::Reply { message, original, .. } => {
                let reply = Entry::Assistant { step, message, original, stale: Some(step) <= self.changed };
                self.turn = Some(OpenTurn { step, reply, edits: BTreeMap::new(), results: BTreeMap::new() });
            }
            Event::Result { call, content, error } => self.answer(call.index, self.bounded(content), error),
            Event::Resolve { call, outcome: Resolution::Done(content) } => {
                self.answer(call.index, self.bounded(content), false)
            }
            Event::Resolve { call, outcome: Resolution::Failed(content) } => {
                self.answer(call.index, self.bounded(content), true)
            }
            Event::Approve { call, arguments: Some(edited), .. } => {
                _ = self.turn.as_mut().map(|turn| turn.edits.insert(call.index, edited))
            }
            Event::Deny { call, reason } => {
                let reason =
                    reason.into_iter().flat_map(|reason| [wording::DENIED_BECAUSE.into(), Part::whole(reason)]);
                self.answer(call.index, [wording::DENIED.into()].into_iter().chain(reason).collect(), true);
            }
            Event::Check { passed: false, output } => {
                let content = [wording::CHECK_FAILED.into()].into_iter().chain(self.bounded(output)).collect();
                self.plan.entries.push(Entry::User(content));
            }
            // The agent's prompt stands in for the one that the conversation had.
            Event::Observed { role: Role::System, .. }
                if self.definition.base_prompt().is_some() && self.plan.entries.len() == 1 => {}
            Event::Observed { message, .. } => self.plan.entries.push(Entry::Observed(message)),
            _ => {}
        }
    }

    pub(super) fn add(&mut self, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<(), Error> {
        self.add_event(checkpoint);
        let mut said = Vec::new();
        for note in &checkpoint.emitted {
            match (note.code, note.call) {
                (Code::ChildFinished | Code::ChildFailed, _) => {
                    self.reports.push(Part::Literal(wording::child(checkpoint.event.call(), self.reports.is_empty())));
                    self.reports.extend(self.worded(note));
                }
                (Code::Waited, Some(index)) if !self.reports.is_empty() => {
                    let reports = core::mem::take(&mut self.reports);
                    self.answer(index, reports, false);
                }
                (Code::Summary, _) => said.push(self.resume_note(note, checkpoint, blocks)?),
                (Code::EmptySummary, _) => {}
                (_, Some(index)) => self.answer(index, self.worded(note), note.code.is_error()),
                (_, None) => said.push(self.worded(note)),
            }
        }
        if let Some(turn) = self.turn.take_if(|_| checkpoint.phase != Phase::Tools) {
            self.plan.entries.extend(turn.entries());
        }
        if self.turn.is_none() {
            said.push(core::mem::take(&mut self.reports));
        }
        let is_summary = checkpoint.step > 0 && checkpoint.step == checkpoint.window;
        if self.anew == Some(checkpoint.step) && !is_summary {
            said.push(self.memory(checkpoint, blocks)?);
        }
        self.plan.entries.extend(said.into_iter().filter(|parts| !parts.is_empty()).map(Entry::User));
        Ok(())
    }

    fn memory(&self, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<Vec<Part>, Error> {
        if checkpoint.memory.is_none() || !self.definition.has_memory() {
            return Ok(Vec::new());
        }
        Ok([wording::MEMORY_SHOWN.into()].into_iter().chain(Memory::load(checkpoint.memory, blocks)?.parts()).collect())
    }

    /// What a new window starts with. It holds a model's words, so it is no system message.
    fn resume_note(&self, summary: &Note, checkpoint: &Checkpoint, blocks: &Blocks) -> Result<Vec<Part>, Error> {
        let room = Room::of(self.definition);
        let carried = |heading: &str, text: Option<Payload>, bytes: u64| -> Vec<Part> {
            let parts = text.map(|text| Part::whole(text).clipped(bytes));
            parts.into_iter().flat_map(|parts| [heading.into()].into_iter().chain(parts)).collect()
        };
        let mut tasks = Vec::new();
        for task in tasks::load(checkpoint.tasks, blocks)?.iter().filter(|_| self.offer.shows_builtin(builtin::TASKS)) {
            tasks.extend([Part::Literal(wording::task_heading(task, tasks.is_empty())), Part::whole(task.title)]);
            tasks.extend(task.note.into_iter().flat_map(|note| [wording::TASK_NOTE.into(), Part::whole(note)]));
        }
        let children = (!checkpoint.children.is_empty()).then(|| Part::Literal(wording::running(&checkpoint.children)));
        let sections = [
            carried(wording::SUMMARY_SHOWN, summary.body, room.summary),
            self.memory(checkpoint, blocks)?,
            tasks,
            Vec::from_iter(children),
            Vec::from_iter(self.offer.shows_builtin(builtin::RECALL).then(|| wording::RECALL_MENTION.into())),
            carried(wording::INPUT_SHOWN, checkpoint.fill.and_then(|fill| fill.input), room.input),
        ];
        let sections = sections.into_iter().filter(|section| !section.is_empty());
        Ok(sections.flat_map(|section| ["\n\n".into()].into_iter().chain(section)).skip(1).collect())
    }
}
