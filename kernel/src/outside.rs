//! The stored types of an outside loop: a run whose program owns the prompt and the loop.
//!
//! The kernel builds no prompt for such a run, and corrects nothing in it. It records each reply with its request, and
//! rules on each call that the program asks to start. The rules are in `activation/program.rs`.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use crate::{CallId, Effect, Payload, Stage, Usage, codec::is_default};

/// What an outside loop's definition says about tools. It lists them by name, since they may change from step to step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Outside {
    /// The tools whose every call needs approval, whatever the mode.
    #[serde(skip_serializing_if = "is_default")]
    pub ask: BTreeSet<String>,
    /// What running a tool does. This overrides the effect that the program declares with a call.
    #[serde(skip_serializing_if = "is_default")]
    pub effects: BTreeMap<String, Effect>,
}

/// A reply that the program got from its model, with the request that led to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProgramReply {
    /// The call inside which the request was made, as when a tool runs another agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inside: Option<CallId>,
    /// The step of an earlier reply, from whose request this one copies messages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<u64>,
    /// The request's messages, in the framework's own form.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Vec<RequestMessages>,
    /// The rest of the request. Each is a JSON object with one member, so that one which does not change is stored once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Vec<Payload>,
    /// The user's text, if the request ends in a message from the user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input: Option<Payload>,
    /// The reply as an assistant message in OpenAI's form, for people.
    pub message: Payload,
    /// The reply in the framework's own form, which the program gets back when it runs again.
    pub original: Payload,
    /// What it used. `None` is unknown, not zero.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
}

impl ProgramReply {
    /// A reply to an empty request. Set the other fields afterwards.
    pub fn new(message: Payload, original: Payload) -> Self {
        Self {
            inside: None,
            base: None,
            messages: Vec::new(),
            fields: Vec::new(),
            input: None,
            message,
            original,
            usage: None,
        }
    }

    /// The payloads of the request that this event links: its fields, and the messages that it does not copy.
    #[doc(hidden)]
    pub fn request_payloads(&self) -> impl Iterator<Item = Payload> {
        let new_messages = self.messages.iter().filter_map(|messages| match messages {
            RequestMessages::One(message) => Some(*message),
            RequestMessages::Copy { .. } => None,
        });
        new_messages.chain(self.fields.iter().copied())
    }
}

/// Consecutive messages of a request. Copying keeps a step as small as what it adds to the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum RequestMessages {
    /// One message.
    One(Payload),
    /// Messages of the request at [`ProgramReply::base`].
    Copy {
        /// The position of the first, counting from 0.
        from: u32,
        /// How many there are.
        count: u32,
    },
}

/// A call that the program asks to start. Its id is `STEP.0`, where the step is that of this event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProgramCall {
    /// The tool's name.
    pub name: Payload,
    /// Its arguments, as JSON.
    pub arguments: Payload,
    /// The effect that the program declares, which applies unless the definition lists the tool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: Effect,
    /// The call inside which this one is made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inside: Option<CallId>,
    /// The reply that asked for it, and its position among that reply's calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asked_by: Option<CallId>,
    /// A read that failed, and that this call tries again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: Option<CallId>,
}

impl ProgramCall {
    /// A write that no reply asked for. Set the other fields afterwards.
    pub fn new(name: Payload, arguments: Payload) -> Self {
        Self { name, arguments, effect: Effect::Write, inside: None, asked_by: None, replaces: None }
    }
}

/// A call of the program's that has no result yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OpenProgramCall {
    /// The step at which the program asked for it.
    pub step: u64,
    /// The tool's name.
    pub name: Payload,
    /// The program's arguments, or those that a person gave in their place.
    pub arguments: Payload,
    /// What running it does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: Effect,
    /// How far it has progressed.
    pub stage: Stage,
    /// Whether a person has approved it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
}

impl OpenProgramCall {
    /// Its id.
    pub fn id(&self) -> CallId {
        CallId { step: self.step, index: 0 }
    }
}
