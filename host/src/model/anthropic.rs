//! Anthropic's Messages API.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use indexmap::IndexMap;
use reseal_kernel::{Finish, Usage};

use super::{
    draft::{Decoder, Draft, Live, Pieces, original, sent_calls},
    failure::Failure,
    http::parse_value,
    names::cleaned,
    provider::Prompt,
};
use crate::{
    Message,
    json::{self, Object, Quoted, Raw},
};

pub(super) const VERSION: &str = "2023-06-01";
/// The API has no default of its own.
const MAX_TOKENS: u64 = 8192;

fn text_block(text: &str) -> Option<Object> {
    (!text.trim().is_empty()).then(|| Object::new().with_text("type", "text").with_text("text", text))
}

fn content_blocks(content: Raw<'_>) -> Vec<Object> {
    let block = |part: Raw<'_>| {
        let Some(url) = part.get("image_url").get("url").string() else {
            return text_block(&part.get("text").or(part).text());
        };
        let source = match url.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
            Some((media, data)) => {
                Object::new().with_text("type", "base64").with_text("media_type", media).with_text("data", data)
            }
            None => Object::new().with_text("type", "url").with_text("url", &url),
        };
        Some(Object::new().with_text("type", "image").with("source", source))
    };
    if content.is_list() { content.items().filter_map(block).collect() } else { Vec::from_iter(block(content)) }
}

/// The blocks that a reply in OpenAI's form stands for.
fn reply_blocks(reply: Raw<'_>) -> Vec<Object> {
    let uses = sent_calls(reply).map(|call| {
        Object::new()
            .with_text("type", "tool_use")
            .with_text("id", &call.id)
            .with_text("name", &call.name)
            .with("input", call.arguments)
    });
    content_blocks(reply.get("content")).into_iter().chain(uses).collect()
}

fn is_thinking(block: &Object) -> bool {
    block.get("type").text().ends_with("thinking")
}

fn cached(block: &str) -> Cow<'static, str> {
    Object::from(Raw::parse(block)).with("cache_control", r#"{"type":"ephemeral"}"#).to_string().into()
}

pub(super) fn tool(tool: &str) -> String {
    let function = Raw::parse(tool).get("function");
    let mut schema = Object::from(function.get("parameters"));
    if !schema.get("type").exists() {
        schema.set("type", "\"object\"");
    }
    let described = Object::new().with("name", function.get("name"));
    described.with_text("description", &function.get("description").text()).with("input_schema", schema).to_string()
}

/// What a request needs to know of a block without reading it.
#[derive(PartialEq)]
enum Kind {
    Thinking,
    /// A call, with its recorded id.
    Use(String),
    /// A result, with its call's recorded id.
    Result(String),
    Other,
}

/// A message's role, and its blocks.
fn translate(message: &Message) -> (&'static str, Vec<(Kind, String)>) {
    let recorded = Raw::parse(&message.json);
    let plain = |blocks: Vec<Object>| blocks.iter().map(|block| (Kind::Other, block.to_string())).collect();
    match recorded.get("role").text().as_str() {
        "assistant" => {
            let (own, mut calls) = (original(message, "anthropic"), sent_calls(recorded));
            let blocks = if own.exists() { own.items().map(Object::from).collect() } else { reply_blocks(recorded) };
            let sorted = |block: Object| match (block.get("type").text() == "tool_use").then(|| calls.next()).flatten()
            {
                Some(call) => (Kind::Use(call.id.clone()), block.with_text("id", &call.id).to_string()),
                None => (if is_thinking(&block) { Kind::Thinking } else { Kind::Other }, block.to_string()),
            };
            ("assistant", blocks.into_iter().map(sorted).collect())
        }
        "tool" => {
            let id = recorded.get("tool_call_id").text();
            let block = Object::new().with_text("type", "tool_result").with_text("tool_use_id", &id);
            let block = block.with_text("content", &recorded.get("content").content_text());
            (
                "user",
                vec![(Kind::Result(id), if message.error { block.with("is_error", true) } else { block }.to_string())],
            )
        }
        "system" | "developer" => ("system", plain(content_blocks(recorded.get("content")))),
        _ => {
            let blocks = content_blocks(recorded.get("content"));
            ("user", plain(if blocks.is_empty() { Vec::from_iter(text_block("(empty)")) } else { blocks }))
        }
    }
}

/// Ids must be unique in the whole conversation, which those of other providers are not.
#[derive(Default)]
struct Ids<'a> {
    used: HashSet<String>,
    sent: HashMap<&'a str, String>,
}

