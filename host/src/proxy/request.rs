//! A client's request, as the proxy matches and seals it.

use std::sync::Arc;

use hyper::body::Bytes;
use reseal_kernel::{Api, Role};
use reseal_wire::{
    ClientRequest,
    json::{Object, Raw},
    matching::{self, format_of},
};

use super::{
    identity::{Identities, Identity, Summary},
    reader::{ClientMessage, Read, Reader},
    route::{Delivery, Route},
};
use crate::{Error, ErrorKind, Result, record::journal::Time};

/// What is known of a request from its envelope alone.
#[derive(Clone)]
pub(crate) struct Parameters {
    pub(crate) identity: Identity,
    pub(crate) model: Option<String>,
    pub(crate) asks_for_stream: bool,
    pub(crate) asks_for_usage: bool,
    /// The id under which the server holds the earlier messages.
    pub(crate) continued_id: Option<String>,
}

impl Parameters {
    pub(crate) fn of(api: Api, envelope: &str, identities: &Identities) -> Self {
        let envelope = Raw::parse(envelope);
        // The tools and the prompt may be large, and each lookup below would pass over them again.
        let mut small = Object::new();
        for (key, value) in envelope.members().filter(|(key, _)| key == "model" || matching::is_plumbing(api, key)) {
            small.set(&key, value);
        }
        let small = small.to_string();
        let small = Raw::parse(&small);
        Self {
            identity: identities.of_parameters(api, envelope),
            model: small.get("model").string(),
            asks_for_stream: format_of(api).asks_for_stream(small),
            asks_for_usage: format_of(api).asks_for_usage(small),
            continued_id: matching::continued_id(api, small),
        }
    }
}

/// A request for a reply.
pub(crate) struct ReplyRequest {
    pub(crate) api: Api,
    /// The request with its messages left out.
    pub(crate) envelope: String,
    pub(crate) parameters: Parameters,
    pub(crate) delivery: Delivery,
    /// The run that a header named.
    pub(crate) label: Option<String>,
    pub(crate) arrived: Time,
    list_key: &'static str,
    messages: Arc<[Arc<ClientMessage>]>,
    /// Each step in order, as the position of its message and its own position in that.
    steps: Vec<(usize, usize)>,
}

impl ReplyRequest {
    pub(crate) fn parse(route: &Route, body: &Bytes, label: Option<String>, reader: &Reader) -> Result<Self> {
        let api = route.api;
        let Read { mut envelope, list_key, messages, .. } = reader.read(api, body).map_err(|fault| {
            Error::new(ErrorKind::Request, format!("the request {fault}"))
                .with_hint("send a JSON object in the form of the API at that path")
        })?;
        if let Some((key, value)) = &route.parameter {
            envelope = Object::from(Raw::parse(&envelope)).with_text(key, value).to_string();
        }
        let steps = messages
            .iter()
            .enumerate()
            .flat_map(|(at, message)| (0..message.summaries.len()).map(move |part| (at, part)));
        let steps = steps.collect();
        let parameters = Parameters::of(api, &envelope, &reader.identities);
        let delivery =
            route.delivery.unwrap_or(if parameters.asks_for_stream { Delivery::Events } else { Delivery::Whole });
        let mut request =
            Self { api, envelope, parameters, delivery, label, arrived: Time::now(), list_key, messages, steps };
        request.put_results_in_call_order();
        Ok(request)
    }

    /// Some agents send results in the order in which their tools finished, which differs from run to run.
    fn put_results_in_call_order(&mut self) {
        let summary = |(message, part): (usize, usize)| &self.messages[message].summaries[part];
        let mut call_ids: &[String] = &[];
        for group in self.steps.chunk_by_mut(|first, second| summary(*first).role == summary(*second).role) {
            match summary(group[0]).role {
                Role::Assistant => call_ids = &summary(group[group.len() - 1]).call_ids,
                Role::Tool => group.sort_by_cached_key(|step| {
                    let answered = summary(*step).call_ids.first();
                    call_ids.iter().position(|id| Some(id) == answered)
                }),
                _ => {}
            }
        }
    }

    /// How many steps its messages take.
    pub(crate) fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn summary(&self, step: usize) -> &Summary {
        let (message, part) = self.steps[step];
        &self.messages[message].summaries[part]
    }

    pub(crate) fn text(&self, step: usize) -> &str {
        let (message, part) = self.steps[step];
        self.messages[message].step(self.api, part)
    }

    /// Where a step is in the client's request, such as `messages[2]`. One past the last names the end of the list.
    pub(crate) fn place_of(&self, step: usize) -> String {
        let end = || self.messages.last().map_or(0, |last| last.position + 1);
        let position = self.steps.get(step).map_or_else(end, |(message, _)| self.messages[*message].position);
        format!("{}[{position}]", self.list_key)
    }
}

/// A request that is sealed whole: one that adds nothing to a conversation, or one that failed.
#[derive(Clone)]
pub(crate) struct AsideRequest {
    pub(crate) route: String,
    pub(crate) body: String,
    pub(crate) identity: Identity,
    /// The run that a header named.
    pub(crate) label: Option<String>,
}

impl AsideRequest {
    pub(crate) fn parse(route: &Route, body: &[u8], label: Option<String>) -> Result<Self> {
        let body = ClientRequest::whole(body).map_err(|fault| {
            Error::new(ErrorKind::Request, format!("the request {fault}")).with_hint("send a JSON object")
        })?;
        let identity = Identity::of_json(Api::Chat, &normal_aside(&route.name, &body));
        Ok(Self { route: route.name.clone(), body, identity, label })
    }
}

/// The normal form of an aside, with its route as one more parameter.
pub(crate) fn normal_aside(route: &str, body: &str) -> String {
    let api = Route::named(route).map_or(Api::Chat, |route| route.api);
    matching::whole_request(api, body).with_text("route", route).to_string()
}
