//! Lets a program start later than at its run's first step.
//!
//! A program may handle one turn of a conversation each time it runs, or its framework may restore a state of its own.
//! Its first request or call then shows where it is. The steps before that are passed over, and never run again.

use reseal_kernel::Phase;
use reseal_wire::json::Quoted;

use super::Session;
use crate::{
    Error, ErrorKind, Result,
    outside::{
        ModelRequest,
        history::{Entry, EntryKind, EntryNumber},
    },
};

/// A request that continues a conversation adds the last reply, and an input or a result.
const CONTINUATION_MESSAGES_MIN: usize = 2;

impl Session {
    /// The program has asked for this top-level reply, so it is past the earlier turns.
    pub(super) fn skip_to_reply(&mut self, number: EntryNumber, is_resumed: bool) -> Result<()> {
        let Entry { step, episode, .. } = self.ledger.history.entries[number];
        let starts_here = is_resumed && !self.cursor.has_answered_reply;
        self.skip(episode, |entry| entry.episode < episode || (starts_here && entry.step < step))
    }

    /// Passes over every sealed step, if this is the program's first request and it continues from the last reply.
    pub(super) fn skip_to_end_if_continued(&mut self, request: &ModelRequest) -> Result<()> {
        let head = &self.ledger.head;
        let may_continue = head.phase == Phase::Finished || (request.is_resumed && head.program_calls.is_empty());
        if may_continue && !self.cursor.has_answered_reply && self.continues_last_reply(request)? {
            self.skip(self.ledger.history.episodes, |_| true)?;
        }
        Ok(())
    }

    fn continues_last_reply(&self, request: &ModelRequest) -> Result<bool> {
        let history = &self.ledger.history;
        let Some(&Entry { step, kind: EntryKind::Reply { original, .. }, .. }) = history.last_reply() else {
            return Ok(false);
        };
        if let Some(id) = request.follows.as_deref().filter(|id| !id.is_empty()) {
            let reply = self.ledger.source().text(original)?;
            return Ok(reply.is_some_and(|reply| reply.contains(&Quoted(id).to_string())));
        }
        let added = history.parts.messages_added(step, request)?;
        Ok(added.is_some_and(|added| added >= CONTINUATION_MESSAGES_MIN))
    }

    /// A resumed program starts with a call, so it is past the latest reply that asked for that call.
    pub(super) fn skip_to_call(&mut self, provider_id: &str) -> Result<()> {
        if self.cursor.has_answered_reply || !self.calls_of_replies.is_empty() {
            return Ok(());
        }
        for number in (0..self.ledger.history.entries.len()).rev() {
            let Entry { step, episode, scope: None, kind: EntryKind::Reply { message, .. }, .. } =
                self.ledger.history.entries[number]
            else {
                continue;
            };
            self.note_calls_of_reply(step, None, message)?;
            if self.calls_of_replies.contains_key(&(None, provider_id.into())) {
                return self.skip(episode, |entry| entry.step <= step);
            }
            self.calls_of_replies.clear();
        }
        Ok(())
    }

    /// Passes over the steps that are past, now that the program is known to be in `episode`.
    fn skip(&mut self, episode: usize, is_past: impl Fn(&Entry) -> bool) -> Result<()> {
        let history = &self.ledger.history;
        let skips_a_turn =
            self.cursor.unasked(None).next().is_some_and(|first| history.entries[first].episode < episode);
        // Until now nothing showed where the program was, so such a call got the result from the start of the run.
        if skips_a_turn && self.cursor.has_answered_plain_call && !self.cursor.has_answered_reply {
            let reason = "this is a later turn of the conversation, but a step before its first request \
                          was answered from the first turn";
            return Err(Error::new(ErrorKind::Ambiguous, reason).with_hint("give each turn a name of its own"));
        }
        self.cursor.skip(history, is_past);
        Ok(())
    }
}
