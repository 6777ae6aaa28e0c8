//! Where a model is, and the protocol that it speaks.

use std::time::Duration;

use reqwest::Url;
use reseal_kernel::Limit;

use super::{
    anthropic,
    draft::{Decoder, Draft, Live},
    failure::Failure,
    http,
    names::Names,
    ollama, openai,
    stall::StallTimer,
};
use crate::{Error, ErrorKind, Observer, Reply, Result, json::Object, net};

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
    /// Reads the body of a provider's answer as a reply, streamed or not. It is here for the fuzz target.
    #[doc(hidden)]
    pub fn read_reply(self, body: impl std::io::Read) -> Result<Reply> {
        let (names, bytes_max) = (Names::new(&[]), Limit::ReplyBytes.ceiling());
        let draft = self
            .decode(body, &names, (bytes_max, Duration::MAX), &mut ())
            .map_err(|failure| Error::new(ErrorKind::Provider, failure))?;
        Ok(draft.into_reply(&names, None))
    }

    /// The provider's own server, and the variable that holds its key.
    pub(super) fn own_server(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::OpenAi => ("https://api.openai.com/v1", Some("OPENAI_API_KEY")),
            Self::Anthropic => ("https://api.anthropic.com", Some("ANTHROPIC_API_KEY")),
            Self::Ollama => ("http://127.0.0.1:11434", None),
        }
    }

    pub(super) fn decode(
        self,
        response: impl std::io::Read,
        names: &Names,
        (bytes_max, timeout): (u64, Duration),
        observer: &mut dyn Observer,
    ) -> Result<Draft, Failure> {
        let mut decoder: Box<dyn Decoder> = match self {
            Wire::OpenAi => Box::new(openai::Completion::new(names)),
            Wire::Anthropic => Box::<anthropic::Answer>::default(),
            Wire::Ollama => Box::<ollama::Chat>::default(),
        };
        let mut live = Live::new(observer);
        let timer = StallTimer::start(timeout);
        // Escapes can make a value six times the size of its text.
        let read = http::read_values(response, &timer, bytes_max as usize * 6 + (1 << 20), &mut |value| {
            let before = (live.bytes, live.deltas);
            let ended = decoder.take(value, &mut live)?;
            if (live.bytes, live.deltas) != before {
                timer.reset();
            }
            if live.bytes > bytes_max { Err(Failure::Oversize(live.bytes)) } else { Ok(ended) }
        });
        match read {
            Ok(()) => decoder.end(),
            // A reply that is whole has been paid for, even if the server never says that its answer has ended.
            Err(stall @ Failure::Stalled(_)) => decoder.end().map_err(|_| stall),
            Err(failure) => Err(failure),
        }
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
        let (base_url, api_key_env, native_tools, context_tokens) = Default::default();
        let (name, parameters, timeout) = (name.into(), "{}".into(), Duration::from_secs(600));
        Self { wire, name, parameters, base_url, api_key_env, stream: true, native_tools, context_tokens, timeout }
    }

    pub(crate) fn base(&self) -> Result<Url> {
        net::parse_url(self.base_url.as_deref().unwrap_or(self.wire.own_server().0))
            .map_err(|error| error.within("base_url"))
    }

    /// The variable that holds the key. A provider's key goes to no other server unless it is named.
    pub(crate) fn key_variable(&self) -> Option<&str> {
        let (own_url, own_variable) = self.wire.own_server();
        let is_own_server = self.base().is_ok_and(|base| base.as_str().trim_end_matches('/') == own_url);
        self.api_key_env.as_deref().or(own_variable.filter(|_| is_own_server))
    }

    /// The name and the parameters, for [`Spec::model`](reseal_kernel::Spec::model).
    pub fn stamp(&self) -> String {
        Object::new().with_text("name", &self.name).with("parameters", &self.parameters).to_string()
    }
}
