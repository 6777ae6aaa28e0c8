//! Divides a client's items into messages, and says what makes two messages the same.

use super::response::reply_message;
use crate::{
    client_request::ClientRequest,
    json::{self, Object, Raw},
    message::{self, arguments_object, text_of_content},
};

/// Whether the model wrote an item. Every kind of call has a type that ends in `_call`.
fn is_output(item: Raw<'_>) -> bool {
    let item_type = item.get("type").text();
    item.get("role").text() == "assistant" || item_type == "reasoning" || item_type.ends_with("_call")
}

/// Consecutive items of the model's become one message, so that it can equal the reply that they came from.
pub(super) fn parse_request(body: &[u8]) -> Result<ClientRequest, String> {
    ClientRequest::read(body, "input", |input| {
        if let Some(text) = input.string() {
            return vec![message::text("user", &text).to_string()];
        }
        let items: Vec<Raw<'_>> = input.items().collect();
        let groups = items.chunk_by(|first, second| is_output(*first) && is_output(*second));
        groups
            .map(|group| if is_output(group[0]) { reply_message(json::list(group)) } else { group[0].to_string() })
            .collect()
    })
}

pub(super) fn matching_key(message: Raw<'_>) -> Object {
    if !message.get("output").is_list() || message.get("role").text() != "assistant" {
        return key_of_item(message);
    }
    // Clients may leave out the reasoning of earlier turns.
    let items = message.get("output").items().filter(|item| item.get("type").text() != "reasoning");
    Object::new().with("output", json::list(items.map(key_of_item)))
}

/// Clients drop an item's id and status, and switch between the long and the short form of a message.
fn key_of_item(item: Raw<'_>) -> Object {
    let mut key = Object::without_nulls(item).without(&["id", "status", "phase"]);
    if item.get("role").exists() {
        key.remove("type");
        let content = item.get("content");
        if content.items().all(|part| part.get("text").exists()) {
            key = key.with_text("content", &text_of_content(content));
        }
    }
    if item.get("type").text() == "function_call" {
        key.retain(|member| ["type", "call_id", "name", "namespace"].contains(&member));
        key = key.with_text("arguments", &json::canonical(&arguments_object(&item.get("arguments").string_or_json())));
    }
    key
}
