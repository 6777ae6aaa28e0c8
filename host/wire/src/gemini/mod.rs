//! Google's own API for Gemini, `generateContent`.

mod decoder;
mod names;
mod request;
mod response;

use reseal_kernel::Usage;

use crate::{
    client_request::ClientRequest,
    format::{Decoder, Format, Purpose, Response, Route, Server, divide_at_results},
    json::{Object, Raw},
    outgoing::FileSupport,
    prompt::Prompt,
};

/// The key under which a reply's parts are kept as the model wrote them.
const ORIGINAL_FORM: &str = "gemini";
/// The member of a part that holds its signature.
const SIGNATURE: &str = "thoughtSignature";

/// The format.
#[derive(Clone, Copy, Debug)]
pub struct Gemini;

impl Format for Gemini {
    fn server(&self) -> &'static Server {
        &Server {
            base_url: "https://generativelanguage.googleapis.com",
            key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            key_header: "x-goog-api-key",
            key_prefix: "",
            headers: &[],
            reply_path: "v1beta",
            abilities_path: None,
            files: FileSupport {
                media_types: &["image/png", "image/jpeg", "image/webp", "application/pdf"],
                ..FileSupport::NONE
            },
            tools_max: Some(512),
        }
    }

    /// The model and the choice of a stream are in the URL, and not in the body.
    fn route(&self, model: &str, stream: bool) -> Route {
        let (collection, name) = match model.split_once('/') {
            Some((collection @ ("models" | "tunedModels"), name)) => (collection, name),
            _ => ("models", model),
        };
        // A name must not be able to lead to another path.
        let name = name.replace('%', "%25").replace('/', "%2F").replace('\\', "%5C");
        let method = if stream { "streamGenerateContent" } else { "generateContent" };
        let path = format!("{}/{collection}/{name}:{method}", self.server().reply_path);
        Route { path, query: stream.then_some(("alt", "sse")) }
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

    fn parse_request(&self, body: &[u8]) -> Result<ClientRequest, String> {
        ClientRequest::read(body, "contents", response::join_replies)?.require_messages()
    }

    fn divide_message(&self, message: String) -> Vec<String> {
        divide_at_results(message, "parts", |part| part.first_of(&["functionResponse", "function_response"]).exists())
    }

    fn usage(&self, response: Raw<'_>) -> Option<Usage> {
        response::usage(response.get("usageMetadata"))
    }

    fn decoder<'a>(&self, purpose: Purpose<'a>) -> Box<dyn Decoder + 'a> {
        Box::new(decoder::ContentDecoder::new(purpose))
    }

    fn parse_response(&self, body: &str) -> Option<Response> {
        response::parse(body)
    }

    fn emit_response(&self, response: &Response) -> String {
        response::emit_whole(response)
    }

    /// Every chunk of a stream has the form of a whole response, so one chunk is enough.
    fn emit_stream(&self, response: &Response, _with_usage: bool) -> String {
        format!("data: {}\r\n\r\n", response::emit_whole(response))
    }

    fn matching_key(&self, message: Raw<'_>) -> Object {
        response::matching_key(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_models_name_stays_inside_its_path() {
        for (model, path) in [
            ("flash", "v1beta/models/flash:generateContent"),
            ("models/flash", "v1beta/models/flash:generateContent"),
            ("tunedModels/mine", "v1beta/tunedModels/mine:generateContent"),
            ("../files", "v1beta/models/..%2Ffiles:generateContent"),
        ] {
            assert_eq!(Gemini.route(model, false), Route { path: path.into(), query: None });
        }
    }
}
