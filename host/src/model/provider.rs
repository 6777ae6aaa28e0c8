//! A model behind HTTP: builds the request, retries within bounds, and gives the reply its one form.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use reqwest::{
    Url,
    blocking::Client,
    header::{HeaderMap, HeaderValue},
};
use reseal_kernel::{Finish, Limit};

use super::{
    anthropic,
    draft::{Draft, split_thinking},
    failure::Failure,
    http,
    names::{Names, wire_name},
    ollama::{self, Abilities},
    openai,
    stall::StallTimer,
    text_tools,
};
use crate::{
    Endpoint, Error, ErrorKind, Message, Model, Observer, Progress, Reply, Request, Result, Wire,
    json::{self, Object, Quoted, Raw},
    net,
    secret::{REDACTED, SECRET_BYTES_MIN},
};

const ATTEMPTS: u32 = 4;
const SHOW_ATTEMPTS: u32 = 2;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const WAIT_MAX: Duration = Duration::from_secs(120);
const SHOWN_BYTES_MAX: usize = 16 << 20;

/// A request in OpenAI's form, with its tools named as on the wire.
pub(super) struct Prompt<'a> {
    pub(super) model: String,
    parameters: String,
    pub(super) stream: bool,
    /// The tools are sent all the same, or the provider's cache would miss.
    pub(super) forbids_calls: bool,
    pub(super) messages: Vec<&'a Message>,
    /// In the wire's own form.
    pub(super) tools: &'a [String],
}

impl Prompt<'_> {
    pub(super) fn parameters(&self) -> Raw<'_> {
        Raw::parse(&self.parameters)
    }
}

/// A model at an [`Endpoint`].
pub struct Provider {
    endpoint: Endpoint,
    base: Url,
    client: Client,
    headers: HeaderMap,
    key: Option<String>,
    abilities: Mutex<HashMap<String, Abilities>>,
}

impl Provider {
    /// Reads the key from the environment. Nothing is sent yet.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let base = endpoint.base()?;
        let key = endpoint.key_variable().map(read_key).transpose()?;
        let mut headers = HeaderMap::new();
        let (header, scheme) =
            if endpoint.wire == Wire::Anthropic { ("x-api-key", "") } else { ("authorization", "Bearer ") };
        if let Some(mut value) = key.as_ref().and_then(|key| HeaderValue::from_str(&format!("{scheme}{key}")).ok()) {
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        if endpoint.wire == Wire::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(anthropic::VERSION));
        }
        Ok(Self {
            client: net::client(&base, endpoint.timeout)?,
            endpoint,
            base,
            headers,
            key,
            abilities: Mutex::default(),
        })
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// The setting that is most likely at fault.
    fn remedy(&self, why: &str) -> &'static str {
        match (why.get(..8), &self.key, self.endpoint.wire) {
            (Some("HTTP 401" | "HTTP 403"), None, _) => "\nNo key was sent. Name its variable with api_key_env.",
            (Some("HTTP 401"), ..) => "\nCheck the key in the variable that api_key_env names.",
            (Some("HTTP 404"), _, Wire::OpenAi) => "\nCheck the model's name, and base_url, which mostly ends in /v1.",
            (Some("HTTP 404"), ..) => "\nCheck the model's name, and base_url, which has no /v1.",
            _ => "",
        }
    }

    /// Servers quote a key that they refuse.
    fn redacted(&self, text: &str) -> String {
        self.secret().map_or(text.into(), |key| text.replace(key, REDACTED))
    }

    /// If this fails, the request that follows says why.
    fn abilities(&self, model: &str) -> Abilities {
        let mut known = self.abilities.lock().unwrap_or_else(PoisonError::into_inner);
        for attempt in 0..SHOW_ATTEMPTS {
            if self.endpoint.wire != Wire::Ollama || known.contains_key(model) {
                break;
            }
            std::thread::sleep(FIRST_WAIT * attempt);
            let (mut abilities, body) = (Abilities::default(), Object::new().with_text("model", model).to_string());
            let asked = http::post(&self.client, self.url("api/show"), &self.headers, body).and_then(|response| {
                http::read_values(response, &StallTimer::start(self.endpoint.timeout), SHOWN_BYTES_MAX, &mut |shown| {
                    abilities = Abilities::read(Raw::parse(shown));
                    Ok(true)
                })
            });
            known.extend((!matches!(asked, Err(Failure::Transient(..)))).then(|| (model.into(), abilities)));
        }
        known.get(model).copied().unwrap_or_default()
    }

    fn send(
        &self,
        url: &Url,
        body: &str,
        names: &Names,
        bytes_max: u64,
        observer: &mut dyn Observer,
    ) -> Result<Draft, Failure> {
        let mut attempts = 1;
        loop {
            let response = http::post(&self.client, url.clone(), &self.headers, body.into());
            let limits = (bytes_max, self.endpoint.timeout);
            let (why, wait) = match response.and_then(|it| self.endpoint.wire.decode(it, names, limits, observer)) {
                Err(Failure::Transient(why, wait)) => (why, wait.unwrap_or(FIRST_WAIT * (1 << (attempts - 1)))),
                outcome => return outcome,
            };
            if wait > WAIT_MAX {
                return Err(Failure::Lasting(format!("{why} (it asks for a wait of {} s)", wait.as_secs())));
            }
            if attempts == ATTEMPTS {
                return Err(Failure::Lasting(format!("{why} (after {ATTEMPTS} attempts)")));
            }
            observer.progress(Progress::Notice(&self.redacted(&format!("{why}; trying again in {wait:.1?}"))));
            std::thread::sleep(wait);
            attempts += 1;
        }
    }
}