impl<'a> Ids<'a> {
    fn mend(&mut self, kind: &'a Kind, block: &'a str) -> Cow<'a, str> {
        let (key, recorded) = match kind {
            Kind::Use(recorded) => {
                let mut id = cleaned(recorded);
                while !self.used.insert(id.clone()) {
                    id = format!("{id}_{}", self.used.len());
                }
                self.sent.insert(recorded, id);
                ("id", recorded)
            }
            Kind::Result(recorded) => ("tool_use_id", recorded),
            Kind::Thinking | Kind::Other => return block.into(),
        };
        let changed = self.sent.get(recorded.as_str()).filter(|id| *id != recorded);
        changed.map_or(block.into(), |id| Object::from(Raw::parse(block)).with_text(key, id).to_string().into())
    }
}

pub(super) fn request(prompt: &Prompt<'_>) -> Object {
    let messages: Vec<_> = prompt.messages.iter().map(|it| it.translated("anthropic", || translate(it))).collect();
    let (mut system, mut turns, mut ids) =
        (Vec::new(), Vec::<(&str, Vec<&Kind>, Vec<Cow<'_, str>>)>::new(), Ids::default());
    for (role, blocks) in messages.iter().map(|message| &**message) {
        let (kinds, texts) =
            (blocks.iter().map(|(kind, _)| kind), blocks.iter().map(|(kind, block)| ids.mend(kind, block)));
        let role = if *role == "system" && !turns.is_empty() { "user" } else { role };
        match turns.last_mut() {
            _ if role == "system" => system.extend(texts),
            Some((last, earlier_kinds, earlier)) if *last == role => {
                earlier_kinds.extend(kinds);
                earlier.extend(texts);
            }
            // The API refuses a turn that is empty, or that holds only thinking.
            _ if kinds.clone().all(|kind| *kind == Kind::Thinking) => {}
            _ => turns.push((role, kinds.collect(), texts.collect())),
        }
    }
    // Four breakpoints are allowed. The one before the last is where the previous request ended.
    let mut tools: Vec<Cow<'_, str>> = prompt.tools.iter().map(Cow::from).collect();
    let latest = turns.iter_mut().rev().filter(|(role, ..)| *role == "user").take(2).map(|(.., blocks)| blocks);
    latest
        .chain([&mut tools, &mut system])
        .filter_map(|blocks| blocks.last_mut())
        .for_each(|last| *last = cached(last));

    let mut body = Object::new().with_text("model", &prompt.model).with("max_tokens", MAX_TOKENS);
    for (key, blocks) in [("tools", tools), ("system", system)].into_iter().filter(|(_, blocks)| !blocks.is_empty()) {
        body.set(key, json::list(blocks));
    }
    let messages =
        turns.iter().map(|(role, _, blocks)| Object::new().with_text("role", role).with("content", json::list(blocks)));
    body.set("messages", json::list(messages));
    body.set("stream", prompt.stream);
    body.extend(prompt.parameters());
    // With thinking on, a turn that is under way must start with some, which a fork or a search has dropped.
    let is_result = |kind: &&Kind| matches!(kind, Kind::Result(_));
    let opening =
        turns.iter().rev().take_while(|(role, kinds, _)| *role == "assistant" || kinds.iter().any(is_result)).last();
    if opening.is_some_and(|(_, kinds, _)| kinds.first() != Some(&&Kind::Thinking))
        && body.get("thinking").get("type").text() == "enabled"
    {
        body.remove("thinking");
    }
    if prompt.tools.is_empty() {
        body.remove("tool_choice");
    } else if prompt.forbids_calls {
        body.set("tool_choice", r#"{"type":"none"}"#);
    }
    body
}

#[derive(Default)]
struct PartialBlock {
    start: Object,
    /// By the key that they complete.
    pieces: IndexMap<&'static str, Pieces>,
    citations: Vec<String>,
}

#[derive(Default)]
pub(super) struct Answer {
    blocks: IndexMap<u64, PartialBlock>,
    usage: Object,
    reason: String,
    explanation: String,
    ended: bool,
}

impl Answer {
    fn take_message(&mut self, message: Raw<'_>, usage: Raw<'_>, live: &mut Live<'_>) {
        (0..).zip(message.get("content").items()).for_each(|(index, block)| self.open(index, block, live));
        usage.members().filter(|(_, count)| count.exists()).for_each(|(key, count)| self.usage.set(&key, count));
        if let Some(reason) = message.get("stop_reason").string() {
            (self.reason, self.explanation) = (reason, message.get("stop_details").get("explanation").text());
        }
    }

    fn open(&mut self, index: u64, block: Raw<'_>, live: &mut Live<'_>) {
        live.thinking(&block.get("thinking").text());
        live.text(&block.get("text").text());
        live.count(block.get("type"));
        self.blocks.insert(index, PartialBlock { start: block.into(), ..PartialBlock::default() });
    }

    fn take_delta(&mut self, index: u64, delta: Raw<'_>, live: &mut Live<'_>) -> Result<(), Failure> {
        let block = self
            .blocks
            .get_mut(&index)
            .ok_or_else(|| Failure::transient("the stream went on a block that it never began"))?;
        live.text(&delta.get("text").text());
        live.thinking(&delta.get("thinking").text());
        ["partial_json", "signature", "citation"].into_iter().for_each(|key| live.count(delta.get(key)));
        for key in ["text", "thinking", "signature", "partial_json"].into_iter().filter(|key| delta.get(key).exists()) {
            let pieces = block.pieces.entry(key).or_default();
            // A signature may come in pieces, or whole and more than once.
            if key == "signature" && delta.get(key).text().starts_with(&pieces.text()) {
                *pieces = Pieces::default();
            }
            pieces.push(delta.get(key));
        }
        block.citations.extend(delta.get("citation").json().map(String::from));
        Ok(())
    }

    fn finish(&self, text: &str) -> Result<Finish, Failure> {
        match self.reason.as_str() {
            "end_turn" | "stop_sequence" | "tool_use" => Ok(Finish::Stop),
            "model_context_window_exceeded" if text.is_empty() => Err(Failure::Overflow(self.reason.clone())),
            "max_tokens" | "model_context_window_exceeded" => Ok(Finish::Length),
            "pause_turn" => Ok(Finish::Pause),
            "" => Err(Failure::transient("the answer gave no stop reason")),
            "refusal" => Err(Failure::Lasting(format!(
                "the model refused (stop reason \"refusal\") {} {text:.500}",
                self.explanation
            ))),
            other => {
                Err(Failure::Lasting(format!("the reply was stopped with the reason {other:?}, so none of it counts")))
            }
        }
    }

    fn usage(&self) -> Option<Usage> {
        let count = |key: &str| self.usage.get(key).count();
        let cached = count("cache_creation_input_tokens").unwrap_or(0) + count("cache_read_input_tokens").unwrap_or(0);
        Some(Usage::new(count("input_tokens")? + cached, count("output_tokens")?))
    }
}

impl PartialBlock {
    /// The block, and its input as written, which a token limit may have cut off.
    fn whole(&self) -> (Object, String) {
        let mut block = self.start.clone();
        let mut input = block.get("input").string_or_json();
        for (key, pieces) in &self.pieces {
            match (*key, pieces.text()) {
                ("partial_json", text) if text.trim().is_empty() => {}
                ("partial_json", text) => input = text,
                (key, text) => block.set(key, Quoted(&(self.start.get(key).text() + &text))),
            }
        }
        if !input.is_empty() {
            block.set("input", if Raw::parse(&input).is_object() { &input } else { "{}" });
        }
        if !self.citations.is_empty() {
            block.set("citations", json::list(&self.citations));
        }
        (block, input)
    }
}

impl Decoder for Answer {
    fn take(&mut self, value: &str, live: &mut Live<'_>) -> Result<bool, Failure> {
        let event = parse_value(value)?;
        let index = event.get("index").count().unwrap_or(0);
        match event.get("type").text().as_str() {
            "message_start" if !self.blocks.is_empty() => {
                return Err(Failure::transient("the stream began a second message"));
            }
            "message_start" => self.take_message(event.get("message"), event.get("message").get("usage"), live),
            "message_delta" => self.take_message(event.get("delta"), event.get("usage"), live),
            "content_block_start" => self.open(index, event.get("content_block"), live),
            "content_block_delta" => self.take_delta(index, event.get("delta"), live)?,
            "message_stop" => self.ended = true,
            _ if event.get("content").is_list() => {
                self.take_message(event, event.get("usage"), live);
                self.ended = true;
            }
            _ => {}
        }
        Ok(self.ended)
    }

    fn end(self: Box<Self>) -> Result<Draft, Failure> {
        if !self.ended {
            return Err(Failure::transient("the answer ended before the reply did"));
        }
        let (mut text, mut thinking, mut calls, mut blocks) = (String::new(), String::new(), Vec::new(), Vec::new());
        for (block, input) in self.blocks.values().map(PartialBlock::whole) {
            match block.get("type").text().as_str() {
                "text" => {
                    text += &block.get("text").text();
                    // The API refuses a blank text block, even its own.
                    if block.get("text").text().trim().is_empty() {
                        continue;
                    }
                }
                "thinking" => {
                    thinking += &block.get("thinking").text();
                    if block.get("signature").text().is_empty() {
                        continue;
                    }
                }
                "tool_use" => calls.push(json::tool_call(&block.get("id").text(), &block.get("name").text(), &input)),
                _ => {}
            }
            blocks.push(block);
        }
        let mut message = json::message("assistant", &text);
        if !thinking.is_empty() {
            message.set("reasoning_content", Quoted(&thinking));
        }
        if !calls.is_empty() {
            message.set("tool_calls", json::list(calls));
        }
        let blocks = json::list(blocks);
        let loses = !thinking.is_empty() || json::list(reply_blocks(Raw::parse(&message.to_string()))) != blocks;
        let original = loses.then(|| Object::new().with("anthropic", blocks));
        Ok(Draft { message, finish: self.finish(&text)?, usage: self.usage(), completion_tokens: None, original })
    }
}
