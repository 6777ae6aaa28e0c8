//! Reads a whole response, writes one again, and says what makes two messages the same.

use reseal_kernel::Usage;

use super::SIGNATURE;
use crate::{
    format::Response,
    json::{self, Object, Raw},
};

/// A response with `content` in its first candidate.
fn with_content(response: Raw<'_>, content: &str) -> String {
    let candidates = response.get("candidates").items().enumerate().map(|(index, candidate)| match index {
        0 => Object::from(candidate).with("content", content).to_string(),
        _ => candidate.to_string(),
    });
    Object::from(response).with("candidates", json::list(candidates)).to_string()
}

pub(super) fn parse(body: &str) -> Option<Response> {
    let text = json::minify_body(body)?;
    let whole = Raw::parse(&text);
    let content = whole.pointer("/candidates/0/content");
    content.is_object().then(|| Response { message: content.to_string(), envelope: with_content(whole, "null") })
}

pub(super) fn emit_whole(response: &Response) -> String {
    with_content(Raw::parse(&response.envelope), &response.message)
}

/// The API leaves out a count of zero.
pub(super) fn usage(counts: Raw<'_>) -> Option<Usage> {
    let count = |key: &str| counts.get(key).count().unwrap_or(0);
    let input = counts.get("promptTokenCount").count()? + count("toolUsePromptTokenCount");
    let output = count("candidatesTokenCount") + count("thoughtsTokenCount");
    Some(Usage::new(input, output).with_cache(count("cachedContentTokenCount"), 0))
}

/// Google's SDK sends a streamed reply back as one message for each chunk. This makes it one again.
pub(super) fn join_replies(listed: &[Raw<'_>]) -> Vec<(usize, String)> {
    let marked: Vec<(usize, bool)> =
        listed.iter().map(|content| content.get("role").text() == "model").enumerate().collect();
    let message_of = |group: &[(usize, bool)]| {
        let (start, _) = group[0];
        match &listed[start..start + group.len()] {
            [only] => (start, only.to_string()),
            chunks => {
                let parts = json::list(chunks.iter().flat_map(|chunk| chunk.get("parts").items()));
                (start, Object::from(chunks[0]).with("parts", parts).to_string())
            }
        }
    };
    marked.chunk_by(|(_, first), (_, second)| *first && *second).map(message_of).collect()
}

/// Clients join or divide text differently, leave out thoughts, and make up the ids of calls.
pub(super) fn matching_key(message: Raw<'_>) -> Object {
    let mut text = String::new();
    let mut other_parts = Vec::new();
    let is_reply = message.get("role").text() == "model";
    // The API takes a lone part in place of a list.
    let parts = message.get("parts").items().chain(Some(message.get("parts")).filter(|only| only.is_object()));
    for part in parts.filter(|part| !part.get("thought").is_true()) {
        text += &part.get("text").text();
        let mut rest = Object::without_nulls(part).without(&["text", "thought", SIGNATURE]);
        for key in ["functionCall", "functionResponse"] {
            if part.get(key).exists() {
                rest.set(key, Object::without_nulls(part.get(key)).without(&["id"]));
            }
        }
        if rest.is_empty() {
            continue;
        }
        // A text may be about the file after it. In a reply, clients move the text in front of the calls.
        if !is_reply && !text.is_empty() {
            other_parts.push(Object::new().with_text("text", &std::mem::take(&mut text)));
        }
        other_parts.push(rest);
    }
    Object::new().with("is_reply", is_reply).with_text("text", &text).with("parts", json::list(other_parts))
}
