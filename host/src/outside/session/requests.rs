//! How a session answers a model request.

use reseal_kernel::{CallId, Event, Limit, Payload, ProgramReply};

use super::{Session, not_live};
use crate::{
    Error, ErrorKind, Result,
    outside::{
        Answer, ModelReply, ModelRequest,
        divergence::{Unmatched, erased},
        history::{EntryKind, EntryNumber, Scope},
        parts::MESSAGES_MAX,
    },
    record::journal::Time,
};

impl Session {
    /// Answers a request from the chain, or lets it go to the model.
    pub(crate) fn request(&mut self, request: ModelRequest) -> Result<Answer> {
        let scope = self.scope_of(request.inside)?;
        if let Some(stop) = self.stop_of(scope) {
            return Ok(stop);
        }
        let wanted = (scope, self.ledger.history.parts.identity_of(&request));
        if let Some(number) = self.match_request(wanted) {
            if scope.is_none() {
                self.skip_to_reply(number, request.is_resumed)?;
            }
            return self.recorded_reply(number);
        }
        if scope.is_none() {
            self.skip_to_end_if_continued(&request)?;
        }
        if self.ledger.is_replay() || self.cursor.unasked(scope).next().is_some() {
            return self.hold_back(wanted, Unmatched::Request(&request));
        }
        self.unless_busy(|session| session.send_live(scope, request))
    }

    fn recorded_reply(&mut self, number: EntryNumber) -> Result<Answer> {
        let entry = &self.ledger.history.entries[number];
        let EntryKind::Reply { message, original } = entry.kind else {
            unreachable!("a request and a call never share an identity")
        };
        let (step, scope) = (entry.step, entry.scope);
        let value = self.ledger.source().text(original)?.ok_or_else(|| erased(step))?;
        self.note_calls_of_reply(step, scope, message)?;
        self.cursor.mark_answered(&self.ledger.history, number);
        Ok(Answer::RecordedReply { value })
    }

    pub(super) fn note_calls_of_reply(&mut self, step: u64, scope: Scope, message: Payload) -> Result<()> {
        let message = self.ledger.source().text(message)?.ok_or_else(|| erased(step))?;
        for (index, call) in (0..).zip(reseal_kernel::Reply::parse(&message)?.calls) {
            self.calls_of_replies.insert((scope, call.id), CallId { step, index });
        }
        Ok(())
    }

    fn send_live(&mut self, scope: Scope, request: ModelRequest) -> Result<Answer> {
        self.ledger.catch_up()?;
        self.expect_storable(&request)?;
        if self.ledger.head.halt.is_none() {
            // The kernel takes this event only if the budgets allow no reply, and then it halts the run.
            match self.ledger.seal(Event::ProgramRequest, Vec::new()) {
                Err(error) if !error.has_kind(ErrorKind::OutOfTurn) => return Err(error),
                _ => {}
            }
        }
        if self.ledger.head.halt.is_some() {
            return Ok(self.wait_for_person(scope));
        }
        self.last_ticket += 1;
        self.live_requests.insert(self.last_ticket, (request, Time::now()));
        Ok(Answer::LiveRequest { ticket: self.last_ticket })
    }

    /// Refuses a request that could not be sealed, before its reply is paid for.
    fn expect_storable(&self, request: &ModelRequest) -> Result<()> {
        if request.messages.len() > MESSAGES_MAX {
            let reason = format!("a request can have at most {MESSAGES_MAX} messages");
            return Err(Error::new(ErrorKind::OverLimit, reason).with_hint("trim the history"));
        }
        let allowed = self.ledger.allowed(Limit::InputBytes);
        match request.messages.iter().chain(&request.fields).find(|part| part.len() as u64 > allowed) {
            Some(part) => {
                let reason = format!("input_bytes allows {allowed}, and a part of the request has {}", part.len());
                Err(Error::new(ErrorKind::OverLimit, reason).with_hint("send less, or raise the limit"))
            }
            None => Ok(()),
        }
    }

    /// Seals the reply to a live request. The program may act on it once this returns [`Answer::Sealed`].
    pub(crate) fn seal_reply(&mut self, ticket: u64, reply: &ModelReply) -> Result<Answer> {
        self.unless_busy(|session| {
            let (request, started) =
                session.live_requests.get(&ticket).ok_or_else(|| not_live(format!("ticket {ticket}")))?;
            let ledger = &session.ledger;
            reseal_kernel::Reply::parse(&reply.message)?;
            let (message, message_block) = ledger.payload(&reply.message)?;
            let (original, original_block) = ledger.payload(&reply.value)?;
            let (input, input_block) = reply.input.as_deref().map(|text| ledger.payload(text)).transpose()?.unzip();

            let mut event = ProgramReply::new(message, original);
            event.inside = request.inside;
            event.input = input;
            event.usage = reply.usage;
            let mut blocks = ledger.history.parts.write(request, &mut event, |text| ledger.payload(text))?;
            blocks.extend([message_block, original_block].into_iter().chain(input_block));
            session.ledger.timed(*started, |ledger| ledger.seal(Event::ProgramReply(Box::new(event)), blocks))?;

            session.live_requests.remove(&ticket);
            let number = session.ledger.history.entries.len() - 1;
            let entry = &session.ledger.history.entries[number];
            session.note_calls_of_reply(entry.step, entry.scope, message)?;
            session.cursor.mark_answered(&session.ledger.history, number);
            Ok(Answer::Sealed)
        })
    }

    /// Forgets a live request that failed, and keeps why in the journal.
    pub(crate) fn fail_request(&mut self, ticket: u64, why: &str) -> Result<()> {
        let Some((_, started)) = self.live_requests.remove(&ticket) else { return Ok(()) };
        self.ledger.timed(started, |ledger| ledger.note_failure(why))
    }

    /// Forgets a live request that got no reply. Nothing is sealed, so the request can be sent again.
    pub(crate) fn abandon_request(&mut self, ticket: u64) {
        self.live_requests.remove(&ticket);
    }
}
