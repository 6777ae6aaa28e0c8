//! OpenAI's Chat Completions, and the many servers that speak something near it.

use std::sync::Arc;

use indexmap::IndexMap;
use reseal_guest_abi::openai;
use reseal_kernel::{Finish, Usage};

use super::{
    draft::{Decoder, Draft, Live, Pieces, original, sent_calls},
    failure::Failure,
    http::parse_value,
    names::{Names, wire_name},
    partial_calls::{PartialCalls, PartialObject},
    provider::Prompt,
};
use crate::{
    Message,
    json::{self, Object, Quoted, Raw},
};

const PLAIN_KEYS: [&str; 5] = ["role", "content", "name", "tool_calls", "tool_call_id"];
/// What a server may repeat in every delta, to say which part the rest belongs to.
const LABEL_KEYS: [&str; 6] = ["role", "index", "id", "type", "name", "format"];
/// As deep as the arguments of a call are.
const DELTA_DEPTH_MAX: u8 = 4;

pub(super) fn request(prompt: &Prompt<'_>) -> Object {
    let model: Arc<str> = prompt.model.to_lowercase().into();
    let messages = prompt.messages.iter().map(|it| it.translated(model.clone(), || encode(it, &model).to_string()));
    let mut body = Object::new().with_text("model", &prompt.model).with("messages", json::list(messages));
    if !prompt.tools.is_empty() {
        body.set("tools", json::list(prompt.tools));
    }
    body.set("stream", prompt.stream);
    if prompt.stream {
        body.set("stream_options", r#"{"include_usage":true}"#);
    }
    body.extend(prompt.parameters());
    if prompt.tools.is_empty() {
        body.retain(|key| !["tool_choice", "parallel_tool_calls"].contains(&key));
    } else if prompt.forbids_calls {
        body.set("tool_choice", r#""none""#);
    }
    body
}

fn encode(message: &Message, model: &str) -> Object {
    let recorded = Raw::parse(&message.json);
    let own = original(message, "openai");
    let mut sent = Object::from(own.or(recorded));
    let is_foreign = message.stale || (message.original.is_some() && !own.exists());
    if is_foreign {
        sent.retain(|key| PLAIN_KEYS.contains(&key));
    }
    let mut calls: Vec<Object> = sent_calls(recorded)
        .map(|call| {
            let mut sent = if is_foreign { Object::new() } else { Object::from(call.recorded) };
            sent.extend(Raw::parse(&json::tool_call(&call.id, &call.name, &call.arguments).to_string()));
            sent
        })
        .collect();
    // Gemini's signature is not bound to what came before, and it refuses a first call without one.
    if let Some(first) =
        calls.first_mut().filter(|first| model.contains("gemini-3") && !first.get("extra_content").exists())
    {
        let signed = recorded.get("tool_calls").items().next().and_then(|call| call.get("extra_content").json());
        first.set(
            "extra_content",
            signed.unwrap_or(r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#),
        );
    }
    match recorded.get("role").text().as_str() {
        "assistant" if calls.is_empty() => {
            sent.remove("tool_calls");
            if !sent.get("content").exists() {
                sent.set("content", "\"\"");
            }
        }
        "assistant" => {
            sent.set("tool_calls", json::list(calls));
            // DeepSeek refuses a call that comes back without this field, even one that never had it.
            if model.contains("deepseek") && !sent.get("reasoning_content").exists() {
                sent.set("reasoning_content", "\"\"");
            }
        }
        "tool" if let Some(name) = recorded.get("name").string() => sent.set("name", Quoted(&wire_name(&name))),
        _ => {}
    }
    sent
}

/// Reads a finish reason, and tells a server's passing fault from a lasting refusal.
pub(super) fn finish(reason: &str) -> Result<Finish, Failure> {
    match reason.to_lowercase().as_str() {
        "error" | "insufficient_system_resource" => {
            Err(Failure::transient(format!("the reply ended with the reason {reason:?}")))
        }
        _ => openai::finish(reason).map_err(|refusal| Failure::Lasting(refusal.message)),
    }
}

/// Usage that cannot be read is unknown.
pub(crate) fn usage(usage: Raw<'_>) -> Option<Usage> {
    openai::usage(usage.json()?).ok()?
}

/// Whether a delta adds to its message. Some servers keep a connection open with empty ones.
pub(crate) fn has_content(delta: Raw<'_>) -> bool {
    has_content_within(delta, DELTA_DEPTH_MAX)
}

fn has_content_within(value: Raw<'_>, depth: u8) -> bool {
    match depth.checked_sub(1) {
        Some(depth) if value.is_list() => value.items().any(|item| has_content_within(item, depth)),
        Some(depth) if value.is_object() => {
            value.members().any(|(key, member)| !LABEL_KEYS.contains(&&*key) && has_content_within(member, depth))
        }
        _ => !matches!(value.json(), None | Some("\"\"")),
    }
}

pub(super) struct Completion<'a> {
    texts: IndexMap<String, Pieces>,
    calls: PartialCalls<'a>,
    /// OpenRouter's blocks of reasoning, each with its text so far.
    details: Vec<(Object, Pieces)>,
    other: PartialObject,
    reason: String,
    usage: Option<Usage>,
    completion_tokens: Option<u64>,
    /// The parts of the content that are calls in another provider's form.
    foreign_calls: Vec<String>,
    began: bool,
    ended: bool,
}

impl<'a> Completion<'a> {
    pub(super) fn new(names: &'a Names) -> Self {
        Self {
            texts: IndexMap::new(),
            calls: PartialCalls::new(names),
            details: Vec::new(),
            other: PartialObject::default(),
            reason: String::new(),
            usage: None,
            completion_tokens: None,
            foreign_calls: Vec::new(),
            began: false,
            ended: false,
        }
    }

    fn message(self) -> Object {
        let mut message = Object::new().with_text("role", "assistant").with("content", "null");
        self.texts.iter().for_each(|(key, text)| message.set(key, Quoted(&text.text())));
        let whole = |(mut detail, text): (Object, Pieces)| {
            if let Some(key) = ["text", "summary"].into_iter().find(|key| detail.get(key).exists()) {
                detail.set(key, Quoted(&text.text()));
            }
            detail
        };
        if !self.details.is_empty() {
            message.set("reasoning_details", json::list(self.details.into_iter().map(whole)));
        }
        if !self.calls.is_empty() {
            message.set("tool_calls", self.calls.to_json());
        }
        self.other.write_to(&mut message);
        message
    }

    /// Whether the content has a call that `tool_calls` does not repeat.
    fn would_drop_a_call(&self) -> bool {
        if self.foreign_calls.is_empty() {
            return false;
        }
        let both =
            Object::new().with("content", json::list(&self.foreign_calls)).with("tool_calls", self.calls.to_json());
        openai::expect_calls_in_tool_calls(&both.to_string()).is_err()
    }

    fn take_delta(&mut self, delta: Raw<'_>, is_whole: bool, live: &mut Live<'_>) {
        let thinking = delta.get("reasoning_content").or(delta.get("reasoning"));
        live.thinking(&thinking.text());
        live.deltas += u64::from(has_content(delta));
        for (key, value) in delta.members().filter(|(_, value)| value.exists()) {
            match key.as_str() {
                "role" => {}
                "content" if value.is_list() => value.items().for_each(|part| self.take_part(part, live)),
                "content" => self.take_part(value, live),
                "reasoning_content" | "reasoning" | "refusal" if value.string().is_some() => {
                    live.count(if key == "refusal" { value } else { Raw::default() });
                    self.texts.entry(key).or_default().push(value);
                }
                "tool_calls" => {
                    value.items().for_each(|call| self.calls.take(call, call.get("function"), is_whole, live))
                }
                "function_call" if !delta.get("tool_calls").exists() => {
                    self.calls.take(Raw::default(), value, is_whole, live)
                }
                "function_call" => {}
                "reasoning_details" => value.items().for_each(|detail| self.take_detail(detail, is_whole)),
                _ => self.other.take(key, value),
            }
        }
    }

    fn take_part(&mut self, part: Raw<'_>, live: &mut Live<'_>) {
        if part.is_object() && part.span().is_some_and(openai::is_foreign_call) {
            self.foreign_calls.push(part.to_string());
        }
        let thinking = part.get("thinking").content_text();
        if !thinking.is_empty() {
            live.thinking(&thinking);
            self.texts.entry("reasoning_content".into()).or_default().push(Raw::parse(&Quoted(&thinking).to_string()));
        }
        let text = if part.is_object() { part.get("text") } else { part };
        live.text(&text.text());
        self.texts.entry("content".into()).or_default().push(text);
    }

    fn take_detail(&mut self, piece: Raw<'_>, is_whole: bool) {
        let is_same = |(detail, _): &&mut (Object, Pieces)| {
            ["type", "index"].iter().all(|key| detail.get(key).json() == piece.get(key).json())
        };
        if is_whole || piece.get("data").exists() || self.details.last_mut().filter(is_same).is_none() {
            self.details.push(Default::default());
        }
        let Some((detail, text)) = self.details.last_mut() else { return };
        for (key, value) in piece.members().filter(|(_, value)| value.exists()) {
            if ["text", "summary"].contains(&key.as_str()) {
                text.push(value);
            }
            if value.json() != Some("\"\"") || !detail.get(&key).exists() {
                detail.set(&key, value);
            }
        }
    }
}

impl Decoder for Completion<'_> {
    fn take(&mut self, value: &str, live: &mut Live<'_>) -> Result<bool, Failure> {
        if value == "[DONE]" {
            self.ended = true;
            return Ok(true);
        }
        let chunk = parse_value(value)?;
        self.usage = usage(chunk.get("usage")).or(self.usage);
        self.completion_tokens = chunk.get("usage").get("completion_tokens").count().or(self.completion_tokens);
        let Some(choice) = chunk.get("choices").items().find(|choice| choice.get("index").count().unwrap_or(0) == 0)
        else {
            return Ok(false);
        };
        parse_value(choice.json().unwrap_or_default())?;
        let is_whole = !self.began && !choice.get("delta").exists() && choice.get("message").exists();
        self.take_delta(choice.get(if is_whole { "message" } else { "delta" }), is_whole, live);
        // A later "stop" must not lift a veto.
        if finish(&self.reason) == Ok(Finish::Stop) && !choice.get("finish_reason").text().is_empty() {
            self.reason = choice.get("finish_reason").text();
        }
        (self.began, self.ended) = (true, is_whole || !self.reason.is_empty());
        Ok(false)
    }

    fn end(mut self: Box<Self>) -> Result<Draft, Failure> {
        if let Some(refusal) = self.texts.shift_remove("refusal").filter(|refusal| !refusal.is_empty()) {
            return Err(Failure::Lasting(format!("the model refused: {}", refusal.text())));
        }
        if !self.began || !self.ended {
            return Err(Failure::transient("the answer ended before the reply did"));
        }
        if self.would_drop_a_call() {
            let why = "it wrote a call in another provider's form, such as a tool_use block; check provider in [model]";
            return Err(Failure::Lasting(why.into()));
        }
        let (usage, completion_tokens) = (self.usage, self.completion_tokens);
        Ok(Draft { finish: finish(&self.reason)?, usage, completion_tokens, original: None, message: self.message() })
    }
}

/// One choice of someone else's stream, put together with no judgement of how it ended.
pub(crate) struct Deltas {
    completion: Completion<'static>,
    has_legacy_call: bool,
}

impl Default for Deltas {
    fn default() -> Self {
        static NO_NAMES: std::sync::LazyLock<Names> = std::sync::LazyLock::new(|| Names::new(&[]));
        Self { completion: Completion::new(&NO_NAMES), has_legacy_call: false }
    }
}

impl Deltas {
    pub(crate) fn add(&mut self, delta: Raw<'_>) {
        self.has_legacy_call |= delta.get("function_call").exists() && !delta.get("tool_calls").exists();
        self.completion.take_delta(delta, false, &mut Live::new(&mut ()));
    }

    pub(crate) fn message(self) -> Object {
        let mut message = self.completion.message();
        if let Some(calls) = self.has_legacy_call.then(|| message.remove("tool_calls")).flatten() {
            message.set("function_call", Raw::parse(&calls).pointer("/0/function"));
        }
        message
    }
}
