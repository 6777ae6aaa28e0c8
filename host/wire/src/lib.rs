//! The formats in which model providers take requests and give replies. Nothing here does I/O.
//!
//! Reseal stores every message in OpenAI's form, and [`message`] is the typed view of that form. A [`Format`]
//! translates between it and one provider's API. There is one module for each: [`openai`], [`anthropic`] and
//! [`ollama`].
//!
//! A format serves both ends of a connection:
//!
//! - As a client, the runner makes a [`ModelCall`], sends its body, and pushes the bytes of the response into a
//!   [`ReplyReader`].
//! - As a server, the proxy parses a [`ClientRequest`], assembles the upstream's stream with the same [`Decoder`],
//!   and later emits the recorded [`Response`] again.
//!
//! This crate is an implementation detail of `reseal`, which pins its version. Its API may change in any release.

// Each module imports only those that are above it here.
pub mod json;
mod memo;

mod failure;
pub mod message;
mod names;
mod thinking;

mod draft;
mod prompt;
mod stream;
mod text_tools;

mod client_request;
mod format;

mod model_call;
mod reply_reader;

pub mod anthropic;
pub mod openai;

pub mod ollama;

pub mod transcript;

pub mod atif;

#[cfg(test)]
mod format_tests;

pub use client_request::ClientRequest;
pub use draft::{Draft, ModelReply};
pub use failure::Failure;
pub use format::{Decoder, Format, Purpose, Response, Server};
pub use memo::Memo;
pub use model_call::{ModelCall, Question};
pub use names::ToolNames;
pub use prompt::{Abilities, Prompt, RecordedMessage};
pub use reply_reader::{Received, ReplyReader};
pub use stream::{Fragment, Framer, LiveReply};
