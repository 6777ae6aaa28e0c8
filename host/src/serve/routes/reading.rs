//! The routes that read runs: one status, a page of them, a page of steps, and a search.

use std::sync::Arc;

use axum::{Json, extract::State};
use reseal_kernel::State as RunState;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    extract::{MayRead, NoParameters, PageSize, Query, RunName, bad_request},
    unreadable,
};
use crate::{
    Error, ErrorKind, Result, RunFilter, Snapshot, TimedEntry,
    runs::child_name,
    serve::{Server, refusal::HttpResult},
    service::{parse_state, parse_time},
};

/// A page of steps ends early once it has this size. A step is never cut.
pub(super) const PAGE_BYTES: usize = 4 << 20;

pub(super) async fn status(
    State(server): State<Arc<Server>>,
    _: MayRead,
    RunName(run): RunName,
    _: Query<NoParameters>,
) -> HttpResult<Json<Value>> {
    Ok(Json(server.blocking(move |server| server.status_of(&server.head(&run)?)).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunsQuery {
    state: Option<String>,
    since: Option<String>,
    until: Option<String>,
    #[serde(default)]
    limit: PageSize<50, 200>,
    cursor: Option<u64>,
}

impl RunsQuery {
    fn filter(&self) -> Result<RunFilter> {
        let names = self.state.iter().filter(|names| !names.is_empty()).flat_map(|names| names.split(','));
        let states = names.map(parse_state).collect::<Result<_, _>>();
        let time = |name: &str, text: &Option<String>| {
            text.as_deref()
                .map(parse_time)
                .transpose()
                .map_err(|hint| bad_request(format!("{name} is no time")).with_hint(hint))
        };
        Ok(RunFilter {
            states: states.map_err(|cause| bad_request(cause).within("state"))?,
            since: time("since", &self.since)?,
            until: time("until", &self.until)?,
            newest_first: true,
        })
    }
}

pub(super) async fn runs(
    State(server): State<Arc<Server>>,
    _: MayRead,
    Query(query): Query<RunsQuery>,
) -> HttpResult<Json<Value>> {
    Ok(Json(server.blocking(move |server| list_runs(server, &query)).await?))
}

fn list_runs(server: &Server, query: &RunsQuery) -> Result<Value> {
    let mut filter = query.filter()?;
    let wanted: Vec<Value> = filter.states.iter().map(|state| json!(state)).collect();
    // The store shows a run as unknown while this server runs its write, or its child's.
    if filter.states.iter().any(|state| matches!(state, RunState::Tools | RunState::Children)) {
        filter.states.push(RunState::Unknown);
    }
    let page = server.service.runs_matching(&filter, query.cursor, query.limit.0)?;
    let (mut statuses, mut unread) = (Vec::new(), Vec::new());
    for (name, family) in page.runs {
        match family.and_then(|family| server.describe(&server.host.head(&name)?, family)) {
            Ok(status) if wanted.is_empty() || wanted.contains(&status["state"]) => statuses.push(status),
            Ok(_) => {}
            Err(error) => unread.push(unreadable(&name, &error)),
        }
    }
    Ok(json!({"runs": statuses, "unreadable": unread, "next": page.next}))
}

/// The run up to `last_step`, if it goes further. Reading steps costs time for each that comes after them.
pub(super) fn up_to(run: Snapshot, last_step: u64) -> Result<Snapshot> {
    match run.at(last_step) {
        // The run is shorter, or `gc` has dropped its history up to there.
        Err(error) if error.has_kind(ErrorKind::NotFound) => Ok(run),
        earlier => earlier,
    }
}

/// A step as `reseal log --json` has it. The end of a child also names the child's run, if that is in the store.
pub(super) fn step_json(server: &Server, run: &Snapshot, timed: &TimedEntry) -> Result<Value> {
    let mut step = json!(timed);
    if let (Some(parent), "child", Some(id)) = (run.head(), timed.entry.kind, timed.entry.call)
        && let Some(child) = server.host.store().head(&child_name(parent, id))?
    {
        step["run"] = child.name.into();
    }
    Ok(step)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StepsQuery {
    #[serde(default)]
    from: u64,
    #[serde(default)]
    limit: PageSize<100, 1000>,
}

pub(super) async fn steps(
    State(server): State<Arc<Server>>,
    _: MayRead,
    RunName(run): RunName,
    Query(query): Query<StepsQuery>,
) -> HttpResult<Json<Value>> {
    Ok(Json(server.blocking(move |server| list_steps(server, &server.snapshot(&run)?, &query)).await?))
}

fn list_steps(server: &Server, run: &Snapshot, query: &StepsQuery) -> Result<Value> {
    let count = query.limit.0.get();
    let (mut steps, mut bytes, mut next) = (Vec::new(), 0, None);
    for timed in up_to(run.clone(), query.from.saturating_add(count as u64))?.timeline(query.from)? {
        let timed = timed?;
        if steps.len() == count || bytes >= PAGE_BYTES {
            next = Some(timed.entry.step);
            break;
        }
        let step = step_json(server, run, &timed)?;
        bytes += step.to_string().len();
        steps.push(step);
    }
    Ok(json!({"steps": steps, "next": next}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchQuery {
    text: String,
    #[serde(default)]
    limit: PageSize<100, 1000>,
}

pub(super) async fn search(
    State(server): State<Arc<Server>>,
    _: MayRead,
    Query(query): Query<SearchQuery>,
) -> HttpResult<Json<Value>> {
    Ok(Json(server.blocking_in_bulk(move |server| find_text(server, &query)).await?))
}

fn find_text(server: &Server, query: &SearchQuery) -> Result<Value> {
    let count = query.limit.0.get();
    let (mut hits, mut unread) = (Vec::new(), Vec::new());
    let searched = server.host.search(&query.text, true, |run, found| {
        match found {
            Ok(found) => hits.extend(found),
            Err(error) => unread.push(unreadable(run, &error)),
        }
        // Only an error ends a search early.
        if hits.len() > count { Err(Error::new(ErrorKind::OverLimit, "the page is full")) } else { Ok(()) }
    });
    let has_more = hits.len() > count;
    if !has_more {
        searched?;
    }
    hits.truncate(count);
    Ok(json!({"hits": hits, "unreadable": unread, "more": has_more}))
}
