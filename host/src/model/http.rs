//! One attempt at a request to a model: the I/O around the wire crate's encoder and reader.

use std::time::{Duration, SystemTime};

use reqwest::{RequestBuilder, header::HeaderMap};
use reseal_wire::{Draft, Failure, Received, ReplyReader};

use crate::{
    Cancellation,
    net::{self, Interruption, Response},
};

/// Far more than is quoted of an error, so that one in JSON can still be parsed.
const ERROR_BYTES_MAX: usize = 64 << 10;
/// An error's status says most of it, so its body is not worth a long wait.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends a request. Any status but a success is a failure.
pub(super) fn send(
    request: RequestBuilder,
    timeout: Duration,
    cancellation: &Cancellation,
) -> Result<Response, Failure> {
    let response = net::send(request, timeout, cancellation).map_err(Failure::transient)?;
    if response.status().is_success() { Ok(response) } else { Err(failure_in(response)) }
}

fn failure_in(mut response: Response) -> Failure {
    let mut body = Vec::new();
    response.shorten_timeout(ERROR_BODY_TIMEOUT);
    // Whatever part of the body arrives is enough to quote.
    _ = response.read_into(&mut body, ERROR_BYTES_MAX);

    let failure = Failure::classify(Some(response.status().as_u16()), &String::from_utf8_lossy(&body));
    let wait = requested_wait(response.headers(), SystemTime::now());
    // OpenAI and Anthropic overrule their own statuses with this header.
    match (failure, header(response.headers(), "x-should-retry")) {
        (Failure::Transient(why, _) | Failure::Busy(why, _), Some("false")) => Failure::Lasting(why),
        (Failure::Transient(why, wait_in_body), _) => Failure::Transient(why, wait.or(wait_in_body)),
        (Failure::Busy(why, wait_in_body), _) => Failure::Busy(why, wait.or(wait_in_body)),
        (Failure::Lasting(why), Some("true")) => Failure::Transient(why, wait),
        (failure, _) => failure,
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// How long the server asks a client to wait before its next attempt.
fn requested_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let duration = |name: &str, seconds_per_unit: f64| {
        let units: f64 = header(headers, name)?.trim().parse().ok()?;
        Duration::try_from_secs_f64(units * seconds_per_unit).ok()
    };
    let until_date = || httpdate::parse_http_date(header(headers, "retry-after")?).ok()?.duration_since(now).ok();
    duration("retry-after-ms", 0.001).or(duration("retry-after", 1.0)).or_else(until_date)
}

/// Reads a response to the end of its reply.
pub(super) fn read_reply(mut response: Response, mut reader: ReplyReader<'_>) -> Result<Draft, Failure> {
    loop {
        let chunk = match response.next_chunk() {
            Ok(Some(chunk)) => chunk,
            Ok(None) => {
                reader.push_end()?;
                return reader.into_draft();
            }
            // A reply that is whole has been paid for, even if the server never ends its response.
            Err(timeout) if timeout.is_timeout() => return reader.into_draft().map_err(|_| failure_of(&timeout)),
            Err(interruption) => return Err(failure_of(&interruption)),
        };
        match reader.push(&chunk)? {
            Received::KeepAlive => {}
            Received::Progress => response.note_progress(),
            Received::End => return reader.into_draft(),
        }
    }
}

pub(super) fn failure_of(interruption: &Interruption) -> Failure {
    match interruption {
        // Each further attempt would wait as long again, and might be billed.
        Interruption::Stalled(_) => Failure::Stalled(interruption.to_string()),
        _ => Failure::transient(format!("the connection broke before the reply ended: {interruption}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_of(headers: &[(&'static str, &str)]) -> Option<Duration> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        requested_wait(&headers, SystemTime::UNIX_EPOCH)
    }

    #[test]
    fn a_wait_is_read_in_milliseconds_in_seconds_or_as_a_date() {
        assert_eq!(wait_of(&[("retry-after", "2"), ("retry-after-ms", "250")]), Some(Duration::from_millis(250)));
        assert_eq!(wait_of(&[("retry-after", "1.5")]), Some(Duration::from_millis(1500)));
        assert_eq!(wait_of(&[("retry-after", "Thu, 01 Jan 1970 00:01:00 GMT")]), Some(Duration::from_secs(60)));
    }

    #[test]
    fn a_wait_that_is_no_duration_is_ignored() {
        for value in ["-1", "NaN", "1e999", "soon"] {
            assert_eq!(wait_of(&[("retry-after", value)]), None, "{value}");
        }
    }
}
