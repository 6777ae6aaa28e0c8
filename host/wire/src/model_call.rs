//! One call to a model, in any format: the request to send, and what is done to the reply before it is sealed.

use std::sync::Arc;

use reseal_kernel::{Finish, RESULT_MARKER};

use crate::{
    draft::{Draft, ModelReply},
    format::{Format, Purpose},
    json::{self, Object, Quoted, Raw},
    memo::Memo,
    message::{self, MessageView, ToolView},
    names::{ToolNames, wire_name},
    prompt::{Abilities, Prompt, RecordedMessage},
    reply_reader::ReplyReader,
    stream::LiveReply,
    text_tools::{self, TextTurn},
    thinking::split_thinking,
};

/// What a run asks its model, in OpenAI's form.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    /// The model's name.
    pub model: &'a str,
    /// A JSON object that is passed through with the request.
    pub parameters: Raw<'a>,
    /// The conversation.
    pub messages: &'a [RecordedMessage<'a>],
    /// The tools, each as JSON text.
    pub tools: &'a [String],
    /// Keeps the translation of the tools from one request to the next.
    pub tools_memo: &'a Memo,
    /// Whether the model has tools of its own. If not, they are described and called in text.
    pub has_native_tools: bool,
    /// Whether the model must answer in text, as for a summary.
    pub forbids_calls: bool,
    /// Whether to ask for a stream.
    pub stream: bool,
    /// What the server says of the model.
    pub abilities: Abilities,
    /// The size of context that the agent's author asked for.
    pub context_tokens: Option<u64>,
}

/// The tools of a request, as one format takes them.
struct OfferedTools {
    names: ToolNames,
    encoded: Vec<String>,
}

impl OfferedTools {
    fn new(format: &dyn Format, tools: &[String]) -> Self {
        let encode = |tool: &String| {
            let tool = ToolView::parse(tool);
            format.encode_tool(message::renamed(tool.raw(), &wire_name(&tool.name())).to_string())
        };
        Self { names: ToolNames::new(tools), encoded: tools.iter().map(encode).collect() }
    }
}

/// A question in one format. It can be sent any number of times, with a new reader for each response.
pub struct ModelCall<'a> {
    format: &'a dyn Format,
    question: Question<'a>,
    tools: Arc<OfferedTools>,
}

impl<'a> ModelCall<'a> {
    /// Prepares a call. Nothing is sent.
    pub fn new(format: &'a dyn Format, question: Question<'a>) -> Self {
        // Within one context, tools are only ever added, so their count tells whether they have changed.
        let key = (format.server().reply_path, question.tools.len());
        let tools = question.tools_memo.get(key, || OfferedTools::new(format, question.tools));
        Self { format, question, tools }
    }

    /// The body of the request.
    pub fn body(&self) -> String {
        if self.question.has_native_tools {
            return self.encode(self.question.messages, &self.tools.encoded);
        }
        let turns = text_tools::as_text(self.question.messages, self.question.tools);
        let messages: Vec<_> = turns.iter().map(|turn| TextTurn::as_recorded(turn)).collect();
        self.encode(&messages, &[])
    }

    fn encode(&self, messages: &[RecordedMessage<'_>], tools: &[String]) -> String {
        let Question { model, parameters, stream, forbids_calls, abilities, context_tokens, .. } = self.question;
        let prompt = Prompt { model, parameters, stream, forbids_calls, messages, tools, abilities, context_tokens };
        self.format.encode_request(&prompt).to_string()
    }

    /// A reader for the body of one response.
    pub fn reader<'r>(&'r self, live: LiveReply<'r>, reply_bytes_max: u64) -> ReplyReader<'r> {
        ReplyReader::new(self.format.decoder(Purpose::Reply(&self.tools.names)), live, reply_bytes_max)
    }

    /// Gives a decoded reply the one form in which replies are sealed.
    pub fn finish(&self, mut draft: Draft) -> ModelReply {
        let Question { has_native_tools, tools, forbids_calls, .. } = self.question;
        if !self.format.has_strict_servers() {
            move_thinking_out_of_text(&mut draft);
        }
        if !has_native_tools && !tools.is_empty() && !forbids_calls {
            move_calls_out_of_text(&mut draft, &self.tools.names);
        }
        let has_calls = restore_tool_names(&mut draft, &self.tools.names);
        // Some servers label a call that was cut off as whole. It must not run.
        if has_calls && !self.format.has_strict_servers() && self.used_all_its_tokens(&draft) {
            draft.finish = Finish::Length;
        }
        draft.into()
    }

    fn used_all_its_tokens(&self, draft: &Draft) -> bool {
        let parameters = self.question.parameters;
        let tokens_max = parameters.get("max_tokens").count().or(parameters.get("max_completion_tokens").count());
        // Servers differ on whether thinking counts towards the limit.
        let counts = [draft.usage.map(|usage| usage.output), draft.completion_tokens];
        tokens_max.is_some() && counts.contains(&tokens_max)
    }
}

fn move_thinking_out_of_text(draft: &mut Draft) {
    let has_own_field = ["reasoning_content", "reasoning"].iter().any(|key| !draft.message.get(key).text().is_empty());
    if has_own_field {
        return;
    }
    let text = draft.message.get("content").text();
    let Some((thinking, answer)) = split_thinking(&text) else { return };
    // The model is later sent its reply as it wrote it.
    draft.original.get_or_insert_with(|| Object::new().with("openai", &draft.message));
    draft.message.set("content", Quoted(answer));
    draft.message.set("reasoning_content", Quoted(&thinking));
}

fn move_calls_out_of_text(draft: &mut Draft, names: &ToolNames) {
    let text = draft.message.get("content").text();
    let found = text_tools::find_calls(&text, names);
    if found.is_malformed && draft.finish == Finish::Stop {
        draft.finish = Finish::Malformed;
        return;
    }
    if found.calls.is_empty() || draft.message.get("tool_calls").exists() {
        return;
    }
    // A result that the model made up must not be sent back to it.
    let has_invented_result = text.contains(RESULT_MARKER);
    draft.original = (!has_invented_result).then(|| Object::new().with_text(text_tools::ORIGINAL_FORM, &text));
    draft.message.set("content", Quoted(found.prose.trim()));
    draft.message.set("tool_calls", json::list(found.calls));
}

/// Gives each call the name that the run stamped, and says whether there are any.
fn restore_tool_names(draft: &mut Draft, names: &ToolNames) -> bool {
    let message = draft.message.to_string();
    let calls: Vec<Object> = MessageView::parse(&message)
        .calls()
        .map(|call| message::renamed(call.raw(), names.stamped(&call.name())))
        .collect();
    if calls.is_empty() {
        return false;
    }
    draft.message.set("tool_calls", json::list(calls));
    true
}
