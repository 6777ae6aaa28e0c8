//! Encodes a request.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use super::{ORIGINAL_FORM, SIGNATURE, names::for_gemini};
use crate::{
    content::{self, Location, Piece},
    json::{self, Object, Quoted, Raw},
    message::ToolView,
    names::wire_name,
    prompt::{PLACEHOLDER_SIGNATURE, Prompt, RecordedMessage, sent_calls},
};

/// The parameters that belong beside `generationConfig`. All others belong in it.
const TOP_LEVEL_PARAMETERS: [&str; 7] =
    ["safetySettings", "toolConfig", "cachedContent", "cacheControl", "labels", "serviceTier", "store"];

pub(super) fn encode_tool(tool: &str) -> String {
    let tool = ToolView::parse(tool);
    // `parameters` takes only a subset of OpenAPI, and refuses common keywords such as `additionalProperties`.
    Object::new()
        .with_text("name", &for_gemini(&tool.name()))
        .with_text("description", &tool.function().get("description").text())
        .with("parametersJsonSchema", Object::from(tool.parameters()).without(&["$schema"]))
        .to_string()
}

#[derive(Clone, Copy, PartialEq)]
enum Speaker {
    System,
    User,
    Model,
    /// Results have the role `user`, but their turn must hold nothing else.
    Tools,
}

/// One message in Gemini's form.
struct Translated {
    speaker: Speaker,
    parts: Vec<String>,
    /// In a reply, its calls.
    calls: Vec<NamedCall>,
    /// In a result, the recorded id of its call.
    answers: Option<String>,
}

/// A call, and how its result must name it.
struct NamedCall {
    recorded_id: String,
    /// The tool's name, and the id if Gemini gave the call one.
    naming: Object,
}

fn text_part(text: &str) -> Object {
    Object::new().with_text("text", text)
}

/// The parts for some content. The API refuses empty text.
fn content_parts(content: Raw<'_>) -> Vec<Object> {
    let part_of = |piece: Piece| match piece {
        Piece::Text(text) => (!text.is_empty()).then(|| text_part(&text)),
        Piece::File(file) => {
            let Location::Inline(data) = &file.location else { return None };
            let blob = Object::new().with_text("mimeType", &file.media_type).with_text("data", data);
            Some(Object::new().with("inlineData", blob))
        }
    };
    content::pieces(content).into_iter().filter_map(part_of).collect()
}

impl Translated {
    fn new(recorded: &RecordedMessage<'_>) -> Self {
        let message = recorded.view();
        match message.role_name().as_str() {
            "assistant" => Self::reply(recorded),
            "tool" => Self::result(recorded),
            "system" | "developer" => Self::plain(Speaker::System, content_parts(message.content())),
            _ => {
                let parts = content_parts(message.content());
                // Leaving out an empty turn would join the turns around it.
                Self::plain(Speaker::User, if parts.is_empty() { vec![text_part("(empty)")] } else { parts })
            }
        }
    }

    fn plain(speaker: Speaker, parts: Vec<Object>) -> Self {
        Self { speaker, parts: parts.iter().map(Object::to_string).collect(), calls: Vec::new(), answers: None }
    }

    fn reply(recorded: &RecordedMessage<'_>) -> Self {
        // A signature is not bound to what came before it, so even a stale reply goes back as it was written.
        let as_written = recorded.original_even_if_stale(ORIGINAL_FORM);
        let parts = if as_written.exists() && !recorded.is_unsigned {
            as_written.items().map(Object::from).collect()
        } else {
            rebuilt_parts(recorded)
        };
        let mut calls = Vec::new();
        let sent = parts.iter().map(|part| part.get("functionCall")).filter(|call| call.exists());
        for (call, recorded_call) in sent.zip(recorded.view().calls()) {
            let mut naming = Object::without_nulls(call);
            naming.retain(|key| ["id", "name"].contains(&key));
            calls.push(NamedCall { recorded_id: recorded_call.id(), naming });
        }
        Self { calls, ..Self::plain(Speaker::Model, parts) }
    }

    /// The result without the name of its call, which only the reply before it has.
    fn result(recorded: &RecordedMessage<'_>) -> Self {
        let message = recorded.view();
        let response = Object::new().with_text(if recorded.is_error { "error" } else { "output" }, &message.text());
        Self { answers: Some(message.answered_call_id()), ..Self::plain(Speaker::Tools, vec![response]) }
    }
}

