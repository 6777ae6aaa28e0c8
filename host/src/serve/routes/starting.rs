//! `POST /v1/runs`. A client that got no answer can repeat a request that has a name.

use std::sync::Arc;

use axum::{Extension, Json, body::Bytes, extract::State, http::StatusCode};
use reseal_kernel::{Event, Payload};
use serde::Deserialize;
use serde_json::Value;

use super::{
    extract::{NoParameters, Query, bad_request, json_text},
    retry_while_locked,
};
use crate::{
    Decider, Error, ErrorKind, Head, Input, Result,
    protocol::attachment::{self, WrittenAttachment},
    secret::Author,
    serve::{
        Server,
        agents::Agent,
        refusal::HttpResult,
        tokens::{Caller, Right},
    },
    store::name::check_name,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StartRequest {
    agent: String,
    name: Option<String>,
    text: String,
    #[serde(default)]
    attachments: Vec<WrittenAttachment>,
}

pub(super) async fn start(
    State(server): State<Arc<Server>>,
    Extension(caller): Extension<Caller>,
    _: Query<NoParameters>,
    body: Bytes,
) -> HttpResult<(StatusCode, Json<Value>)> {
    caller.expect(Right::Run)?;
    let (code, status) = server.blocking(move |server| start_once(server, &caller, &body)).await?;
    Ok((code, Json(status)))
}

fn start_once(server: &Arc<Server>, caller: &Caller, body: &[u8]) -> Result<(StatusCode, Value)> {
    let StartRequest { agent, name, text, attachments } =
        serde_json::from_slice(json_text(body)).map_err(bad_request)?;
    attachment::expect_by_value(&attachments)?;
    let input = Input::new(text, attachment::read_all(attachments)?);
    let agent = server.agents.named(&agent)?;
    let sender = caller.as_decider(Decider::default())?;
    let start_new = |name: Option<&str>| {
        let place = server.scheduler.place_for_new_work()?;
        // The run is dropped at once, since its driver needs its lock.
        let head = agent.start(&server.service, name, &input, &sender)?.head.clone();
        server.metrics.started.add_one();
        server.queue(&head.name, place);
        Ok::<_, Error>((StatusCode::CREATED, server.status_of(&head)?))
    };
    let Some(name) = name else { return start_new(None) };
    check_name(&name)?;
    // Two copies of a request can arrive together. The loser finds the name locked, or taken.
    retry_while_locked(|| {
        if server.host.store().head(&name)?.is_none() {
            match start_new(Some(&name)) {
                Err(error) if error.has_kind(ErrorKind::NameTaken) => {}
                started => return started,
            }
        }
        let head = server.head(&name)?;
        if !was_started_with(server, &head, agent, &input)? {
            let reason = format!("there is a run named {name} already, with another agent or message");
            return Err(Error::new(ErrorKind::NameTaken, reason).with_hint("choose another name"));
        }
        Ok((StatusCode::OK, server.status_of(&head)?))
    })
}

/// A message that was erased, or dropped with the run's history, cannot be compared, and so counts as another.
fn was_started_with(server: &Server, head: &Head, agent: &Agent, input: &Input) -> Result<bool> {
    if server.agents.of(head).is_none_or(|own| own.name != agent.name) {
        return Ok(false);
    }
    let first_step = match server.host.snapshot_of(head.clone()).at(1) {
        Err(error) if error.has_kind(ErrorKind::NotFound) => return Ok(false),
        first_step => first_step?,
    };
    let event = first_step.checkpoint()?.event;
    let Event::Input { text, .. } = event else { return Ok(false) };
    let sealed: Vec<Payload> = [text].into_iter().chain(event.attachments().iter().map(|file| file.data)).collect();
    let sent: Vec<&[u8]> =
        [input.text.as_bytes()].into_iter().chain(input.attachments.iter().map(|file| file.bytes())).collect();
    if sealed.len() != sent.len() {
        return Ok(false);
    }
    for (payload, content) in sealed.into_iter().zip(sent) {
        let Some(block) = first_step.source().block(payload.cid())? else { return Ok(false) };
        if payload.content(&block)? != &*agent.key.blanked_from(content, Author::Speaker) {
            return Ok(false);
        }
    }
    Ok(true)
}
