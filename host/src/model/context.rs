//! Splices the kernel's plan into messages in OpenAI's form.

use std::{collections::HashSet, sync::Arc};

use reseal_kernel::{Cid, Entry, Part, Payload, Plan, Spec};

use crate::{
    Result, Source,
    json::{self, Object, Quoted, Raw},
    model::memo::Memo,
    store::{overlay::Overlay, source::ERASED},
};

/// One message of a [`Context`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The message in OpenAI's form.
    pub json: String,
    /// A reply in its provider's own form, where that holds more.
    pub original: Option<String>,
    /// Whether the messages before a reply have changed since, which voids its signed thinking.
    pub stale: bool,
    /// Whether a result is an error.
    pub error: bool,
    memo: Memo,
}

impl Message {
    /// The message as a provider takes it. That is worked out once for each `form`.
    pub(crate) fn translated<K, T>(&self, form: K, translate: impl FnOnce() -> T) -> Arc<T>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        self.memo.get((form, self.stale, self.json.len()), translate)
    }
}

impl From<Object> for Message {
    fn from(json: Object) -> Self {
        Self { json: json.to_string(), ..Self::default() }
    }
}

/// What a model is shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// The messages, oldest first.
    pub messages: Vec<Message>,
    /// The tools, each as JSON text in OpenAI's form.
    pub tools: Vec<String>,
    /// The id and the tool of each call in the latest reply.
    calls: Vec<(String, String)>,
    /// Whether something in it was erased.
    has_gaps: bool,
    /// For the tools.
    pub(crate) memo: Memo,
}

impl Context {
    /// `{"messages", "tools"}`.
    pub fn to_json(&self) -> String {
        Object::new().with("messages", self.messages_json()).with("tools", json::list(&self.tools)).to_string()
    }

    pub(crate) fn messages_json(&self) -> String {
        json::list(self.messages.iter().map(|message| &message.json))
    }

    pub(crate) fn splice(earlier: Option<Self>, plan: &Plan, spec: &Spec, source: &dyn Source) -> Result<Self> {
        let mut context = earlier.filter(|_| plan.extends).unwrap_or_default();
        let source: &dyn Source = &Overlay::holding(source.read_ahead(&payloads_of(plan))?, source);
        for tool in &plan.tools {
            context.tools.push(source.splice(std::slice::from_ref(tool))?);
        }
        context.extend(&plan.entries, source)?;
        match &spec.observed {
            Some(envelope) => {
                context.tools = Raw::parse(envelope).get("tools").items().map(|tool| tool.to_string()).collect()
            }
            None if plan.entries.iter().any(|entry| matches!(entry, Entry::Observed(_))) => context.pair_calls(),
            None => {}
        }
        Ok(context)
    }

    pub(crate) fn extend(&mut self, entries: &[Entry], source: &dyn Source) -> Result<()> {
        for entry in entries {
            let message = match entry {
                Entry::System(parts) => json::message("system", &self.text(parts, source)?).into(),
                Entry::User(parts) => {
                    if self.has_gaps {
                        self.void_signatures();
                    }
                    json::message("user", &self.text(parts, source)?).into()
                }
                Entry::Assistant { step, message, original, stale } => {
                    let original = original.map(|original| source.text(original)).transpose()?;
                    let json = source.text(*message)?;
                    if json.is_none() || original == Some(None) {
                        self.note_gap();
                    }
                    let original = original.flatten().filter(|_| json.is_some());
                    let json =
                        self.name_calls(json.unwrap_or_else(|| json::message("assistant", ERASED).to_string()), *step);
                    Message { json, original, stale: *stale, ..Message::default() }
                }
                Entry::Result { call, content, error } => {
                    let content = self.text(content, source)?;
                    match self.calls.get(call.index as usize) {
                        Some((id, name)) => Message { error: *error, ..tool_message(id, name, &content).into() },
                        None => orphan(&content),
                    }
                }
                Entry::Observed(message) => {
                    let json = source.text(*message)?.filter(|json| Raw::parse(json).is_object());
                    Message {
                        json: json.unwrap_or_else(|| json::message("user", ERASED).to_string()),
                        stale: true,
                        ..Message::default()
                    }
                }
                _ => return Err(crate::Error::unknown_plan()),
            };
            self.messages.push(message);
        }
        Ok(())
    }

