//! Someone else's conversation in OpenAI's form: read from a file, and written out unchanged.

use std::path::Path;

use reseal_kernel::{Event, Role, Spec};

use crate::{
    Error, ErrorKind, Result, Snapshot,
    json::{self, Object, Raw},
    record::atif,
    text_file,
};

const FILE_BYTES_MAX: u64 = 1 << 30;

/// Messages, and the object that held them.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub(crate) envelope: Object,
    pub(crate) messages: Vec<String>,
}

fn unfit(why: impl std::fmt::Display) -> Error {
    let form = r#"a conversation is {"messages": […], "tools": […]}, a list of messages, or an ATIF trajectory"#;
    Error::new(ErrorKind::Conversation, format!("it {why}")).with_hint(form)
}

impl Conversation {
    /// Reads `{"messages", "tools"}`, a bare list of messages, or an ATIF trajectory.
    pub fn parse(text: &str) -> Result<Self> {
        let text = json::minify(text).map_err(|fault| unfit(format!("is {fault}")))?;
        let whole = Raw::parse(&text);
        if whole.get("steps").is_list() && whole.get("schema_version").text().starts_with("ATIF") {
            return atif::read(whole).map_err(unfit);
        }
        let messages = if whole.is_list() { whole } else { whole.get("messages") };
        if !messages.is_list() {
            return Err(unfit("has no list of messages"));
        }
        if let Some(at) = messages.items().position(|message| !message.is_object()) {
            return Err(unfit(format!("has a message, number {}, that is not an object", at + 1)));
        }
        let envelope = Object::from(whole).with("messages", "[]");
        Ok(Self { envelope, messages: messages.items().map(|message| message.to_string()).collect() })
    }

    /// Reads the conversations of a file, each with its line. A bad one does not spoil the others.
    pub fn read_all(path: &Path) -> Result<Vec<(usize, Result<Self>)>> {
        let bytes = text_file::read_unmarked(path, FILE_BYTES_MAX)?;
        let values = text_file::json_values(&bytes);
        let is_conversation = |item: Raw<'_>| item.get("messages").is_list() && !item.get("role").exists();
        Ok(match values[..] {
            [] => return Err(unfit("is empty").within(path.display())),
            // One list of conversations has no useful lines, so they are numbered.
            [(_, Ok(only))] if Raw::parse(only).items().any(is_conversation) => {
                (1..).zip(Raw::parse(only).items().map(|item| Self::parse(&item.to_string()))).collect()
            }
            _ => values.into_iter().map(|(line, value)| (line, value.map_err(unfit).and_then(Self::parse))).collect(),
        })
    }
}

pub(crate) fn role_of(message: Raw<'_>) -> Role {
    match message.get("role").text().as_str() {
        "system" | "developer" => Role::System,
        "user" => Role::User,
        "assistant" => Role::Assistant,
        "tool" | "function" => Role::Tool,
        _ => Role::Other,
    }
}

impl Snapshot {
    /// The spec, in which a proxied conversation has the parameters and tools of its latest request.
    pub(crate) fn spec_with_request(&self) -> Result<Spec> {
        let mut spec = self.spec()?;
        let mut next = spec.observed.is_some().then_some(self.root);
        while let Some(checkpoint) = next.map(|root| self.source().checkpoint(root)).transpose()? {
            if let Event::Observed { exchange: Some(exchange), .. } = checkpoint.event {
                spec.observed = self.source().text(exchange.request)?.or(spec.observed);
                break;
            }
            next = checkpoint.parent;
        }
        Ok(spec)
    }

    /// Every message as one line of `{"messages", "tools"}`. An imported conversation comes back as it was.
    pub fn to_openai(&self) -> Result<String> {
        let transcript = self.transcript()?;
        Ok(match self.spec_with_request()?.observed {
            Some(envelope) => {
                Object::from(Raw::parse(&envelope)).with("messages", transcript.messages_json()).to_string()
            }
            None => transcript.to_json(),
        })
    }
}
