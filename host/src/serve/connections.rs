//! Accepts connections up to a limit, and ends them gently when the server stops.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::{Router, http::StatusCode};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpStream, sync::Semaphore, time::timeout};

use super::{Server, guard::LocalAddress, refusal::Refusal, routes};
use crate::{Error, ErrorKind, net::serving};

/// How long a connection may stay open without a whole request's head. This also closes idle ones.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an answer may still take once the server is stopping.
const CLOSING_TIME: Duration = Duration::from_secs(10);
/// Past the limit, this many connections at a time are told why they are refused. Others are only closed.
const REFUSALS_MAX: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// How many connections the system holds until they are accepted. The default of 128 drops part of a burst.
const BACKLOG: i32 = 4096;

pub(super) fn listen(addresses: &[SocketAddr]) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(addresses)?;
    rustix::net::listen(&listener, BACKLOG)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(super) async fn accept(listener: TcpListener, connections_max: usize, server: Arc<Server>) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let router = routes::router(server.clone());
    let slots = Arc::new(Semaphore::new(connections_max));
    let refusal_slots = Arc::new(Semaphore::new(REFUSALS_MAX));
    loop {
        let stream = serving::next_connection(&listener).await;
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            let answering = answer(stream, router.clone(), server.clone());
            tokio::spawn(async move {
                // An error here means only that the client has gone.
                _ = answering.await;
                drop(slot);
            });
        } else if let Ok(slot) = refusal_slots.clone().try_acquire_owned() {
            server.metrics.count_response(StatusCode::SERVICE_UNAVAILABLE);
            tokio::spawn(async move {
                refuse(stream, connections_max).await;
                drop(slot);
            });
        }
    }
}

async fn answer(stream: TcpStream, router: Router, server: Arc<Server>) -> io::Result<()> {
    let _counted = server.metrics.connections.count_one();
    let local_address = LocalAddress(stream.local_addr()?);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(local_address);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if server.stop.clone().until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(CLOSING_TIME, connection).await;
    }
    Ok(())
}

async fn refuse(stream: TcpStream, connections_max: usize) {
    let router = Router::new().fallback(move || async move {
        let error = Error::new(ErrorKind::Overloaded, format!("the server has {connections_max} connections open"));
        Refusal(StatusCode::SERVICE_UNAVAILABLE, error.with_hint("try again, or start it with more --connections"))
    });
    let service = TowerToHyperService::new(router);
    _ = timeout(REFUSAL_TIME, http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service))
        .await;
}
