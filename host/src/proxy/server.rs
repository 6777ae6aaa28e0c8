//! Accepts connections, and gives each request a thread.

use std::{
    io,
    net::TcpListener,
    sync::{Arc, mpsc},
};

use hyper::{Request, body::Incoming, header::UPGRADE, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};

use super::{
    body,
    endpoint::Endpoint,
    responses::{self, HttpResponse},
};
use crate::{Error, ErrorKind, Result, net::serving};

/// What every connection and every request's thread holds. The fields are dropped in order.
struct Shared {
    endpoint: Endpoint,
    /// Nothing is sent. Its receiver learns when the last holder has let go, and so the store is closed.
    _alive: mpsc::Sender<()>,
}

/// Answers requests until the endpoint is stopped, and then waits for those that are in flight to end.
pub(super) fn serve(listener: TcpListener, endpoint: Endpoint) -> Result<()> {
    let failed = |cause: io::Error| {
        Error::new(ErrorKind::Proxy, format!("the proxy cannot start: {cause}")).with_hint("try again")
    };
    let stop = endpoint.stop.clone();
    let (alive, all_gone) = mpsc::channel();
    let shared = Arc::new(Shared { endpoint, _alive: alive });
    listener.set_nonblocking(true).map_err(failed)?;
    stop.wait_for(accept(listener, shared)).transpose().map_err(failed)?;
    _ = all_gone.recv();
    Ok(())
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let stream = serving::next_connection(&listener).await;
        let stop = shared.endpoint.stop.clone();
        let shared = shared.clone();
        let service = service_fn(move |request| handle(shared.clone(), request));
        let connection = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(stop.until_cancelled(connection));
    }
}

async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> Result<HttpResponse> {
    let (head, mut incoming) = request.into_parts();
    let admitted = async {
        shared.endpoint.guard.admit(&head.headers)?;
        body::read(&mut incoming, shared.endpoint.body_bytes).await
    };
    let body = match admitted.await {
        Ok(body) => body,
        Err(error) => {
            serving::drain(incoming);
            return Ok(shared.endpoint.refusal(error));
        }
    };
    if head.headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Ok(responses::no_websockets());
    }
    let (responder, response) = tokio::sync::oneshot::channel();
    // Tokio's blocking pool also resolves host names. If requests filled it, their own lookups could never start.
    let started = std::thread::Builder::new().spawn(move || shared.endpoint.respond(&head, body, responder));
    started.map_err(|cause| Error::new(ErrorKind::Proxy, cause))?;
    response.await.map_err(|cause| Error::new(ErrorKind::Proxy, cause))
}
