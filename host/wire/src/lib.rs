//! The formats in which model providers take requests and give replies. Nothing here does I/O.
//!
//! Reseal stores every message in OpenAI's form, and [`message`] is the typed view of that form. A [`Format`]
//! translates between it and one provider's API. There is one module for each: [`openai`], [`responses`],
//! [`anthropic`], [`gemini`] and [`ollama`].
//!
//! A format serves both ends of a connection:
//!
//! - As a client, the host makes a [`ModelCall`], sends its body, and pushes the bytes of the response into a
//!   [`ReplyReader`].
//! - As a server, the proxy parses a [`ClientRequest`], assembles the upstream's stream with the same [`Decoder`],
//!   and later emits the recorded [`Response`] again.
//!
//! This crate is an implementation detail of `reseal`, which pins its version. Its API may change in any release.

// Each module imports only those that are above it here.
pub mod json;
mod memo;

pub mod content;
mod failure;
pub mod message;
mod names;
mod schema;
mod thinking;

mod call_ids;
mod concessions;
mod draft;
mod stream;

mod prompt;

mod outgoing;
mod text_tools;

mod client_request;
mod format;

mod finishing;
mod offered_tools;
mod reply_reader;

mod model_call;

pub mod anthropic;
pub mod gemini;
pub mod openai;

pub mod ollama;
pub mod responses;

pub mod matching;
pub mod translation;

pub mod transcript;

pub mod atif;

#[cfg(test)]
mod format_tests;

pub use client_request::ClientRequest;
pub use draft::{Draft, ModelReply};
pub use failure::Failure;
pub use format::{Decoder, Format, Purpose, Response, Route, Server};
pub use memo::Memo;
pub use model_call::ModelCall;
pub use names::ToolNames;
pub use offered_tools::tool_warnings;
pub use outgoing::{ERASED, FileSupport, ONLY_FILES, chat_messages};
pub use prompt::{Abilities, Prompt, Question, RecordedMessage};
pub use reply_reader::{Received, ReplyReader};
pub use stream::{Fragment, Framer, LiveReply};
