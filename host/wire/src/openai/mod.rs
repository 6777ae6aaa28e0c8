//! OpenAI's Chat Completions, and the many servers that speak something near it.

mod decoder;
mod matching;
mod partial_calls;
mod partial_message;
mod partial_value;
mod request;
mod response;

pub(crate) use decoder::finish;
pub(crate) use request::json_schema_format;
pub use response::{event, usage};

use crate::{
    format::{Decoder, Format, Purpose, Response, Server},
    json::{Object, Raw},
    outgoing::FileSupport,
    prompt::Prompt,
};

/// The most tools that OpenAI takes in a request.
pub(crate) const TOOLS_MAX: usize = 128;

/// The format.
#[derive(Clone, Copy, Debug)]
pub struct OpenAi;

impl Format for OpenAi {
    fn server(&self) -> &'static Server {
        &Server {
            base_url: "https://api.openai.com/v1",
            key_variables: &["OPENAI_API_KEY"],
            key_header: "authorization",
            key_prefix: "Bearer ",
            headers: &[],
            reply_path: "chat/completions",
            abilities_path: None,
            files: FileSupport { any_openai_part: true, ..FileSupport::COMMON },
            tools_max: Some(TOOLS_MAX),
        }
    }

    fn encode_request(&self, prompt: &Prompt<'_>) -> Object {
        request::encode(prompt)
    }

    fn asks_for_usage(&self, envelope: Raw<'_>) -> bool {
        envelope.get("stream_options").get("include_usage").is_true()
    }

    fn decoder<'a>(&self, purpose: Purpose<'a>) -> Box<dyn Decoder + 'a> {
        Box::new(decoder::CompletionDecoder::new(purpose))
    }

    fn parse_response(&self, body: &str) -> Option<Response> {
        response::parse(body)
    }

    fn emit_response(&self, response: &Response) -> String {
        response::emit_whole(response)
    }

    fn emit_stream(&self, response: &Response, with_usage: bool) -> String {
        response::emit_stream(response, with_usage)
    }

    fn matching_key(&self, message: Raw<'_>) -> Object {
        matching::matching_key(message.into())
    }
}
