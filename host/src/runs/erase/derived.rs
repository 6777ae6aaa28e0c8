//! Follows what was made from an erased payload.
//!
//! `recall` quotes passages of earlier steps, and the kernel's corrections quote what the model wrote. Both cut their
//! quotations, so they can hold most of a text and still not match it.

use reseal_kernel::{CallId, Checkpoint, Cid, Code, Event, Payload, Place, SALT_BYTES};

use super::{
    Doomed, EraseMatch,
    search::{Search, readings},
};
use crate::{ErrorKind, Result, Source, runs::recall};

/// What both put where they cut.
const CUT: &str = "…";
/// A shorter piece of a text says little, and would match by chance.
const PIECE_CHARACTERS_MIN: usize = 6;

/// Whether a payload's bytes, with or without a salt, are a result of `recall`.
pub(super) fn is_recalled(bytes: &[u8]) -> bool {
    let mut contents = [0, SALT_BYTES].into_iter().filter_map(|salt| bytes.get(salt..));
    contents.any(|content| content.starts_with(recall::PASSAGE_START.as_bytes()))
}

/// Whether `bytes` hold the start of the text before a cut, or its end after one.
pub(super) fn is_cut_quotation(bytes: &[u8], Search { text, .. }: &Search) -> bool {
    let places: Vec<usize> = text.char_indices().map(|(at, _)| at).collect();
    let starts = || places.iter().skip(PIECE_CHARACTERS_MIN).map(|&end| &text[..end]);
    let ends = || places.iter().rev().skip(PIECE_CHARACTERS_MIN - 1).map(|&start| &text[start..]);
    readings(bytes).any(|reading| {
        reading.match_indices(CUT).any(|(at, _)| {
            let (before, after) = (&reading[..at], &reading[at + CUT.len()..]);
            starts().any(|start| before.ends_with(start)) || ends().any(|end| after.starts_with(end))
        })
    })
}

/// The payloads of the checkpoint at `root` that were made from doomed ones, and are not doomed yet.
pub(super) fn derived_at(
    source: &dyn Source,
    root: Cid,
    checkpoint: &Checkpoint,
    doomed: &Doomed,
) -> Result<Vec<EraseMatch>> {
    let is_doomed = |payload: Payload| doomed.contains_key(&payload.cid());
    let mut derived = Vec::new();
    match checkpoint.event {
        Event::Reply { message, original, .. } if is_doomed(message) => {
            // The provider's own form is a second copy, in which the text may be split between blocks.
            derived.extend(original);
            for body in checkpoint.emitted.iter().filter_map(|note| note.body) {
                if source.text(body)?.is_some_and(|text| text.contains(CUT)) {
                    derived.push(body);
                }
            }
        }
        Event::Result { call, content, .. } => {
            let text = source.text(content)?.unwrap_or_default();
            // Any tool can print what looks like a passage.
            let is_recalled = text.starts_with(recall::PASSAGE_START) && is_call_to_recall(source, checkpoint, call)?;
            for step in recall::quoted_steps(&text).filter(|_| is_recalled) {
                if step < checkpoint.step && said_at(source, root, step)?.iter().any(|cid| doomed.contains_key(cid)) {
                    derived.push(content);
                    break;
                }
            }
        }
        _ => {}
    }
    let mut matches = Vec::new();
    for payload in derived.into_iter().filter(|payload| !is_doomed(*payload)) {
        if let Some(bytes) = source.intact_size(payload.cid())? {
            let (step, kind) = (checkpoint.step, checkpoint.event.kind());
            matches.push(EraseMatch { cid: payload.cid(), step, kind, bytes, derived: true });
        }
    }
    Ok(matches)
}

/// The reply of a checkpoint, if it is the model's summary of what came before.
pub(super) fn summary_of(checkpoint: &Checkpoint) -> Option<Cid> {
    let Event::Reply { message, .. } = checkpoint.event else { return None };
    checkpoint.emitted.iter().any(|note| note.code == Code::Summary).then(|| message.cid())
}

/// Whether the call that a checkpoint answers was to `recall`, which is the one built-in tool that a host runs.
fn is_call_to_recall(source: &dyn Source, answer: &Checkpoint, call: CallId) -> Result<bool> {
    #[derive(serde::Deserialize)]
    struct Tool {
        #[serde(default)]
        place: Place,
    }
    #[derive(serde::Deserialize)]
    struct Definition {
        #[serde(default)]
        tools: Vec<Tool>,
    }
    let Some(parent) = answer.parent else { return Ok(false) };
    // Where older history was dropped, so were the steps that it could quote.
    let Some(before) = source.block(parent)? else { return Ok(false) };
    let Checkpoint { turn, definition, .. } = before.checkpoint()?;
    let open = turn.into_iter().flat_map(|turn| turn.open).find(|open| open.index == call.index);
    let Some(tool) = open.and_then(|open| open.tool) else { return Ok(false) };
    let Definition { tools } = source.require(definition)?.peek()?;
    Ok(tools.get(tool as usize).is_some_and(|tool| tool.place == Place::Builtin))
}

/// The blocks that `recall` reads for a step of the chain at `root`: those of its event and its notes.
fn said_at(source: &dyn Source, root: Cid, step: u64) -> Result<Vec<Cid>> {
    let Checkpoint { event, emitted, .. } = match source.seek(root, step) {
        Err(error) if error.has_kind(ErrorKind::NotFound) => return Ok(Vec::new()),
        found => source.checkpoint(found?)?,
    };
    let links = reseal_kernel::Block::encode(&(event, emitted))?.links()?;
    Ok(links.into_iter().map(|link| link.cid).collect())
}