fn read_key(variable: &str) -> Result<String> {
    // People paste the key itself here, and it must not be echoed.
    let is_name = variable.len() <= 64 && variable.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if !is_name {
        return Err(Error::new(ErrorKind::Binding, "api_key_env must name an environment variable, not hold the key")
            .with_hint("put the key in one"));
    }
    let key = std::env::var(variable).unwrap_or_default().trim().to_owned();
    match key.as_str() {
        "" => Err(Error::new(ErrorKind::Binding, format!("{variable} is not set"))
            .with_hint("put the provider's key in it, or change api_key_env")),
        key if key.contains(char::is_control) => {
            Err(Error::new(ErrorKind::Binding, format!("{variable} holds a line break"))
                .with_hint("set it to the key alone"))
        }
        _ => Ok(key),
    }
}

/// A tool or a call in OpenAI's form, under another name.
fn renamed(item: Raw<'_>, rename: impl Fn(&str) -> String) -> Object {
    let function = item.get("function");
    Object::from(item).with("function", Object::from(function).with_text("name", &rename(&function.get("name").text())))
}

impl Model for Provider {
    fn secret(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| key.len() >= SECRET_BYTES_MIN)
    }

    fn context_tokens(&self) -> Option<u64> {
        self.endpoint.context_tokens.or_else(|| self.abilities(&self.endpoint.name).context_tokens)
    }

    fn reply(&self, request: &Request<'_>, observer: &mut dyn Observer) -> Result<Reply> {
        let stamp = if request.spec.model.is_empty() { self.endpoint.stamp() } else { request.spec.model.clone() };
        let (model, parameters) =
            (Raw::parse(&stamp).get("name").text(), Raw::parse(&stamp).get("parameters").to_string());
        let abilities = self.abilities(&model);
        let has_tools = self.endpoint.native_tools.or(abilities.tools).unwrap_or(true);
        let (messages, tools) = (&request.context.messages, &request.context.tools);
        let wire = self.endpoint.wire;
        let offer = request.context.memo.get((wire, tools.len()), || {
            let renamed = tools.iter().map(|tool| renamed(Raw::parse(tool), wire_name).to_string());
            let on_wire = renamed.map(|tool| if wire == Wire::Anthropic { anthropic::tool(&tool) } else { tool });
            (Names::new(tools), on_wire.collect::<Vec<_>>())
        });
        let (names, as_text) = (&offer.0, (!has_tools).then(|| text_tools::as_text(messages, tools)));
        let (messages, tools) = match &as_text {
            None => (messages.iter().collect(), &offer.1[..]),
            Some(turns) => (turns.iter().map(|turn| &**turn).collect(), &[][..]),
        };
        let prompt = Prompt {
            model,
            parameters,
            stream: self.endpoint.stream,
            forbids_calls: request.wants_summary,
            messages,
            tools,
        };
        let (path, body) = match self.endpoint.wire {
            Wire::OpenAi => ("chat/completions", openai::request(&prompt)),
            Wire::Anthropic => ("v1/messages", anthropic::request(&prompt)),
            Wire::Ollama => ("api/chat", ollama::request(&prompt, abilities, self.endpoint.context_tokens)),
        };
        let (url, bytes_max) = (self.url(path), request.spec.limits.allowed(Limit::ReplyBytes));
        let failed = |kind: &'static str, why: &str| {
            Error::new(
                kind,
                self.redacted(&format!("model {:?} at {} gave no reply: {why}", prompt.model, net::public_url(&url))),
            )
        };
        let mut draft = match self.send(&url, &body.to_string(), names, bytes_max, observer) {
            Ok(draft) => draft,
            Err(Failure::Malformed(why)) => {
                observer.progress(Progress::Notice(&self.redacted(&why)));
                return Ok(Reply { finish: Finish::Malformed, ..Reply::text("") });
            }
            Err(Failure::Oversize(size)) => return Ok(Reply { oversize: Some(size), ..Reply::default() }),
            Err(Failure::Overflow(why)) => return Err(failed("context_overflow", &why)),
            Err(failure) => return Err(failed("provider", &format!("{failure}{}", self.remedy(&failure.to_string())))),
        };
        if self.endpoint.wire != Wire::Anthropic {
            draft.part_thinking();
        }
        if !has_tools && !request.context.tools.is_empty() && !request.wants_summary {
            draft.read_calls_from_text(names);
        }
        let tokens_max =
            ["max_tokens", "max_completion_tokens"].iter().find_map(|key| prompt.parameters().get(key).count());
        Ok(draft.into_reply(names, tokens_max.filter(|_| self.endpoint.wire != Wire::Anthropic)))
    }
}

