//! An upstream's answer: put together from a stream, kept in two parts, and served again in either form.

use std::collections::BTreeMap;

use crate::{
    json::{self, Object, Raw},
    model::{Deltas, has_content},
};

pub(super) const DONE: &str = "[DONE]";

pub(super) struct Completion {
    /// The first choice's message.
    pub(super) message: String,
    /// The completion with that message left out.
    pub(super) rest: String,
}

/// A completion with `message` in its first choice.
fn with_message(completion: Raw<'_>, message: &str) -> String {
    let choices = completion.get("choices").items().enumerate().map(|(at, choice)| match at {
        0 => Object::from(choice).with("message", message).to_string(),
        _ => choice.to_string(),
    });
    Object::from(completion).with("choices", json::list(choices)).to_string()
}

pub(super) fn event(data: impl std::fmt::Display) -> String {
    format!("data: {data}\n\n")
}

impl Completion {
    /// `None` for anything but a completion.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = json::minify(text.trim_start_matches('\u{feff}')).ok()?;
        let whole = Raw::parse(&text);
        let message = whole.get("choices").items().next()?.get("message");
        message.is_object().then(|| Self { message: message.to_string(), rest: with_message(whole, "null") })
    }

    pub(super) fn to_json(&self) -> String {
        with_message(Raw::parse(&self.rest), &self.message)
    }

    /// The same as a stream. Each message comes in one piece.
    pub(super) fn to_events(&self, wants_usage: bool) -> String {
        let text = self.to_json();
        let (whole, mut events) = (Raw::parse(&text), String::new());
        let mut frame = Object::from(whole).with_text("object", "chat.completion.chunk");
        frame.remove("usage");
        let chunk = |choice: Object| event(frame.clone().with("choices", json::list([choice])));
        for choice in whole.get("choices").items() {
            let (message, mut end) = (choice.get("message"), Object::from(choice));
            let mut delta = Object::from(message);
            let calls =
                message.get("tool_calls").items().enumerate().map(|(at, it)| Object::from(it).with("index", at));
            if message.get("tool_calls").exists() {
                delta.set("tool_calls", json::list(calls));
            }
            end.remove("message");
            let logprobs = end.remove("logprobs").unwrap_or("null".into());
            let start = Object::new().with("index", choice.get("index").count().unwrap_or(0)).with("delta", delta);
            events += &chunk(start.with("logprobs", logprobs).with("finish_reason", "null"));
            events += &chunk(end.with("delta", "{}"));
        }
        if wants_usage && whole.get("usage").exists() {
            events += &event(frame.with("choices", "[]").with("usage", whole.get("usage")));
        }
        events + &event(DONE)
    }
}

#[derive(Default)]
struct Choice {
    deltas: Deltas,
    logprobs: BTreeMap<String, Vec<String>>,
    other: Object,
}

impl Choice {
    fn add(&mut self, piece: Raw<'_>) {
        for (key, value) in piece.members().filter(|(_, value)| value.exists() && value.json() != Some("\"\"")) {
            match key.as_str() {
                "delta" => self.deltas.add(value),
                "logprobs" => value.members().filter(|(_, list)| list.exists()).for_each(|(kind, list)| {
                    self.logprobs.entry(kind).or_default().extend(list.items().map(|item| item.to_string()));
                }),
                _ => self.other.set(&key, value),
            }
        }
    }

    fn whole(self) -> Object {
        let logprobs = self.logprobs.iter().fold(Object::new(), |all, (kind, list)| all.with(kind, json::list(list)));
        let whole = self.other.with("message", self.deltas.message());
        if logprobs.is_empty() { whole } else { whole.with("logprobs", logprobs) }
    }
}

/// A completion while its chunks arrive.
#[derive(Default)]
pub(super) struct Chunks {
    choices: BTreeMap<u64, Choice>,
    other: Object,
    pub(super) is_done: bool,
    /// Whether the upstream has put an error in the stream.
    pub(super) has_failed: bool,
}

impl Chunks {
    /// Takes the data of one event, and says whether it had more of a message.
    pub(super) fn add(&mut self, data: &str) -> bool {
        let chunk = Raw::parse(data);
        self.is_done |= data == DONE;
        self.has_failed |= crate::model::http::is_error(chunk) || !(chunk.is_object() || self.is_done);
        for choice in chunk.get("choices").items() {
            self.choices.entry(choice.get("index").count().unwrap_or(0)).or_default().add(choice);
        }
        // Obfuscation is padding that hides each chunk's length. A filter's chunks have an empty id and time.
        let is_kept = |(key, value): &(String, Raw<'_>)| {
            !matches!(value.json(), None | Some("\"\"" | "0")) && !["choices", "obfuscation"].contains(&&**key)
        };
        chunk.members().filter(is_kept).for_each(|(key, value)| self.other.set(&key, value));
        chunk.get("choices").items().any(|choice| has_content(choice.get("delta")))
    }

    /// Whether a client that has seen all of this could take the reply as whole.
    pub(super) fn has_ended(&self) -> bool {
        let is_finished = |choice: &Choice| choice.other.get("finish_reason").exists();
        self.is_done || (!self.choices.is_empty() && self.choices.values().all(is_finished))
    }

    pub(super) fn completion(self) -> Option<Completion> {
        let is_whole = self.has_ended() && !self.has_failed;
        let choices = json::list(self.choices.into_values().map(Choice::whole));
        let whole = self.other.with_text("object", "chat.completion").with("choices", choices);
        Completion::parse(&whole.to_string()).filter(|_| is_whole)
    }
}
