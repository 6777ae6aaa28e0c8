//! The request for a summary, which must fit the context even when the window no longer does.
//!
//! If the conversation is too large, its long inputs and results are clipped, ever shorter, which also removes
//! their files. If that is not enough, its oldest turns are left out.

use alloc::{vec, vec::Vec};

use super::{Entry, Plan};
use crate::{Part, limits::add, room::FRAME_BYTES, wording};

/// No text is clipped to less than this, since little but the marker would be left. Turns are dropped instead.
const CLIPPED_BYTES_MIN: u64 = 256;
/// The estimated size of the marker that clipping adds.
const MARKER_BYTES: u64 = 2 * FRAME_BYTES;
/// One part in this many of the context is left free for the model to write the summary in.
const RESERVE_DIVISOR: u64 = 8;
/// A clip length that leaves every text whole.
const UNCLIPPED: u64 = u64::MAX;

impl Entry {
    /// Estimates its size, if each part of an input or a result were clipped to `clip` bytes.
    fn size(&self, clip: u64) -> u64 {
        match self {
            Self::System(parts) => parts.iter().map(Part::size).fold(FRAME_BYTES, add),
            Self::User(parts) | Self::Result { content: parts, .. } => {
                let part_max = clip.saturating_add(MARKER_BYTES);
                parts.iter().map(|part| part.size().min(part_max)).fold(FRAME_BYTES, add)
            }
            Self::Assistant { message, .. } | Self::Observed(message) => message.content_bytes() + FRAME_BYTES,
        }
    }
}

fn total_size(entries: &[Entry], clip: u64) -> u64 {
    entries.iter().map(|entry| entry.size(clip)).fold(0, add)
}

/// Halves the clip length until `entries` fit in `room`, or the length cannot be halved again.
fn choose_clip(entries: &[Entry], room: u64) -> u64 {
    let mut clip = room.max(CLIPPED_BYTES_MIN);
    while clip / 2 >= CLIPPED_BYTES_MIN && total_size(entries, clip) > room {
        clip /= 2;
    }
    clip
}

impl Plan {
    /// Appends the request for a summary, after trimming the conversation to fit.
    ///
    /// Each of the `overflows` that the provider has reported halves the room for the conversation. `is_retry` means
    /// that the last attempt gave no summary, so the tools are removed and the model cannot call one instead.
    pub(super) fn ask_for_summary(&mut self, context_bytes: u64, overflows: u32, is_retry: bool) {
        let mut request = vec![Part::from(wording::SUMMARY_WANTED)];
        if is_retry {
            request.push(Part::from(wording::SUMMARY_AGAIN));
            self.tools.clear();
        }
        let request = Entry::User(request);

        let start = self.entries.iter().take_while(|entry| matches!(entry, Entry::System(_))).count();
        let (prompt, conversation) = self.entries.split_at(start);
        let fixed_messages = total_size(prompt, UNCLIPPED) + request.size(UNCLIPPED);
        let fixed = self.tools.iter().map(Part::size).fold(fixed_messages, add);
        let available = (context_bytes - context_bytes / RESERVE_DIVISOR).saturating_sub(fixed);
        let whole = total_size(conversation, UNCLIPPED);
        let room = whole.min(available).checked_shr(overflows).unwrap_or(0);

        // A retry has lost its tools, so its replies must be marked as stale even if everything fits.
        if whole > room || is_retry {
            let clip = choose_clip(conversation, room);
            self.drop_oldest_turns(start, clip, room);
            self.clip_entries(clip);
        }
        self.entries.push(request);
    }

    /// Drops whole turns until the conversation, which begins at entry `start`, fits in `room`.
    fn drop_oldest_turns(&mut self, start: usize, clip: u64, room: u64) {
        // The first message stays, since it holds the earlier summary or the task.
        let from = (start + 1).min(self.entries.len());
        let mut to = from;
        let mut remaining = total_size(&self.entries[start..], clip);
        while let Some(entry) = self.entries.get(to) {
            // A result is always dropped with its reply.
            if remaining <= room && !matches!(entry, Entry::Result { .. }) {
                break;
            }
            remaining = remaining.saturating_sub(entry.size(clip));
            to += 1;
        }
        if to > from {
            self.entries.splice(from..to, [Entry::User(vec![Part::from(wording::LEFT_OUT)])]);
        }
    }

    /// Clips inputs and results. Every reply becomes stale, because what precedes it may have changed.
    fn clip_entries(&mut self, clip: u64) {
        for entry in &mut self.entries {
            match entry {
                Entry::User(parts) | Entry::Result { content: parts, .. } => {
                    let whole: Vec<Part> = core::mem::take(parts);
                    for part in whole {
                        parts.extend(part.clipped(clip));
                    }
                }
                Entry::Assistant { stale, .. } => *stale = true,
                Entry::System(_) | Entry::Observed(_) => {}
            }
        }
    }
}
