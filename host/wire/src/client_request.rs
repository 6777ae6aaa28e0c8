//! A request that someone else's agent sent.

use crate::json::{self, Object, Raw};

/// These members say how a reply is delivered, or hold the messages. They are no parameters of the model.
const NOT_PARAMETERS: [&str; 3] = ["messages", "stream", "stream_options"];

/// A client's request, with its messages apart so that each can be stored once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientRequest {
    /// The request with an empty list of messages.
    pub envelope: String,
    /// Each message as JSON text, in the format's own form.
    pub messages: Vec<String>,
}

impl ClientRequest {
    /// Reads a request that has its conversation under `messages`. The error completes "the request …".
    pub(crate) fn with_message_list(body: &[u8]) -> Result<Self, String> {
        Self::read(body, "messages", Self::each_item)
    }

    /// Takes each item of a list as one message.
    pub(crate) fn each_item(conversation: Raw<'_>) -> Vec<String> {
        conversation.items().map(|message| message.to_string()).collect()
    }

    /// Reads a request that has its conversation under `key`, and lets `divide` cut that into messages.
    pub(crate) fn read(body: &[u8], key: &str, divide: impl Fn(Raw<'_>) -> Vec<String>) -> Result<Self, String> {
        let text = str::from_utf8(body).map_err(|_| "is not UTF-8")?;
        let text = json::minify(text.trim_start_matches('\u{feff}')).map_err(|fault| format!("is {fault}"))?;
        let request = Raw::parse(&text);

        let messages = divide(request.get(key));
        if messages.is_empty() || !messages.iter().all(|message| message.starts_with('{')) {
            return Err(format!("has no list of {key}, each an object"));
        }
        // Some gateways take their key in the body, and it must not be recorded.
        let envelope = Object::from(request).with(key, "[]").without(&["api_key"]);
        Ok(Self { envelope: envelope.to_string(), messages })
    }

    /// The members of an envelope that must be equal for two requests to be the same.
    pub fn parameters(envelope: &str) -> Object {
        Object::without_nulls(Raw::parse(envelope)).without(&NOT_PARAMETERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_envelope_keeps_all_but_the_messages_and_a_key() {
        let body = br#"{"model": "m", "api_key": "secret", "messages": [{"role": "user"}], "stream": true, "n": null}"#;
        let request = ClientRequest::with_message_list(body).unwrap();
        assert_eq!(request.messages, [r#"{"role":"user"}"#]);
        assert_eq!(request.envelope, r#"{"model":"m","messages":[],"stream":true,"n":null}"#);
        assert_eq!(ClientRequest::parameters(&request.envelope).to_string(), r#"{"model":"m"}"#);
    }

    #[test]
    fn a_request_without_messages_is_refused() {
        for body in ["{}", r#"{"messages": []}"#, r#"{"messages": ["Hello"]}"#, "[]"] {
            let refusal = ClientRequest::with_message_list(body.as_bytes()).unwrap_err();
            assert_eq!(refusal, "has no list of messages, each an object");
        }
        assert_eq!(ClientRequest::with_message_list(b"\xff").unwrap_err(), "is not UTF-8");
    }
}
