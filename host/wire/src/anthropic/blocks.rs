//! Translates content from OpenAI's form into Anthropic's blocks.

use crate::{
    json::{Object, Raw},
    message::MessageView,
    prompt::sent_calls,
};

/// `None` for blank text, which the API refuses.
pub(super) fn text_block(text: &str) -> Option<Object> {
    (!text.trim().is_empty()).then(|| Object::new().with_text("type", "text").with_text("text", text))
}

fn image_block(url: &str) -> Object {
    let source = match url.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
        Some((media_type, data)) => {
            Object::new().with_text("type", "base64").with_text("media_type", media_type).with_text("data", data)
        }
        None => Object::new().with_text("type", "url").with_text("url", url),
    };
    Object::new().with_text("type", "image").with("source", source)
}

fn block_of_part(part: Raw<'_>) -> Option<Object> {
    match part.get("image_url").get("url").string() {
        Some(url) => Some(image_block(&url)),
        None => text_block(&part.get("text").or(part).text()),
    }
}

/// The blocks for a message's content, which is a string or a list of parts.
pub(super) fn content_blocks(content: Raw<'_>) -> Vec<Object> {
    if content.is_list() {
        content.items().filter_map(block_of_part).collect()
    } else {
        block_of_part(content).into_iter().collect()
    }
}

/// The blocks for a reply: its content, and then its calls.
pub(super) fn reply_blocks(reply: MessageView<'_>) -> Vec<Object> {
    let mut blocks = content_blocks(reply.content());
    for call in sent_calls(reply) {
        let block = Object::new().with_text("type", "tool_use").with_text("id", &call.id);
        blocks.push(block.with_text("name", &call.name).with("input", call.arguments));
    }
    blocks
}

/// Whether a block of this type is thinking, plain or redacted.
pub(super) fn is_thinking(block_type: &str) -> bool {
    block_type.ends_with("thinking")
}
