//! Takes a model's reply, and decides what kind of reply it is.
//!
//! A reply that is too large is dropped, and one that was asked for as a summary goes to `compaction`. Any other starts
//! a turn. If the provider says that it is incomplete, nothing in it counts. Otherwise its calls go to `judge`, and a
//! reply without calls goes to `answer`.

use alloc::{format, vec::Vec};

use super::Activation;
use crate::{COUNT_MAX, Code, Error, Event, Finish, Limit, Payload, Phase, Turn, Usage, block::Salt, wording};

impl Activation<'_> {
    pub(super) fn handle_reply(
        &mut self,
        message: Payload,
        finish: Finish,
        usage: Option<Usage>,
        original: Option<Payload>,
    ) -> Result<(), Error> {
        self.expect_reply()?;
        let original_size = original.map_or(0, |original| original.content_bytes());
        let size = message.content_bytes().max(original_size);
        if size > self.definition.limits.allowed(Limit::ReplyBytes) {
            return self.handle_oversize_reply(size, usage);
        }

        let read = self.cache.reply(message, self.blocks)?;
        let text = &read.reply.text;
        let call_count = read.reply.calls.len();
        if finish == Finish::Length && call_count == 0 && text.trim_ascii().is_empty() {
            return Err(Error::TokenLimit);
        }
        self.count_reply(usage)?;
        if self.next.phase == Phase::Summary {
            return self.take_summary(&read, finish);
        }
        if call_count as u64 > self.definition.limits.allowed(Limit::CallsPerReply) {
            self.drop_reply(Limit::CallsPerReply, call_count as u64);
            return Ok(());
        }

        // Unless a call is opened or the answer is accepted, this turn closes at once and the model is asked again.
        self.next.turn =
            Some(Turn { step: self.next.step, reply: message, open: Vec::new(), failed: Vec::new(), faulty: false });
        self.next.phase = Phase::Tools;
        match finish {
            Finish::Length => self.reject_reply(Code::CutOff, call_count),
            Finish::Malformed => self.reject_reply(Code::MalformedCall, call_count),
            Finish::Stop | Finish::Pause if call_count > 0 => self.judge_calls(&read, message.content_bytes())?,
            // The provider wants the paused reply sent back, so its text is not an answer.
            Finish::Pause => {}
            Finish::Stop => self.judge_answer(text, read.salt)?,
        }
        Ok(())
    }

    pub(super) fn handle_oversize_reply(&mut self, size: u64, usage: Option<Usage>) -> Result<(), Error> {
        self.expect_reply()?;
        self.expect_oversize(Limit::ReplyBytes, size)?;
        // The event may have been the reply itself. Only its size is sealed, so that its content need not be stored.
        self.next.event = Event::OversizeReply { size, usage };
        self.count_reply(usage)?;
        self.drop_reply(Limit::ReplyBytes, size);
        Ok(())
    }

    /// Refuses a reply unless the run waits for one. A child whose outcome is unknown must be resolved first.
    fn expect_reply(&self) -> Result<(), Error> {
        self.expect_phase(&[Phase::Model, Phase::Summary])?;
        if self.next.children.iter().any(|child| child.unknown) {
            self.expect_no_children()?;
        }
        Ok(())
    }

    /// Refuses a claim that something was too large, unless `size` is past `limit` and fits a block.
    pub(super) fn expect_oversize(&self, limit: Limit, size: u64) -> Result<(), Error> {
        if size <= self.definition.limits.allowed(limit) || size > COUNT_MAX {
            return Err(Error::Event(format!("{size} bytes cannot be sealed as past {limit}")));
        }
        Ok(())
    }

    /// Tells the model that its reply exceeded `limit`. The reply starts no turn, and is never shown again.
    fn drop_reply(&mut self, limit: Limit, found: u64) {
        let body = wording::over_limit(limit, self.definition.limits.allowed(limit), found);
        self.note(None, Code::OversizeReply, Some((&body, Salt::default())));
    }

    /// Corrects a whole reply. If it has calls, each gets the correction, because every call needs a result.
    fn reject_reply(&mut self, code: Code, call_count: usize) {
        if call_count == 0 {
            self.note(None, code, None);
        }
        for index in 0..call_count as u32 {
            self.note(Some(index), code, None);
        }
    }
}
