//! What a model is asked, and what it answers.

use reseal_kernel::{Finish, Spec, Usage};
use reseal_wire::{ModelReply, message};

use super::context::Context;
use crate::{Cancellation, Observer, Result};

/// What a model is asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The messages and the tools.
    pub context: &'a Context,
    /// The stamped agent.
    pub spec: &'a Spec,
    /// How many replies the chain holds so far, summaries aside.
    pub replies: u64,
    /// Whether the last message asks for a summary, so that no call in the reply will run.
    pub wants_summary: bool,
    /// Says when the reply is no longer wanted. A model that sees this should return an error soon.
    pub cancellation: &'a Cancellation,
}

/// What a model answered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// An assistant message in OpenAI's form, as JSON text.
    pub message: String,
    /// Why the model stopped.
    pub finish: Finish,
    /// What it used, if the provider said.
    pub usage: Option<Usage>,
    /// The provider's own form, where the message alone would lose something.
    pub original: Option<String>,
    /// What wrote it, if the model did not.
    pub source: Option<String>,
    /// Set in place of a message that passed `reply_bytes`: how much of it was read.
    pub oversize: Option<u64>,
}

impl Reply {
    /// An assistant message in OpenAI's form.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// A final answer.
    pub fn text(text: &str) -> Self {
        Self::new(message::text("assistant", text).to_string())
    }

    /// One call, with its arguments as JSON text.
    pub fn call(tool: &str, arguments: &str) -> Self {
        let call = message::call("", tool, arguments);
        Self::new(message::with_calls(message::text("assistant", ""), [call]).to_string())
    }

    /// A message with its `finish_reason` and the JSON text of its `usage`, all in OpenAI's form.
    pub fn from_openai(message: &str, finish_reason: Option<&str>, usage: Option<&str>) -> Result<Self> {
        let finish = reseal_guest_abi::openai::finish(finish_reason.unwrap_or_default())?;
        let usage = reseal_guest_abi::openai::usage(usage.unwrap_or_default())?;
        Ok(Self { finish, usage, ..Self::new(message) })
    }

    pub(super) fn from_wire(reply: ModelReply) -> Self {
        Self { finish: reply.finish, usage: reply.usage, original: reply.original, ..Self::new(reply.message) }
    }
}

/// Answers requests, those of children side by side. A closure from a [`Request`] to a [`Reply`] is one.
pub trait Model: Send + Sync {
    /// Gets one whole reply. After an error nothing is sealed, and the run can be resumed.
    ///
    /// An error of the kind `context_overflow` leads to compaction, where that is on.
    fn reply(&self, request: &Request<'_>, observer: &mut dyn Observer) -> Result<Reply>;

    /// A key that is to be blanked out of all that is sealed.
    fn secret(&self) -> Option<&str> {
        None
    }

    /// All that is to be blanked out, for a model that has more secrets than its key.
    fn secrets(&self) -> Vec<&str> {
        self.secret().into_iter().collect()
    }

    /// The size of the model's context, where its server can say.
    fn context_tokens(&self) -> Option<u64> {
        None
    }
}

impl<F: Fn(&Request<'_>) -> Result<Reply> + Send + Sync> Model for F {
    fn reply(&self, request: &Request<'_>, _: &mut dyn Observer) -> Result<Reply> {
        self(request)
    }
}
