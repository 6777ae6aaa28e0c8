//! Reads what comes with a reply in OpenAI's form: its finish reason, its usage, and where its calls are.
//!
//! The results go into an event, so they decide a root. They are computed here so that every host gets the same ones.
//! A Rust host calls these functions, and any other host sends the op `read_reply`.

use alloc::{borrow::Cow, collections::BTreeSet, format, string::String, vec::Vec};

use reseal_kernel::{COUNT_MAX, Finish, Usage, json::Span};

/// The `type` of a part that is a call, as Anthropic, OpenAI's Responses, Vercel's SDK and LangChain write it.
const FOREIGN_CALL_TYPES: [&str; 5] = ["tool_use", "function_call", "custom_tool_call", "tool-call", "tool_call"];

/// Why a reply cannot be sealed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// A stable name.
    pub kind: &'static str,
    /// The cause, for people.
    pub message: String,
}

/// Reads a finish reason, in any letter case. A reason that is not listed, such as a filter's, leaves no reply to seal.
///
/// The reason never makes a reply a final answer. That depends on whether the reply has calls.
pub fn finish(reason: &str) -> Result<Finish, Refusal> {
    match reason.to_ascii_lowercase().as_str() {
        "" | "stop" | "tool_calls" | "function_call" | "end_turn" | "eos" | "eos_token" | "stop_sequence"
        | "tool_use" => Ok(Finish::Stop),
        "length" | "max_tokens" | "model_length" => Ok(Finish::Length),
        "pause_turn" => Ok(Finish::Pause),
        other if other.contains("malformed_function_call") => Ok(Finish::Malformed),
        _ => Err(Refusal {
            kind: "provider",
            message: format!("the reply was stopped with the reason {reason:?}, so none of it counts"),
        }),
    }
}

/// Reads the JSON text of a `usage` object. Usage that lacks a count is unknown, not zero.
pub fn usage(json: &str) -> Result<Option<Usage>, Refusal> {
    let whole = Span::whole(json).ok().filter(|whole| whole.text() != "null");
    let Some(whole) = whole else { return Ok(None) };
    if !whole.text().starts_with('{') {
        let message = "usage must be an object with prompt_tokens and completion_tokens".into();
        return Err(Refusal { kind: "event", message });
    }
    let tokens = |key: &str| field(whole, key).and_then(count);

    // Anthropic's `input_tokens` leaves out what was cached.
    let anthropic_read = tokens("cache_read_input_tokens");
    let anthropic_written = tokens("cache_creation_input_tokens");
    let cached = anthropic_read.unwrap_or(0) + anthropic_written.unwrap_or(0);
    let anthropic_input = tokens("input_tokens").map(|uncached| (uncached + cached).min(COUNT_MAX));
    let Some(input) = tokens("prompt_tokens").or(anthropic_input) else { return Ok(None) };

    // Gemini and xAI leave thinking out of `completion_tokens`, and show it only in the total.
    let written = tokens("completion_tokens").or(tokens("output_tokens"));
    let rest_of_total = tokens("total_tokens").and_then(|total| total.checked_sub(input));
    // `None` is less than any count, so the output is unknown only if both are.
    let output = written.max(rest_of_total);

    // Chat Completions and Responses each give the cached tokens in an object of details. DeepSeek has its own key.
    let details = field(whole, "prompt_tokens_details").or(field(whole, "input_tokens_details"));
    let detail = |key: &str| field(details?, key).and_then(count);
    let cache_read = detail("cached_tokens").max(anthropic_read).max(tokens("prompt_cache_hit_tokens"));
    let cache_write = detail("cache_write_tokens").max(anthropic_written);
    Ok(output.map(|output| Usage::new(input, output).with_cache(cache_read.unwrap_or(0), cache_write.unwrap_or(0))))
}

/// Refuses a message that has calls outside `tool_calls`. The rules would take it for a final answer, and drop them.
pub fn expect_calls_in_tool_calls(message: &str) -> Result<(), Refusal> {
    let Ok(message) = Span::whole(message) else { return Ok(()) };
    let [content, parts, output, camel_case_calls, tool_calls] =
        message.fields(["content", "parts", "output", "toolCalls", "tool_calls"]).unwrap_or_default();
    // A call may be a part of the message, or the message itself.
    let candidates = items(content).chain(items(parts)).chain(items(output)).chain([message]);
    // Mistral's SDK for JavaScript has `toolCalls`, whose items are all calls.
    let foreign: Vec<_> = candidates.filter(|part| is_foreign_call(*part)).chain(items(camel_case_calls)).collect();
    if foreign.is_empty() {
        return Ok(());
    }
    // LangChain lists each call in both places, and then nothing is dropped.
    let listed_ids: BTreeSet<_> = items(tool_calls).filter_map(id_of_call).collect();
    let has_each_id = foreign.iter().filter_map(|call| id_of_call(*call)).all(|id| listed_ids.contains(&id));
    if has_each_id && foreign.len() <= items(tool_calls).count() {
        return Ok(());
    }
    let form = r#"{"tool_calls": [{"id": …, "type": "function", "function": {"name": …, "arguments": …}}]}"#;
    let message = format!(
        "the reply has a call in another form, such as a tool_use block, which would be dropped; write it as {form}"
    );
    Err(Refusal { kind: "event", message })
}

