//! The inbox: all that waits for a person, with what they need in order to decide.

use std::{num::NonZeroUsize, sync::Arc};

use axum::{Json, extract::State};
use reseal_kernel::Event;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    extract::{MayRead, PageSize, Query},
    unreadable,
};
use crate::{
    ErrorKind, Head, Result, Snapshot,
    console::output::shortened,
    record::journal::rfc3339,
    serve::{
        Server,
        refusal::HttpResult,
        status::halt_json,
        waiting::{self, Wait},
    },
};

/// The console asks for the inbox every few seconds, so an item must stay cheap. The run's steps have the rest.
const INPUT_SEARCH_STEPS: usize = 200;
const INPUT_BYTES_SHOWN: usize = 4000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InboxQuery {
    #[serde(default)]
    limit: PageSize<50, 200>,
    cursor: Option<u64>,
}

pub(super) async fn list(
    State(server): State<Arc<Server>>,
    _: MayRead,
    Query(query): Query<InboxQuery>,
) -> HttpResult<Json<Value>> {
    Ok(Json(server.blocking(move |server| read_page(server, &query)).await?))
}

fn read_page(server: &Server, query: &InboxQuery) -> Result<Value> {
    let (mut items, mut unread) = (Vec::new(), Vec::new());
    let mut runs_left = query.limit.0.get();
    let mut cursor = query.cursor;
    while let Some(count) = NonZeroUsize::new(runs_left) {
        let page = server.host.store().heads_matching(&waiting::candidates(), cursor, count)?;
        for head in page.heads {
            match items_of(server, &head) {
                Ok(own_items) if own_items.is_empty() => continue,
                Ok(own_items) => items.extend(own_items),
                Err(error) => unread.push(unreadable(&head.name, &error)),
            }
            runs_left -= 1;
        }
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    Ok(json!({"items": items, "unreadable": unread, "next": cursor}))
}

fn items_of(server: &Server, head: &Head) -> Result<Vec<Value>> {
    let Some((family, waits)) = server.waits_of(head)? else { return Ok(Vec::new()) };
    let run = server.service.host_of(&head.name)?.snapshot_of(head.clone());
    let top = server.top_of(head)?;
    let tools = match run.spec() {
        Err(error) if error.has_kind(ErrorKind::Erased) => Vec::new(),
        spec => spec?.tools,
    };
    let of_run = json!({
        "run": head.name,
        "step": family.status.step,
        "root": head.root,
        "updated": family.updated.map(rfc3339),
        "agent": server.agent_name(&top, &family)?,
        "parent": head.notes.parent,
        "served": server.agents.of(&top).is_some(),
        "last_error": family.last_error,
        "input": latest_input(&run)?.map(|input| shortened(&input, INPUT_BYTES_SHOWN)),
    });
    let item_for = |wait: &Wait| {
        let (call, halt) = match wait {
            Wait::Approval(open) | Wait::Unknown(open) => (Some(open), None),
            Wait::Halted(halt) => (None, Some(*halt)),
            Wait::Failed => (None, None),
        };
        let tool = call.and_then(|open| tools.iter().find(|tool| tool.name == open.call.name));
        let mut item = of_run.clone();
        item["kind"] = wait.name().into();
        item["call"] = json!(call.map(|open| open.json()));
        item["description"] = json!(tool.map(|tool| &tool.description).filter(|text| !text.is_empty()));
        item["halt"] = json!(halt.map(halt_json));
        if let (Wait::Unknown(_), Some(changes)) = (wait, &family.unrecorded_changes) {
            item["unrecorded_changes"] = json!(changes);
        }
        item
    };
    Ok(waits.iter().map(item_for).collect())
}

/// The message that the run is answering.
fn latest_input(run: &Snapshot) -> Result<Option<String>> {
    let source = run.source();
    let mut root = run.root();
    for _ in 0..INPUT_SEARCH_STEPS {
        match source.checkpoint(root)?.event {
            Event::Input { .. } => return Ok(run.at_root(root).entry()?.text),
            Event::ProgramReply(_) if let Some(input) = run.at_root(root).entry()?.input => return Ok(Some(input)),
            _ => {}
        }
        let Some(parent) = source.held_parent(root, &source.position(root)?)? else { break };
        root = parent;
    }
    Ok(None)
}
