//! Assembles a message from its events, and translates it into OpenAI's form.

use indexmap::IndexMap;
use reseal_kernel::Finish;

use super::{ORIGINAL_FORM, blocks::reply_blocks, response};
use crate::{
    draft::Draft,
    failure::{Failure, expect_object},
    format::{Decoder, Response},
    json::{self, Object, Quoted, Raw},
    message::{self, MessageView},
    stream::{LiveReply, Pieces},
};

/// The members of a delta that add text to their block.
const STREAMED_KEYS: [&str; 4] = ["text", "thinking", "signature", "partial_json"];
/// How much of what the model wrote before it refused is quoted in the error.
const REFUSED_CHARACTERS_SHOWN: usize = 500;

/// A block while it arrives.
#[derive(Default)]
struct PartialBlock {
    start: Object,
    /// By their key in a delta.
    pieces: IndexMap<&'static str, Pieces>,
    citations: Vec<String>,
}

struct WholeBlock {
    block: Object,
    /// A call's input as written. A token limit may have cut it off, and the block then has `{}`.
    input: String,
}

impl PartialBlock {
    fn take_delta(&mut self, delta: Raw<'_>) {
        for key in STREAMED_KEYS {
            let piece = delta.get(key);
            if !piece.exists() {
                continue;
            }
            let pieces = self.pieces.entry(key).or_default();
            // A signature may come in pieces, or whole and more than once.
            if key == "signature" && piece.text().starts_with(&pieces.text()) {
                *pieces = Pieces::default();
            }
            pieces.push(piece);
        }
        // A summary of the conversation comes whole, in one delta.
        if delta.get("type").text() == "compaction_delta" {
            self.start.merge(Object::from(delta).without(&["type"]));
        }
        if let Some(citation) = delta.get("citation").json() {
            self.citations.push(citation.into());
        }
    }

    fn to_whole(&self) -> WholeBlock {
        let mut block = self.start.clone();
        let mut input = block.get("input").string_or_json();
        for (&key, pieces) in &self.pieces {
            let text = pieces.text();
            if key != "partial_json" {
                block.set(key, Quoted(&(self.start.get(key).text() + &text)));
            } else if !text.trim().is_empty() {
                input = text;
            }
        }
        if !input.is_empty() {
            block.set("input", if Raw::parse(&input).is_object() { &input } else { "{}" });
        }
        if !self.citations.is_empty() {
            block.set("citations", json::list(&self.citations));
        }
        WholeBlock { block, input }
    }
}

/// A message while its events arrive.
#[derive(Default)]
pub(super) struct MessageDecoder {
    /// By their index.
    blocks: IndexMap<u64, PartialBlock>,
    usage: Object,
    /// The message's other members, each as it came last.
    members: Object,
    stop_reason: String,
    stop_explanation: String,
    has_ended: bool,
}

impl MessageDecoder {
    /// Takes a whole message, the start of one, or the delta that ends one.
    fn take_message(&mut self, message: Raw<'_>, usage: Raw<'_>, live: &mut LiveReply<'_>) {
        self.members.extend(message);
        for (index, block) in (0..).zip(message.get("content").items()) {
            self.start_block(index, block, live);
        }
        for (key, count) in usage.present_members() {
            self.usage.set(&key, count);
        }
        if let Some(reason) = message.get("stop_reason").string() {
            self.stop_reason = reason;
            self.stop_explanation = message.get("stop_details").get("explanation").text();
        }
    }

    fn start_block(&mut self, index: u64, block: Raw<'_>, live: &mut LiveReply<'_>) {
        live.thinking(&block.get("thinking").text());
        live.text(&block.get("text").text());
        // Counted, or an endless stream of empty blocks would never pass the limit on a reply's size.
        live.count(block.get("type"));
        self.blocks.insert(index, PartialBlock { start: block.into(), ..PartialBlock::default() });
    }

    fn take_delta(&mut self, index: u64, delta: Raw<'_>, live: &mut LiveReply<'_>) -> Result<(), Failure> {
        let Some(block) = self.blocks.get_mut(&index) else {
            return Err(Failure::transient("the stream went on a block that it never began"));
        };
        live.text(&delta.get("text").text());
        live.thinking(&delta.get("thinking").text());
        for key in ["partial_json", "signature", "citation"] {
            live.count(delta.get(key));
        }
        block.take_delta(delta);
        Ok(())
    }

