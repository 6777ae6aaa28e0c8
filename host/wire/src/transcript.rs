//! A whole conversation in OpenAI's form, as datasets and logs hold it.

use crate::json::{Object, Raw};

/// Messages, and the object that held them.
#[derive(Clone, Debug)]
pub struct Transcript {
    /// The object, with an empty list of messages.
    pub envelope: Object,
    /// Each message as JSON text.
    pub messages: Vec<String>,
}

impl Transcript {
    /// Reads `{"messages", "tools"}`, or a bare list of messages. The error completes "it …".
    pub fn read(document: Raw<'_>) -> Result<Self, String> {
        let messages = if document.is_list() { document } else { document.get("messages") };
        if !messages.is_list() {
            return Err("has no list of messages".into());
        }
        if let Some(index) = messages.items().position(|message| !message.is_object()) {
            return Err(format!("has a message, number {}, that is not an object", index + 1));
        }
        Ok(Self {
            envelope: Object::from(document).with("messages", "[]"),
            messages: messages.items().map(|message| message.to_string()).collect(),
        })
    }

    /// Whether a document is a list of conversations, and not a list of messages.
    pub fn is_list_of_them(document: Raw<'_>) -> bool {
        document.items().any(|item| item.get("messages").is_list() && !item.get("role").exists())
    }

    /// Puts a JSON list of messages back into the object that held it.
    pub fn write(envelope: &str, messages: &str) -> String {
        Object::from(Raw::parse(envelope)).with("messages", messages).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conversation_is_written_back_as_it_was() {
        let text = r#"{"id":7,"messages":[{"role":"user","n":1.50}],"tools":[]}"#;
        let read = Transcript::read(Raw::parse(text)).unwrap();
        assert_eq!(Transcript::write(&read.envelope.to_string(), &crate::json::list(read.messages)), text);
    }

    #[test]
    fn a_bad_message_is_named_by_its_number() {
        let refusal = Transcript::read(Raw::parse("[{}, 5]")).unwrap_err();
        assert_eq!(refusal, "has a message, number 2, that is not an object");
    }
}
