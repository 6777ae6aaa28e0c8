//! A request that someone else's agent sent.

use crate::json::{self, Object, Raw, Span};

/// A client's request, with its messages apart so that each can be stored once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientRequest {
    /// The request with an empty list of messages, and with no spaces.
    pub envelope: String,
    /// The key of that list.
    pub list_key: &'static str,
    /// Each message in the format's own form and as it was written, with the position of its first item in the list.
    pub messages: Vec<(usize, String)>,
    /// Where each item of the list starts in the body.
    pub item_offsets: Vec<usize>,
}

impl ClientRequest {
    /// Reads a request that has its conversation under `messages`. The error completes "the request …".
    pub(crate) fn with_message_list(body: &[u8]) -> Result<Self, String> {
        Self::read(body, "messages", |items| items.iter().map(Raw::to_string).enumerate().collect())?.require_messages()
    }

    /// Reads a request that has its conversation under `list_key`, and lets `divide` make messages of its items.
    /// A value that is no list is given as the only item.
    ///
    /// A request repeats its whole history, so this passes over the messages as few times as it can.
    pub(crate) fn read(
        body: &[u8],
        list_key: &'static str,
        divide: impl Fn(&[Raw<'_>]) -> Vec<(usize, String)>,
    ) -> Result<Self, String> {
        let mut request = Self { envelope: String::new(), list_key, messages: Vec::new(), item_offsets: Vec::new() };
        let mut envelope = Object::new();
        for (key, value) in json_of(body)?.members() {
            if key == list_key {
                let items: Vec<Raw<'_>> = value.items().collect();
                let offset_of = |item: &Raw<'_>| Some(item.json()?.as_ptr() as usize - body.as_ptr() as usize);
                request.item_offsets = items.iter().filter_map(offset_of).collect();
                request.messages = if value.is_list() || !value.exists() { divide(&items) } else { divide(&[value]) };
                envelope.set(&key, "[]");
            } else {
                envelope.set(&key, json::minify(value.json().unwrap_or("null")).unwrap_or_default());
            }
        }
        if envelope.is_empty() || !request.messages.iter().all(|(_, message)| message.starts_with('{')) {
            return Err(request.lack_of_messages());
        }
        request.envelope = without_key(envelope).to_string();
        Ok(request)
    }

    /// Refuses a request that has no message.
    pub(crate) fn require_messages(self) -> Result<Self, String> {
        if self.messages.is_empty() { Err(self.lack_of_messages()) } else { Ok(self) }
    }

    fn lack_of_messages(&self) -> String {
        format!("has no list of {}, each an object", self.list_key)
    }

    /// Any request's body as it may be recorded. One that is empty counts as an empty object.
    pub fn whole(body: &[u8]) -> Result<String, String> {
        let request = json_of(if body.trim_ascii().is_empty() { b"{}" } else { body })?;
        if !request.is_object() {
            return Err("is not a JSON object".into());
        }
        json::minify(&without_key(request.into()).to_string()).map_err(|fault| format!("is {fault}"))
    }
}

fn json_of(body: &[u8]) -> Result<Raw<'_>, String> {
    let text = str::from_utf8(body).map_err(|_| "is not UTF-8")?;
    Span::whole(text.trim_start_matches('\u{feff}')).map(Raw::from).map_err(|fault| format!("is {fault}"))
}

/// Some gateways take their key in the body, and it must not be recorded.
fn without_key(request: Object) -> Object {
    request.without(&["api_key"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_envelope_keeps_all_but_the_messages_and_a_key() {
        let body = br#"{"model": "m", "api_key": "secret", "messages": [{"role": "user"}], "stop": [ ], "n": null}"#;
        let request = ClientRequest::with_message_list(body).unwrap();
        assert_eq!(request.messages, [(0, r#"{"role": "user"}"#.into())]);
        assert_eq!(request.envelope, r#"{"model":"m","messages":[],"stop":[],"n":null}"#);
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
