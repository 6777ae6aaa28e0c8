//! Compaction: when the window nears the limit of the model's context, a summary replaces it.
//!
//! The kernel has no tokenizer and never reads an input or a result, so each step updates an estimate, the [`Fill`],
//! from sizes and from the usage that the provider reports. When the estimate is too high, or the provider refuses a
//! request as too long, the run enters [`Phase::Summary`]. The next reply is then taken as the summary, and a new
//! window starts at its step. The estimate is sealed, so every constant here is part of the rules version.

use alloc::format;

use super::Activation;
use crate::{
    Block, Code, Error, Event, Fill, Finish, Part, Payload, Phase, Resolution,
    attachment::{self, IMAGE_TOKENS},
    cache::ReadReply,
    limits::add,
    offer::Offer,
    room::{BYTES_PER_TOKEN, FRAME_BYTES, Room},
};

/// Few texts have more bytes in a token than this, so a provider that reports fewer tokens has left some out.
const BYTES_PER_TOKEN_MAX: u64 = 4;
/// Each overflow halves the conversation that is sent to be summarised. After this many, only a sixteenth is left.
const OVERFLOWS_MAX: u32 = 4;
/// A summary is due when less than one part in this many of the context is free, which leaves room to write it.
const HEADROOM_DIVISOR: u64 = 4;
/// A summary must free more than one part in this many of the context. Otherwise an agent whose prompt and tools fill
/// the context by themselves would summarise at every step.
const WORTHWHILE_DIVISOR: u64 = 10;
/// A new PDF counts as at most one part in this many of the context, unless an image counts as more.
const FILE_DIVISOR: u64 = 4;

// These estimate text that the kernel writes itself, which saves building it at every step.
/// The descriptor of `memory_patch`.
const MEMORY_TOOL_BYTES: u64 = 8 * FRAME_BYTES;
/// The headings of the message that starts a window.
const OPENING_HEADINGS_BYTES: u64 = 8 * FRAME_BYTES;
/// The id and the state in front of a task's title.
const TASK_HEADING_BYTES: u64 = FRAME_BYTES / 2;

