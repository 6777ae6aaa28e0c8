//! Where a model is, and the protocol that it speaks.

use std::{io::Read, time::Duration};

use reqwest::Url;
use reseal_kernel::Limit;
use reseal_wire::{
    Failure, Format, LiveReply, Purpose, Received, ReplyReader, ToolNames, anthropic::Anthropic, json::Object,
    ollama::Ollama, openai::OpenAi,
};

use super::interface::Reply;
use crate::{Error, ErrorKind, Result, net};

/// The default of the providers' own SDKs. A reasoning model can think for minutes before its first token.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// The protocol that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wire {
    /// OpenAI's Chat Completions.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
    /// Ollama's own API.
    Ollama,
}

impl Wire {
    pub(super) fn format(self) -> &'static dyn Format {
        match self {
            Self::OpenAi => &OpenAi,
            Self::Anthropic => &Anthropic,
            Self::Ollama => &Ollama,
        }
    }

    /// Reads the body of a provider's response as a reply, streamed or not. It is here for the fuzz target.
    #[doc(hidden)]
    pub fn read_reply(self, mut body: impl Read) -> Result<Reply> {
        let mut bytes = Vec::new();
        body.read_to_end(&mut bytes).map_err(|cause| Error::new(ErrorKind::Provider, cause))?;
        self.decode_reply(&bytes).map_err(|failure| Error::new(ErrorKind::Provider, failure))
    }

    fn decode_reply(self, body: &[u8]) -> Result<Reply, Failure> {
        let no_tools = ToolNames::default();
        let decoder = self.format().decoder(Purpose::Reply(&no_tools));
        let mut reader = ReplyReader::new(decoder, LiveReply::default(), Limit::ReplyBytes.ceiling());
        if reader.push(body)? != Received::End {
            reader.push_end()?;
        }
        Ok(Reply::from_wire(reader.into_draft()?.into()))
    }
}

/// How to reach a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Endpoint {
    /// The protocol.
    pub wire: Wire,
    /// The model's name, unless the run stamped one.
    pub name: String,
    /// A JSON object that is passed through with each request, unless the run stamped a model.
    pub parameters: String,
    /// The server, as the provider's own SDK takes it. Left out, it is the provider's own.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. The provider's own server has a default.
    pub api_key_env: Option<String>,
    /// Whether replies are streamed.
    pub stream: bool,
    /// Whether the model has tools of its own. Left out, the server is asked where it can say.
    pub native_tools: Option<bool>,
    /// The size of the model's context.
    pub context_tokens: Option<u64>,
    /// How long the server may send no more of the reply.
    pub timeout: Duration,
}

impl Endpoint {
    /// A model at the provider's own server, streamed.
    pub fn new(wire: Wire, name: &str) -> Self {
        Self {
            wire,
            name: name.into(),
            parameters: "{}".into(),
            base_url: None,
            api_key_env: None,
            stream: true,
            native_tools: None,
            context_tokens: None,
            timeout: DEFAULT_TIMEOUT,
        }
    }

    pub(crate) fn base(&self) -> Result<Url> {
        let url = self.base_url.as_deref().unwrap_or(self.wire.format().server().base_url);
        net::parse_url(url).map_err(|error| error.within("base_url"))
    }

    /// The variable that holds the key. A provider's key goes to no other server unless it is named.
    pub(crate) fn key_variable(&self) -> Option<&str> {
        let own_server = self.wire.format().server();
        let is_own_server = self.base().is_ok_and(|base| base.as_str().trim_end_matches('/') == own_server.base_url);
        let default_variable = if is_own_server { own_server.key_variable } else { None };
        self.api_key_env.as_deref().or(default_variable)
    }

    /// The name and the parameters, for [`Spec::model`](reseal_kernel::Spec::model).
    pub fn stamp(&self) -> String {
        Object::new().with_text("name", &self.name).with("parameters", &self.parameters).to_string()
    }
}
