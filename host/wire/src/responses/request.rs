//! Encodes a request.

use std::{borrow::Cow, sync::Arc};

use super::ORIGINAL_FORM;
use crate::{
    call_ids::UniqueIds,
    content::{self, FilePart, Piece},
    json::{self, Object, Quoted, Raw},
    message::{ToolView, text_of_content},
    names::wire_name,
    openai::json_schema_format,
    prompt::{Prompt, RecordedMessage, SentCall, sent_calls},
};

pub(super) fn encode_tool(tool: &str) -> String {
    let mut encoded = Object::new().with_text("type", "function");
    encoded.extend(ToolView::parse(tool).function());
    // Strict mode is the default here, and it would make every optional property required.
    encoded.with("strict", false).to_string()
}

/// What a request needs to know of an item without parsing it again.
enum ItemKind {
    /// A call, with its recorded id.
    Call(String),
    /// A result, with its call's recorded id.
    Result(String),
    Other,
}

struct Item {
    kind: ItemKind,
    json: String,
}

impl Item {
    fn other(item: Object) -> Self {
        Self { kind: ItemKind::Other, json: item.to_string() }
    }

    /// A call, with any other members that the model gave its item.
    fn call(call: SentCall<'_>, as_written: Object) -> Self {
        let item = as_written
            .with_text("type", "function_call")
            .with_text("call_id", &call.id)
            .with_text("name", &call.name)
            .with_text("arguments", &call.arguments);
        Self { json: item.to_string(), kind: ItemKind::Call(call.id) }
    }

    /// The item's JSON, with the id of its call changed if need be.
    fn with_unique_id<'a>(&'a self, ids: &mut UniqueIds<'a>) -> Cow<'a, str> {
        match &self.kind {
            ItemKind::Call(recorded_id) => {
                // An id has the same limits as a name.
                ids.assign(recorded_id, wire_name(recorded_id));
                ids.apply_to(&self.json, "call_id", recorded_id)
            }
            ItemKind::Result(recorded_id) => ids.apply_to(&self.json, "call_id", recorded_id),
            ItemKind::Other => Cow::from(&self.json),
        }
    }
}

fn message_item(role: &str, content: impl std::fmt::Display) -> Object {
    Object::new().with_text("type", "message").with_text("role", role).with("content", content)
}

fn file_part(file: &FilePart) -> Object {
    if file.is_image() {
        return Object::new()
            .with_text("type", "input_image")
            .with_text("image_url", &file.url())
            .with_text("detail", "auto");
    }
    Object::new()
        .with_text("type", "input_file")
        .with_text("filename", file.pdf_name())
        .with_text("file_data", &file.url())
}

/// The content of a user's message or of a result: a string, or a list of parts if it has files.
fn input_content(recorded: &RecordedMessage<'_>) -> String {
    if !recorded.has_files {
        return Quoted(&recorded.view().text()).to_string();
    }
    json::list(content::pieces(recorded.view().content()).iter().map(|piece| match piece {
        Piece::Text(text) => Object::new().with_text("type", "input_text").with_text("text", text),
        Piece::File(file) => file_part(file),
    }))
}

fn items_of(recorded: &RecordedMessage<'_>) -> Vec<Item> {
    let message = recorded.view();
    match message.role_name().as_str() {
        "assistant" => reply_items(recorded),
        "tool" => {
            let id = message.answered_call_id();
            let item = Object::new().with_text("type", "function_call_output").with_text("call_id", &id);
            vec![Item { json: item.with("output", input_content(recorded)).to_string(), kind: ItemKind::Result(id) }]
        }
        role @ ("system" | "developer") => vec![Item::other(message_item(role, input_content(recorded)))],
        _ => vec![Item::other(message_item("user", input_content(recorded)))],
    }
}

fn is_reasoning(item: Raw<'_>) -> bool {
    item.get("type").text() == "reasoning"
}

