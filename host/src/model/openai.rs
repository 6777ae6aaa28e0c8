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
    provider::Prompt,
};
use crate::{
    Message,
    json::{self, Object, Quoted, Raw},
};

const PLAIN_KEYS: [&str; 5] = ["role", "content", "name", "tool_calls", "tool_call_id"];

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

/// An object that arrives in pieces, such as audio or a custom tool's call, with one piece more.
fn grown(earlier: Raw<'_>, piece: Raw<'_>) -> String {
    if !earlier.is_object() || !piece.is_object() {
        return piece.to_string();
    }
    let mut whole = Object::from(earlier);
    for (key, value) in piece.members().filter(|(_, value)| value.exists()) {
        if ["input", "transcript", "data"].contains(&key.as_str()) && value.string().is_some() {
            let mut text = Pieces::default();
            [earlier.get(&key), value].into_iter().for_each(|part| text.push(part));
            whole.set(&key, text.escaped());
        } else {
            whole.set(&key, value);
        }
    }
    whole.to_string()
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Pieces,
    /// Such as Gemini's signature.
    other: Object,
}

impl PartialCall {
    /// Some servers open a call with `{}`, and some end it by sending it whole once more.
    fn is_replaced_by(&self, arguments: &str) -> bool {
        arguments.starts_with('{')
            && (self.arguments.is("{}") || (Raw::parse(arguments).exists() && self.arguments.is(arguments)))
    }
}

pub(super) struct Completion<'a> {
    names: &'a Names,
    texts: IndexMap<String, Pieces>,
    calls: Vec<PartialCall>,
    /// OpenRouter's blocks of reasoning, each with its text so far.
    details: Vec<(Object, Pieces)>,
    other: Object,
    reason: String,
    usage: Option<Usage>,
    began: bool,
    ended: bool,
}

impl<'a> Completion<'a> {
    pub(super) fn new(names: &'a Names) -> Self {
        let (texts, calls, details, other, reason) = Default::default();
        Self { names, texts, calls, details, other, reason, usage: None, began: false, ended: false }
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
        let whole = |call: &PartialCall| {
            let mut whole = json::tool_call(&call.id, &call.name, &call.arguments.text());
            whole.extend(Raw::parse(&call.other.to_string()));
            if call.name.is_empty() && whole.get("custom").exists() {
                whole.set("type", r#""custom""#);
                whole.remove("function");
            }
            whole
        };
        if !self.calls.is_empty() {
            message.set("tool_calls", json::list(self.calls.iter().map(whole)));
        }
        message.extend(Raw::parse(&self.other.to_string()));
        message
    }

    fn take_delta(&mut self, delta: Raw<'_>, is_whole: bool, live: &mut Live<'_>) {
        let thinking = delta.get("reasoning_content").or(delta.get("reasoning"));
        live.thinking(&thinking.text());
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
                    value.items().for_each(|call| self.take_call(call, call.get("function"), is_whole, live))
                }
                "function_call" if !delta.get("tool_calls").exists() => {
                    self.take_call(Raw::default(), value, is_whole, live)
                }
                "function_call" => {}
                "reasoning_details" => value.items().for_each(|detail| self.take_detail(detail, is_whole)),
                _ => self.other.set(&key, grown(self.other.get(&key), value)),
            }
        }
    }

    fn take_part(&mut self, part: Raw<'_>, live: &mut Live<'_>) {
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

    /// The call that a piece goes on. Servers leave out, repeat and reuse both ids and indexes.
    fn continued(&self, index: Option<u64>, id: &str, name: &str, arguments: &str) -> Option<usize> {
        let fits_index = |call: &PartialCall| index.is_none() || call.index.is_none() || call.index == index;
        let by_id = self
            .calls
            .iter()
            .rposition(|call| !id.is_empty() && call.id == id && (fits_index(call) || name.is_empty()));
        let at = by_id.or_else(|| self.calls.iter().rposition(fits_index))?;
        let call = &self.calls[at];
        if name.is_empty() || call.name.is_empty() {
            return Some(at);
        }
        let has_new_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        let has_new_name = name != call.name
            && self.names.is_offered(&call.name)
            && !self.names.is_offered(&(call.name.clone() + name));
        let is_resent = || by_id.is_some() && call.is_replaced_by(arguments);
        let starts_again =
            || arguments.trim_start().starts_with('{') && Raw::parse(&call.arguments.text()).exists() && !is_resent();
        (!has_new_id && !has_new_name && !starts_again()).then_some(at)
    }

    fn take_call(&mut self, piece: Raw<'_>, function: Raw<'_>, is_whole: bool, live: &mut Live<'_>) {
        let (index, id, name) =
            (piece.get("index").count(), piece.get("id").string_or_json(), function.get("name").text());
        let arguments = function.get("arguments");
        live.count(arguments);
        let continued = if is_whole { None } else { self.continued(index, &id, &name, &arguments.string_or_json()) };
        let at = continued.unwrap_or_else(|| {
            live.bytes += json::tool_call(&id, &name, "").to_string().len() as u64;
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name != name {
            call.name += &name;
        }
        if call.is_replaced_by(&arguments.string_or_json()) {
            call.arguments = Pieces::default();
        }
        call.arguments.push(arguments);
        let is_other = |(key, value): &(String, Raw<'_>)| {
            value.exists() && !["index", "id", "type", "function"].contains(&key.as_str())
        };
        piece
            .members()
            .filter(is_other)
            .for_each(|(key, value)| call.other.set(&key, grown(call.other.get(&key), value)));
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
        Ok(Draft { finish: finish(&self.reason)?, usage: self.usage, original: None, message: self.message() })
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
