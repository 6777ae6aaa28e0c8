//! Passes an upstream's stream on as it arrives, and holds back its end until that is sealed.

use std::{
    io::{BufRead, BufReader, Read},
    num::NonZeroUsize,
    time::Duration,
};

use sse_core::{SseDecoder, SseEvent};

use super::completion::{Chunks, Completion};
use crate::{
    Error, ErrorKind, Result,
    model::{
        http,
        stall::{StallTimer, Stalled},
    },
    net,
};

const ANSWER_BYTES_MAX: usize = 64 << 20;

pub(super) fn upstream_error(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Upstream, format!("the upstream {what}")).with_hint("nothing was recorded, so try again")
}

fn broken(cause: std::io::Error) -> Error {
    if Stalled::is_cause_of(&cause) {
        return upstream_error(format!("stalled ({cause}; --timeout-seconds allows longer)"));
    }
    upstream_error(format!("broke off ({})", net::with_causes(&cause)))
}

fn oversize() -> Error {
    upstream_error(format!("sent more than {ANSWER_BYTES_MAX} bytes in one piece"))
}

pub(super) fn read_whole(body: impl Read, timeout: Duration) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let timer = StallTimer::start(timeout);
    timer.count_any_text(true);
    timer.watch(body).take(ANSWER_BYTES_MAX as u64 + 1).read_to_end(&mut bytes).map_err(broken)?;
    if bytes.len() > ANSWER_BYTES_MAX { Err(oversize()) } else { Ok(bytes) }
}

/// Adds one event to `held`, with the blank line after it, and says whether there may be more.
fn read_event(input: &mut impl BufRead, held: &mut Vec<u8>) -> Result<bool> {
    loop {
        let start = held.len();
        let count = input.take(ANSWER_BYTES_MAX as u64).read_until(b'\n', held).map_err(broken)?;
        if held.len() >= ANSWER_BYTES_MAX {
            return Err(oversize());
        }
        if held[start..].trim_ascii().is_empty() {
            return Ok(count > 0);
        }
    }
}

/// Gives `send` each event, and stops when that says that the client has gone.
pub(super) fn relay(
    body: impl Read,
    timeout: Duration,
    send: &mut dyn FnMut(Vec<u8>) -> bool,
    seal: impl FnOnce(&Completion) -> Result<()>,
) -> Result<()> {
    let timer = StallTimer::start(timeout);
    let mut input = BufReader::new(timer.watch(body).take(http::STREAM_BYTES_MAX));
    let mut decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(ANSWER_BYTES_MAX));
    let (mut chunks, mut held, mut has_more) = (Chunks::default(), Vec::new(), true);
    while has_more && !chunks.is_done {
        let start = held.len();
        has_more = match read_event(&mut input, &mut held) {
            // A reply that is whole has been paid for, even if the upstream never ends its stream.
            Err(_) if timer.has_run_out() && chunks.has_ended() => {
                held.truncate(start);
                false
            }
            read => read?,
        };
        // Some servers leave out the blank line after the last event.
        for mut bytes in [&held[start..], if has_more { b"" } else { b"\n\n" }] {
            while let Some(event) = decoder.next(&mut bytes) {
                let SseEvent::Message(message) = event.map_err(|_| oversize())? else { continue };
                chunks.has_failed |= message.event == "error";
                if !message.data.trim().is_empty() && chunks.add(message.data.trim()) {
                    timer.reset();
                }
            }
        }
        if chunks.has_failed {
            // What was held would make the reply look whole.
            send(held.split_off(start));
            return Err(upstream_error("put an error in its stream"));
        }
        if has_more && !chunks.has_ended() && !send(std::mem::take(&mut held)) {
            return Err(Error::new(ErrorKind::Gone, "the client left before the reply ended, so nothing was recorded"));
        }
    }
    seal(&chunks.completion().ok_or_else(|| upstream_error("ended its stream before the reply"))?)?;
    send(held);
    Ok(())
}
