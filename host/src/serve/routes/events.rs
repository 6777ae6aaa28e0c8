//! `GET /v1/runs/RUN/events`: a run's steps, its status and the text that its model is writing, as server-sent events.
//!
//! Steps come from the store, so they are the same whichever process drives the run, and a client can resume after any.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};

use super::{
    extract::{MayRead, Query, RunName, bad_request},
    reading::{PAGE_BYTES, step_json, up_to},
};
use crate::{
    Error, ErrorKind, Result,
    console::error_json,
    record::journal::{Follower, News},
    serve::{
        Server,
        activity::Activity,
        draft::{Draft, SentDraft},
        refusal::HttpResult,
    },
};

/// How soon a step that another process sealed is noticed. Each poll costs one read of the run's head.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A model sends many pieces in a second, and each would otherwise cost a look at the store.
const GATHERING_TIME: Duration = Duration::from_millis(25);
const STEPS_PER_READ: u64 = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EventsQuery {
    #[serde(default)]
    from: u64,
    follow: Option<bool>,
}

pub(super) async fn stream(
    State(server): State<Arc<Server>>,
    _: MayRead,
    RunName(run): RunName,
    Query(query): Query<EventsQuery>,
    headers: HeaderMap,
) -> HttpResult {
    let last_step = last_event_id(&headers)?;
    let reader = server.blocking(move |server| StoreReader::new(server, &run, query.from, last_step)).await?;
    let activity = server.activities.of(&reader.run);
    let subscription = Subscription {
        server,
        reader,
        draft: activity.draft.subscribe(),
        _activity: activity,
        sent_draft: SentDraft::default(),
        follows: query.follow.unwrap_or(true),
    };
    let batches = stream::unfold(Some(subscription), async |subscription| subscription?.next_batch().await);
    let events = batches.flat_map(stream::iter).map(Ok::<_, Infallible>);
    // Without this header, nginx holds events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else { return Ok(None) };
    let step = id.to_str().ok().and_then(|id| id.parse().ok());
    step.map(Some).ok_or_else(|| bad_request("Last-Event-ID is not the number of a step"))
}

/// One client's stream.
struct Subscription {
    server: Arc<Server>,
    reader: StoreReader,
    /// While this is held, a driver that starts later writes to the same draft.
    _activity: Arc<Activity>,
    draft: watch::Receiver<Draft>,
    sent_draft: SentDraft,
    follows: bool,
}

impl Subscription {
    /// The next events, and the subscription unless they are its last.
    async fn next_batch(mut self) -> Option<(Vec<Event>, Option<Self>)> {
        if self.reader.has_caught_up {
            if !self.follows {
                return None;
            }
            _ = timeout(POLL_INTERVAL, self.draft.changed()).await;
            tokio::time::sleep(GATHERING_TIME).await;
        }
        if self.server.stop.is_cancelled() {
            return None;
        }
        self.draft.mark_unchanged();
        let mut reader = self.reader;
        let read = self.server.blocking(move |server| Ok((reader.read(server)?, reader))).await;
        let (mut events, reader) = match read {
            Ok(read) => read,
            Err(error) => return Some((vec![event("error", &error_json(&error))], None)),
        };
        self.reader = reader;
        // A draft is sent only after the step before it.
        if let Some(step) = self.reader.sent_status["step"].as_u64().filter(|_| self.reader.has_caught_up) {
            events.extend(self.sent_draft.catch_up(&self.draft.borrow(), step));
        }
        Some((events, Some(self)))
    }
}

fn event(name: &str, data: &Value) -> Event {
    Event::default().event(name).data(data.to_string())
}

/// The facts about a run that are cheap to read. While they stay the same, its status seldom needs reading again.
#[derive(PartialEq)]
struct Version {
    generation: u64,
    is_locked: bool,
    is_busy: bool,
}

/// Reads a run for one client, and remembers what that client has been sent.
struct StoreReader {
    run: String,
    run_id: String,
    follower: Follower,
    has_caught_up: bool,
    /// The version at which the status was last read.
    seen: Option<Version>,
    sent_status: Value,
}

impl StoreReader {
    fn new(server: &Server, name: &str, from: u64, last_step: Option<u64>) -> Result<Self> {
        let run = server.snapshot(name)?;
        let follower = match last_step {
            Some(step) => Follower::after(&run, step).map_err(|error| match error.typed_kind() {
                ErrorKind::NotFound => error.with_kind(ErrorKind::Stale).with_hint("leave Last-Event-ID out"),
                _ => error,
            })?,
            None => Follower::starting_at(from),
        };
        let run_id = server.head(name)?.id;
        Ok(Self { run: name.into(), run_id, follower, has_caught_up: false, seen: None, sent_status: Value::Null })
    }

    fn read(&mut self, server: &Server) -> Result<Vec<Event>> {
        let head = server.head(&self.run)?;
        if head.id != self.run_id {
            return Err(Error::new(ErrorKind::Conflict, format!("run {} was replaced by another", self.run))
                .with_hint("follow it again from its start"));
        }
        let is_busy = server.activities.is_busy(&self.run);
        let is_locked = server.host.store().is_locked(&self.run)?;
        let seen = Some(Version { generation: head.generation, is_locked, is_busy });
        // A child moves without its parent's head, and a write that has lost its host ends without any commit.
        let can_change_unseen = self.sent_status.get("children").is_some() || self.sent_status["state"] == "unknown";
        if self.has_caught_up && seen == self.seen && !can_change_unseen {
            return Ok(Vec::new());
        }

        let whole = server.service.host_of(&self.run)?.snapshot_of(head.clone());
        let part = up_to(whole, self.follower.step().saturating_add(STEPS_PER_READ))?;
        self.has_caught_up = part.root() == head.root;
        let (mut events, mut bytes) = (Vec::new(), 0);
        for news in self.follower.news(&part)? {
            for news in news? {
                let (event, data) = match news {
                    News::Step(timed) => (
                        Event::default().event("step").id(timed.entry.step.to_string()),
                        step_json(server, &part, &timed)?,
                    ),
                    News::Incident(late) => (Event::default().event("incident"), json!(late)),
                };
                let data = data.to_string();
                bytes += data.len();
                events.push(event.data(data));
            }
            if bytes >= PAGE_BYTES {
                self.has_caught_up = false;
                break;
            }
        }
        if self.has_caught_up {
            self.seen = seen;
            let status = server.status_of(&head)?;
            if status != self.sent_status {
                events.push(event("status", &status));
                self.sent_status = status;
            }
        }
        Ok(events)
    }
}
