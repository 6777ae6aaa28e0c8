//! Ollama's own API, which unlike its OpenAI-compatible one can be told not to drop messages.

mod decoder;
mod request;
mod response;

use crate::{
    format::{Decoder, Format, Purpose, Response, Server},
    json::{self, Object, Raw},
    message::{self, CallView, MessageView, arguments_object},
    outgoing::FileSupport,
    prompt::{Abilities, Prompt},
    schema,
};

/// The format.
#[derive(Clone, Copy, Debug)]
pub struct Ollama;

impl Format for Ollama {
    fn server(&self) -> &'static Server {
        &Server {
            base_url: "http://127.0.0.1:11434",
            key_variables: &[],
            key_header: "authorization",
            key_prefix: "Bearer ",
            headers: &[],
            reply_path: "api/chat",
            abilities_path: Some("api/show"),
            files: FileSupport { media_types: &["image/png", "image/jpeg", "image/webp"], ..FileSupport::NONE },
            tools_max: None,
        }
    }

    fn read_abilities(&self, description: Raw<'_>) -> Abilities {
        response::read_abilities(description)
    }

    fn enforces_schema_beside_tools(&self) -> bool {
        false
    }

    fn loss_in_schema(&self, written: Raw<'_>) -> Option<&'static str> {
        let loss = "has a $ref that cannot be written out, and Ollama drops references, so the model sees only part of its schema";
        (!schema::inlined(written).is_complete).then_some(loss)
    }

    fn encode_tool(&self, tool: String) -> String {
        request::encode_tool(&tool)
    }

    fn encode_request(&self, prompt: &Prompt<'_>) -> Object {
        request::encode(prompt)
    }

    /// Ollama streams unless it is told not to.
    fn asks_for_stream(&self, envelope: Raw<'_>) -> bool {
        envelope.get("stream").json() != Some("false")
    }

    fn decoder<'a>(&self, _purpose: Purpose<'a>) -> Box<dyn Decoder + 'a> {
        Box::<decoder::ChatDecoder>::default()
    }

    fn parse_response(&self, body: &str) -> Option<Response> {
        response::parse(body)
    }

    fn emit_response(&self, response: &Response) -> String {
        response::emit_whole(response)
    }

    fn emit_stream(&self, response: &Response, _with_usage: bool) -> String {
        response::emit_stream(response)
    }

    fn matching_key(&self, message: Raw<'_>) -> Object {
        let view = MessageView::from(message);
        if view.role_name() != "assistant" {
            return Object::without_nulls(message);
        }
        // A call's id is optional in this API, and clients drop it.
        let key_of_call = |call: CallView<'_>| {
            message::call("", &call.name(), &json::canonical(&arguments_object(&call.arguments())))
        };
        message::with_calls(message::text("assistant", &view.text()), view.calls().map(key_of_call))
    }
}
