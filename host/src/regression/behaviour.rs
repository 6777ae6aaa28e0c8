//! What an agent did in a run: for each input, the calls that it made and the answer that it gave.
//!
//! The run may be one of Reseal's own, an outside loop, or someone else's conversation.

use std::collections::HashMap;

use data_encoding::BASE64;
use reseal_kernel::{CallId, Code, Event, Limit, Role};
use reseal_wire::{
    content::{self, Location},
    message::MessageView,
    translation,
};

use super::conversations::{LeftOut, keep_main_conversation};
use crate::{Attachment, Error, ErrorKind, Input, LogEntry, Outcome, Result, Snapshot, record::CHILD_DEPTH_MAX};

/// What became of a call.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fate {
    /// The record ends before its result.
    Open,
    Ran(Outcome),
    /// A person refused it, for this reason.
    Denied(Option<String>),
    /// The mode did not allow it.
    Refused,
    /// The kernel answered it itself, as it does a patch to memory.
    Local,
    /// It was invalid or a duplicate. It had no effect, so it is no part of the behaviour.
    Void,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    /// Calls with the same number were made together, so their order means nothing.
    pub(super) group: u64,
    pub(super) tool: String,
    pub(super) arguments: String,
    /// The arguments that a person gave in place of those.
    pub(super) edited: Option<String>,
    pub(super) fate: Fate,
}

#[derive(Debug, Default)]
pub(super) struct Episode {
    pub(super) input: Input,
    pub(super) calls: Vec<Call>,
    /// The verdicts of the agent's check, each with what it said.
    pub(super) verdicts: Vec<(bool, String)>,
    /// It is `None` if the episode was cancelled or halted, or is still under way.
    pub(super) answer: Option<String>,
    pub(super) replies: usize,
    /// What people granted, and whether one of them lifted a halt for repeated failure.
    pub(super) grants: Vec<(Limit, u64)>,
    pub(super) was_resumed: bool,
    /// Whether the record ends while children are at work, so that it has none of their calls.
    pub(super) ends_among_children: bool,
}

/// The episodes of one conversation.
pub(super) struct Behaviour {
    pub(super) episodes: Vec<Episode>,
    pub(super) left_out: LeftOut,
}

#[derive(Default)]
struct Reader {
    episodes: Vec<Episode>,
    /// The position of each call of the latest episode: by the kernel's id, and for an observed one by the provider's.
    by_id: HashMap<CallId, usize>,
    by_provider_id: HashMap<String, usize>,
    has_replied: bool,
}

pub(super) fn behaviour_of(run: &Snapshot) -> Result<Behaviour> {
    read(run, 0, CHILD_DEPTH_MAX)
}

/// The episode whose input is at `step`, which must be the latest.
pub(super) fn episode_from(run: &Snapshot, step: u64) -> Result<Episode> {
    Ok(read(run, step, CHILD_DEPTH_MAX)?.episodes.pop().unwrap_or_default())
}

fn read(run: &Snapshot, first_step: u64, depth_left: usize) -> Result<Behaviour> {
    let mut entries: Vec<LogEntry> = run.log(first_step)?.collect::<Result<_>>()?;
    if entries.first().is_some_and(|first| first.step > first_step) || depth_left == 0 {
        return Err(
            Error::new(ErrorKind::NotFound, "it lacks its first steps").with_hint("export the run without --head-only")
        );
    }
    let left_out = keep_main_conversation(&mut entries);
    let observed = entries.iter_mut().filter(|entry| entry.role.is_some());
    translation::tie_results_to_calls(observed.map(|entry| &mut entry.message));

    let mut reader = Reader::default();
    for entry in &entries {
        reader.add(&run.at_root(entry.root), entry, depth_left)?;
    }
    for episode in &mut reader.episodes {
        episode.calls.retain(|call| call.fate != Fate::Void);
    }
    if let Some(last) = reader.episodes.last_mut() {
        last.ends_among_children = !run.checkpoint()?.children.is_empty();
    }
    Ok(Behaviour { episodes: reader.episodes, left_out })
}

fn files_of(step: &Snapshot, entry: &LogEntry) -> Result<Vec<Attachment>> {
    let lacking = |name: String| {
        Error::new(ErrorKind::NotFound, format!("step {} has a file that cannot be given again: {name}", entry.step))
            .with_hint("record the run with the file's bytes, as an image or a PDF")
    };
    if entry.role.is_none() {
        let read = |(index, file): (usize, &crate::LogAttachment)| {
            Attachment::new(step.attachment(index)?, file.name.as_deref())
        };
        return entry.attachments.iter().enumerate().map(read).collect();
    }
    let read = |file: content::FilePart| {
        let Location::Inline(base64) = &file.location else { return Err(lacking(file.description())) };
        let bytes = BASE64.decode(base64.as_bytes()).map_err(|_| lacking(file.description()))?;
        Attachment::new(bytes, file.name.as_deref())
    };
    content::files(MessageView::parse(&entry.message).content()).map(read).collect()
}

fn outcome_of(step: &Snapshot, entry: &LogEntry) -> Result<Outcome> {
    let content = entry.text.clone().unwrap_or_default().into_bytes();
    Ok(match (files_of(step, entry)?, entry.error) {
        (attachments, is_error) if !attachments.is_empty() => Outcome::WithFiles { content, attachments, is_error },
        (_, true) => Outcome::Failed(content),
        (_, false) => Outcome::Done(content),
    })
}

