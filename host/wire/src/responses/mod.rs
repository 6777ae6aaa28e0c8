//! OpenAI's Responses API. A run uses it without any state on the server.
//!
//! Its conversation is a flat list of *items*. One reply is several of them: reasoning, messages and calls.

mod decoder;
mod matching;
mod request;
mod response;

pub(crate) use matching::{group_items, is_output, key_of_item};

use crate::{
    client_request::ClientRequest,
    format::{Decoder, Format, Purpose, Response, Server},
    json::{Object, Raw},
    openai,
    outgoing::FileSupport,
    prompt::Prompt,
};

/// The key under which a reply's items are kept as the model wrote them.
const ORIGINAL_FORM: &str = "responses";

/// The format.
#[derive(Clone, Copy, Debug)]
pub struct Responses;

impl Format for Responses {
    fn server(&self) -> &'static Server {
        &Server {
            base_url: "https://api.openai.com/v1",
            key_variables: &["OPENAI_API_KEY"],
            key_header: "authorization",
            key_prefix: "Bearer ",
            headers: &[],
            reply_path: "responses",
            abilities_path: None,
            files: FileSupport { in_results: true, ..FileSupport::COMMON },
            tools_max: Some(openai::TOOLS_MAX),
        }
    }

    fn encode_tool(&self, tool: String) -> String {
        request::encode_tool(&tool)
    }

    fn encode_request(&self, prompt: &Prompt<'_>) -> Object {
        request::encode(prompt)
    }

    fn parse_request(&self, body: &[u8]) -> Result<ClientRequest, String> {
        matching::parse_request(body)
    }

    fn decoder<'a>(&self, _purpose: Purpose<'a>) -> Box<dyn Decoder + 'a> {
        Box::<decoder::ResponseDecoder>::default()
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
