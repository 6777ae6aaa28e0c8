//! A model behind HTTP: holds the key, retries within bounds, and explains a failure.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use reqwest::{Client, Url};
use reseal_kernel::{Finish, Limit};
use reseal_wire::{
    Abilities, Draft, Failure, Format, Fragment, LiveReply, ModelCall, Question,
    json::{Object, Raw},
};

use super::{
    credentials::Credentials,
    endpoint::{Endpoint, Wire},
    http,
    interface::{Model, Reply, Request},
    message::Message,
    retries::{FIRST_WAIT, Retries},
};
use crate::{
    Cancellation, Error, ErrorKind, Observer, Progress, Result,
    net::{self, Response},
    secret::SECRET_BYTES_MIN,
};

/// The request for a reply follows anyway, and reports a server that is down.
const ABILITIES_ATTEMPTS: u32 = 2;
/// A model's description holds its licence and its template, and can list every tensor.
const DESCRIPTION_BYTES_MAX: usize = 16 << 20;

/// A model at an [`Endpoint`].
pub struct Provider {
    endpoint: Endpoint,
    base: Url,
    client: Client,
    credentials: Credentials,
    /// What the server has said of each model, by its name.
    abilities: Mutex<HashMap<String, Abilities>>,
}

impl Provider {
    /// Reads the key from the environment. Nothing is sent yet.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let base = endpoint.base()?;
        let credentials = Credentials::of(&endpoint)?;
        Ok(Self { client: net::client(&base)?, endpoint, base, credentials, abilities: Mutex::default() })
    }

    fn format(&self) -> &'static dyn Format {
        self.endpoint.wire.format()
    }

    fn reply_url(&self, model: &str) -> Url {
        let route = self.format().route(model, self.endpoint.stream);
        let mut url = net::url_below(&self.base, &route.path);
        if let Some((name, value)) = route.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    fn post(&self, url: Url, body: String, cancellation: &Cancellation) -> Result<Response, Failure> {
        let request = self.client.post(url).headers(self.credentials.headers.clone()).body(body);
        http::send(request, self.endpoint.timeout, cancellation)
    }

    fn notify(&self, observer: &mut dyn Observer, notice: &str) {
        observer.progress(Progress::Notice(&self.credentials.redacted(notice)));
    }

    fn known_abilities(&self) -> MutexGuard<'_, HashMap<String, Abilities>> {
        self.abilities.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the server says of `model`. If it does not answer, the request for a reply will say why.
    fn abilities(&self, model: &str, cancellation: &Cancellation) -> Abilities {
        let Some(path) = self.format().server().abilities_path else { return Abilities::default() };
        if let Some(known) = self.known_abilities().get(model) {
            return *known;
        }
        for attempt in 0..ABILITIES_ATTEMPTS {
            cancellation.sleep(FIRST_WAIT * attempt);
            let abilities = match self.ask_for_abilities(path, model, cancellation) {
                Ok(abilities) => abilities,
                Err(Failure::Transient(..) | Failure::Busy(..)) => continue,
                Err(_) => Abilities::default(),
            };
            self.known_abilities().insert(model.into(), abilities);
            return abilities;
        }
        Abilities::default()
    }

    fn ask_for_abilities(&self, path: &str, model: &str, cancellation: &Cancellation) -> Result<Abilities, Failure> {
        let body = Object::new().with_text("model", model).to_string();
        let mut response = self.post(net::url_below(&self.base, path), body, cancellation)?;
        let mut description = Vec::new();
        response.read_into(&mut description, DESCRIPTION_BYTES_MAX).map_err(|cause| http::failure_of(&cause))?;
        Ok(self.format().read_abilities(Raw::parse(&String::from_utf8_lossy(&description))))
    }

    fn attempt(
        &self,
        call: &ModelCall<'_>,
        request: &Request<'_>,
        observer: &mut dyn Observer,
    ) -> Result<Draft, Failure> {
        let response = self.post(self.reply_url(call.model()), call.body(), request.cancellation)?;
        let mut show = |fragment: Fragment<'_>| match fragment {
            Fragment::Text(text) => observer.progress(Progress::Text(text)),
            Fragment::Thinking(text) => observer.progress(Progress::Thinking(text)),
        };
        let reader = call.reader(LiveReply::new(&mut show), request.spec.limits.allowed(Limit::ReplyBytes));
        http::read_reply(response, reader)
    }

    fn attempt_with_retries(
        &self,
        call: &mut ModelCall<'_>,
        request: &Request<'_>,
        observer: &mut dyn Observer,
    ) -> Result<Draft, Failure> {
        let mut retries = Retries::default();
        loop {
            tracing::debug!(server = net::public_url(&self.base), "asking the model");
            let failure = match self.attempt(call, request, observer) {
                Err(failure) if !request.cancellation.is_cancelled() => failure,
                outcome => return outcome,
            };
            if !failure.asks_for_responses_api() && call.concede(&failure) {
                continue;
            }
            let why = failure.to_string();
            let random = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
            let wait = retries.wait_after(failure, random)?;
            let when = if wait.is_zero() { "now".into() } else { format!("in {wait:.1?}") };
            let notice = self.credentials.redacted(&format!("{why}; trying again {when}"));
            observer.progress(Progress::Retrying(&notice));
            observer.progress(Progress::Notice(&notice));
            request.cancellation.sleep(wait);
        }
    }

    fn error_of(&self, model: &str, failure: &Failure) -> Error {
        let url = net::public_url(&self.reply_url(model));
        let reason = self.credentials.redacted(&format!("model {model:?} at {url} gave no reply: {failure}"));
        let error = Error::new(ErrorKind::Provider, reason);
        match failure {
            _ if failure.is_too_long() => error.with_kind(ErrorKind::ContextOverflow),
            Failure::Stalled(_) => {
                error.temporary().with_hint("if the model needs longer, raise timeout_seconds in [model]")
            }
            Failure::Transient(..) | Failure::Busy(..) => error.temporary(),
            _ => match self.likely_remedy(failure) {
                Some(remedy) => error.with_note(remedy),
                None => error,
            },
        }
    }

    /// Names the setting that is most likely at fault.
    fn likely_remedy(&self, failure: &Failure) -> Option<&'static str> {
        if self.endpoint.wire == Wire::OpenAi && failure.asks_for_responses_api() {
            return Some(r#"This needs OpenAI's Responses API. Set provider = "responses" in [model]."#);
        }
        let base_has_version = self.format().server().base_url.ends_with("/v1");
        match failure.http_status()? {
            401 | 403 if self.credentials.key().is_none() => {
                Some("No key was sent. Name its variable with api_key_env.")
            }
            401 => Some("Check the key in the variable that api_key_env names."),
            404 if self.endpoint.wire == Wire::Responses => Some(
                r#"Check the model's name, and base_url, which mostly ends in /v1. A server with only Chat Completions needs provider = "openai"."#,
            ),
            404 if base_has_version => Some("Check the model's name, and base_url, which mostly ends in /v1."),
            404 => Some("Check the model's name, and base_url, which has no /v1."),
            _ => None,
        }
    }
}