    fn finish(&self, text: &str) -> Result<Finish, Failure> {
        match self.stop_reason.as_str() {
            "end_turn" | "stop_sequence" | "tool_use" => Ok(Finish::Stop),
            "model_context_window_exceeded" if text.is_empty() => Err(Failure::Overflow(self.stop_reason.clone())),
            "max_tokens" | "model_context_window_exceeded" => Ok(Finish::Length),
            "pause_turn" => Ok(Finish::Pause),
            "" => Err(Failure::transient("the answer gave no stop reason")),
            "refusal" => Err(Failure::Lasting(format!(
                "the model refused (stop reason \"refusal\") {} {text:.REFUSED_CHARACTERS_SHOWN$}",
                self.stop_explanation
            ))),
            other => Err(Failure::stopped(other)),
        }
    }
}

/// Whether the API takes a block back. It refuses blank text and unsigned thinking, even its own.
fn can_be_sent_back(block: &Object) -> bool {
    match block.get("type").text().as_str() {
        "text" => !block.get("text").text().trim().is_empty(),
        "thinking" => !block.get("signature").text().is_empty(),
        _ => true,
    }
}

impl Decoder for MessageDecoder {
    fn take(&mut self, value: &str, live: &mut LiveReply<'_>) -> Result<bool, Failure> {
        let event = expect_object(value)?;
        let index = event.get("index").count().unwrap_or(0);
        match event.get("type").text().as_str() {
            "message_start" if !self.blocks.is_empty() => {
                return Err(Failure::transient("the stream began a second message"));
            }
            "message_start" => self.take_message(event.get("message"), event.get("message").get("usage"), live),
            "message_delta" => {
                self.take_message(event.get("delta"), event.get("usage"), live);
                self.members.merge(Object::without_nulls(event).without(&["type", "delta", "usage"]));
            }
            "content_block_start" => self.start_block(index, event.get("content_block"), live),
            "content_block_delta" => self.take_delta(index, event.get("delta"), live)?,
            "message_stop" => self.has_ended = true,
            // A response that was not streamed.
            _ if event.get("content").is_list() => {
                self.take_message(event, event.get("usage"), live);
                self.has_ended = true;
            }
            // Pings, and events that the API may add.
            _ => {}
        }
        Ok(self.has_ended)
    }

    fn looks_whole(&self) -> bool {
        self.has_ended || !self.stop_reason.is_empty()
    }

    fn into_draft(self: Box<Self>) -> Result<Draft, Failure> {
        if !self.has_ended {
            return Err(Failure::ended_early());
        }
        let mut text = String::new();
        let mut thinking = String::new();
        let mut calls = Vec::new();
        let mut kept_blocks = Vec::new();
        for WholeBlock { block, input } in self.blocks.values().map(PartialBlock::to_whole) {
            match block.get("type").text().as_str() {
                "text" => text += &block.get("text").text(),
                "thinking" => thinking += &block.get("thinking").text(),
                "tool_use" => calls.push(message::call(&block.get("id").text(), &block.get("name").text(), &input)),
                _ => {}
            }
            if can_be_sent_back(&block) {
                kept_blocks.push(block);
            }
        }
        let message = message::reply(&text, &thinking, &calls);

        // The blocks are stored too, unless the message alone gives them back exactly.
        let kept_blocks = json::list(kept_blocks);
        let rebuilt_blocks = json::list(reply_blocks(MessageView::parse(&message.to_string())));
        let loses_something = !thinking.is_empty() || rebuilt_blocks != kept_blocks;
        let original = loses_something.then(|| Object::new().with(ORIGINAL_FORM, kept_blocks));
        let usage = response::usage(Raw::parse(&self.usage.to_string()));
        Ok(Draft { message, finish: self.finish(&text)?, usage, completion_tokens: None, original })
    }

    fn into_response(self: Box<Self>) -> Option<Response> {
        if !self.looks_whole() {
            return None;
        }
        let as_recorded = |WholeBlock { block, input }| match input.is_empty() || Raw::parse(&input).is_object() {
            true => block,
            false => block.with_text(response::CUT_INPUT_KEY, &input),
        };
        let content = json::list(self.blocks.values().map(PartialBlock::to_whole).map(as_recorded));
        response::parse(&self.members.with("content", content).with("usage", self.usage).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_that_were_cut_off_are_recorded_and_streamed_again() {
        let delta = r#"{"type":"input_json_delta","partial_json":"{\"path\":\"a"}"#;
        let mut decoder = Box::<MessageDecoder>::default();
        for event in [
            r#"{"type":"content_block_start","content_block":{"type":"tool_use","input":{}}}"#,
            &format!(r#"{{"type":"content_block_delta","delta":{delta}}}"#),
            r#"{"type":"message_stop"}"#,
        ] {
            decoder.take(event, &mut LiveReply::default()).unwrap();
        }
        assert!(response::emit_stream(&decoder.into_response().unwrap()).contains(delta));
    }
}
