//! The routes. `openapi.json` describes each of them, and must change with them.

mod downloads;
mod events;
mod extract;
mod inbox;
mod ops;
mod reading;
mod starting;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Extension, Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::IntoResponse,
    routing::{get, post},
};
use extract::MayRead;
use serde_json::{Value, json};

use super::{Server, guard, refusal::Refusal, tokens::Caller};
use crate::{Error, ErrorKind, Result};

/// A program holds a run's lock for a moment at each of its steps, and that should not fail a request.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(20);

/// The paths that need no token, each with its media type and its content. None says anything about a run.
const PUBLIC_FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../../../viewer/built/console.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../../viewer/built/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../../viewer/built/console.css")),
    ("/openapi.json", "application/json", include_str!("../openapi.json")),
    ("/healthz", "application/json", r#"{"status":"ok"}"#),
];

pub(super) fn is_public(path: &str) -> bool {
    PUBLIC_FILES.iter().any(|(public_path, ..)| *public_path == path)
}

pub(super) fn router(server: Arc<Server>) -> Router {
    let mut router = Router::new()
        .route("/metrics", get(metrics))
        .route("/v1/session", get(session))
        .route("/v1/inbox", get(inbox::list))
        .route("/v1/search", get(reading::search))
        .route("/v1/runs", get(reading::runs).post(starting::start))
        .route("/v1/runs/{run}", get(reading::status))
        .route("/v1/runs/{run}/steps", get(reading::steps))
        .route("/v1/runs/{run}/events", get(events::stream))
        .route("/v1/runs/{run}/bundle", get(downloads::bundle))
        .route("/v1/runs/{run}/page", get(downloads::page))
        .route("/v1/runs/{run}/ops", post(ops::perform));
    for (path, media_type, content) in PUBLIC_FILES {
        router = router.route(path, get(([(CONTENT_TYPE, media_type)], content)));
    }
    router
        .fallback(async || no_route(StatusCode::NOT_FOUND, "this path is not served"))
        .method_not_allowed_fallback(async || {
            no_route(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
        })
        // The guard has its own limit, which can be larger.
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(server.clone(), guard::guard))
        .with_state(server)
}

fn no_route(status: StatusCode, reason: &str) -> Refusal {
    Refusal(status, Error::new(ErrorKind::Route, reason).with_hint("/openapi.json describes the routes"))
}

async fn metrics(State(server): State<Arc<Server>>, _: MayRead) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], server.metrics.to_text())
}

async fn session(State(server): State<Arc<Server>>, Extension(caller): Extension<Caller>) -> Json<Value> {
    let mut session = json!(caller);
    session["agents"] = server.agents.names().map(|name| json!({"name": name})).collect();
    Json(session)
}

/// One damaged run must not hide the others, so a list names it apart.
fn unreadable(run: &str, error: &Error) -> Value {
    json!({"run": run, "kind": error.kind(), "message": crate::console::output::in_words(error)})
}

/// Repeats `attempt` for a while, as long as another process has the run.
fn retry_while_locked<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.has_kind(ErrorKind::Busy) && start.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(LOCK_RETRY_PAUSE);
            }
            outcome => return outcome,
        }
    }
}
