//! A model behind HTTP: holds the key, retries within bounds, and explains a failure.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use reqwest::{
    Client, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use reseal_kernel::{Finish, Limit};
use reseal_wire::{
    Abilities, Draft, Failure, Format, Fragment, LiveReply, ModelCall, Question, Server,
    json::{Object, Raw},
};

use super::{
    context::Message,
    endpoint::Endpoint,
    http,
    interface::{Model, Reply, Request},
};
use crate::{
    Cancellation, Error, ErrorKind, Observer, Progress, Result,
    net::{self, Response},
    secret::{REDACTED, SECRET_BYTES_MIN},
};

/// With waits of 0.5, 1 and 2 s, these outlast a brief fault. After a longer one, the run can be resumed.
const REPLY_ATTEMPTS: u32 = 4;
/// The request for a reply follows anyway, and reports a server that is down.
const ABILITIES_ATTEMPTS: u32 = 2;
/// Each later wait is twice the one before.
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait has a quota that a person should hear about.
const WAIT_MAX: Duration = Duration::from_secs(120);
/// A model's description holds its licence and its template, and can list every tensor.
const DESCRIPTION_BYTES_MAX: usize = 16 << 20;
/// No one gives a variable a longer name, but many keys are longer.
const VARIABLE_NAME_BYTES_MAX: usize = 64;

/// A model at an [`Endpoint`].
pub struct Provider {
    endpoint: Endpoint,
    base: Url,
    client: Client,
    headers: HeaderMap,
    key: Option<String>,
    /// What the server has said of each model, by its name.
    abilities: Mutex<HashMap<String, Abilities>>,
}

impl Provider {
    /// Reads the key from the environment. Nothing is sent yet.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let base = endpoint.base()?;
        let key = endpoint.key_variable().map(read_key).transpose()?;
        let headers = headers_for(endpoint.wire.format().server(), key.as_deref());
        Ok(Self { client: net::client(&base)?, endpoint, base, headers, key, abilities: Mutex::default() })
    }

    fn format(&self) -> &'static dyn Format {
        self.endpoint.wire.format()
    }

    fn post(&self, path: &str, body: String, cancellation: &Cancellation) -> Result<Response, Failure> {
        let request = self.client.post(net::url_below(&self.base, path)).headers(self.headers.clone()).body(body);
        http::send(request, self.endpoint.timeout, cancellation)
    }

    /// Servers quote a key that they refuse.
    fn redacted(&self, text: &str) -> String {
        match self.secret() {
            Some(key) => text.replace(key, REDACTED),
            None => text.into(),
        }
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
                Err(Failure::Transient(..)) => continue,
                Err(_) => Abilities::default(),
            };
            self.known_abilities().insert(model.into(), abilities);
            return abilities;
        }
        Abilities::default()
    }

    fn ask_for_abilities(&self, path: &str, model: &str, cancellation: &Cancellation) -> Result<Abilities, Failure> {
        let mut response = self.post(path, Object::new().with_text("model", model).to_string(), cancellation)?;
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
        let response = self.post(self.format().server().reply_path, call.body(), request.cancellation)?;
        let mut show = |fragment: Fragment<'_>| match fragment {
            Fragment::Text(text) => observer.progress(Progress::Text(text)),
            Fragment::Thinking(text) => observer.progress(Progress::Thinking(text)),
        };
        let reader = call.reader(LiveReply::new(&mut show), request.spec.limits.allowed(Limit::ReplyBytes));
        http::read_reply(response, reader)
    }

    fn attempt_with_retries(
        &self,
        call: &ModelCall<'_>,
        request: &Request<'_>,
        observer: &mut dyn Observer,
    ) -> Result<Draft, Failure> {
        let mut attempts = 1;
        loop {
            tracing::debug!(server = net::public_url(&self.base), attempt = attempts, "asking the model");
            let (why, requested_wait) = match self.attempt(call, request, observer) {
                Err(Failure::Transient(why, wait)) if !request.cancellation.is_cancelled() => (why, wait),
                outcome => return outcome,
            };
            let wait = requested_wait.unwrap_or(FIRST_WAIT * 2u32.pow(attempts - 1));
            if wait > WAIT_MAX {
                return Err(Failure::Lasting(format!("{why} (it asks for a wait of {} s)", wait.as_secs())));
            }
            if attempts == REPLY_ATTEMPTS {
                return Err(Failure::Lasting(format!("{why} (after {REPLY_ATTEMPTS} attempts)")));
            }
            observer.progress(Progress::Notice(&self.redacted(&format!("{why}; trying again in {wait:.1?}"))));
            request.cancellation.sleep(wait);
            attempts += 1;
        }
    }

    fn error_of(&self, model: &str, failure: &Failure) -> Error {
        let url = net::public_url(&net::url_below(&self.base, self.format().server().reply_path));
        let reason = self.redacted(&format!("model {model:?} at {url} gave no reply: {failure}"));
        let error = Error::new(ErrorKind::Provider, reason);
        match failure {
            Failure::Overflow(_) => error.with_kind(ErrorKind::ContextOverflow),
            Failure::Stalled(_) => error.with_hint("if the model needs longer, raise timeout_seconds in [model]"),
            _ => match self.likely_remedy(failure.http_status()) {
                Some(remedy) => error.with_note(remedy),
                None => error,
            },
        }
    }

    /// Names the setting that is most likely at fault.
    fn likely_remedy(&self, status: Option<u16>) -> Option<&'static str> {
        let base_has_version = self.format().server().base_url.ends_with("/v1");
        match status? {
            401 | 403 if self.key.is_none() => Some("No key was sent. Name its variable with api_key_env."),
            401 => Some("Check the key in the variable that api_key_env names."),
            404 if base_has_version => Some("Check the model's name, and base_url, which mostly ends in /v1."),
            404 => Some("Check the model's name, and base_url, which has no /v1."),
            _ => None,
        }
    }
}

