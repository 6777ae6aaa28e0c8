//! Encodes a request.
//!
//! Each message is translated into blocks once, and that is kept for the next request. The blocks are then grouped
//! into turns, since the API wants the system prompt apart and the two roles in alternation.

use std::{borrow::Cow, sync::Arc};

use super::{
    ORIGINAL_FORM,
    blocks::{content_blocks, is_thinking, reply_blocks, text_block},
};
use crate::{
    call_ids::UniqueIds,
    json::{self, Object, Raw},
    message::ToolView,
    names::cleaned,
    prompt::{Prompt, RecordedMessage},
    schema::Closed,
};

/// The API needs `max_tokens`, and has no default. The agent's parameters can set another.
const DEFAULT_MAX_TOKENS: u64 = 8192;
/// Of the four cache breakpoints that the API allows, two go to the tools and the system prompt. The latest user turn
/// takes one to write the cache, and the one before it takes one to read what the previous request wrote.
const CACHED_USER_TURNS: usize = 2;

pub(super) fn encode_tool(tool: &str) -> String {
    let function = ToolView::parse(tool).function();
    Object::new()
        .with("name", function.get("name"))
        .with_text("description", &function.get("description").text())
        .with("input_schema", function.get("parameters"))
        .to_string()
}

/// What a request needs to know of a block without parsing it again.
#[derive(PartialEq)]
enum BlockKind {
    Thinking,
    /// A call, with its recorded id.
    Call(String),
    /// A result, with its call's recorded id.
    Result(String),
    Other,
}

struct Block {
    kind: BlockKind,
    json: String,
}

/// One message in Anthropic's form.
struct Translated {
    role: &'static str,
    blocks: Vec<Block>,
}

impl Translated {
    fn new(recorded: &RecordedMessage<'_>) -> Self {
        let message = recorded.view();
        match message.role_name().as_str() {
            "assistant" => Self::reply(recorded),
            "tool" => Self::result(recorded),
            "system" | "developer" => Self::plain("system", content_blocks(message.content())),
            _ => {
                let mut blocks = content_blocks(message.content());
                if blocks.is_empty() {
                    // The API refuses an empty turn, and leaving it out would join the turns around it.
                    blocks.extend(text_block("(empty)"));
                }
                Self::plain("user", blocks)
            }
        }
    }

    fn plain(role: &'static str, blocks: Vec<Object>) -> Self {
        let blocks = blocks.iter().map(|block| Block { kind: BlockKind::Other, json: block.to_string() });
        Self { role, blocks: blocks.collect() }
    }

    fn reply(recorded: &RecordedMessage<'_>) -> Self {
        let as_written = recorded.original_in(ORIGINAL_FORM);
        let objects: Vec<Object> = if as_written.exists() {
            as_written.items().map(Object::from).collect()
        } else {
            reply_blocks(recorded.view())
        };

        // The results name the ids in the recorded message, which may have been made unique since the model wrote them.
        let mut recorded_ids = recorded.view().calls().map(|call| call.id());
        let mut blocks = Vec::new();
        for object in objects {
            let block_type = object.get("type").text();
            if block_type == "tool_use"
                && let Some(id) = recorded_ids.next()
            {
                blocks.push(Block { json: object.with_text("id", &id).to_string(), kind: BlockKind::Call(id) });
            } else {
                let kind = if is_thinking(&block_type) { BlockKind::Thinking } else { BlockKind::Other };
                blocks.push(Block { kind, json: object.to_string() });
            }
        }
        Self { role: "assistant", blocks }
    }

    fn result(recorded: &RecordedMessage<'_>) -> Self {
        let message = recorded.view();
        let id = message.answered_call_id();
        let mut block = Object::new()
            .with_text("type", "tool_result")
            .with_text("tool_use_id", &id)
            .with_text("content", &message.text());
        if recorded.has_files {
            block.set("content", json::list(content_blocks(message.content())));
        }
        if recorded.is_error {
            block.set("is_error", true);
        }
        Self { role: "user", blocks: vec![Block { kind: BlockKind::Result(id), json: block.to_string() }] }
    }
}

impl Block {
    /// The block's JSON, with the id in it changed if need be.
    fn with_unique_id<'a>(&'a self, ids: &mut UniqueIds<'a>) -> Cow<'a, str> {
        match &self.kind {
            BlockKind::Call(recorded_id) => {
                ids.assign(recorded_id, cleaned(recorded_id));
                ids.apply_to(&self.json, "id", recorded_id)
            }
            BlockKind::Result(recorded_id) => ids.apply_to(&self.json, "tool_use_id", recorded_id),
            BlockKind::Thinking | BlockKind::Other => Cow::from(&self.json),
        }
    }
}

