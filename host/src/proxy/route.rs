//! The paths that the proxy serves, and what each asks for.

use hyper::{Method, http::request::Parts};
use reseal_kernel::Api;

use crate::{Error, ErrorKind, Result};

/// Below OpenAI's base URL: the requests that add nothing to a conversation, and so are sealed as asides.
const OPENAI_ASIDES: [(&str, Api); 5] = [
    ("embeddings", Api::Chat),
    ("moderations", Api::Chat),
    ("conversations", Api::Responses),
    ("responses/compact", Api::Responses),
    ("responses/input_tokens", Api::Responses),
];
/// The same among the methods of one of Gemini's models.
const GEMINI_ASIDES: [&str; 3] = ["countTokens", "embedContent", "batchEmbedContents"];
/// Google's SDK starts a path with any of these versions.
pub(super) const GEMINI_VERSIONS: [&str; 2] = ["v1beta/", "v1alpha/"];

/// Whose server a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    OpenAi,
    Azure,
    Anthropic,
    Google,
}

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RouteKind {
    Reply,
    Aside,
    /// A list of models, which is never recorded.
    Models,
}

/// How a reply is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Whole,
    Events,
    /// Gemini's stream for a client that did not ask for events: one JSON list of chunks.
    List,
}

#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) kind: RouteKind,
    pub(crate) provider: Provider,
    pub(crate) api: Api,
    /// The path without any version. It is sealed with an aside.
    pub(crate) name: String,
    /// A parameter that the path holds, with its key: Gemini's model, or Azure's deployment.
    pub(crate) parameter: Option<(&'static str, String)>,
    /// Only Gemini's paths say this.
    pub(crate) delivery: Option<Delivery>,
}

impl Route {
    pub(crate) fn of(head: &Parts) -> Result<Self> {
        let path = head.uri.path().trim_end_matches('/');
        let name = path.strip_prefix("/v1/").or(path.strip_prefix('/')).unwrap_or(path);
        // The upstream's URL would resolve these, and so lead to a route that is not served.
        let has_dots = name
            .split(['/', '\\'])
            .any(|segment| segment.starts_with('.') || segment.to_lowercase().starts_with("%2e"));
        let route = match Self::named(name).filter(|_| !has_dots) {
            Some(route) if head.method == Method::GET && route.kind == RouteKind::Models => {
                Some(route.for_client_of(head))
            }
            Some(route) if head.method == Method::POST && route.kind != RouteKind::Models => {
                Some(route.with_query_of(head))
            }
            _ => None,
        };
        route.ok_or_else(|| {
            Error::new(
                ErrorKind::Route,
                format!("{} {path} is not served, since it could not be replayed", head.method),
            )
            .with_hint("use Chat Completions, Responses, Anthropic's Messages or Gemini's generateContent")
        })
    }

    /// The route that has this name.
    pub(crate) fn named(name: &str) -> Option<Self> {
        if let Some(rest) = name.strip_prefix("openai/") {
            let (deployment, rest) = match rest.strip_prefix("deployments/") {
                Some(rest) => rest.split_once('/').map(|(deployment, rest)| (Some(deployment), rest))?,
                None => (None, rest.strip_prefix("v1/").unwrap_or(rest)),
            };
            let parameter = deployment.map(|deployment| ("deployment", deployment.into()));
            return Some(Self { provider: Provider::Azure, name: name.into(), parameter, ..Self::unprefixed(rest)? });
        }
        if let Some(rest) = GEMINI_VERSIONS.iter().find_map(|version| name.strip_prefix(version)) {
            // Google also serves Chat Completions.
            let route = match rest.strip_prefix("openai/") {
                Some(rest) => Self::unprefixed(rest)?,
                None => Self::unprefixed(rest)
                    .filter(|route| route.api == Api::Gemini || route.kind == RouteKind::Models)?
                    .with_api(Api::Gemini),
            };
            return Some(Self { provider: Provider::Google, ..route });
        }
        Self::unprefixed(name)
    }

    fn unprefixed(name: &str) -> Option<Self> {
        let route =
            |kind, provider, api| Self { kind, provider, api, name: name.into(), parameter: None, delivery: None };
        if let Some((_, api)) = OPENAI_ASIDES.iter().find(|(aside, _)| *aside == name) {
            return Some(route(RouteKind::Aside, Provider::OpenAi, *api));
        }
        Some(match name {
            "models" => route(RouteKind::Models, Provider::OpenAi, Api::Chat),
            "chat/completions" => route(RouteKind::Reply, Provider::OpenAi, Api::Chat),
            "responses" => route(RouteKind::Reply, Provider::OpenAi, Api::Responses),
            "messages" => route(RouteKind::Reply, Provider::Anthropic, Api::Anthropic),
            "messages/count_tokens" => route(RouteKind::Aside, Provider::Anthropic, Api::Anthropic),
            _ => {
                let (model, method) = name
                    .rsplit_once(':')
                    .filter(|(model, _)| model.starts_with("models/") || model.starts_with("tunedModels/"))?;
                let (kind, delivery) = match method {
                    "generateContent" => (RouteKind::Reply, Delivery::Whole),
                    "streamGenerateContent" => (RouteKind::Reply, Delivery::List),
                    _ if GEMINI_ASIDES.contains(&method) => (RouteKind::Aside, Delivery::Whole),
                    _ => return None,
                };
                let parameter = Some(("model", model.trim_start_matches("models/").into()));
                Self { parameter, delivery: Some(delivery), ..route(kind, Provider::Google, Api::Gemini) }
            }
        })
    }

    fn with_api(self, api: Api) -> Self {
        Self { api, ..self }
    }

    fn with_query_of(mut self, head: &Parts) -> Self {
        let asks_for_events =
            head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.ends_with("alt=sse")));
        if self.delivery == Some(Delivery::List) && asks_for_events {
            self.delivery = Some(Delivery::Events);
        }
        self
    }

    /// Three providers list their models at the same path, so a header tells which is meant.
    fn for_client_of(self, head: &Parts) -> Self {
        if head.headers.contains_key("anthropic-version") {
            Self { provider: Provider::Anthropic, api: Api::Anthropic, ..self }
        } else if head.headers.contains_key("x-goog-api-key") {
            Self { provider: Provider::Google, api: Api::Gemini, ..self }
        } else {
            self
        }
    }
}
