//! Ollama's own API, which unlike its OpenAI-compatible one can be told not to drop messages.

use reseal_kernel::{Finish, Usage};

use super::{
    draft::{Decoder, Draft, Live, Pieces, original, sent_calls},
    failure::Failure,
    http::parse_value,
    names::wire_name,
    provider::Prompt,
};
use crate::{
    Message,
    json::{self, Object, Quoted, Raw},
};

/// A model's largest context can need more memory than a machine has, so it grows from here.
const FIRST_CONTEXT_TOKENS: u64 = 32_768;
const TOP_LEVEL_PARAMETERS: [&str; 5] = ["think", "format", "keep_alive", "logprobs", "top_logprobs"];

/// What `/api/show` says of a model. Anything that it leaves out or garbles is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Abilities {
    pub(super) tools: Option<bool>,
    thinking: bool,
    pub(super) context_tokens: Option<u64>,
}

impl Abilities {
    pub(super) fn read(shown: Raw<'_>) -> Self {
        let (listed, info) = (shown.get("capabilities"), shown.get("model_info"));
        let has = |wanted: &str| listed.items().any(|it| it.text() == wanted);
        let own = info.get(&format!("{}.context_length", info.get("general.architecture").text()));
        let any = info.members().filter(|(key, _)| key.ends_with(".context_length")).map(|(_, length)| length);
        let context_tokens = [own].into_iter().chain(any).filter_map(Raw::count).find(|length| *length > 0);
        Self { tools: listed.is_list().then(|| has("tools")), thinking: has("thinking"), context_tokens }
    }
}

pub(super) fn request(prompt: &Prompt<'_>, abilities: Abilities, context_tokens: Option<u64>) -> Object {
    let messages = prompt.messages.iter().map(|message| message.translated("ollama", || encode(message).to_string()));
    let (messages, tools) = (json::list(messages), json::list(prompt.tools));
    let needed = ((messages.len() + tools.len()) as u64 / 2).next_power_of_two().max(FIRST_CONTEXT_TOKENS);
    let context_tokens = context_tokens.unwrap_or(needed.min(abilities.context_tokens.unwrap_or(u64::MAX)));
    let mut options = Object::new().with("num_ctx", context_tokens);
    let mut body = Object::new().with_text("model", &prompt.model).with("messages", messages);
    if !prompt.tools.is_empty() && !prompt.forbids_calls {
        body.set("tools", tools);
    }
    if abilities.thinking {
        body.set("think", true);
    }
    for (key, value) in prompt.parameters().members() {
        match key.as_str() {
            "options" => options.extend(value),
            "max_tokens" => options.set("num_predict", value),
            key if TOP_LEVEL_PARAMETERS.contains(&key) => body.set(key, value),
            key => options.set(key, value),
        }
    }
    body.with("stream", prompt.stream).with("options", options).with("truncate", false).with("shift", false)
}

fn encode(message: &Message) -> Object {
    let recorded = Raw::parse(&message.json);
    let role = recorded.get("role").text();
    let content = original(message, "openai").or(recorded).get("content").content_text();
    let mut sent = json::message(if role == "developer" { "system" } else { &role }, &content);
    if !message.stale && message.original.is_none() && recorded.get("reasoning_content").exists() {
        sent.set("thinking", recorded.get("reasoning_content"));
    }
    let calls: Vec<Object> = sent_calls(recorded)
        .map(|call| {
            let function = Object::new().with_text("name", &call.name).with("arguments", call.arguments);
            Object::new().with_text("id", &call.id).with("function", function)
        })
        .collect();
    if !calls.is_empty() {
        sent.set("tool_calls", json::list(calls));
    }
    if role == "tool" {
        sent.set("tool_name", Quoted(&wire_name(&recorded.get("name").text())));
        sent.set("tool_call_id", recorded.get("tool_call_id"));
    }
    sent
}

#[derive(Default)]
pub(super) struct Chat {
    text: Pieces,
    thinking: Pieces,
    calls: Vec<Object>,
    /// Why it is done, and what it used.
    done: Option<(String, Option<Usage>)>,
}

impl Decoder for Chat {
    fn take(&mut self, value: &str, live: &mut Live<'_>) -> Result<bool, Failure> {
        let line = parse_value(value)?;
        let message = line.get("message");
        live.thinking(&message.get("thinking").text());
        live.text(&message.get("content").text());
        live.count(message.get("tool_calls"));
        self.thinking.push(message.get("thinking"));
        self.text.push(message.get("content"));
        self.calls.extend(message.get("tool_calls").items().map(|call| {
            let function = call.get("function");
            json::tool_call(
                &call.get("id").text(),
                &function.get("name").text(),
                &function.get("arguments").string_or_json(),
            )
        }));
        if line.get("done").json() == Some("true") {
            // A count of zero is left out.
            let (input, output) = (line.get("prompt_eval_count").count(), line.get("eval_count").count());
            let usage = input.or(output).map(|_| Usage::new(input.unwrap_or(0), output.unwrap_or(0)));
            self.done = Some((line.get("done_reason").text(), usage));
        }
        Ok(self.done.is_some())
    }

    fn end(self: Box<Self>) -> Result<Draft, Failure> {
        let (reason, usage) = self.done.ok_or_else(|| Failure::transient("the answer ended before the reply did"))?;
        let mut message = json::message("assistant", &self.text.text());
        if !self.thinking.is_empty() {
            message.set("reasoning_content", Quoted(&self.thinking.text()));
        }
        if !self.calls.is_empty() {
            message.set("tool_calls", json::list(&self.calls));
        }
        let finish: Finish = super::openai::finish(&reason)?;
        Ok(Draft { message, finish, usage, completion_tokens: None, original: None })
    }
}
