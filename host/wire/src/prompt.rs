//! What a run asks its model, and what a format is given to encode a request from.

use std::sync::Arc;

use crate::{
    concessions::Dialect,
    json::Raw,
    memo::Memo,
    message::{CallView, MessageView, arguments_object},
    names::wire_name,
};

/// What a run asks its model, in OpenAI's form.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    /// The model's name.
    pub model: &'a str,
    /// A JSON object that is passed through with the request.
    pub parameters: Raw<'a>,
    /// The conversation.
    pub messages: &'a [RecordedMessage<'a>],
    /// The tools, each as JSON text.
    pub tools: &'a [String],
    /// Keeps the translation of the tools from one request to the next.
    pub tools_memo: &'a Memo,
    /// Keeps, from one request to the next, what the server has refused and what a person has been warned of.
    pub server_memo: &'a Memo,
    /// The JSON Schema of a final answer, if the server is to be told it.
    pub output_schema: Option<&'a str>,
    /// Whether the model is sent files at all.
    pub takes_files: bool,
    /// Whether the model has tools of its own. If not, they are described and called in text.
    pub has_native_tools: bool,
    /// Whether the model must answer in text, as for a summary.
    pub forbids_calls: bool,
    /// Whether to ask for a stream.
    pub stream: bool,
    /// What the server says of the model.
    pub abilities: Abilities,
    /// The size of context that the agent's author asked for.
    pub context_tokens: Option<u64>,
}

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
    /// The schema that the server is to hold the answer to.
    pub(crate) output_schema: Option<Raw<'a>>,
    pub(crate) dialect: Dialect,
}

/// What a server says of a model. Anything that it leaves out or garbles is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// Whether the model has tools of its own.
    pub tools: Option<bool>,
    /// Whether it can think before it answers.
    pub thinking: bool,
    /// Whether it takes images.
    pub vision: Option<bool>,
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
    /// Whether the server has refused a reply's signatures, even those that do not depend on earlier messages.
    pub(crate) is_unsigned: bool,
    /// Whether its content has files.
    pub has_files: bool,
    /// The names of those files, in order. OpenAI's form has no place for the name of an image.
    pub file_names: &'a [Option<String>],
    /// Whether a result is an error.
    pub is_error: bool,
    /// Keeps its translation from one request to the next.
    pub memo: &'a Memo,
}

impl<'a> RecordedMessage<'a> {
    /// A message with no files that is neither stale nor an error. Set the other fields afterwards.
    pub fn new(json: &'a str, memo: &'a Memo) -> Self {
        Self {
            json,
            original: None,
            is_stale: false,
            is_unsigned: false,
            has_files: false,
            file_names: &[],
            is_error: false,
            memo,
        }
    }

    pub(crate) fn view(&self) -> MessageView<'a> {
        MessageView::parse(self.json)
    }

    /// The reply in the provider's form of this name, if it has that form and may still be sent in it.
    pub(crate) fn original_in(&self, form: &str) -> Raw<'a> {
        if self.is_stale { Raw::default() } else { self.original_even_if_stale(form) }
    }

    pub(crate) fn original_even_if_stale(&self, form: &str) -> Raw<'a> {
        Raw::parse(self.original.unwrap_or_default()).get(form)
    }

    /// The message as a provider takes it. That is worked out once for each `form`.
    pub(crate) fn translated<K, T>(&self, form: K, translate: impl FnOnce() -> T) -> Arc<T>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        self.memo.get((form, self.is_stale, self.is_unsigned, self.json.len()), translate)
    }
}

/// The key under which a reply in OpenAI's form is kept as the model wrote it, with its thinking still in its text.
pub(crate) const OPENAI_FORM: &str = "openai";

/// What Google documents as the signature of a call that no Gemini model made.
pub(crate) const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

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
