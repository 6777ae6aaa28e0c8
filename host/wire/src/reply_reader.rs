//! Reads a reply from the bytes of a response, as they arrive.

use crate::{
    draft::Draft,
    failure::Failure,
    format::Decoder,
    stream::{Framer, LiveReply},
};

/// Escapes can make a JSON value six times the size of its text.
const ESCAPE_FACTOR: usize = 6;
/// Room for what a value holds beside the reply, such as its ids and its usage.
const ENVELOPE_BYTES_MAX: usize = 1 << 20;

/// What some bytes of a response brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    /// Nothing of the reply. Servers send comments, pings, empty chunks and spaces to keep a connection open.
    KeepAlive,
    /// More of the reply.
    Progress,
    /// The end of the response. No more need be read.
    End,
}

/// Takes the body of one response.
///
/// Call [`push`](Self::push) with each piece of the body until it gives [`Received::End`]. If the body ends first,
/// call [`push_end`](Self::push_end). Then call [`into_draft`](Self::into_draft).
pub struct ReplyReader<'a> {
    framer: Framer,
    values: Values<'a>,
}

/// All of a reader but its framer, which calls into it.
struct Values<'a> {
    decoder: Box<dyn Decoder + 'a>,
    live: LiveReply<'a>,
    reply_bytes_max: u64,
    has_taken_any: bool,
}

impl Values<'_> {
    fn take(&mut self, value: &str) -> Result<bool, Failure> {
        self.has_taken_any = true;
        let is_last = self.decoder.take(value, &mut self.live)?;
        if self.live.bytes() > self.reply_bytes_max {
            return Err(Failure::Oversize(self.live.bytes()));
        }
        Ok(is_last)
    }
}

impl<'a> ReplyReader<'a> {
    /// Reads with `decoder`, and fails once the reply passes `reply_bytes_max`.
    pub fn new(decoder: Box<dyn Decoder + 'a>, live: LiveReply<'a>, reply_bytes_max: u64) -> Self {
        let value_bytes_max = reply_bytes_max as usize * ESCAPE_FACTOR + ENVELOPE_BYTES_MAX;
        let values = Values { decoder, live, reply_bytes_max, has_taken_any: false };
        Self { framer: Framer::new(value_bytes_max), values }
    }

    /// Takes more of the body.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Received, Failure> {
        let progress_before = self.values.live.progress();
        let was_in_first_value = !self.values.has_taken_any;
        if self.framer.push(bytes, &mut |value| self.values.take(value))? {
            return Ok(Received::End);
        }
        // The first JSON value may be the whole response, so any text in it counts. Later values may be empty.
        let adds_to_first_value =
            was_in_first_value && !self.framer.is_reading_events() && !bytes.trim_ascii().is_empty();
        if adds_to_first_value || self.values.live.progress() > progress_before {
            Ok(Received::Progress)
        } else {
            Ok(Received::KeepAlive)
        }
    }

    /// Takes the end of the body.
    pub fn push_end(&mut self) -> Result<(), Failure> {
        self.framer.finish(&mut |value| self.values.take(value))
    }

    /// The reply, if all of it has come.
    pub fn into_draft(self) -> Result<Draft, Failure> {
        self.values.decoder.into_draft()
    }
}
