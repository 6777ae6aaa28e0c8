//! Where a model is, and the protocol that it speaks.

use std::{collections::BTreeMap, io::Read, time::Duration};

use reqwest::Url;
use reseal_kernel::Limit;
use reseal_wire::{
    Failure, Format, LiveReply, Purpose, Received, ReplyReader, ToolNames, anthropic::Anthropic, gemini::Gemini,
    json::Object, ollama::Ollama, openai::OpenAi, responses::Responses,
};

use super::interface::Reply;
use crate::{Error, ErrorKind, Result, net};

/// The default of the providers' own SDKs. A reasoning model can think for minutes before its first token.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const AZURE_DOMAINS: [&str; 4] =
    [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us"];
/// Where an Azure resource serves OpenAI's APIs with no deployment or version in the URL.
const AZURE_BASE_PATH: &str = "/openai/v1";

pub(super) fn is_azure_host(url: &Url) -> bool {
    url.host_str().is_some_and(|host| AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)))
}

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
    /// OpenAI's Responses API.
    Responses,
    /// Google's own API for Gemini.
    Gemini,
}

impl Wire {
    pub(crate) fn format(self) -> &'static dyn Format {
        match self {
            Self::OpenAi => &OpenAi,
            Self::Anthropic => &Anthropic,
            Self::Ollama => &Ollama,
            Self::Responses => &Responses,
            Self::Gemini => &Gemini,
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
    /// More headers for each request. A value may refer to an environment variable, as `${NAME}`.
    pub headers: BTreeMap<String, String>,
    /// Whether the model is sent images and PDFs. Left out, it is unless its server says or shows that it takes none.
    pub attachments: Option<bool>,
    /// Whether the server is told the output schema, so that it can enforce that while the model writes.
    pub send_output_schema: bool,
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
            headers: BTreeMap::new(),
            attachments: None,
            send_output_schema: true,
        }
    }

    pub(crate) fn base(&self) -> Result<Url> {
        let server = self.wire.format().server();
        let written = self.base_url.as_deref().unwrap_or(server.base_url);
        let mut url = net::parse_url(written).map_err(|error| error.within("base_url"))?;
        if self.is_azure(&url) {
            // Azure's portal shows either a resource's bare address, or the whole URL of a request.
            let path = url.path().trim_end_matches('/');
            let base_path = path.strip_suffix(server.reply_path).unwrap_or(path);
            let base_path = if base_path.is_empty() { AZURE_BASE_PATH.to_owned() } else { base_path.to_owned() };
            url.set_path(&base_path);
        }
        Ok(url)
    }

    /// Whether `base` is Azure's service for OpenAI's models, or a gateway in front of that.
    pub(super) fn is_azure(&self, base: &Url) -> bool {
        let has_azure_form =
            base.path().contains("/openai/deployments/") || base.query_pairs().any(|(name, _)| name == "api-version");
        matches!(self.wire, Wire::OpenAi | Wire::Responses) && (is_azure_host(base) || has_azure_form)
    }

    /// The name and the parameters, for [`Spec::model`](reseal_kernel::Spec::model).
    pub fn stamp(&self) -> String {
        Object::new().with_text("name", &self.name).with("parameters", &self.parameters).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn azures_addresses_are_taken_as_its_portal_shows_them() {
        for (written, expected) in [
            ("", "/openai/v1/chat/completions"),
            ("/openai/v1/", "/openai/v1/chat/completions"),
            ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
            (
                "/openai/deployments/d/chat/completions?api-version=1",
                "/openai/deployments/d/chat/completions?api-version=1",
            ),
        ] {
            let origin = "https://shop.openai.azure.com";
            let endpoint =
                Endpoint { base_url: Some(format!("{origin}{written}")), ..Endpoint::new(Wire::OpenAi, "m") };
            let url = net::url_below(&endpoint.base().unwrap(), "chat/completions");
            assert_eq!(url.as_str(), format!("{origin}{expected}"));
        }
    }
}
