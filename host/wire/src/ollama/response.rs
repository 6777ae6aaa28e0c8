//! Reads a whole response, and writes one again, whole or as a stream.

use crate::{
    format::Response,
    json::{self, Object, Raw},
    message,
    prompt::Abilities,
};

/// Reads the response to `/api/show`.
pub(super) fn read_abilities(description: Raw<'_>) -> Abilities {
    let capabilities = description.get("capabilities");
    let can = |wanted: &str| capabilities.items().any(|capability| capability.text() == wanted);

    // The length is under the architecture's name. A model with several parts lists one for each.
    let info = description.get("model_info");
    let own_length = info.get(&format!("{}.context_length", info.get("general.architecture").text()));
    let other_lengths = info.members().filter(|(key, _)| key.ends_with(".context_length")).map(|(_, length)| length);
    let context_tokens =
        [own_length].into_iter().chain(other_lengths).filter_map(Raw::count).find(|length| *length > 0);

    let can_if_known = |wanted: &str| capabilities.is_list().then(|| can(wanted));
    Abilities {
        tools: can_if_known("tools"),
        vision: can_if_known("vision"),
        thinking: can("thinking"),
        context_tokens,
    }
}

pub(super) fn parse(body: &str) -> Option<Response> {
    let text = json::minify_body(body)?;
    let whole = Raw::parse(&text);
    let message = whole.get("message");
    let envelope = Object::from(whole).with("message", "null");
    message.is_object().then(|| Response { message: message.to_string(), envelope: envelope.to_string() })
}

pub(super) fn emit_whole(response: &Response) -> String {
    Object::from(Raw::parse(&response.envelope)).with("message", &response.message).to_string()
}

/// One line has the whole message, and a last one has the reason and the counts.
pub(super) fn emit_stream(response: &Response) -> String {
    let envelope = Object::from(Raw::parse(&response.envelope));
    let mut first = envelope.clone();
    first.retain(|key| ["model", "created_at"].contains(&key));
    let first = first.with("message", &response.message).with("done", false);
    let last = envelope.with("message", message::text("assistant", ""));
    format!("{first}\n{last}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_is_that_of_the_models_own_architecture() {
        let description = r#"{"capabilities": ["tools"], "model_info":
            {"clip.context_length": 77, "general.architecture": "qwen3", "qwen3.context_length": 40960}}"#;
        let expected =
            Abilities { tools: Some(true), vision: Some(false), thinking: false, context_tokens: Some(40960) };
        assert_eq!(read_abilities(Raw::parse(description)), expected);
    }

    #[test]
    fn a_server_that_lists_no_capabilities_leaves_tools_unknown() {
        assert_eq!(read_abilities(Raw::parse("{}")), Abilities::default());
        assert_eq!(read_abilities(Raw::parse(r#"{"capabilities": []}"#)).tools, Some(false));
    }
}