impl Reader {
    fn add(&mut self, step: &Snapshot, entry: &LogEntry, depth_left: usize) -> Result<()> {
        let text = entry.text.clone();
        match step.checkpoint()?.event {
            Event::Input { .. } => self.start(Input::new(text.unwrap_or_default(), files_of(step, entry)?)),
            Event::Observed { role: Role::User, .. } => {
                self.add_observed_input(text.unwrap_or_default(), files_of(step, entry)?)
            }
            Event::Observed { role: Role::Assistant, .. } => self.add_reply(entry),
            Event::Reply { .. } if entry.kind == "reply" => self.add_reply(entry),
            Event::Observed { role: Role::Tool, .. } => {
                let call = self.by_provider_id.remove(&MessageView::parse(&entry.message).answered_call_id());
                self.settle(call, Fate::Ran(outcome_of(step, entry)?));
            }
            // What an agent does inside one of the program's calls is that tool's own business.
            Event::ProgramReply(_) if entry.inside.is_none() => {
                if let Some(input) = &entry.input {
                    self.start(input.as_str().into());
                }
                self.set_answer(entry);
            }
            Event::ProgramCall(_) if entry.inside.is_none() => {
                self.add_calls(entry, entry.asked_by.map_or(entry.step, |call| call.step))
            }
            Event::Result { .. } | Event::Resolve { .. } if text.is_some() => {
                self.settle(self.position_of(entry.call), Fate::Ran(outcome_of(step, entry)?));
            }
            Event::OversizeResult { size, .. } => {
                self.settle(self.position_of(entry.call), Fate::Ran(Outcome::Oversize(size)))
            }
            Event::Deny { .. } => self.settle(self.position_of(entry.call), Fate::Denied(text)),
            Event::Approve { .. } => {
                if let Some(call) = self.call_at(self.position_of(entry.call)) {
                    call.edited = text;
                }
            }
            Event::Check { passed, .. } if let Some(episode) = self.episodes.last_mut() => {
                episode.verdicts.push((passed, text.unwrap_or_default()));
                if !passed {
                    episode.answer = None;
                }
            }
            Event::Child { root, .. } => self.add_child(read(&step.at_root(root), 0, depth_left - 1)?.episodes),
            Event::Grant { limit, amount, .. } if let Some(episode) = self.episodes.last_mut() => {
                episode.grants.push((limit, amount));
            }
            Event::Resume if let Some(episode) = self.episodes.last_mut() => episode.was_resumed = true,
            _ => {}
        }
        self.apply_notes(entry);
        Ok(())
    }

    /// Settles the calls that the kernel answered itself, and drops an answer that it corrected.
    fn apply_notes(&mut self, entry: &LogEntry) {
        for note in &entry.notes {
            // The notes on an observed reply say only what the kernel would have done. Of those, only a note that
            // marks a call as invalid counts.
            let marks_invalid_call = note.code.is_correction() && note.call.is_some();
            if entry.role.is_some() && !marks_invalid_call {
                continue;
            }
            let fate = match note.code {
                Code::ModeRefusal => Fate::Refused,
                Code::NotRun | Code::Abandoned => Fate::Open,
                code if code.is_correction() || code == Code::DuplicateCall => Fate::Void,
                _ => Fate::Local,
            };
            if note.call.is_none()
                && fate == Fate::Void
                && let Some(episode) = self.episodes.last_mut()
            {
                episode.answer = None;
            }
            if let Some(call) = self.call_at(self.position_of(note.call)).filter(|call| call.fate == Fate::Open) {
                call.fate = fate;
            }
        }
    }

    fn start(&mut self, input: Input) {
        *self = Self { episodes: std::mem::take(&mut self.episodes), ..Self::default() };
        self.episodes.push(Episode { input, ..Episode::default() });
    }

    /// Messages of the user's with no reply between them are one input.
    fn add_observed_input(&mut self, text: String, files: Vec<Attachment>) {
        match self.episodes.last_mut().filter(|_| !self.has_replied) {
            Some(Episode { input, .. }) => {
                input.text = format!("{}\n\n{text}", input.text);
                input.attachments.extend(files);
            }
            None => self.start(Input::new(text, files)),
        }
    }

    fn add_reply(&mut self, entry: &LogEntry) {
        self.has_replied = true;
        self.set_answer(entry);
        self.add_calls(entry, entry.step);
    }

    fn set_answer(&mut self, reply: &LogEntry) {
        if let Some(episode) = self.episodes.last_mut() {
            episode.replies += 1;
            episode.answer = reply.calls.is_empty().then(|| reply.text.clone().unwrap_or_default());
        }
    }

    fn add_calls(&mut self, entry: &LogEntry, group: u64) {
        let Some(episode) = self.episodes.last_mut() else { return };
        let mut provider_ids = MessageView::parse(&entry.message).calls().map(|call| call.id());
        for call in &entry.calls {
            self.by_id.insert(call.id, episode.calls.len());
            self.by_provider_id.extend(provider_ids.next().map(|id| (id, episode.calls.len())));
            let (tool, arguments) = (call.name.clone(), call.arguments.clone());
            episode.calls.push(Call { group, tool, arguments, edited: None, fate: Fate::Open });
        }
    }

    /// Children work side by side, so all their calls count as made together with the latest of their parent's.
    fn add_child(&mut self, child: Vec<Episode>) {
        let Some(episode) = self.episodes.last_mut() else { return };
        let group = episode.calls.last().map_or(0, |call| call.group);
        episode.calls.extend(child.into_iter().flat_map(|episode| episode.calls).map(|call| Call { group, ..call }));
    }

    fn position_of(&self, id: Option<CallId>) -> Option<usize> {
        self.by_id.get(&id?).copied()
    }

    fn call_at(&mut self, position: Option<usize>) -> Option<&mut Call> {
        self.episodes.last_mut()?.calls.get_mut(position?)
    }

    fn settle(&mut self, position: Option<usize>, fate: Fate) {
        if let Some(call) = self.call_at(position).filter(|call| call.fate != Fate::Void) {
            call.fate = fate;
        }
    }
}