    fn text(&mut self, parts: &[Part], source: &dyn Source) -> Result<String> {
        let text = source.splice(parts)?;
        // The marker alone proves nothing, since anyone can write it.
        for part in parts.iter().filter(|_| text.contains(ERASED)) {
            if let Part::Range { payload, .. } = part
                && source.intact_size(payload.cid())?.is_none()
            {
                self.note_gap();
            }
        }
        Ok(text)
    }

    /// The time of an erasure is not in the chain, so only the latest episode keeps its thinking.
    fn note_gap(&mut self) {
        self.has_gaps = true;
        self.void_signatures();
    }

    fn void_signatures(&mut self) {
        self.messages.iter_mut().for_each(|message| message.stale = true);
    }

    /// Remembers a reply's calls. The reply stays as it is, unless it lacks a role or usable ids.
    fn name_calls(&mut self, json: String, step: u64) -> String {
        let reply = Raw::parse(&json);
        let (mut used, mut calls, mut is_whole) = (HashSet::new(), Vec::new(), reply.get("role").exists());
        self.calls.clear();
        for (index, call) in reply.get("tool_calls").items().enumerate() {
            let mut id = call.get("id").text();
            if id.is_empty() || !used.insert(id.clone()) {
                (id, is_whole) = (format!("call_{step}_{index}"), false);
            }
            calls.push((call, id.clone()));
            self.calls.push((id, call.get("function").get("name").text()));
        }
        if is_whole {
            return json;
        }
        let mut mended = Object::from(reply).with_text("role", "assistant");
        if !calls.is_empty() {
            mended.set(
                "tool_calls",
                json::list(calls.iter().map(|(call, id)| Object::from(*call).with("id", Quoted(id)))),
            );
        }
        mended.to_string()
    }

    /// Gives every call a result and every result a call, which an observed conversation may lack.
    fn pair_calls(&mut self) {
        let mut messages = std::mem::take(&mut self.messages).into_iter().peekable();
        let is_result = |message: &Message| Raw::parse(&message.json).get("role").text() == "tool";
        let content = |message: &Message| Raw::parse(&message.json).get("content").content_text();
        while let Some(mut message) = messages.next() {
            if is_result(&message) {
                self.messages.push(orphan(&content(&message)));
                continue;
            }
            let recorded_ids: Vec<String> =
                Raw::parse(&message.json).get("tool_calls").items().map(|call| call.get("id").text()).collect();
            if recorded_ids.is_empty() {
                self.messages.push(message);
                continue;
            }
            message.json = self.name_calls(message.json, self.messages.len() as u64);
            self.messages.push(message);
            let mut results: Vec<Message> = std::iter::from_fn(|| messages.next_if(is_result)).collect();
            for (recorded, (id, name)) in recorded_ids.iter().zip(&self.calls) {
                let at =
                    results.iter().position(|result| Raw::parse(&result.json).get("tool_call_id").text() == *recorded);
                self.messages.push(match at.map(|at| results.remove(at)) {
                    Some(result) if recorded == id => result,
                    Some(result) => tool_message(id, name, &content(&result)).into(),
                    None => tool_message(id, name, "No result was recorded for this call.").into(),
                });
            }
            self.messages.extend(results.iter().map(|result| orphan(&content(result))));
        }
    }
}

fn payloads_of(plan: &Plan) -> Vec<Cid> {
    let of_part = |part: &Part| if let Part::Range { payload, .. } = part { Some(payload.cid()) } else { None };
    let of_entry = |entry: &Entry| match entry {
        Entry::System(parts) | Entry::User(parts) | Entry::Result { content: parts, .. } => {
            parts.iter().filter_map(of_part).collect()
        }
        Entry::Assistant { message, original, .. } => [message].into_iter().chain(original).map(Payload::cid).collect(),
        Entry::Observed(message) => vec![message.cid()],
        _ => Vec::new(),
    };
    plan.tools.iter().filter_map(of_part).chain(plan.entries.iter().flat_map(of_entry)).collect()
}

fn tool_message(id: &str, name: &str, content: &str) -> Object {
    Object::new()
        .with_text("role", "tool")
        .with_text("tool_call_id", id)
        .with_text("name", name)
        .with_text("content", content)
}

fn orphan(content: &str) -> Message {
    json::message("user", &format!("The result of a call that is no longer on record:\n{content}")).into()
}
