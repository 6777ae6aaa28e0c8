//! How the model's context is divided, so that no single text can fill it.

use crate::{Limit, definition::Definition};

/// Converts between bytes and tokens where a provider reports no usage. It overestimates the tokens of most text.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;
/// The estimated size of a message apart from its content, such as its role and its punctuation.
pub(crate) const FRAME_BYTES: u64 = 64;

// Each kind of text may take the context divided by its divisor. A new window starts with a summary, an input and
// memory, which together take at most three quarters of the context: the level at which compaction starts.
const SUMMARY_DIVISOR: u64 = 6;
const INPUT_DIVISOR: u64 = 3;
const MEMORY_DIVISOR: u64 = 4;
const RESULT_DIVISOR: u64 = 4;

/// The most bytes that each kind of text may take in the model's context.
pub(crate) struct Room {
    /// The whole context. It is unbounded when compaction is off.
    pub(crate) context: u64,
    /// One result.
    pub(crate) result: u64,
    /// The summary that starts a window.
    pub(crate) summary: u64,
    /// The input that is carried over with a summary.
    pub(crate) input: u64,
    /// Memory, which no summary can shorten.
    pub(crate) memory: u64,
}

impl Room {
    pub(crate) fn of(definition: &Definition) -> Self {
        let context = definition.context_tokens.map_or(u64::MAX, |tokens| tokens.saturating_mul(BYTES_PER_TOKEN));
        Self {
            context,
            result: definition.limits.allowed(Limit::ResultBytesShown).min(context / RESULT_DIVISOR),
            summary: context / SUMMARY_DIVISOR,
            input: context / INPUT_DIVISOR,
            memory: definition.limits.allowed(Limit::MemoryBytes).min(context / MEMORY_DIVISOR),
        }
    }
}
