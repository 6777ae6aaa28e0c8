//! What a format is given, to encode a request from.

use std::sync::Arc;

use crate::{
    json::Raw,
    memo::Memo,
    message::{CallView, MessageView, arguments_object},
    names::wire_name,
};

/// A request in OpenAI's form, with its tools named as on the wire.
pub struct Prompt<'a> {
    pub(crate) model: &'a str,
    /// An object whose members the agent's author wants in every request.
    pub(crate) parameters: Raw<'a>,
    pub(crate) stream: bool,
    /// Whether the model must answer in text. The tools are still sent, or the provider's cache would miss.
    pub(crate) forbids_calls: bool,
    pub(crate) messages: &'a [RecordedMessage<'a>],
    /// Each in the format's own form.
    pub(crate) tools: &'a [String],
    pub(crate) abilities: Abilities,
    /// The size of context that the agent's author asked for.
    pub(crate) context_tokens: Option<u64>,
}

/// What a server says of a model. Anything that it leaves out or garbles is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// Whether the model has tools of its own.
    pub tools: Option<bool>,
    /// Whether it can think before it answers.
    pub thinking: bool,
    /// Its largest context.
    pub context_tokens: Option<u64>,
}

/// One message of a run, on its way into a request.
#[derive(Clone, Copy, Debug)]
pub struct RecordedMessage<'a> {
    /// The message in OpenAI's form.
    pub json: &'a str,
    /// A reply in its provider's own form, where that holds more.
    pub original: Option<&'a str>,
    /// Whether the messages before a reply have changed since, which voids its signed thinking.
    pub is_stale: bool,
    /// Whether a result is an error.
    pub is_error: bool,
    /// Keeps its translation from one request to the next.
    pub memo: &'a Memo,
}

impl<'a> RecordedMessage<'a> {
    pub(crate) fn view(&self) -> MessageView<'a> {
        MessageView::parse(self.json)
    }

    /// The reply in the provider's form of this name, if it has that form and may still be sent in it.
    pub(crate) fn original_in(&self, form: &str) -> Raw<'a> {
        match self.original {
            Some(original) if !self.is_stale => Raw::parse(original).get(form),
            _ => Raw::default(),
        }
    }

    /// The message as a provider takes it. That is worked out once for each `form`.
    pub(crate) fn translated<K, T>(&self, form: K, translate: impl FnOnce() -> T) -> Arc<T>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        self.memo.get((form, self.is_stale, self.json.len()), translate)
    }
}

/// A recorded call, fit to be sent back to a provider.
pub(crate) struct SentCall<'a> {
    pub(crate) recorded: CallView<'a>,
    pub(crate) id: String,
    /// The tool's name on the wire.
    pub(crate) name: String,
    /// A JSON object. Servers fail on every later request if they are sent anything else.
    pub(crate) arguments: String,
}

pub(crate) fn sent_calls(message: MessageView<'_>) -> impl Iterator<Item = SentCall<'_>> {
    message.calls().map(|recorded| SentCall {
        recorded,
        id: recorded.id(),
        name: wire_name(&recorded.name()),
        arguments: arguments_object(&recorded.arguments()),
    })
}
