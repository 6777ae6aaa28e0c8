//! Anthropic's Messages API.

mod blocks;
mod decoder;
mod matching;
mod request;
mod response;

use crate::{
    format::{Decoder, Format, Purpose, Response, Server},
    json::{Object, Raw},
    outgoing::FileSupport,
    prompt::Prompt,
};

/// The key under which a reply's blocks are kept as the model wrote them.
const ORIGINAL_FORM: &str = "anthropic";

/// The format.
#[derive(Clone, Copy, Debug)]
pub struct Anthropic;

impl Format for Anthropic {
    fn server(&self) -> &'static Server {
        &Server {
            base_url: "https://api.anthropic.com",
            key_variables: &["ANTHROPIC_API_KEY"],
            key_header: "x-api-key",
            key_prefix: "",
            headers: &[("anthropic-version", "2023-06-01")],
            reply_path: "v1/messages",
            abilities_path: None,
            files: FileSupport { in_results: true, ..FileSupport::COMMON },
            tools_max: None,
        }
    }

    fn has_strict_servers(&self) -> bool {
        true
    }

    fn encode_tool(&self, tool: String) -> String {
        request::encode_tool(&tool)
    }

    fn encode_request(&self, prompt: &Prompt<'_>) -> Object {
        request::encode(prompt)
    }

    fn decoder<'a>(&self, _purpose: Purpose<'a>) -> Box<dyn Decoder + 'a> {
        Box::<decoder::MessageDecoder>::default()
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
        matching::matching_key(message)
    }
}
