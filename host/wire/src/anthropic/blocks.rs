//! Translates content from OpenAI's form into Anthropic's blocks.

use crate::{
    content::{self, FilePart, Location, Piece},
    json::{Object, Raw},
    message::MessageView,
    prompt::sent_calls,
};

/// `None` for blank text, which the API refuses.
pub(super) fn text_block(text: &str) -> Option<Object> {
    (!text.trim().is_empty()).then(|| Object::new().with_text("type", "text").with_text("text", text))
}

fn file_block(file: &FilePart) -> Object {
    let source = match &file.location {
        Location::Inline(data) => {
            Object::new().with_text("type", "base64").with_text("media_type", &file.media_type).with_text("data", data)
        }
        Location::Url(url) | Location::Elsewhere(url) => Object::new().with_text("type", "url").with_text("url", url),
    };
    if file.is_image() {
        return Object::new().with_text("type", "image").with("source", source);
    }
    Object::new().with_text("type", "document").with("source", source).with_text("title", file.pdf_name())
}

/// The blocks for a message's content, which is a string or a list of parts.
pub(super) fn content_blocks(content: Raw<'_>) -> Vec<Object> {
    let block_of = |piece: Piece| match piece {
        Piece::Text(text) => text_block(&text),
        Piece::File(file) => Some(file_block(&file)),
    };
    content::pieces(content).into_iter().filter_map(block_of).collect()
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