impl Activation<'_> {
    /// Adds this step to the estimate, and asks for a summary if the next request would be too near the limit.
    pub(super) fn measure_window(&mut self) -> Result<(), Error> {
        let Some(context_tokens) = self.definition.context_tokens else { return Ok(()) };
        let Some(mut fill) = self.next.fill else { return Ok(()) };
        if let Event::Input { text, attachments, .. } = &self.next.event {
            let list = attachment::list_block(attachments)?;
            fill.input = Some(*text);
            fill.attachments = list.as_ref().map(Block::cid);
            self.new_blocks.extend(list);
        }
        // A request for a summary, and whatever answers it, is not part of the window.
        if self.previous.phase != Phase::Summary {
            self.add_step_to(&mut fill);
        }
        self.next.fill = Some(fill);
        if self.next.phase == Phase::Model && fill.replied && self.is_summary_due(fill, context_tokens) {
            self.next.phase = Phase::Summary;
        }
        Ok(())
    }

    fn add_step_to(&self, fill: &mut Fill) {
        let added = self.added_bytes();
        // The bytes that no usage report covers yet.
        let mut unreported = added;
        match self.next.event {
            Event::Reply { message, usage, .. } => {
                fill.replied = true;
                if let Some(usage) = usage {
                    fill.tokens = add(usage.input, usage.output);
                    unreported = added.saturating_sub(message.content_bytes());
                }
            }
            // This lets a summary remove an input that was too long to answer.
            Event::Cancel => fill.replied = true,
            _ => {}
        }
        fill.bytes = add(fill.bytes, added);
        // Zero means that the provider has reported nothing in this window.
        if fill.tokens > 0 {
            fill.tokens = add(fill.tokens, unreported / BYTES_PER_TOKEN);
        }
    }

    /// Estimates what this step's event and notes add to the window.
    fn added_bytes(&self) -> u64 {
        let result_max = Room::of(&self.definition).result;
        let clipped_size = |payload: Payload| payload.content_bytes().min(result_max);
        let event_bytes = match self.next.event {
            Event::Input { text: whole, .. }
            | Event::Reply { message: whole, .. }
            | Event::Approve { arguments: Some(whole), .. }
            | Event::Deny { reason: Some(whole), .. } => whole.content_bytes(),
            Event::Result { content, .. }
            | Event::Check { output: content, .. }
            | Event::Resolve { outcome: Resolution::Done(content) | Resolution::Failed(content), .. } => {
                clipped_size(content)
            }
            _ => 0,
        };
        let mut bytes = add(event_bytes, FRAME_BYTES);
        // A PDF's size says little about its tokens. An estimate alone must not have it summarised away unseen, so it
        // is capped, and the provider's count or refusal corrects it.
        let file_max = (Room::of(&self.definition).context / FILE_DIVISOR).max(IMAGE_TOKENS * BYTES_PER_TOKEN);
        for file in self.next.event.attachments() {
            bytes = add(bytes, Part::from(file).size().min(file_max));
        }
        for note in &self.next.emitted {
            let [before, after] = note.code.frame();
            let fixed_words = (before.len() + after.len()) as u64;
            let body = note.body.map_or(0, clipped_size);
            bytes = add(bytes, body + fixed_words + FRAME_BYTES);
        }
        bytes
    }

    /// Estimates the system prompt and the tools, which every request carries.
    fn offered_bytes(&self) -> u64 {
        let offer = Offer::new(&self.definition, &self.next.found);
        let mut bytes = if self.definition.has_memory() { MEMORY_TOOL_BYTES } else { 0 };
        for part in offer.system_prompt() {
            bytes = add(bytes, part.size());
        }
        for (_, tool) in offer.visible() {
            bytes = add(bytes, tool.descriptor.content_bytes());
        }
        bytes
    }

    fn is_summary_due(&self, fill: Fill, context_tokens: u64) -> bool {
        let request_bytes = add(add(self.offered_bytes(), fill.opening), fill.bytes);
        let request_tokens = if fill.tokens > 0 {
            fill.tokens.max(request_bytes / BYTES_PER_TOKEN_MAX)
        } else {
            request_bytes / BYTES_PER_TOKEN
        };
        let is_nearly_full = request_tokens > context_tokens - context_tokens / HEADROOM_DIVISOR;

        let window_tokens = fill.tokens.max(fill.bytes / BYTES_PER_TOKEN);
        let is_worthwhile = window_tokens > context_tokens / WORTHWHILE_DIVISOR;
        is_nearly_full && is_worthwhile
    }

    /// Asks for a summary because the provider found the request too long, whatever the estimate says.
    pub(super) fn handle_overflow(&mut self) -> Result<(), Error> {
        self.expect_phase(&[Phase::Model, Phase::Summary])?;
        let too_long = |why: &str| Error::OutOfTurn(format!("the request is too long for the model, and {why}"));
        let Some(fill) = &mut self.next.fill else {
            return Err(too_long("compaction is off; fork the run with an agent that sets context_tokens"));
        };
        if !fill.replied || fill.overflows >= OVERFLOWS_MAX {
            return Err(too_long(
                "no summary can make it fit; cancel the episode and send less, or shorten the prompt or the tools",
            ));
        }
        fill.overflows += 1;
        self.next.phase = Phase::Summary;
        Ok(())
    }

    /// Takes a reply as the summary that was asked for, and starts a new window. The reply's calls never run.
    pub(super) fn take_summary(&mut self, read: &ReadReply, finish: Finish) -> Result<(), Error> {
        let summary = read.reply.text.trim_ascii();
        // A summary that is cut off on the second attempt is accepted, since it is better than none.
        let is_first_cut_off = finish == Finish::Length && !self.previous.asks_again_for_summary();
        if summary.is_empty() || is_first_cut_off {
            self.note(None, Code::EmptySummary, None);
            return Ok(());
        }
        self.note(None, Code::Summary, Some((summary, read.salt)));

        let Fill { input, attachments, .. } = self.next.fill.unwrap_or_default();
        let carried_over = Fill { input, attachments, ..Fill::default() };
        let opening = self.opening_bytes(summary, carried_over)?;
        self.next.fill = Some(Fill { opening, ..carried_over });
        self.next.window = self.next.step;
        self.next.phase = Phase::Model;
        Ok(())
    }

    /// Estimates the message that starts a window: the summary, the episode's input, memory and the tasks.
    fn opening_bytes(&self, summary: &str, carried_over: Fill) -> Result<u64, Error> {
        let room = Room::of(&self.definition);
        let files = attachment::load_list(carried_over.attachments, self.blocks)?;
        let text_bytes = carried_over.input.map_or(0, |input| input.content_bytes());
        let input_bytes = add(text_bytes, attachment::context_bytes(&files));
        let mut bytes = OPENING_HEADINGS_BYTES;
        bytes = add(bytes, room.summary.min(summary.len() as u64));
        bytes = add(bytes, room.input.min(input_bytes));
        bytes = add(bytes, self.memory.sealed.size());
        for task in self.current_tasks()? {
            let note_bytes = task.note.map_or(0, |note| note.content_bytes());
            bytes = add(bytes, TASK_HEADING_BYTES + task.title.content_bytes() + note_bytes);
        }
        Ok(bytes)
    }
}