/// The parts of a reply that Gemini's own API did not write, or whose signatures it has refused.
fn rebuilt_parts(recorded: &RecordedMessage<'_>) -> Vec<Object> {
    let mut parts = content_parts(recorded.view().content());
    for (index, call) in sent_calls(recorded.view()).enumerate() {
        let function = Object::new().with_text("name", &for_gemini(&call.name)).with("args", &call.arguments);
        let mut part = Object::new().with("functionCall", function);
        // Among calls that are made together, only the first is signed.
        if index == 0 {
            let from_chat = call.recorded.raw().pointer("/extra_content/google/thought_signature").string();
            let signature = from_chat.filter(|_| !recorded.is_unsigned);
            part.set(SIGNATURE, Quoted(signature.as_deref().unwrap_or(PLACEHOLDER_SIGNATURE)));
        }
        parts.push(part);
    }
    parts
}

#[derive(Default)]
struct Conversation<'a> {
    system: Vec<Cow<'a, str>>,
    /// Consecutive messages of one speaker make one turn.
    turns: Vec<(Speaker, Vec<Cow<'a, str>>)>,
    /// The latest call that had each recorded id.
    calls: HashMap<&'a str, &'a Object>,
}

impl<'a> Conversation<'a> {
    fn add(&mut self, message: &'a Translated) {
        self.calls.extend(message.calls.iter().map(|call| (call.recorded_id.as_str(), &call.naming)));
        let mut parts: Vec<Cow<'a, str>> = message.parts.iter().map(Cow::from).collect();
        if let Some(recorded_id) = &message.answers {
            let unmatched = Object::new().with_text("name", &for_gemini(&wire_name(recorded_id)));
            let naming = self.calls.get(recorded_id.as_str()).map_or(unmatched, |naming| (*naming).clone());
            parts = vec![Object::new().with("functionResponse", naming.with("response", &parts[0])).to_string().into()];
        }
        let speaker = match message.speaker {
            Speaker::System if self.turns.is_empty() => return self.system.extend(parts),
            // The API has no place for a system message in mid-conversation.
            Speaker::System => Speaker::User,
            other => other,
        };
        match self.turns.last_mut() {
            Some((last_speaker, last_parts)) if *last_speaker == speaker => last_parts.extend(parts),
            _ if parts.is_empty() => {}
            _ => self.turns.push((speaker, parts)),
        }
    }
}

pub(super) fn encode(prompt: &Prompt<'_>) -> Object {
    let messages: Vec<Arc<Translated>> =
        prompt.messages.iter().map(|message| message.translated(ORIGINAL_FORM, || Translated::new(message))).collect();
    let mut conversation = Conversation::default();
    for message in &messages {
        conversation.add(message);
    }

    let mut body = Object::new();
    if !conversation.system.is_empty() {
        body.set("systemInstruction", Object::new().with("parts", json::list(&conversation.system)));
    }
    let contents = conversation.turns.iter().map(|(speaker, parts)| {
        let role = if *speaker == Speaker::Model { "model" } else { "user" };
        Object::new().with_text("role", role).with("parts", json::list(parts))
    });
    body.set("contents", json::list(contents));

    let mut tools = Vec::new();
    if !prompt.tools.is_empty() {
        tools.push(Object::new().with("functionDeclarations", json::list(prompt.tools)).to_string());
    }
    // The parameters may add tools that Google runs itself, such as a search.
    tools.extend(prompt.parameters.get("tools").items().map(|tool| tool.to_string()));
    if !tools.is_empty() {
        body.set("tools", json::list(tools));
    }
    add_parameters(&mut body, prompt);
    if prompt.tools.is_empty() {
        body.remove("toolConfig");
    } else if prompt.forbids_calls {
        body.set("toolConfig", r#"{"functionCallingConfig":{"mode":"NONE"}}"#);
    }
    body
}

fn add_parameters(body: &mut Object, prompt: &Prompt<'_>) {
    let mut generation = Object::new();
    if let Some(schema) = prompt.output_schema.filter(|schema| schema.is_object()) {
        generation.set("responseMimeType", Quoted("application/json"));
        generation.set("responseJsonSchema", Object::from(schema).without(&["$schema"]));
    }
    for (key, value) in prompt.parameters.members() {
        match camel_case(&key).as_str() {
            "tools" => {}
            "generationConfig" => generation.extend(value),
            "maxTokens" | "maxCompletionTokens" => generation.set("maxOutputTokens", value),
            "stop" if value.is_list() => generation.set("stopSequences", value),
            "stop" => generation.set("stopSequences", json::list([value])),
            key if TOP_LEVEL_PARAMETERS.contains(&key) => body.set(key, value),
            key => generation.set(key, value),
        }
    }
    if !generation.is_empty() {
        body.set("generationConfig", generation);
    }
}

/// Google's Python SDK spells a parameter `top_p`, and its API `topP`.
fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut characters = word.chars();
        joined.extend(characters.next().map(|first| first.to_ascii_uppercase()));
        joined.push_str(characters.as_str());
    }
    joined
}
