//! Tools for a model that has none of its own: described in the prompt, and called in its text.

use std::sync::Arc;

use reseal_kernel::{RESULT_MARKER, json::Fault};

use super::{
    draft::{THINK_CLOSE, THINK_OPEN, original, sent_calls},
    names::Names,
};
use crate::{
    Message,
    json::{self, Object, Raw, Span},
    model::memo::Memo,
};

const CALL_OPEN: &str = "<tool_call>";
const CALL_CLOSE: &str = "</tool_call>";
const RESULT_CLOSE: &str = "</tool_response>";
/// Each brace starts a scan, so broken JSON could make the search quadratic.
const SCANS_OF_TEXT_MAX: usize = 64;

fn instructions(tools: &[String]) -> String {
    let listed: Vec<String> = tools.iter().map(|tool| Raw::parse(tool).get("function").to_string()).collect();
    format!(
        "You can call these tools:\n<tools>\n{}\n</tools>\n\nTo call one, write this and then stop:\n\
         {CALL_OPEN}\n{{\"name\": \"TOOL\", \"arguments\": {{\"KEY\": \"VALUE\"}}}}\n{CALL_CLOSE}\n\n\
         The result comes back in {RESULT_MARKER} tags, which you must never write yourself.",
        listed.join("\n")
    )
}

/// Rewrites a conversation so that it holds only text.
pub(super) fn as_text(messages: &[Message], tools: &[String]) -> Vec<Arc<Message>> {
    let said: Vec<Arc<Said>> = messages.iter().map(|message| message.translated((), || Said::of(message))).collect();
    let has_prompt = said.first().is_some_and(|first| first.role == "system");
    let prompt =
        (!has_prompt && !tools.is_empty()).then(|| Arc::new(json::message("system", &instructions(tools)).into()));
    let turns = said.chunk_by(|left, right| left.role == right.role).enumerate().map(|(at, turn)| {
        let lengths: Vec<usize> = turn.iter().map(|said| said.text.len()).collect();
        turn[0].turn.get((lengths, tools.len()), || {
            let mut text = Vec::from_iter(turn.iter().map(|said| said.text.as_str())).join("\n");
            if at == 0 && has_prompt && !tools.is_empty() {
                text += &format!("\n\n{}", instructions(tools));
            }
            json::message(&turn[0].role, &text).into()
        })
    });
    prompt.into_iter().chain(turns).collect()
}

struct Said {
    role: String,
    text: String,
    /// The turn that it starts.
    turn: Memo,
}

impl Said {
    fn of(message: &Message) -> Self {
        let recorded = Raw::parse(&message.json);
        let (mut role, mut text) = (recorded.get("role").text(), recorded.get("content").content_text());
        if role == "tool" {
            role = "user".into();
            text = format!("{RESULT_MARKER}\n{}\n{RESULT_CLOSE}", text.replace(RESULT_CLOSE, "<\\/tool_response>"));
        } else if let Some(written) = original(message, "text").string() {
            text = written;
        } else {
            for call in sent_calls(recorded) {
                let call = Object::new()
                    .with("name", call.recorded.get("function").get("name"))
                    .with("arguments", call.arguments);
                text += &format!("\n{CALL_OPEN}\n{call}\n{CALL_CLOSE}");
            }
        }
        Self { role, text, turn: Memo::default() }
    }
}

/// What a model's text holds.
#[derive(Default)]
pub(super) struct Reading {
    /// The text around the calls.
    pub(super) prose: String,
    pub(super) calls: Vec<Object>,
    /// Whether it tried to call a tool, in JSON that cannot be read.
    pub(super) malformed: bool,
    is_thinking: bool,
}

impl Reading {
    /// A call that was only drafted in thinking must not run, wherever the tags stand.
    fn follow_thinking(&mut self, prose: &str) {
        let (opened, closed) = (prose.rfind(THINK_OPEN), prose.rfind(THINK_CLOSE));
        if closed.is_some() && !self.is_thinking && opened.is_none() {
            self.calls.clear();
        }
        self.is_thinking = if opened.or(closed).is_some() { opened > closed } else { self.is_thinking };
    }
}

/// Inside tags any name is an attempt at a call. Amid prose, only an offered one is.
fn call_in(object: Raw<'_>, is_tagged: bool, names: &Names) -> Option<Object> {
    let object = Some(object.get("function")).filter(|inner| inner.is_object()).unwrap_or(object);
    let name = object.get("name").string().or(object.get("tool").string())?;
    let arguments = object.get("arguments").or(object.get("args")).or(object.get("input"));
    // An object with a description is a tool being talked about, not called.
    let arguments = if object.get("description").exists() { arguments } else { arguments.or(object.get("parameters")) };
    let only_names = object.members().all(|(key, _)| ["name", "tool", "arguments", "args"].contains(&key.as_str()));
    let is_call = (is_tagged || names.is_offered(&name)) && (arguments.exists() || only_names);
    is_call.then(|| json::tool_call("", &name, &arguments.string_or_json()))
}

fn starts_like_call(text: &str, names: &Names) -> bool {
    let mut pieces = text.splitn(5, '"').map(str::trim);
    let [brace, key, colon, name] = std::array::from_fn(|_| pieces.next().unwrap_or_default());
    brace == "{" && ["name", "tool"].contains(&key) && colon == ":" && names.is_offered(name)
}

pub(super) fn read(text: &str, names: &Names) -> Reading {
    let mut reading = Reading::default();
    let (mut rest, mut scans_left) = (text, text.len() * SCANS_OF_TEXT_MAX);
    while let Some(at) = rest.find('{') {
        let (before, from) = rest.split_at(at);
        // What follows a result that the model made up rests on that result.
        if !reading.calls.is_empty() && before.contains(RESULT_MARKER) {
            break;
        }
        reading.follow_thinking(before);
        let tagged = before.trim_end().trim_end_matches("```json").trim_end().strip_suffix(CALL_OPEN);
        let length = match Span::leading(from) {
            Ok(span)
                if !reading.is_thinking
                    && let Some(call) = call_in(span.into(), tagged.is_some(), names) =>
            {
                reading.calls.push(call);
                reading.prose += tagged.unwrap_or(before);
                rest = &from[span.text().len()..];
                rest = rest.trim_start().strip_prefix(CALL_CLOSE).unwrap_or(rest);
                continue;
            }
            Ok(span) => span.text().len(),
            Err(fault) => {
                let scanned = if let Fault::Syntax(offset) = fault { offset } else { from.len() };
                reading.malformed |= starts_like_call(&from[..from.floor_char_boundary(300)], names);
                scans_left = scans_left.saturating_sub(scanned);
                if scans_left > 0 { 1 } else { from.ceil_char_boundary(scanned.max(1)) }
            }
        };
        reading.prose += &rest[..at + length];
        rest = &rest[at + length..];
    }
    reading.follow_thinking(rest);
    reading.prose += if reading.calls.is_empty() { rest } else { rest.split(RESULT_MARKER).next().unwrap_or_default() };
    let opens_call = |line: &str| line.trim_start().starts_with(CALL_OPEN) || line.contains(&format!("{CALL_OPEN}{{"));
    reading.malformed |= reading.prose.lines().any(opens_call);
    reading
}
