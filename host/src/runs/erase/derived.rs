//! Finds the payloads that were derived from one that is to be erased.
//!
//! `recall` quotes passages of earlier steps, and the kernel's corrections quote what the model wrote. Both cut their
//! quotations, so they can hold most of a text and still not match it.

use reseal_kernel::{Block, CallId, Checkpoint, Cid, Code, Event, Payload, Place, SALT_BYTES};

use super::{
    EraseMatch, Matches,
    search::{Search, readings},
};
use crate::{ErrorKind, Result, Source, runs::recall};

/// What `recall` and the kernel both put where they cut a quotation.
const CUT_MARK: &str = "…";
/// A shorter piece of a text says little, and would match by chance.
const PIECE_CHARACTERS_MIN: usize = 6;

/// Whether a payload's bytes, with or without a salt, start as a result of `recall` does.
pub(super) fn looks_like_recall_result(bytes: &[u8]) -> bool {
    let mut contents = [0, SALT_BYTES].into_iter().filter_map(|salt| bytes.get(salt..));
    contents.any(|content| content.starts_with(recall::PASSAGE_START.as_bytes()))
}

/// Whether `bytes` hold the start of the text before a cut, or its end after one.
pub(super) fn is_cut_quotation(bytes: &[u8], search: &Search) -> bool {
    let text = search.text.as_str();
    let offsets: Vec<usize> = text.char_indices().map(|(offset, _)| offset).collect();
    let prefixes: Vec<&str> = offsets.iter().skip(PIECE_CHARACTERS_MIN).map(|&end| &text[..end]).collect();
    let suffixes: Vec<&str> =
        offsets.iter().rev().skip(PIECE_CHARACTERS_MIN - 1).map(|&start| &text[start..]).collect();
    for reading in readings(bytes) {
        for (cut, _) in reading.match_indices(CUT_MARK) {
            let before = &reading[..cut];
            let after = &reading[cut + CUT_MARK.len()..];
            if prefixes.iter().any(|prefix| before.ends_with(prefix))
                || suffixes.iter().any(|suffix| after.starts_with(suffix))
            {
                return true;
            }
        }
    }
    false
}

/// The payloads of the checkpoint at `root` that were derived from any of `matches`, and are not among them yet.
pub(super) fn derived_at(
    source: &dyn Source,
    root: Cid,
    checkpoint: &Checkpoint,
    matches: &Matches,
    search: Option<&Search>,
) -> Result<Vec<EraseMatch>> {
    let mut payloads = derived_payloads(source, root, checkpoint, matches)?;
    payloads.extend(files_named_by(search, source, checkpoint, matches)?);
    let mut found = Vec::new();
    for payload in payloads {
        let cid = payload.cid();
        if !matches.contains_key(&cid)
            && let Some(bytes) = source.intact_size(cid)?
        {
            found.push(EraseMatch { cid, step: checkpoint.step, kind: checkpoint.event.kind(), bytes, derived: true });
        }
    }
    Ok(found)
}

/// The bytes of the files that the text names. No search can look inside an image, so its name stands for it.
///
/// A file's name is kept without its folder. A result such as that of `read_file` gives the whole path, though.
fn files_named_by(
    search: Option<&Search>,
    source: &dyn Source,
    checkpoint: &Checkpoint,
    matches: &Matches,
) -> Result<Vec<Payload>> {
    let Some(search) = search else { return Ok(Vec::new()) };
    if let Event::Result { content, ref attachments, .. } = checkpoint.event
        && matches.contains_key(&content.cid())
    {
        return Ok(attachments.iter().map(|file| file.data).collect());
    }
    let mut files = Vec::new();
    for file in checkpoint.event.attachments() {
        if let Some(name) = file.name.filter(|name| matches.contains_key(&name.cid()))
            && source.read_content(name, |name| search.is_in(name))? == Some(true)
        {
            files.push(file.data);
        }
    }
    Ok(files)
}