fn headers_for(server: &Server, key: Option<&str>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(key) = key
        && let Ok(mut value) = HeaderValue::from_str(&format!("{}{key}", server.key_prefix))
    {
        value.set_sensitive(true);
        headers.insert(server.key_header, value);
    }
    for &(name, value) in server.headers {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers
}

fn read_key(variable: &str) -> Result<String> {
    // People paste the key itself here, and it must not be echoed.
    let is_name = variable.len() <= VARIABLE_NAME_BYTES_MAX
        && variable.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_name {
        return Err(Error::new(ErrorKind::Binding, "api_key_env must name an environment variable, not hold the key")
            .with_hint("put the key in one"));
    }
    let key = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if key.is_empty() {
        return Err(Error::new(ErrorKind::Binding, format!("{variable} is not set"))
            .with_hint("put the provider's key in it, or change api_key_env"));
    }
    if key.contains(char::is_control) {
        return Err(Error::new(ErrorKind::Binding, format!("{variable} holds a line break"))
            .with_hint("set it to the key alone"));
    }
    Ok(key)
}

impl Model for Provider {
    fn secret(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| key.len() >= SECRET_BYTES_MIN)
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
            has_native_tools: self.endpoint.native_tools.or(abilities.tools).unwrap_or(true),
            forbids_calls: request.wants_summary,
            stream: self.endpoint.stream,
            abilities,
            context_tokens: self.endpoint.context_tokens,
        };
        let call = ModelCall::new(self.format(), question);

        match self.attempt_with_retries(&call, request, observer) {
            Ok(draft) => Ok(Reply::from_wire(call.finish(draft))),
            Err(_) if request.cancellation.is_cancelled() => Err(Cancellation::error()),
            // These two are the model's own mistakes, so they are sealed and the kernel corrects them.
            Err(Failure::Malformed(why)) => {
                observer.progress(Progress::Notice(&self.redacted(&why)));
                Ok(Reply { finish: Finish::Malformed, ..Reply::text("") })
            }
            Err(Failure::Oversize(size)) => Ok(Reply { oversize: Some(size), ..Reply::default() }),
            Err(failure) => Err(self.error_of(&model, &failure)),
        }
    }
}
