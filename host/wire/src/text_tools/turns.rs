//! Rewrites a conversation with tools so that its calls and results are text.

use std::sync::Arc;

use reseal_kernel::RESULT_MARKER;

use super::{CALL_CLOSE, CALL_OPEN, ORIGINAL_FORM};
use crate::{
    content::{self, FilePart},
    json::Object,
    memo::Memo,
    message::ToolView,
    prompt::{RecordedMessage, sent_calls},
};

const RESULT_CLOSE: &str = "</tool_response>";

/// A message that stands for one or more of the same role. Chat templates demand that the roles alternate.
pub(crate) struct TextTurn {
    json: String,
    has_files: bool,
    memo: Memo,
}

impl TextTurn {
    fn new(role: &str, text: &str, files: &[Object]) -> Self {
        let message = Object::new().with_text("role", role).with("content", content::with_parts(text, files));
        Self { json: message.to_string(), has_files: !files.is_empty(), memo: Memo::default() }
    }

    pub(crate) fn as_recorded(&self) -> RecordedMessage<'_> {
        RecordedMessage { has_files: self.has_files, ..RecordedMessage::new(&self.json, &self.memo) }
    }
}

/// One message as text.
struct TextMessage {
    role: String,
    text: String,
    /// Its parts that are files.
    files: Vec<Object>,
    /// Keeps the turn that this message starts.
    turn: Memo,
}

impl TextMessage {
    fn new(recorded: &RecordedMessage<'_>) -> Self {
        let message = recorded.view();
        if message.is_result() {
            // A result must not be able to close its own tags.
            let content = message.text().replace(RESULT_CLOSE, "<\\/tool_response>");
            let text = format!("{RESULT_MARKER}\n{content}\n{RESULT_CLOSE}");
            return Self { role: "user".into(), text, files: Vec::new(), turn: Memo::default() };
        }
        let text = recorded.original_in(ORIGINAL_FORM).string().unwrap_or_else(|| {
            let mut text = message.text();
            for call in sent_calls(message) {
                let name = call.recorded.raw().get("function").get("name");
                let call = Object::new().with("name", name).with("arguments", call.arguments);
                text += &format!("\n{CALL_OPEN}\n{call}\n{CALL_CLOSE}");
            }
            text
        });
        let files =
            message.content().items().filter(|part| FilePart::read(*part).is_some()).map(Object::from).collect();
        Self { role: message.role_name(), text, files, turn: Memo::default() }
    }
}

fn instructions(tools: &[String]) -> String {
    let listed: Vec<String> = tools.iter().map(|tool| ToolView::parse(tool).function().to_string()).collect();
    format!(
        "You can call these tools:\n<tools>\n{}\n</tools>\n\nTo call one, write this and then stop:\n\
         {CALL_OPEN}\n{{\"name\": \"TOOL\", \"arguments\": {{\"KEY\": \"VALUE\"}}}}\n{CALL_CLOSE}\n\n\
         The result comes back in {RESULT_MARKER} tags, which you must never write yourself.",
        listed.join("\n")
    )
}

/// The conversation as turns of text. The tools are described in its system prompt, which is added if need be.
pub(crate) fn as_text(messages: &[RecordedMessage<'_>], tools: &[String]) -> Vec<Arc<TextTurn>> {
    let messages: Vec<Arc<TextMessage>> =
        messages.iter().map(|message| message.translated((), || TextMessage::new(message))).collect();
    let has_system_prompt = messages.first().is_some_and(|first| first.role == "system");

    let mut turns = Vec::new();
    if !has_system_prompt && !tools.is_empty() {
        turns.push(Arc::new(TextTurn::new("system", &instructions(tools), &[])));
    }
    for (index, group) in messages.chunk_by(|left, right| left.role == right.role).enumerate() {
        let takes_instructions = index == 0 && has_system_prompt && !tools.is_empty();
        let join = || {
            let texts: Vec<&str> = group.iter().map(|message| message.text.as_str()).collect();
            let mut text = texts.join("\n");
            if takes_instructions {
                text += &format!("\n\n{}", instructions(tools));
            }
            let files: Vec<Object> = group.iter().flat_map(|message| message.files.clone()).collect();
            TextTurn::new(&group[0].role, &text, &files)
        };
        // A turn can only grow, so the sizes of its parts tell whether it has changed.
        let sizes: Vec<_> = group.iter().map(|message| (message.text.len(), message.files.len())).collect();
        turns.push(group[0].turn.get((sizes, tools.len()), join));
    }
    turns
}
