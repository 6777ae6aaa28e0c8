//! Outside loops: runs whose program owns the prompt and the loop, while the kernel owns the effects.
//!
//! After a crash the program runs again from its start. It asks a [`Session`] before each model request and each call.
//! What is already sealed is answered from the chain, and the first step that is not goes *live*.
//!
//! | module | job |
//! |---|---|
//! | `session` | answers the program, and seals what goes live. Start reading here |
//! | `history` | an index of the replies and calls that a chain holds |
//! | `parts` | stores the messages of a request once, and reads them back |
//! | `cursor` | which sealed steps this execution of the program has asked for |
//! | `identity`, `divergence` | when two requests or calls are the same, and where they differ |
//! | `ledger` | the chain that a session reads, and the run that it writes |

mod cursor;
mod divergence;
mod history;
mod identity;
mod ledger;
mod parts;
mod session;

use std::time::Duration;

pub(crate) use divergence::Divergence;
use reseal_kernel::{CallId, Effect, Usage};
pub(crate) use session::{Session, Waits};

/// What the program wants to send to its model. Every string is JSON text.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelRequest {
    /// The live call inside which it is made.
    pub(crate) inside: Option<CallId>,
    pub(crate) messages: Vec<String>,
    /// The rest of the request, each as an object with one member.
    pub(crate) fields: Vec<String>,
    /// The provider's id of the reply that it continues, if the provider holds the earlier messages. It is plain text.
    pub(crate) follows: Option<String>,
    /// Whether the framework has restored its own state, so that the program starts in the middle.
    pub(crate) is_resumed: bool,
}

/// What the model answered.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelReply {
    /// The framework's own form, as JSON text.
    pub(crate) value: String,
    /// The same as an assistant message in OpenAI's form, for people.
    pub(crate) message: String,
    /// The user's text, if the request ended in a message from the user.
    pub(crate) input: Option<String>,
    pub(crate) usage: Option<Usage>,
}

/// A call that the program wants to start.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallRequest {
    /// The live call inside which it is made.
    pub(crate) inside: Option<CallId>,
    pub(crate) name: String,
    /// JSON text.
    pub(crate) arguments: String,
    pub(crate) effect: Effect,
    /// The id that a model gave it.
    pub(crate) provider_id: Option<String>,
    /// As for a [`ModelRequest`].
    pub(crate) is_resumed: bool,
}

/// What a session tells its program to do. `docs/adapters.md` describes each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    RecordedReply { value: String },
    LiveRequest { ticket: u64 },
    RecordedCall { call: CallId, value: String, failed: bool },
    ResolvedCall { call: CallId, text: String, failed: bool },
    DeniedCall { call: CallId, message: String },
    LiveCall { call: CallId, key: String, edited_arguments: Option<String> },
    Sealed,
    Closed,
    Again(Duration),
    Waiting,
    Diverged(Divergence),
}
