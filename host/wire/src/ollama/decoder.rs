//! Assembles a message from the lines of a stream.

use reseal_kernel::Usage;

use super::response;
use crate::{
    draft::Draft,
    failure::{Failure, expect_object},
    format::{Decoder, Response},
    json::Object,
    message::{self, MessageView},
    openai,
    stream::{LiveReply, Pieces},
};

/// A message while its lines arrive.
#[derive(Default)]
pub(super) struct ChatDecoder {
    text: Pieces,
    thinking: Pieces,
    /// In OpenAI's form. Each call comes whole.
    calls: Vec<Object>,
    /// The same calls as the server wrote them.
    calls_as_sent: Vec<String>,
    /// The line that says `done`, which has the reason and the counts.
    last_line: Option<Object>,
}

/// The server leaves out a count of zero.
fn usage_in(last_line: &Object) -> Option<Usage> {
    match (last_line.get("prompt_eval_count").count(), last_line.get("eval_count").count()) {
        (None, None) => None,
        (input, output) => Some(Usage::new(input.unwrap_or(0), output.unwrap_or(0))),
    }
}

impl Decoder for ChatDecoder {
    fn take(&mut self, value: &str, live: &mut LiveReply<'_>) -> Result<bool, Failure> {
        let line = expect_object(value)?;
        let delta = line.get("message");
        live.thinking(&delta.get("thinking").text());
        live.text(&delta.get("content").text());
        live.count(delta.get("tool_calls"));

        self.thinking.push(delta.get("thinking"));
        self.text.push(delta.get("content"));
        for call in MessageView::from(delta).calls() {
            self.calls.push(message::call(&call.id(), &call.name(), &call.arguments()));
            self.calls_as_sent.push(call.raw().to_string());
        }
        if line.get("done").is_true() {
            self.last_line = Some(line.into());
        }
        Ok(self.looks_whole())
    }

    fn looks_whole(&self) -> bool {
        self.last_line.is_some()
    }

    fn into_draft(self: Box<Self>) -> Result<Draft, Failure> {
        let last_line = self.last_line.ok_or_else(Failure::ended_early)?;
        Ok(Draft {
            message: message::reply(&self.text.text(), &self.thinking.text(), &self.calls),
            finish: openai::finish(&last_line.get("done_reason").text())?,
            usage: usage_in(&last_line),
            completion_tokens: None,
            original: None,
        })
    }

    fn into_response(self: Box<Self>) -> Option<Response> {
        let mut message = message::text("assistant", &self.text.text());
        if !self.thinking.is_empty() {
            message = message.with_text("thinking", &self.thinking.text());
        }
        if !self.calls_as_sent.is_empty() {
            message = message::with_calls(message, &self.calls_as_sent);
        }
        response::parse(&self.last_line?.with("message", message).to_string())
    }
}