/// Consecutive messages of one role.
struct Turn<'a> {
    role: &'static str,
    blocks: Vec<Cow<'a, str>>,
    starts_with_thinking: bool,
    has_result: bool,
}

#[derive(Default)]
struct Conversation<'a> {
    system: Vec<Cow<'a, str>>,
    turns: Vec<Turn<'a>>,
    ids: UniqueIds<'a>,
}

impl<'a> Conversation<'a> {
    fn add(&mut self, message: &'a Translated) {
        let blocks: Vec<_> = message.blocks.iter().map(|block| block.with_unique_id(&mut self.ids)).collect();
        if message.role == "system" && self.turns.is_empty() {
            self.system.extend(blocks);
            return;
        }
        // The API has no place for a system message in mid-conversation.
        let role = if message.role == "system" { "user" } else { message.role };
        let has_result = message.blocks.iter().any(|block| matches!(block.kind, BlockKind::Result(_)));
        if let Some(turn) = self.turns.last_mut().filter(|turn| turn.role == role) {
            turn.blocks.extend(blocks);
            turn.has_result |= has_result;
            return;
        }
        // The API refuses a turn that is empty, or that holds only thinking.
        if message.blocks.iter().any(|block| block.kind != BlockKind::Thinking) {
            let starts_with_thinking = message.blocks[0].kind == BlockKind::Thinking;
            self.turns.push(Turn { role, blocks, starts_with_thinking, has_result });
        }
    }

    /// Whether the model is in a loop of calls and results whose first reply has no thinking at its start.
    fn is_in_loop_without_thinking(&self) -> bool {
        let current_loop = self.turns.iter().rev().take_while(|turn| turn.role == "assistant" || turn.has_result);
        current_loop.last().is_some_and(|first_turn| !first_turn.starts_with_thinking)
    }
}

/// Asks the API to cache all up to the last of these blocks.
fn add_cache_breakpoint(blocks: &mut [Cow<'_, str>]) {
    if let Some(last) = blocks.last_mut() {
        *last = Object::from(Raw::parse(last)).with("cache_control", r#"{"type":"ephemeral"}"#).to_string().into();
    }
}

pub(super) fn encode(prompt: &Prompt<'_>) -> Object {
    let messages: Vec<Arc<Translated>> =
        prompt.messages.iter().map(|message| message.translated(ORIGINAL_FORM, || Translated::new(message))).collect();
    let mut conversation = Conversation::default();
    for message in &messages {
        conversation.add(message);
    }

    let mut tools: Vec<Cow<'_, str>> = prompt.tools.iter().map(Cow::from).collect();
    add_cache_breakpoint(&mut tools);
    add_cache_breakpoint(&mut conversation.system);
    for turn in conversation.turns.iter_mut().rev().filter(|turn| turn.role == "user").take(CACHED_USER_TURNS) {
        add_cache_breakpoint(&mut turn.blocks);
    }

    let mut body = Object::new().with_text("model", prompt.model).with("max_tokens", DEFAULT_MAX_TOKENS);
    if !tools.is_empty() {
        body.set("tools", json::list(tools));
    }
    if !conversation.system.is_empty() {
        body.set("system", json::list(&conversation.system));
    }
    let encode_turn =
        |turn: &Turn<'_>| Object::new().with_text("role", turn.role).with("content", json::list(&turn.blocks));
    body.set("messages", json::list(conversation.turns.iter().map(encode_turn)));
    body.set("stream", prompt.stream);
    body.extend(prompt.parameters);
    if let Some(schema) = prompt.output_schema {
        let schema = Closed::of(schema).map_or(schema.into(), |closed| closed.schema);
        let format = Object::new().with_text("type", "json_schema").with("schema", schema);
        body.set_default_inside("output_config", "format", format);
    }

    // With thinking on, the API refuses such a loop. A fork or a tool search can have dropped its thinking.
    if body.get("thinking").get("type").text() == "enabled" && conversation.is_in_loop_without_thinking() {
        body.remove("thinking");
    }
    if prompt.tools.is_empty() {
        body.remove("tool_choice");
    } else if prompt.forbids_calls {
        body.set("tool_choice", r#"{"type":"none"}"#);
    }
    body
}
