//! Reads the steps of someone else's conversation.

use reseal_kernel::{Aside, Event, Payload, Role};
use reseal_wire::{json::Raw, matching::format_of, message::MessageView, translation};

use super::LogEntry;
use crate::{
    Result, Snapshot,
    record::exchange::{ABANDONED, SealedExchange},
    store::source::ERASED,
};

impl Snapshot {
    pub(super) fn read_observed(
        &self,
        event: &Event,
        role: Role,
        message: Payload,
        entry: &mut LogEntry,
    ) -> Result<()> {
        entry.role = Some(role);
        entry.read_message(translation::for_display(&self.text_or_marker(message)?));
        let shown = MessageView::parse(&entry.message);
        entry.error = shown.is_result() && shown.raw().get("is_error").is_true();
        if let Some(exchange) = SealedExchange::of(event) {
            let response = exchange.response(self.source())?.unwrap_or_default();
            entry.usage = format_of(exchange.api).usage(Raw::parse(&response));
        }
        if let Event::Observed { provenance, .. } = event {
            for (_, rewritten) in &provenance.rewritten {
                let shown = translation::for_display(&self.text_or_marker(*rewritten)?);
                let view = MessageView::parse(&shown);
                entry.rewritten.push(if view.raw().exists() { view.text() } else { shown });
            }
        }
        Ok(())
    }

    /// The response is shown only if it is an error, since embeddings tell a person nothing.
    pub(super) fn read_aside(&self, event: &Event, aside: &Aside, entry: &mut LogEntry) -> Result<()> {
        let Some(exchange) = SealedExchange::of(event) else { return Ok(()) };
        let or_marker = |text: Option<String>| text.unwrap_or_else(|| ERASED.into());
        let outcome = match aside.status {
            ABANDONED => ", which the client abandoned".into(),
            200..300 => String::new(),
            status => format!(", which failed with status {status}: {}", or_marker(exchange.response(self.source())?)),
        };
        entry.error = !outcome.is_empty();
        let route = self.text_or_marker(aside.route)?;
        entry.text = Some(format!("a request to {route}{outcome}\n{}", or_marker(exchange.request(self.source())?)));
        Ok(())
    }
}
