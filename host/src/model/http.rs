//! One HTTP request to a model, and the JSON values that its answer holds, however they are framed.

use std::{
    io::{BufRead, BufReader, Read},
    num::NonZeroUsize,
    time::{Duration, SystemTime},
};

use reqwest::{
    Url,
    blocking::{Client, Response},
    header::{CONTENT_TYPE, HeaderMap},
};
use sse_core::{SseDecoder, SseEvent};

use super::{
    failure::Failure,
    stall::{StallTimer, Stalled},
};
use crate::{
    Result,
    json::{Raw, Span},
    net::with_causes,
};

const ERROR_BYTES_MAX: u64 = 64 << 10;
/// An error's status says most of it, so its body is not worth a long wait.
const ERROR_PATIENCE: Duration = Duration::from_secs(5);
/// Framing can be a hundred times the size of what it carries.
pub(crate) const STREAM_BYTES_MAX: u64 = 1 << 30;

pub(super) fn post(client: &Client, url: Url, headers: &HeaderMap, body: String) -> Result<Response, Failure> {
    let sent = client.post(url).headers(headers.clone()).header(CONTENT_TYPE, "application/json").body(body).send();
    let mut response = sent.map_err(|cause| Failure::transient(with_causes(&cause.without_url())))?;
    if response.status().is_success() {
        return Ok(response);
    }
    let mut body = Vec::new();
    _ = StallTimer::start(ERROR_PATIENCE).watch(&mut response).take(ERROR_BYTES_MAX).read_to_end(&mut body);
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    let seconds =
        |name: &str, unit: f64| Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    let wait = seconds("retry-after-ms", 0.001).or(seconds("retry-after", 1.0)).or_else(date);
    Err(
        match (Failure::of(Some(response.status().as_u16()), &String::from_utf8_lossy(&body)), header("x-should-retry"))
        {
            (Failure::Transient(why, _), Some("false")) => Failure::Lasting(why),
            (Failure::Transient(why, _), _) | (Failure::Lasting(why), Some("true")) => Failure::Transient(why, wait),
            (failure, _) => failure,
        },
    )
}

fn broken(cause: std::io::Error) -> Failure {
    // Each further attempt would wait as long again, and might be billed.
    if Stalled::is_cause_of(&cause) {
        return Failure::Stalled(format!("{cause}; if the model needs longer, raise timeout_seconds in [model]"));
    }
    Failure::transient(format!("the connection broke before the reply ended: {}", with_causes(&cause)))
}

/// Takes a value of an answer, and says whether it was the last.
pub(super) type Each<'a> = dyn FnMut(&str) -> Result<bool, Failure> + 'a;

/// Reads server-sent events, JSON lines or one JSON value: servers do not always send what was asked for.
pub(super) fn read_values(
    body: impl Read,
    timer: &StallTimer,
    value_bytes_max: usize,
    each: &mut Each<'_>,
) -> Result<(), Failure> {
    let mut input = BufReader::new(timer.watch(body).take(STREAM_BYTES_MAX));
    // The first value may be the whole answer. Events and later lines may be empty, so `each` judges those.
    timer.count_any_text(true);
    let first = loop {
        match input.fill_buf().map_err(broken)?.first().copied() {
            Some(b' ' | b'\t' | b'\r' | b'\n' | 0xef | 0xbb | 0xbf) => input.consume(1),
            Some(first) => break first,
            None => return Err(Failure::transient("the server's answer was empty")),
        }
    };
    match first {
        b'd' | b'e' | b'i' | b'r' | b':' => {
            timer.count_any_text(false);
            read_events(input, value_bytes_max, each)
        }
        _ => read_lines(input, value_bytes_max, &mut |value| {
            timer.count_any_text(false);
            each(value)
        }),
    }
}

fn read_events(mut input: impl BufRead, bytes_max: usize, each: &mut Each<'_>) -> Result<(), Failure> {
    let mut decoder = SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(bytes_max));
    loop {
        let read = input.fill_buf().map_err(broken)?;
        let count = read.len();
        // Some servers leave out the blank line after the last event.
        let mut chunk = if count == 0 { b"\n\n" } else { read };
        while let Some(event) = decoder.next(&mut chunk) {
            let SseEvent::Message(message) = event.map_err(|_| Failure::Oversize(bytes_max as u64))? else { continue };
            if message.event == "error" {
                return Err(Failure::of(None, &message.data));
            }
            if !message.data.trim().is_empty() && each(message.data.trim())? {
                return Ok(());
            }
        }
        if count == 0 {
            return Ok(());
        }
        input.consume(count);
    }
}

fn read_lines(mut input: impl BufRead, bytes_max: usize, each: &mut Each<'_>) -> Result<(), Failure> {
    let mut read = |until: Option<u8>, bytes: &mut Vec<u8>| {
        let mut limited = (&mut input).take(bytes_max as u64);
        let count = match until {
            Some(end) => limited.read_until(end, bytes),
            None => limited.read_to_end(bytes),
        };
        let count = count.map_err(broken)?;
        if bytes.len() >= bytes_max { Err(Failure::Oversize(bytes.len() as u64)) } else { Ok(count) }
    };
    loop {
        let mut bytes = Vec::new();
        if read(Some(b'\n'), &mut bytes)? == 0 {
            return Ok(());
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        if Span::whole(&String::from_utf8_lossy(&bytes)).is_err() {
            read(None, &mut bytes)?;
        }
        if each(String::from_utf8_lossy(&bytes).trim())? {
            return Ok(());
        }
    }
}

/// Reads one value of an answer, and turns an error inside it into a failure.
pub(super) fn parse_value(text: &str) -> Result<Raw<'_>, Failure> {
    let value = Raw::parse(text);
    if !value.is_object() {
        let start = &text[..text.floor_char_boundary(200)];
        return Err(match text.starts_with('{') {
            true => Failure::transient(format!("the answer is cut short, or is broken JSON: {start}")),
            false if value.items().any(|item| item.get("error").exists()) => Failure::of(None, text),
            false => Failure::Lasting(format!("the answer is not a JSON object, so check base_url: {start}")),
        });
    }
    if is_error(value) { Err(Failure::of(None, text)) } else { Ok(value) }
}

pub(crate) fn is_error(value: Raw<'_>) -> bool {
    value.get("error").json().is_some_and(|error| !["{}", "\"\"", "false"].contains(&error))
        || value.get("object").text() == "error"
}