/// Whether a part of a message is a call in a form that the rules do not read.
pub fn is_foreign_call(part: Span<'_>) -> bool {
    // The last keys are Gemini's, Bedrock's, and OpenAI's from before `tool_calls`.
    let [kind, calls @ ..] = part.fields(["type", "functionCall", "toolUse", "function_call"]).unwrap_or_default();
    let kind = kind.and_then(Span::string).unwrap_or_default();
    calls.iter().any(Option::is_some) || FOREIGN_CALL_TYPES.contains(&&*kind)
}

/// The items of a value, if it is present and is a list.
fn items(list: Option<Span<'_>>) -> impl Iterator<Item = Span<'_>> {
    list.and_then(Span::items).into_iter().flatten()
}

/// The id of a call in any form. `id` is tried last, because in the Responses API it names the item and not the call.
fn id_of_call(call: Span<'_>) -> Option<Cow<'_, str>> {
    let call = field(call, "toolUse").unwrap_or(call);
    ["call_id", "toolCallId", "toolUseId", "id"].iter().find_map(|key| field(call, key)?.string())
}

/// The value of `key`, if `object` is an object and the value is not null.
fn field<'a>(object: Span<'a>, key: &str) -> Option<Span<'a>> {
    let [value] = object.fields([key])?;
    value
}

/// Reads a token count, even if a server wrote it as a string or a float.
fn count(value: Span<'_>) -> Option<u64> {
    let text = value.string().unwrap_or(value.text().into());
    let number: f64 = text.trim().parse().ok()?;
    (number >= 0.0).then(|| (number as u64).min(COUNT_MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_finish_reasons_in_any_case() {
        assert_eq!(finish(""), Ok(Finish::Stop));
        assert_eq!(finish("MAX_TOKENS"), Ok(Finish::Length));
        assert_eq!(finish("content_filter").unwrap_err().kind, "provider");
    }

    #[test]
    fn usage_includes_cached_and_thinking_tokens() {
        let cached = r#"{"input_tokens":10,"cache_read_input_tokens":5,"output_tokens":"2"}"#;
        assert_eq!(usage(cached), Ok(Some(Usage::new(15, 2).with_cache(5, 0))));
        let thinking = r#"{"prompt_tokens":10.0,"completion_tokens":2,"total_tokens":30}"#;
        assert_eq!(usage(thinking), Ok(Some(Usage::new(10, 20))));
    }

    #[test]
    fn cached_tokens_are_read_in_each_providers_form() {
        for (members, read, written) in [
            (r#""prompt_tokens":10,"prompt_tokens_details":{"cached_tokens":6,"cache_write_tokens":3}"#, 6, 3),
            (r#""input_tokens":10,"input_tokens_details":{"cached_tokens":6}"#, 6, 0),
            (r#""input_tokens":1,"cache_read_input_tokens":6,"cache_creation_input_tokens":3"#, 6, 3),
            (r#""prompt_tokens":10,"prompt_cache_hit_tokens":6"#, 6, 0),
            (r#""prompt_tokens":10,"prompt_tokens_details":{"cached_tokens":8,"cache_write_tokens":8}"#, 8, 2),
        ] {
            let found = usage(&format!(r#"{{{members},"output_tokens":2}}"#)).unwrap().unwrap();
            assert_eq!((found.input, found.cache_read, found.cache_write), (10, read, written), "{members}");
        }
    }

    #[test]
    fn incomplete_usage_is_unknown() {
        for json in ["", "null", "{}", r#"{"prompt_tokens":10}"#, r#"{"prompt_tokens":-1,"completion_tokens":2}"#] {
            assert_eq!(usage(json), Ok(None), "{json}");
        }
        assert_eq!(usage("7").unwrap_err().kind, "event");
    }

    #[test]
    fn a_call_in_another_form_must_also_be_in_tool_calls() {
        let message =
            |listed: &str| format!(r#"{{"content":[{{"type":"tool_use","id":"a"}}],"tool_calls":[{listed}]}}"#);
        assert!(expect_calls_in_tool_calls(&message(r#"{"id":"a"}"#)).is_ok());
        assert!(expect_calls_in_tool_calls(&message(r#"{"id":"b"}"#)).is_err());
        assert!(expect_calls_in_tool_calls(&message("")).is_err());
    }
}
