//! Cuts the body of a response into JSON values.
//!
//! Servers do not always send what was asked for, nor label what they send. So the first byte decides whether a body is
//! server-sent events or JSON. JSON is read a line at a time, until a line is no whole value. From there on, the rest
//! of the body is taken as one value that spans lines.

use std::num::NonZeroUsize;

use sse_core::{SseDecoder, SseEvent};

use crate::{failure::Failure, json::Span};

/// Whitespace, and the bytes of a byte order mark.
const SKIPPED_AT_START: &[u8] = b" \t\r\n\xef\xbb\xbf";
/// How a line of server-sent events can start: `data`, `event`, `id`, `retry`, or a comment. No JSON value starts so.
const EVENT_LINE_STARTS: &[u8] = b"deir:";

/// Takes one value, and says whether it was the last.
type TakeValue<'a> = dyn FnMut(&str) -> Result<bool, Failure> + 'a;

enum Framing {
    /// Nothing but whitespace has come.
    Unknown,
    Events(SseDecoder),
    /// Holds the line so far.
    Lines(Vec<u8>),
    /// Holds the value so far, and the size at which to stop reading it.
    OneValue(Vec<u8>, usize),
}

/// Turns bytes into values. How the bytes are divided between calls makes no difference.
pub struct Framer {
    framing: Framing,
    value_bytes_max: usize,
}

impl Framer {
    /// For a body in any framing.
    pub fn new(value_bytes_max: usize) -> Self {
        Self { framing: Framing::Unknown, value_bytes_max }
    }

    /// For a body that is known to be server-sent events.
    pub fn for_events(value_bytes_max: usize) -> Self {
        let decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(value_bytes_max));
        Self { framing: Framing::Events(decoder), value_bytes_max }
    }

    /// Whether the body has turned out to be server-sent events.
    pub(crate) fn is_reading_events(&self) -> bool {
        matches!(self.framing, Framing::Events(_))
    }

    /// Gives `take` each value that these bytes complete. Returns whether `take` called one of them the last.
    pub fn push(&mut self, mut bytes: &[u8], take: &mut TakeValue<'_>) -> Result<bool, Failure> {
        let bytes_max = self.value_bytes_max;
        while let Some(&first) = bytes.first() {
            match &mut self.framing {
                Framing::Unknown if SKIPPED_AT_START.contains(&first) => bytes = &bytes[1..],
                Framing::Unknown if EVENT_LINE_STARTS.contains(&first) => *self = Self::for_events(bytes_max),
                Framing::Unknown => self.framing = Framing::Lines(Vec::new()),
                Framing::Events(decoder) => return take_events(decoder, bytes, bytes_max, take),
                Framing::Lines(line) => {
                    let end = bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |newline| newline + 1);
                    append_below(line, &bytes[..end], bytes_max)?;
                    bytes = &bytes[end..];
                    if line.ends_with(b"\n") {
                        let line = std::mem::take(line);
                        if self.take_line(line, take)? {
                            return Ok(true);
                        }
                    }
                }
                Framing::OneValue(value, read_max) => {
                    append_below(value, bytes, *read_max)?;
                    break;
                }
            }
        }
        Ok(false)
    }

    fn take_line(&mut self, line: Vec<u8>, take: &mut TakeValue<'_>) -> Result<bool, Failure> {
        if line.trim_ascii().is_empty() {
            return Ok(false);
        }
        let text = String::from_utf8_lossy(&line);
        if Span::whole(&text).is_ok() {
            return take(text.trim());
        }
        let read_max = line.len().saturating_add(self.value_bytes_max);
        self.framing = Framing::OneValue(line, read_max);
        Ok(false)
    }

    /// Takes the end of the body, and gives `take` the value that it completes.
    pub fn finish(&mut self, take: &mut TakeValue<'_>) -> Result<(), Failure> {
        match &mut self.framing {
            Framing::Unknown => Err(Failure::transient("the server's answer was empty")),
            // Some servers leave out the blank line after the last event.
            Framing::Events(decoder) => take_events(decoder, b"\n\n", self.value_bytes_max, take).map(drop),
            Framing::Lines(value) | Framing::OneValue(value, _) => {
                if value.len() >= self.value_bytes_max {
                    return Err(Failure::Oversize(value.len() as u64));
                }
                if !value.trim_ascii().is_empty() {
                    take(String::from_utf8_lossy(value).trim())?;
                }
                Ok(())
            }
        }
    }
}

/// The size in the failure is the limit itself. It is sealed, so it must not depend on how the bytes were divided.
fn append_below(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) -> Result<(), Failure> {
    if buffer.len() + bytes.len() >= limit {
        return Err(Failure::Oversize(limit as u64));
    }
    buffer.extend_from_slice(bytes);
    Ok(())
}

fn take_events(
    decoder: &mut SseDecoder,
    mut bytes: &[u8],
    bytes_max: usize,
    take: &mut TakeValue<'_>,
) -> Result<bool, Failure> {
    while let Some(event) = decoder.next(&mut bytes) {
        let event = event.map_err(|_| Failure::Oversize(bytes_max as u64))?;
        let SseEvent::Message(message) = event else { continue };
        if message.event == "error" {
            return Err(Failure::classify(None, &message.data));
        }
        let data = message.data.trim();
        if !data.is_empty() && take(data)? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUE_BYTES_MAX: usize = 32;

    /// Reads `body` in pieces of every size, and checks that all give the same values.
    fn values(body: &str) -> Result<Vec<String>, Failure> {
        let read = |piece_bytes: usize| {
            let (mut framer, mut values) = (Framer::new(VALUE_BYTES_MAX), Vec::new());
            let mut take = |value: &str| {
                values.push(value.to_owned());
                Ok(false)
            };
            for piece in body.as_bytes().chunks(piece_bytes) {
                framer.push(piece, &mut take)?;
            }
            framer.finish(&mut take)?;
            Ok(values)
        };
        for piece_bytes in 2..=body.len() {
            assert_eq!(read(piece_bytes), read(1), "in pieces of {piece_bytes}");
        }
        read(1)
    }

    #[test]
    fn events_may_have_comments_a_byte_order_mark_and_no_last_blank_line() {
        assert_eq!(values("\u{feff}: ping\r\n\r\ndata: [1]\r\n\r\ndata:\n\ndata: \"é\"").unwrap(), ["[1]", "\"é\""]);
    }

    #[test]
    fn json_may_be_lines_or_one_value_over_lines() {
        assert_eq!(values("{}\n\n [2]\r\n3").unwrap(), ["{}", "[2]", "3"]);
        assert_eq!(values("  {\n \"a\": 1\n}\n").unwrap(), ["{\n \"a\": 1\n}"]);
    }

    #[test]
    fn an_empty_body_and_an_error_event_fail() {
        assert_eq!(values(" \n"), Err(Failure::transient("the server's answer was empty")));
        assert_eq!(values("event: error\ndata: No\n\n"), Err(Failure::Lasting("No".into())));
    }

    #[test]
    fn a_value_is_refused_at_the_limit_and_not_before() {
        let longest = "1".repeat(VALUE_BYTES_MAX - 1);
        assert_eq!(values(&format!("{longest}1")), Err(Failure::Oversize(VALUE_BYTES_MAX as u64)));
        assert_eq!(values(&longest).unwrap(), [longest]);
    }
}
