//! The reply that a model is writing. It is only in memory, and counts for nothing until it is sealed.

use axum::response::sse::Event;
use serde_json::json;

#[derive(Default)]
pub(super) struct Draft {
    /// The step that the reply will be.
    step: u64,
    /// Grows each time that the text starts afresh.
    attempt: u64,
    pub(super) thinking: String,
    pub(super) text: String,
}

impl Draft {
    pub(super) fn start_afresh(&mut self, step: u64) {
        *self = Self { step, attempt: self.attempt + 1, ..Self::default() };
    }
}

/// How much of a draft one client has been sent. A slow client gets larger pieces, so nothing queues up for it.
#[derive(Default)]
pub(super) struct SentDraft {
    attempt: u64,
    thinking_bytes: usize,
    text_bytes: usize,
}

impl SentDraft {
    /// The events that bring a client up to date. It has been sent the steps up to `latest_step`.
    pub(super) fn catch_up(&mut self, draft: &Draft, latest_step: u64) -> Vec<Event> {
        if draft.step != latest_step + 1 {
            return Vec::new();
        }
        if self.attempt != draft.attempt {
            *self = Self { attempt: draft.attempt, ..Self::default() };
        }
        let mut events = Vec::new();
        for (name, whole, sent_bytes) in
            [("thinking", &draft.thinking, &mut self.thinking_bytes), ("text", &draft.text, &mut self.text_bytes)]
        {
            if whole.len() > *sent_bytes {
                let piece = json!({"step": draft.step, "offset": *sent_bytes, "text": whole[*sent_bytes..]});
                events.push(Event::default().event(name).data(piece.to_string()));
                *sent_bytes = whole.len();
            }
        }
        events
    }
}