fn derived_payloads(
    source: &dyn Source,
    root: Cid,
    checkpoint: &Checkpoint,
    matches: &Matches,
) -> Result<Vec<Payload>> {
    let mut derived = Vec::new();
    match checkpoint.event {
        Event::Reply { message, original, .. } if matches.contains_key(&message.cid()) => {
            // The provider's own form is a second copy, in which the text may be split between blocks.
            derived.extend(original);
            for body in checkpoint.emitted.iter().filter_map(|note| note.body) {
                if source.text(body)?.is_some_and(|text| text.contains(CUT_MARK)) {
                    derived.push(body);
                }
            }
        }
        // The framework's own form is a second copy too.
        Event::ProgramReply(ref reply) if matches.contains_key(&reply.message.cid()) => derived.push(reply.original),
        Event::Result { call, content, .. } => {
            let text = source.text(content)?.unwrap_or_default();
            // Any tool can print what looks like a passage, so the call is checked too.
            if text.starts_with(recall::PASSAGE_START)
                && is_call_to_recall(source, checkpoint, call)?
                && quotes_a_match(source, root, checkpoint.step, &text, matches)?
            {
                derived.push(content);
            }
        }
        _ => {}
    }
    Ok(derived)
}

/// Whether the result of `recall` at `result_step` quotes an earlier step that links any of `matches`.
fn quotes_a_match(source: &dyn Source, root: Cid, result_step: u64, result: &str, matches: &Matches) -> Result<bool> {
    for step in recall::quoted_steps(result) {
        if step < result_step && quotable_blocks(source, root, step)?.iter().any(|cid| matches.contains_key(cid)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The reply of a checkpoint, if it is the model's summary of what came before.
pub(super) fn summary_of(checkpoint: &Checkpoint) -> Option<Cid> {
    let Event::Reply { message, .. } = checkpoint.event else { return None };
    checkpoint.emitted.iter().any(|note| note.code == Code::Summary).then(|| message.cid())
}

/// Whether the call that a checkpoint answers was to `recall`, which is the one built-in tool that a host runs.
fn is_call_to_recall(source: &dyn Source, result: &Checkpoint, call: CallId) -> Result<bool> {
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
    let Some(parent) = result.parent else { return Ok(false) };
    // Where older history was dropped, so were the steps that it could quote.
    let Some(before) = source.block(parent)? else { return Ok(false) };
    let Checkpoint { turn, definition, .. } = before.checkpoint()?;
    let open = turn.into_iter().flat_map(|turn| turn.open).find(|open| open.index == call.index);
    let Some(tool) = open.and_then(|open| open.tool) else { return Ok(false) };
    let Definition { tools } = source.require(definition)?.peek()?;
    Ok(tools.get(tool as usize).is_some_and(|tool| tool.place == Place::Builtin))
}

/// The blocks that `recall` reads for a step of the chain at `root`: those of its event and its notes.
fn quotable_blocks(source: &dyn Source, root: Cid, step: u64) -> Result<Vec<Cid>> {
    let Checkpoint { event, emitted, .. } = match source.seek(root, step) {
        Err(error) if error.has_kind(ErrorKind::NotFound) => return Ok(Vec::new()),
        found => source.checkpoint(found?)?,
    };
    let links = Block::encode(&(event, emitted))?.links()?;
    Ok(links.into_iter().map(|link| link.cid).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_quotation_needs_six_characters_next_to_the_cut() {
        let search = Search::new("0123456789");
        let is_quoted = |text: &str| is_cut_quotation(text.as_bytes(), &search);
        assert!(is_quoted("it is 012345…"));
        assert!(is_quoted("…456789 it was"));
        assert!(is_quoted(r"it is 012345\u2026"));
        assert!(!is_quoted("it is 01234…"));
        assert!(!is_quoted("…56789 it was"));
        assert!(!is_quoted("012345 and then…"));
    }

    #[test]
    fn a_result_of_recall_is_recognised_behind_a_salt() {
        let result = b"[step 3, input] text".as_slice();
        assert!(looks_like_recall_result(result));
        assert!(looks_like_recall_result(&[[0; SALT_BYTES].as_slice(), result].concat()));
        assert!(!looks_like_recall_result(b"see [step 3, input]"));
    }
}
