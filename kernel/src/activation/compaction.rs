//! Compaction: near the context's limit the model is asked for a summary, and the window moves.

use super::Activation;
use crate::{
    Code, Error, Event, Fill, Finish, Part, Payload, Phase, Resolution,
    cache::ReadReply,
    limits::add,
    offer::Offer,
    room::{BYTES_PER_TOKEN, FRAME_BYTES, Room},
    task::Task,
};

/// Few texts have more bytes in a token, so a provider that reports less has left some out.
const BYTES_PER_TOKEN_MAX: u64 = 4;
const OVERFLOWS_MAX: u32 = 4;

impl Activation<'_> {
    fn added_bytes(&self) -> u64 {
        let shown = |payload: Payload| payload.content_bytes().min(Room::of(&self.definition).result);
        let event = match self.next.event {
            Event::Input { text: whole }
            | Event::Reply { message: whole, .. }
            | Event::Approve { arguments: Some(whole), .. } => whole.content_bytes(),
            Event::Deny { reason, .. } => reason.map_or(0, |reason| reason.content_bytes()),
            Event::Result { content, .. }
            | Event::Check { output: content, .. }
            | Event::Resolve { outcome: Resolution::Done(content) | Resolution::Failed(content), .. } => shown(content),
            _ => 0,
        };
        let notes =
            self.next.emitted.iter().map(|note| note.body.map_or(0, shown) + note.code.frame().concat().len() as u64);
        notes.chain([event]).fold(0, |sum, bytes| add(sum, bytes + FRAME_BYTES))
    }

    fn offered_bytes(&self) -> u64 {
        let offer = Offer::new(&self.definition, &self.next.found);
        let tools = offer.visible().map(|(_, tool)| tool.descriptor.content_bytes());
        let memory = self.definition.has_memory().then_some(8 * FRAME_BYTES);
        offer.system_prompt().iter().map(Part::size).chain(tools).chain(memory).fold(0, add)
    }

    /// Counts what this step adds to the window, and asks for a summary before a request that would be too near the limit.
    pub(super) fn measure_window(&mut self) {
        let (Some(limit), Some(mut fill)) = (self.definition.context_tokens, self.next.fill) else { return };
        if self.previous.phase != Phase::Summary {
            let (added, mut unreported) = (self.added_bytes(), self.added_bytes());
            match self.next.event {
                Event::Input { text } => fill.input = Some(text),
                Event::Reply { message, usage, .. } => {
                    fill.replied = true;
                    if let Some(usage) = usage {
                        (fill.tokens, unreported) =
                            (add(usage.input, usage.output), added.saturating_sub(message.content_bytes()));
                    }
                }
                // An input that was too long to answer can then be summarised away.
                Event::Cancel => fill.replied = true,
                _ => {}
            }
            fill.bytes = add(fill.bytes, added);
            fill.tokens = if fill.tokens > 0 { add(fill.tokens, unreported / BYTES_PER_TOKEN) } else { 0 };
        }
        self.next.fill = Some(fill);
        if self.next.phase == Phase::Model && fill.replied {
            let bytes = add(add(self.offered_bytes(), fill.opening), fill.bytes);
            let tokens =
                if fill.tokens > 0 { fill.tokens.max(bytes / BYTES_PER_TOKEN_MAX) } else { bytes / BYTES_PER_TOKEN };
            // Where the prompt and the tools alone fill the context, a summary at every step would free nothing.
            let frees_some = fill.tokens.max(fill.bytes / BYTES_PER_TOKEN) > limit / 10;
            if tokens > limit - limit / 4 && frees_some {
                self.next.phase = Phase::Summary;
            }
        }
    }

    /// The provider found the request too long, whatever was estimated.
    pub(super) fn handle_overflow(&mut self) -> Result<(), Error> {
        self.expect_phase(&[Phase::Model, Phase::Summary])?;
        let why = match &mut self.next.fill {
            None => "compaction is off; fork the run with an agent that sets context_tokens",
            Some(fill) if !fill.replied || fill.overflows >= OVERFLOWS_MAX => {
                "no summary can make it fit; cancel the episode and send less, or shorten the prompt or the tools"
            }
            Some(fill) => {
                (fill.overflows, self.next.phase) = (fill.overflows + 1, Phase::Summary);
                return Ok(());
            }
        };
        Err(Error::OutOfTurn(alloc::format!("the request is too long for the model, and {why}")))
    }

    /// Takes a reply as the summary that was asked for. Its calls never run.
    pub(super) fn take_summary(&mut self, read: &ReadReply, finish: Finish) -> Result<(), Error> {
        let summary = read.reply.text.trim_ascii();
        // One that is cut off a second time is better than none.
        if summary.is_empty() || (finish == Finish::Length && !self.previous.asks_again_for_summary()) {
            self.note(None, Code::EmptySummary, None);
            return Ok(());
        }
        self.note(None, Code::Summary, Some((summary, read.salt)));
        let (room, input) = (Room::of(&self.definition), self.next.fill.and_then(|fill| fill.input));
        let task_bytes = |task: &Task| {
            task.title.content_bytes() + task.note.map_or(0, |note| note.content_bytes()) + FRAME_BYTES / 2
        };
        let carried =
            [room.summary.min(summary.len() as u64), room.input.min(input.map_or(0, |input| input.content_bytes()))];
        let opening = self
            .current_tasks()?
            .iter()
            .map(task_bytes)
            .chain(carried)
            .chain([self.memory.sealed.size(), 8 * FRAME_BYTES])
            .fold(0, add);
        self.next.fill = Some(Fill { input, opening, ..Fill::default() });
        (self.next.window, self.next.phase) = (self.next.step, Phase::Model);
        Ok(())
    }
}