impl Model for Provider {
    fn secret(&self) -> Option<&str> {
        self.credentials.key().filter(|key| key.len() >= SECRET_BYTES_MIN)
    }

    fn secrets(&self) -> Vec<&str> {
        self.credentials.secrets().collect()
    }

    fn context_tokens(&self) -> Option<u64> {
        let ask_server = || self.abilities(&self.endpoint.name, &Cancellation::new()).context_tokens;
        self.endpoint.context_tokens.or_else(ask_server)
    }

    fn reply(&self, request: &Request<'_>, observer: &mut dyn Observer) -> Result<Reply> {
        let stamp = if request.spec.model.is_empty() { self.endpoint.stamp() } else { request.spec.model.clone() };
        let stamp = Raw::parse(&stamp);
        let model = stamp.get("name").text();
        let abilities = self.abilities(&model, request.cancellation);
        let messages: Vec<_> = request.context.messages.iter().map(Message::as_recorded).collect();
        let question = Question {
            model: &model,
            parameters: stamp.get("parameters"),
            messages: &messages,
            tools: &request.context.tools,
            tools_memo: &request.context.tools_memo,
            server_memo: &request.context.server_memo,
            output_schema: request.spec.output_schema.as_deref().filter(|_| self.endpoint.send_output_schema),
            takes_files: self.endpoint.attachments.or(abilities.vision).unwrap_or(true),
            has_native_tools: self.endpoint.native_tools.or(abilities.tools).unwrap_or(true),
            forbids_calls: request.wants_summary,
            stream: self.endpoint.stream,
            abilities,
            context_tokens: self.endpoint.context_tokens,
        };
        let mut call = ModelCall::new(self.format(), question);

        match self.attempt_with_retries(&mut call, request, observer) {
            Ok(draft) => {
                let (reply, warnings) = call.finish(draft);
                for warning in warnings {
                    self.notify(observer, &format!("warning: {warning}"));
                }
                Ok(Reply::from_wire(reply))
            }
            Err(_) if request.cancellation.is_cancelled() => Err(Cancellation::error()),
            // These two are the model's own mistakes, so they are sealed and the kernel corrects them.
            Err(Failure::Malformed(why)) => {
                self.notify(observer, &why);
                Ok(Reply { finish: Finish::Malformed, ..Reply::text("") })
            }
            Err(Failure::Oversize(size)) => Ok(Reply { oversize: Some(size), ..Reply::default() }),
            Err(failure) => Err(self.error_of(&model, &failure)),
        }
    }
}
