//! What the proxy and `reseal serve` both need in order to take requests.

use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes};
use tokio::net::{TcpListener, TcpStream};

/// Keeps the loop from spinning while the process has no file descriptor left.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long the body of a refused request is read and dropped. That covers the largest one on a local network.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// Waits for the next connection. A failure to accept one is temporary, so it is retried.
pub(crate) async fn next_connection(listener: &TcpListener) -> TcpStream {
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            // Without this, the system would hold small events back to send them together.
            _ = stream.set_nodelay(true);
            return stream;
        }
        tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
    }
}

/// Why a request's body could not be read.
pub(crate) enum BodyFault {
    TooLarge,
    BrokeOff,
    TimedOut,
}

/// Reads a whole body. One whose declared length is over the limit is refused before it arrives.
pub(crate) async fn read_body<B>(body: &mut B, bytes_max: usize, timeout: Duration) -> Result<Bytes, BodyFault>
where
    B: Body<Data = Bytes> + Unpin,
    B::Error: std::error::Error + Send + Sync + 'static,
{
    if body.size_hint().lower() > bytes_max as u64 {
        return Err(BodyFault::TooLarge);
    }
    match tokio::time::timeout(timeout, Limited::new(body, bytes_max).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(BodyFault::TooLarge),
        Ok(Err(_)) => Err(BodyFault::BrokeOff),
        Err(_) => Err(BodyFault::TimedOut),
    }
}

/// Discards the rest of a refused request in the background.
///
/// Otherwise a client that is still sending would see a broken connection in place of the answer, and retry.
pub(crate) fn drain<B>(mut body: B)
where
    B: Body<Data = Bytes> + Unpin + Send + 'static,
    B::Error: Send,
{
    let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(DRAIN_TIME, discard));
}
