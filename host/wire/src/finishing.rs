//! Gives a decoded reply the one form in which replies are sealed, whatever its server made of it.

use reseal_kernel::{Finish, RESULT_MARKER};

use crate::{
    draft::{Draft, ModelReply},
    format::Format,
    json::{self, Object, Quoted, Raw},
    message::{self, MessageView},
    names::ToolNames,
    prompt::{OPENAI_FORM, Question},
    text_tools,
    thinking::split_thinking,
};

/// The parameters with which the formats limit the length of a reply.
const TOKEN_LIMIT_PARAMETERS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// A text this short beside a call is a remark on it. A longer one may be a summary that quotes the call.
const REMARK_BYTES_MAX: usize = 200;

pub(crate) fn finish(mut draft: Draft, format: &dyn Format, question: &Question<'_>, names: &ToolNames) -> ModelReply {
    if !format.has_strict_servers() {
        move_thinking_out_of_text(&mut draft);
    }
    if !question.has_native_tools && !question.tools.is_empty() {
        move_calls_out_of_text(&mut draft, names);
    }
    let has_calls = restore_tool_names(&mut draft, names);
    if question.forbids_calls && (has_calls || is_call_in_text(&draft, names)) {
        move_text_into_thinking(&mut draft);
    }
    // Some servers label a call that was cut off as whole. It must not run.
    if has_calls && !format.has_strict_servers() && used_all_its_tokens(&draft, question.parameters) {
        draft.finish = Finish::Length;
    }
    draft.into()
}

fn used_all_its_tokens(draft: &Draft, parameters: Raw<'_>) -> bool {
    let tokens_max = TOKEN_LIMIT_PARAMETERS.iter().find_map(|key| parameters.get(key).count());
    // Servers differ on whether thinking counts towards the limit.
    let counts = [draft.usage.map(|usage| usage.output), draft.completion_tokens];
    tokens_max.is_some() && counts.contains(&tokens_max)
}

/// A server that is told to allow no calls leaves one in the text, if its model writes one all the same.
fn is_call_in_text(draft: &Draft, names: &ToolNames) -> bool {
    let found = text_tools::find_calls(&draft.message.get("content").text(), names);
    !found.calls.is_empty() && found.prose.trim().len() <= REMARK_BYTES_MAX
}

/// A model that was asked for a summary and made a call went on with its work, so its few words are no summary.
/// Without any text, the reply makes the kernel ask again.
fn move_text_into_thinking(draft: &mut Draft) {
    let thinking =
        format!("{}\n{}", draft.message.get("reasoning_content").text(), draft.message.get("content").text());
    if !thinking.trim().is_empty() {
        draft.message.set("content", Quoted(""));
        draft.message.set("reasoning_content", Quoted(thinking.trim()));
    }
}

fn move_thinking_out_of_text(draft: &mut Draft) {
    let has_own_field = ["reasoning_content", "reasoning"].iter().any(|key| !draft.message.get(key).text().is_empty());
    if has_own_field {
        return;
    }
    let text = draft.message.get("content").text();
    let Some((thinking, answer)) = split_thinking(&text, draft.message.get("tool_calls").exists()) else { return };
    // The model is later sent its reply as it wrote it.
    draft.original.get_or_insert_with(|| Object::new().with(OPENAI_FORM, &draft.message));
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
