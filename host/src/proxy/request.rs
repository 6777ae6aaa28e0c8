//! A client's request, and what makes two requests the same.

use reseal_wire::{
    ClientRequest, Format,
    json::{self, Raw},
    openai::OpenAi,
};

use crate::{Error, ErrorKind, Result};

/// The format that the proxy serves.
pub(super) const FORMAT: &dyn Format = &OpenAi;

/// The identity of a list of messages: a hash chain over each message's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct History(blake3::Hash);

impl History {
    pub(super) const EMPTY: Self = Self(blake3::Hash::from_bytes([0; 32]));

    pub(super) fn followed_by(self, message_identity: &str) -> Self {
        Self(blake3::keyed_hash(self.0.as_bytes(), message_identity.as_bytes()))
    }
}

/// The identity of a request's parameters, whatever their order and spacing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Parameters(blake3::Hash);

impl Parameters {
    pub(super) fn of(envelope: &str) -> Self {
        Self(blake3::hash(json::canonical(&ClientRequest::parameters(envelope).to_string()).as_bytes()))
    }
}

/// A request for a reply.
pub(super) struct ReplyRequest {
    /// The request with its messages left out.
    pub(super) envelope: String,
    pub(super) messages: Vec<String>,
    /// The identity of each prefix of the messages, from the empty one.
    pub(super) histories: Vec<History>,
    pub(super) parameters: Parameters,
    pub(super) wants_stream: bool,
    pub(super) wants_usage: bool,
    /// The run that a header named.
    pub(super) label: Option<String>,
}

impl ReplyRequest {
    pub(super) fn parse(body: &[u8], label: Option<String>) -> Result<Self> {
        let ClientRequest { envelope, messages } = FORMAT.parse_request(body).map_err(|fault| {
            Error::new(ErrorKind::Request, format!("the request {fault}"))
                .with_hint(r#"send a JSON object with "model" and "messages""#)
        })?;
        let mut history = History::EMPTY;
        let mut histories = vec![history];
        for message in &messages {
            history = history.followed_by(&FORMAT.message_identity(message));
            histories.push(history);
        }
        Ok(Self {
            parameters: Parameters::of(&envelope),
            wants_stream: FORMAT.asks_for_stream(Raw::parse(&envelope)),
            wants_usage: FORMAT.asks_for_usage(Raw::parse(&envelope)),
            envelope,
            messages,
            histories,
            label,
        })
    }

    /// The identity of all its messages.
    pub(super) fn history(&self) -> History {
        self.histories[self.messages.len()]
    }
}
