//! The request for a summary, which must fit the context even when the window no longer does.

use alloc::{vec, vec::Vec};

use super::{Entry, Part, Plan};
use crate::{limits::add, wording};

/// What a message takes besides its content.
pub(crate) const FRAME_BYTES: u64 = 64;
const CLIPPED_BYTES_MIN: u64 = 256;

impl Entry {
    /// Its size, with each range of an input or a result clipped to `clip`.
    fn size(&self, clip: u64) -> u64 {
        match self {
            Self::System(parts) => parts.iter().map(Part::size).fold(FRAME_BYTES, add),
            Self::User(parts) | Self::Result { content: parts, .. } => {
                parts.iter().map(|part| part.size().min(clip.saturating_add(2 * FRAME_BYTES))).fold(FRAME_BYTES, add)
            }
            Self::Assistant { message, .. } | Self::Observed(message) => message.content_bytes() + FRAME_BYTES,
        }
    }
}

impl Plan {
    /// Each overflow that the provider has reported halves the room. Asked `again`, the model has no tools to call instead.
    pub(super) fn ask_for_summary(&mut self, context_bytes: u64, overflows: u32, again: bool) {
        let request = Entry::User(
            [wording::SUMMARY_WANTED]
                .into_iter()
                .chain(again.then_some(wording::SUMMARY_AGAIN))
                .map(Part::from)
                .collect(),
        );
        self.tools.retain(|_| !again);
        let first = self.entries.iter().take_while(|entry| matches!(entry, Entry::System(_))).count();
        let size = |entries: &[Entry], clip: u64| entries.iter().map(|entry| entry.size(clip)).fold(0, add);
        let fixed =
            self.tools.iter().map(Part::size).fold(size(&self.entries[..first], 0) + request.size(u64::MAX), add);
        let whole = size(&self.entries[first..], u64::MAX);
        // An eighth is left for the summary itself.
        let room =
            whole.min((context_bytes - context_bytes / 8).saturating_sub(fixed)).checked_shr(overflows).unwrap_or(0);
        if whole > room || again {
            let mut clip = room.max(CLIPPED_BYTES_MIN);
            while clip / 2 >= CLIPPED_BYTES_MIN && size(&self.entries[first..], clip) > room {
                clip /= 2;
            }
            // The first message stays, since it holds the earlier summary or the task. Whole turns go after it.
            let from = (first + 1).min(self.entries.len());
            let (mut to, mut left) = (from, size(&self.entries[first..], clip));
            while let Some(entry) =
                self.entries.get(to).filter(|entry| left > room || matches!(entry, Entry::Result { .. }))
            {
                (to, left) = (to + 1, left.saturating_sub(entry.size(clip)));
            }
            self.entries.splice(from..to, (to > from).then(|| Entry::User(vec![wording::LEFT_OUT.into()])));
            for entry in &mut self.entries {
                match entry {
                    Entry::User(parts) | Entry::Result { content: parts, .. } => {
                        *parts = parts.drain(..).flat_map(|part| part.clipped(clip)).collect::<Vec<_>>();
                    }
                    Entry::Assistant { stale, .. } => *stale = true,
                    _ => {}
                }
            }
        }
        self.entries.push(request);
    }
}
