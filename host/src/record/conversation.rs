//! Reads someone else's conversation from a file, and writes a chain out as a conversation in OpenAI's form.
//!
//! A conversation's *envelope* is the JSON object around its messages. An import stamps the envelope into the
//! definition, so that an export can give the conversation back unchanged.

use std::{fmt::Display, path::Path};

use reseal_kernel::{Event, Payload, Spec};
use reseal_wire::{
    atif,
    json::{self, Object, Raw},
    transcript::Transcript,
};

use crate::{Error, ErrorKind, Result, Snapshot, json_lines, text_file::Decoded};

/// A file of conversations is read into memory whole, so its size is bounded.
const FILE_BYTES_MAX: u64 = 1 << 30;

/// Messages, and the object that held them.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub(crate) envelope: Object,
    pub(crate) messages: Vec<String>,
}

impl Conversation {
    /// Reads `{"messages", "tools"}`, a bare list of messages, or an ATIF trajectory.
    pub fn parse(text: &str) -> Result<Self> {
        let text = json::minify(text).map_err(|fault| not_a_conversation(format!("is {fault}")))?;
        let document = Raw::parse(&text);
        let transcript = if atif::is_trajectory(document) { atif::read(document) } else { Transcript::read(document) };
        let Transcript { envelope, messages } = transcript.map_err(not_a_conversation)?;
        Ok(Self { envelope, messages })
    }

    /// Reads the conversations of a file, each with its line number. A bad one does not affect the others.
    pub fn read_all(path: &Path) -> Result<Vec<(usize, Result<Self>)>> {
        let file = Decoded::read(path, FILE_BYTES_MAX)?;
        let values = json_lines::values(&file);
        if values.is_empty() {
            return Err(not_a_conversation("is empty").within(path.display()));
        }

        let mut conversations = Vec::new();
        if let [(_, Ok(only))] = values[..]
            && Transcript::is_list_of_them(Raw::parse(only))
        {
            // The items of one list have no useful line numbers, so they are numbered by position.
            for (number, item) in (1..).zip(Raw::parse(only).items()) {
                conversations.push((number, Self::parse(&item.to_string())));
            }
            return Ok(conversations);
        }
        for (line, value) in values {
            conversations.push((line, value.map_err(not_a_conversation).and_then(Self::parse)));
        }
        Ok(conversations)
    }
}

/// `why` completes a sentence that starts with "it".
fn not_a_conversation(why: impl Display) -> Error {
    let form = r#"a conversation is {"messages": […], "tools": […]}, a list of messages, or an ATIF trajectory"#;
    Error::new(ErrorKind::Conversation, format!("it {why}")).with_hint(form)
}

impl Snapshot {
    /// Every message as one line of `{"messages", "tools"}`. An imported conversation comes back as it was.
    pub fn to_openai(&self) -> Result<String> {
        let transcript = self.transcript()?;
        Ok(match self.spec_with_request()?.observed {
            Some(envelope) => Transcript::write(&envelope, &transcript.messages_json()),
            None => transcript.to_json(),
        })
    }

    /// The spec, in which a proxied conversation has the parameters and tools of its latest request.
    pub(crate) fn spec_with_request(&self) -> Result<Spec> {
        let mut spec = self.spec()?;
        if spec.observed.is_some()
            && let Some(request) = self.latest_request()?
            && let Some(envelope) = self.source().text(request)?
        {
            spec.observed = Some(envelope);
        }
        Ok(spec)
    }

    /// The envelope of the latest request that the proxy recorded in this chain.
    fn latest_request(&self) -> Result<Option<Payload>> {
        let mut next = Some(self.root);
        while let Some(root) = next {
            let checkpoint = self.source().checkpoint(root)?;
            if let Event::Observed { exchange: Some(exchange), .. } = checkpoint.event {
                return Ok(Some(exchange.request));
            }
            next = checkpoint.parent;
        }
        Ok(None)
    }
}
