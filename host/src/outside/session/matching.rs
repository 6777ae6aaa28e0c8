//! Chooses the sealed step that answers a request or a call.

use reseal_kernel::{CallId, Reply};

use super::Session;
use crate::{
    Result,
    outside::{
        CallRequest,
        divergence::erased,
        history::{EntryKind, EntryNumber, Scope},
        identity::Identity,
    },
};

impl Session {
    /// The oldest unanswered reply that matches, which counts as asked for from now on.
    pub(super) fn match_request(&mut self, wanted: (Scope, Identity)) -> Option<EntryNumber> {
        let number = self.cursor.matches(wanted).next()?;
        Some(self.mark_asked(number))
    }

    /// The same for a call. Of equal calls, this prefers the one that the same call of the same reply asked for.
    pub(super) fn match_call(
        &mut self,
        wanted: (Scope, Identity),
        call: &CallRequest,
        asked_by: Option<CallId>,
    ) -> Result<Option<EntryNumber>> {
        let mut found = self.cursor.matches(wanted).find(|number| self.origin_of(*number) == asked_by);
        if found.is_none() {
            found = self.find_call_of_uncertain_origin(wanted, call, asked_by)?;
        }
        Ok(found.map(|number| self.mark_asked(number)))
    }

    /// Some models give the same id in every reply, so the id does not always show which reply asked for a call.
    fn find_call_of_uncertain_origin(
        &self,
        wanted: (Scope, Identity),
        call: &CallRequest,
        asked_by: Option<CallId>,
    ) -> Result<Option<EntryNumber>> {
        for number in self.cursor.matches(wanted) {
            let (Some(origin), Some(own_origin)) = (self.origin_of(number), asked_by) else { return Ok(Some(number)) };
            let is_of_another_reply = origin.step != own_origin.step;
            if is_of_another_reply && self.provider_id_of(origin)? == call.provider_id {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// The call of a reply that asked for this sealed call, if one did.
    fn origin_of(&self, number: EntryNumber) -> Option<CallId> {
        self.ledger.history.entries[number].call().and_then(|call| call.asked_by)
    }

    fn provider_id_of(&self, call: CallId) -> Result<Option<String>> {
        let reply = self.ledger.history.entries.iter().rfind(|entry| entry.step == call.step);
        let Some(&EntryKind::Reply { message, .. }) = reply.map(|entry| &entry.kind) else { return Ok(None) };
        let message = self.ledger.source().text(message)?.ok_or_else(|| erased(call.step))?;
        Ok(Reply::parse(&message)?.calls.into_iter().nth(call.index as usize).map(|asked| asked.id))
    }

    fn mark_asked(&mut self, number: EntryNumber) -> EntryNumber {
        if self.cursor.mark_asked(&self.ledger.history, number) {
            self.pauses.note_progress();
        }
        number
    }
}