impl Draft {
    fn part_thinking(&mut self) {
        let has_thinking =
            ["reasoning_content", "reasoning"].iter().any(|key| !self.message.get(key).text().is_empty());
        let text = self.message.get("content").text();
        if let Some((thinking, answer)) = split_thinking(&text).filter(|_| !has_thinking) {
            self.original.get_or_insert_with(|| Object::new().with("openai", &self.message));
            self.message.set("content", Quoted(answer));
            self.message.set("reasoning_content", Quoted(&thinking));
        }
    }

    fn read_calls_from_text(&mut self, names: &Names) {
        let text = self.message.get("content").text();
        let reading = text_tools::read(&text, names);
        if reading.malformed && self.finish == Finish::Stop {
            self.finish = Finish::Malformed;
        } else if !reading.calls.is_empty() && !self.message.get("tool_calls").exists() {
            self.original =
                (!text.contains(reseal_kernel::RESULT_MARKER)).then(|| Object::new().with_text("text", &text));
            self.message.set("content", Quoted(reading.prose.trim()));
            self.message.set("tool_calls", json::list(reading.calls));
        }
    }

    pub(super) fn into_reply(mut self, names: &Names, tokens_max: Option<u64>) -> Reply {
        let calls: Vec<Object> = self
            .message
            .get("tool_calls")
            .items()
            .map(|call| renamed(call, |name| names.stamped(name).into()))
            .collect();
        if !calls.is_empty() {
            self.message.set("tool_calls", json::list(calls));
            // Some servers label a cut-off call as whole. They differ on whether thinking counts towards the limit.
            let counts = [self.usage.map(|usage| usage.output), self.completion_tokens];
            if tokens_max.is_some() && counts.contains(&tokens_max) {
                self.finish = Finish::Length;
            }
        }
        let original = self.original.map(|original| original.to_string());
        Reply { finish: self.finish, usage: self.usage, original, ..Reply::new(self.message.to_string()) }
    }
}
