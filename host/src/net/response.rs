//! Sends one HTTP request and reads its response, without waiting for ever.
//!
//! One timeout applies in two ways. A server that sends no byte for that long is **silent**, and its connection is
//! probably dead. Servers also send comments, pings, empty chunks and spaces to keep a connection open. So the reader
//! says which bytes were progress, and a server that makes none for that long has **stalled**.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::{RequestBuilder, StatusCode, header::HeaderMap};

use crate::Cancellation;

/// The framing of a stream can be a hundred times the size of the reply that it carries.
const BODY_BYTES_MAX: u64 = 1 << 30;

/// Why a response did not arrive whole.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Interruption {
    #[error("it timed out, after {0:?} without a byte")]
    Silent(Duration),
    #[error("it kept the connection open for {0:?}, and sent no more of the reply")]
    Stalled(Duration),
    #[error("{0}")]
    Broken(String),
    #[error("it was cancelled")]
    Cancelled,
}

impl Interruption {
    pub(crate) fn is_timeout(&self) -> bool {
        matches!(self, Self::Silent(_) | Self::Stalled(_))
    }
}

/// An error with its causes, which hold what a person needs.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut messages: Vec<String> = causes.map(ToString::to_string).collect();
    messages.dedup();
    messages.join(": ")
}

fn wait<T>(
    work: impl Future<Output = reqwest::Result<T>>,
    timeout: Duration,
    cancellation: &Cancellation,
) -> Result<T, Interruption> {
    match cancellation.wait_for(async { tokio::time::timeout(timeout, work).await }) {
        Some(Ok(Ok(value))) => Ok(value),
        // The URL may hold a secret.
        Some(Ok(Err(cause))) => Err(Interruption::Broken(with_causes(&cause.without_url()))),
        Some(Err(_elapsed)) => Err(Interruption::Silent(timeout)),
        None => Err(Interruption::Cancelled),
    }
}

/// Sends a request, and waits for the head of its response.
pub(crate) fn send(
    request: RequestBuilder,
    timeout: Duration,
    cancellation: &Cancellation,
) -> Result<Response, Interruption> {
    let inner = wait(async { request.send().await }, timeout, cancellation)?;
    Ok(Response { inner, timeout, cancellation: cancellation.clone(), last_progress: Instant::now(), bytes_read: 0 })
}

/// A response whose body is still arriving. Dropping it closes the connection.
pub(crate) struct Response {
    inner: reqwest::Response,
    timeout: Duration,
    cancellation: Cancellation,
    last_progress: Instant,
    bytes_read: u64,
}

impl Response {
    pub(crate) fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub(crate) fn shorten_timeout(&mut self, timeout: Duration) {
        self.timeout = self.timeout.min(timeout);
    }

    /// Notes that the latest bytes held more of the reply.
    pub(crate) fn note_progress(&mut self) {
        self.last_progress = Instant::now();
    }

    /// The next piece of the body, or `None` at its end.
    pub(crate) fn next_chunk(&mut self) -> Result<Option<Bytes>, Interruption> {
        if self.last_progress.elapsed() > self.timeout {
            return Err(Interruption::Stalled(self.timeout));
        }
        let chunk = wait(self.inner.chunk(), self.timeout, &self.cancellation)?;
        self.bytes_read += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if self.bytes_read > BODY_BYTES_MAX {
            return Err(Interruption::Broken(format!("the response passed {BODY_BYTES_MAX} bytes")));
        }
        Ok(chunk)
    }

    /// Adds the body to `body`, and stops early once that is longer than `bytes_max`. All but whitespace is progress.
    pub(crate) fn read_into(&mut self, body: &mut Vec<u8>, bytes_max: usize) -> Result<(), Interruption> {
        while body.len() <= bytes_max {
            let Some(chunk) = self.next_chunk()? else { break };
            if !chunk.trim_ascii().is_empty() {
                self.note_progress();
            }
            body.extend_from_slice(&chunk);
        }
        Ok(())
    }
}