/// Whether the items of a reply can go back exactly as they came.
fn can_be_sent_as_written(items: &[Raw<'_>]) -> bool {
    // The server stores nothing, so it cannot look up reasoning by its id alone.
    let is_only_an_id =
        |item: &Raw<'_>| item.get("encrypted_content").is_blank() && item.get("content").items().count() == 0;
    let lacks_reasoning = items.iter().any(|item| is_reasoning(*item) && is_only_an_id(item));
    // It also refuses reasoning that nothing follows, which a reply has that was cut off.
    !lacks_reasoning && items.last().is_some_and(|last| !is_reasoning(*last))
}

fn reply_items(recorded: &RecordedMessage<'_>) -> Vec<Item> {
    let written: Vec<Raw<'_>> = recorded.original_even_if_stale(ORIGINAL_FORM).items().collect();
    let is_exact = !recorded.is_stale && can_be_sent_as_written(&written);
    // The results name the ids in the recorded message, which may have been made unique since the model wrote them.
    let mut calls = sent_calls(recorded.view());
    let mut items = Vec::new();
    let text = recorded.view().text();
    if written.is_empty() && !text.is_empty() {
        items.push(Item::other(message_item("assistant", Quoted(&text))));
    }
    // An item's id ties it to the reasoning before it, so without that reasoning the items are made afresh.
    for item in written {
        let kept_members = if is_exact { Object::without_nulls(item) } else { Object::new() };
        match item.get("type").text().as_str() {
            "function_call" => items.extend(calls.next().map(|call| Item::call(call, kept_members))),
            _ if is_exact => items.push(Item::other(kept_members)),
            "message" => items.push(Item::other(fresh_message(item))),
            _ => {}
        }
    }
    items.extend(calls.map(|call| Item::call(call, Object::new())));
    items
}

/// A message of the model's without its id. Its phase tells the model which of its messages were final answers.
fn fresh_message(written: Raw<'_>) -> Object {
    let message = message_item("assistant", Quoted(&text_of_content(written.get("content"))));
    if written.get("phase").exists() { message.with("phase", written.get("phase")) } else { message }
}

pub(super) fn encode(prompt: &Prompt<'_>) -> Object {
    let messages: Vec<Arc<Vec<Item>>> =
        prompt.messages.iter().map(|message| message.translated(ORIGINAL_FORM, || items_of(message))).collect();
    let mut ids = UniqueIds::default();
    let input = json::list(messages.iter().flat_map(|items| items.iter()).map(|item| item.with_unique_id(&mut ids)));

    let mut body = Object::new().with_text("model", prompt.model).with("input", input);
    body.set("stream", prompt.stream);
    body.set("store", false);
    if !prompt.dialect.omits_reasoning_request {
        body.set("include", r#"["reasoning.encrypted_content"]"#);
    }
    add_parameters(&mut body, prompt.parameters);
    if let Some(format) = prompt.output_schema.and_then(json_schema_format) {
        body.set_default_inside("text", "format", format.with_text("type", "json_schema"));
    }

    // The parameters may add tools that the provider runs itself, such as a web search.
    let hosted_tools = prompt.parameters.get("tools").items().map(|tool| tool.to_string());
    let tools: Vec<String> = prompt.tools.iter().cloned().chain(hosted_tools).collect();
    if tools.is_empty() {
        return body.without(&["tool_choice", "parallel_tool_calls"]);
    }
    if prompt.forbids_calls {
        body.set("tool_choice", Quoted("none"));
    }
    body.with("tools", json::list(tools))
}

/// Adds the agent's parameters. The common ones of Chat Completions are translated, so that a file can switch APIs.
fn add_parameters(body: &mut Object, parameters: Raw<'_>) {
    body.extend(parameters);
    for key in ["max_tokens", "max_completion_tokens"] {
        if let Some(limit) = body.remove(key) {
            body.set("max_output_tokens", limit);
        }
    }
    for (key, outer_key, inner_key) in [("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")]
    {
        if let Some(value) = body.remove(key) {
            body.set_default_inside(outer_key, inner_key, value);
        }
    }
}
