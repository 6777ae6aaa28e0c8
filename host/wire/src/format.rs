//! What a provider's format must be able to do.

use reseal_kernel::Usage;

use crate::{
    client_request::ClientRequest,
    draft::Draft,
    failure::Failure,
    json::{self, Object, Raw},
    names::ToolNames,
    outgoing::FileSupport,
    prompt::{Abilities, Prompt},
    stream::LiveReply,
};

/// Where a format is served, and how a client introduces itself.
#[derive(Clone, Copy, Debug)]
pub struct Server {
    /// The provider's own server, as its SDK takes it.
    pub base_url: &'static str,
    /// The environment variables in which the provider's SDK looks for its key.
    pub key_variables: &'static [&'static str],
    /// The header that carries the key.
    pub key_header: &'static str,
    /// What stands before the key in that header.
    pub key_prefix: &'static str,
    /// Other headers that every request needs.
    pub headers: &'static [(&'static str, &'static str)],
    /// The path of a request for a reply, below the base URL.
    pub reply_path: &'static str,
    /// The path at which the server describes a model, if it has one.
    pub abilities_path: Option<&'static str>,
    /// The files that its API takes.
    pub files: FileSupport,
    /// The most tools that the provider's own server takes in a request.
    pub tools_max: Option<usize>,
}

/// Where one request goes, below the base URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The path.
    pub path: String,
    /// A name and a value to add to the query.
    pub query: Option<(&'static str, &'static str)>,
}

/// A whole response, in two parts. Its message comes back in the client's next request, and is stored only once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The assistant's message, in the format's own form.
    pub message: String,
    /// The response with that message left out.
    pub envelope: String,
}

/// Why a stream is being decoded.
#[derive(Clone, Copy, Debug)]
pub enum Purpose<'a> {
    /// A run wants one reply, to a request that offered these tools.
    Reply(&'a ToolNames),
    /// The proxy wants all that the response holds.
    Recording,
}

/// One provider's API.
pub trait Format: Sync {
    /// Where it is served.
    fn server(&self) -> &'static Server;

    /// Where a request for a reply goes.
    fn route(&self, _model: &str, _stream: bool) -> Route {
        Route { path: self.server().reply_path.into(), query: None }
    }

    /// Whether a request can have tools and an output schema together. If not, the schema keeps the model from calling.
    fn enforces_schema_beside_tools(&self) -> bool {
        true
    }

    /// What a model would not be told of a tool with this schema. It completes "tool NAME …".
    fn loss_in_schema(&self, _schema: Raw<'_>) -> Option<&'static str> {
        None
    }

    /// Whether its servers can be trusted to keep thinking out of the text, and to label a reply that was cut off.
    fn has_strict_servers(&self) -> bool {
        false
    }

    /// Reads the server's description of a model.
    fn read_abilities(&self, _description: Raw<'_>) -> Abilities {
        Abilities::default()
    }

    /// Translates a tool from OpenAI's form. Its schema is already one that providers take.
    fn encode_tool(&self, tool: String) -> String {
        tool
    }

    /// Makes the body of a request.
    fn encode_request(&self, prompt: &Prompt<'_>) -> Object;

    /// Reads the body of a client's request. The error completes "the request …".
    fn parse_request(&self, body: &[u8]) -> Result<ClientRequest, String> {
        ClientRequest::with_message_list(body)
    }

    /// Cuts a client's message so that each of its results is a message of its own, as in OpenAI's form.
    fn divide_message(&self, message: String) -> Vec<String> {
        vec![message]
    }

    /// What a response, or its envelope, says was used.
    fn usage(&self, response: Raw<'_>) -> Option<Usage> {
        reseal_guest_abi::openai::usage(response.get("usage").json()?).ok()?
    }

    /// Whether the request with this envelope asks for a stream.
    fn asks_for_stream(&self, envelope: Raw<'_>) -> bool {
        envelope.get("stream").is_true()
    }

    /// Whether a stream for that request should say what the reply used.
    fn asks_for_usage(&self, _envelope: Raw<'_>) -> bool {
        true
    }

    /// Starts to decode a response, which may be streamed or whole.
    fn decoder<'a>(&self, purpose: Purpose<'a>) -> Box<dyn Decoder + 'a>;

    /// Reads a response that was not streamed. `None` if it holds no message.
    fn parse_response(&self, body: &str) -> Option<Response>;

    /// Writes a response for a client that asked for no stream.
    fn emit_response(&self, response: &Response) -> String;

    /// Writes a response as a stream.
    fn emit_stream(&self, response: &Response, with_usage: bool) -> String;

    /// The parts of a message that must be equal for two messages to be the same.
    ///
    /// Clients rebuild a reply before they send it back, and keep little more than its text and its calls.
    fn matching_key(&self, message: Raw<'_>) -> Object;

    /// A text that is equal for two messages exactly when they are the same.
    fn message_identity(&self, message: &str) -> String {
        json::canonical(&self.matching_key(Raw::parse(message)).to_string())
    }
}

/// Assembles one response from its values. A run and the proxy use the same one, and end it in their own ways.
pub trait Decoder {
    /// Takes one value, and says whether it ended the stream. An error inside the value is a failure.
    fn take(&mut self, value: &str, live: &mut LiveReply<'_>) -> Result<bool, Failure>;

    /// Whether a client that has seen these values could take the reply as whole, even if more values follow.
    fn looks_whole(&self) -> bool;

    /// The reply for a run. Fails unless the response came to a clean end, with a reply that may be sealed.
    fn into_draft(self: Box<Self>) -> Result<Draft, Failure>;

    /// The response for the proxy, as the server would have sent it without streaming. `None` unless it looks whole.
    fn into_response(self: Box<Self>) -> Option<Response>;
}

/// Cuts a message before and after each of the parts under `key` that `is_result`.
pub(crate) fn divide_at_results(message: String, key: &str, is_result: impl Fn(Raw<'_>) -> bool) -> Vec<String> {
    let whole = Raw::parse(&message);
    let parts: Vec<Raw<'_>> = whole.get(key).items().collect();
    let groups: Vec<_> = parts.chunk_by(|first, second| !is_result(*first) && !is_result(*second)).collect();
    if groups.len() <= 1 {
        return vec![message];
    }
    let rest = Object::from(whole).with(key, "[]");
    groups.into_iter().map(|group| rest.clone().with(key, json::list(group)).to_string()).collect()
}
