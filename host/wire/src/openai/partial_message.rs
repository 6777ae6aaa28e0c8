//! Assembles one assistant message from the deltas of a stream.

use indexmap::IndexMap;
use reseal_guest_abi::openai::{expect_calls_in_tool_calls, is_foreign_call};

use super::{partial_calls::PartialCalls, partial_value::ExtraMembers};
use crate::{
    json::{self, Object, Quoted, Raw},
    message::text_of_content,
    names::ToolNames,
    stream::{LiveReply, Pieces},
};

/// What a server may repeat in every delta, to say which part the rest belongs to.
const LABEL_KEYS: [&str; 6] = ["role", "index", "id", "type", "name", "format"];
/// As deep as the arguments of a call are: a delta, its list of calls, a call, and its function.
const DELTA_DEPTH_MAX: u8 = 4;
/// The members of a block of reasoning whose text arrives in pieces.
const REASONING_TEXT_KEYS: [&str; 2] = ["text", "summary"];

/// Whether a value adds to its message. Some servers keep a connection open with empty deltas.
fn has_content(value: Raw<'_>, depth_left: u8) -> bool {
    if depth_left > 0 && value.is_list() {
        return value.items().any(|item| has_content(item, depth_left - 1));
    }
    if depth_left > 0 && value.is_object() {
        let mut members = value.members().filter(|(key, _)| !LABEL_KEYS.contains(&key.as_str()));
        return members.any(|(_, member)| has_content(member, depth_left - 1));
    }
    !value.is_blank()
}

/// One of OpenRouter's `reasoning_details`.
#[derive(Default)]
struct ReasoningBlock {
    members: Object,
    text: Pieces,
}

impl ReasoningBlock {
    fn is_continued_by(&self, piece: Raw<'_>) -> bool {
        // Encrypted reasoning, under `data`, always comes whole.
        let has_same_labels = ["type", "index"].iter().all(|key| self.members.get(key).json() == piece.get(key).json());
        has_same_labels && !piece.get("data").exists()
    }

    fn take(&mut self, piece: Raw<'_>) {
        for (key, value) in piece.present_members() {
            if REASONING_TEXT_KEYS.contains(&key.as_str()) {
                self.text.push(value);
            }
            // An empty signature in a later piece must not wipe out the real one.
            if !value.is_blank() || !self.members.get(&key).exists() {
                self.members.set(&key, value);
            }
        }
    }

    fn into_object(self) -> Object {
        match REASONING_TEXT_KEYS.into_iter().find(|key| self.members.get(key).exists()) {
            Some(key) => self.members.with_text(key, &self.text.text()),
            None => self.members,
        }
    }
}

/// A message while it arrives.
#[derive(Default)]
pub(super) struct PartialMessage<'a> {
    /// The members that are text: the content, the thinking and a refusal.
    texts: IndexMap<String, Pieces>,
    calls: PartialCalls<'a>,
    reasoning_blocks: Vec<ReasoningBlock>,
    extras: ExtraMembers,
    /// The parts of the content that are calls in another provider's form.
    foreign_calls: Vec<String>,
    /// Whether its call came as a `function_call`, the form from before `tool_calls`.
    has_legacy_call: bool,
}

impl<'a> PartialMessage<'a> {
    pub(super) fn new(names: Option<&'a ToolNames>) -> Self {
        Self { calls: PartialCalls::new(names), ..Self::default() }
    }

    /// Takes a delta, or a message that `is_whole`.
    pub(super) fn take_delta(&mut self, delta: Raw<'_>, is_whole: bool, live: &mut LiveReply<'_>) {
        live.thinking(&delta.get("reasoning_content").or(delta.get("reasoning")).text());
        if has_content(delta, DELTA_DEPTH_MAX) {
            live.count_delta();
        }
        for (key, value) in delta.present_members() {
            match key.as_str() {
                "role" => {}
                "content" if value.is_list() => {
                    for part in value.items() {
                        self.take_content(part, live);
                    }
                }
                "content" => self.take_content(value, live),
                "reasoning_content" | "reasoning" | "refusal" if value.string().is_some() => {
                    // The thinking was counted above.
                    if key == "refusal" {
                        live.count(value);
                    }
                    self.texts.entry(key).or_default().push(value);
                }
                "tool_calls" => {
                    for call in value.items() {
                        self.calls.take(call, call.get("function"), is_whole, live);
                    }
                }
                // A server that sends both forms sends the same call twice.
                "function_call" if delta.get("tool_calls").exists() => {}
                "function_call" => {
                    self.has_legacy_call = true;
                    self.calls.take(Raw::default(), value, is_whole, live);
                }
                "reasoning_details" => {
                    for piece in value.items() {
                        self.take_reasoning(piece, is_whole);
                    }
                }
                _ => self.extras.take(key, value),
            }
        }
    }

    /// Takes a string, or one part of a list.
    fn take_content(&mut self, part: Raw<'_>, live: &mut LiveReply<'_>) {
        if part.is_object() && part.span().is_some_and(is_foreign_call) {
            self.foreign_calls.push(part.to_string());
        }
        let thinking = text_of_content(part.get("thinking"));
        if !thinking.is_empty() {
            live.thinking(&thinking);
            self.texts.entry("reasoning_content".into()).or_default().push_text(&thinking);
        }
        let text = if part.is_object() { part.get("text") } else { part };
        live.text(&text.text());
        self.texts.entry("content".into()).or_default().push(text);
    }

    fn take_reasoning(&mut self, piece: Raw<'_>, is_whole: bool) {
        match self.reasoning_blocks.last_mut() {
            Some(block) if !is_whole && block.is_continued_by(piece) => block.take(piece),
            _ => {
                let mut block = ReasoningBlock::default();
                block.take(piece);
                self.reasoning_blocks.push(block);
            }
        }
    }

    /// Removes the `refusal` member, and returns its text unless that is empty.
    pub(super) fn take_out_refusal(&mut self) -> Option<String> {
        let refusal = self.texts.shift_remove("refusal")?;
        (!refusal.is_empty()).then(|| refusal.text())
    }

    /// Whether the content has a call that `tool_calls` does not repeat.
    pub(super) fn would_drop_a_call(&self) -> bool {
        if self.foreign_calls.is_empty() {
            return false;
        }
        let both_forms =
            Object::new().with("content", json::list(&self.foreign_calls)).with("tool_calls", self.calls.to_json());
        expect_calls_in_tool_calls(&both_forms.to_string()).is_err()
    }

    /// The message, with every call under `tool_calls`.
    pub(super) fn into_message(self) -> Object {
        let mut message = Object::new().with_text("role", "assistant").with("content", "null");
        for (key, text) in &self.texts {
            message.set(key, Quoted(&text.text()));
        }
        if !self.reasoning_blocks.is_empty() {
            let blocks = self.reasoning_blocks.into_iter().map(ReasoningBlock::into_object);
            message.set("reasoning_details", json::list(blocks));
        }
        if !self.calls.is_empty() {
            message.set("tool_calls", self.calls.to_json());
        }
        self.extras.write_to(&mut message);
        message
    }

    /// The message, with a legacy call left in that form, as the client that asked for it expects.
    pub(super) fn into_message_as_sent(self) -> Object {
        let has_legacy_call = self.has_legacy_call;
        let mut message = self.into_message();
        if has_legacy_call && let Some(calls) = message.remove("tool_calls") {
            message.set("function_call", Raw::parse(&calls).pointer("/0/function"));
        }
        message
    }
}
