//! Finds the calls that a model wrote in its text.
//!
//! Each `{` may start one. An object counts as a call if it stands in call tags, or else if it names an offered tool.

use reseal_kernel::{RESULT_MARKER, json::Fault};

use super::{CALL_CLOSE, CALL_OPEN};
use crate::{
    json::{Object, Raw, Span},
    message,
    names::ToolNames,
    thinking::{THINK_CLOSE, THINK_OPEN},
};

/// Each brace starts a scan, so broken JSON could make the search quadratic. After this many times the length of the
/// text has been scanned in vain, a broken value is skipped whole.
const SCANS_OF_TEXT_MAX: usize = 64;
/// Enough of a broken object to hold its first member, if that is a tool's name.
const CALL_START_BYTES: usize = 300;

/// What a model's text holds.
#[derive(Default)]
pub(crate) struct FoundCalls {
    /// The text around the calls.
    pub(crate) prose: String,
    pub(crate) calls: Vec<Object>,
    /// Whether the model tried to call a tool, in JSON that cannot be read.
    pub(crate) is_malformed: bool,
    is_in_thinking: bool,
}

impl FoundCalls {
    /// Tracks the think tags in the next stretch of prose. A call that was only drafted in thinking must not run.
    fn follow_thinking(&mut self, prose: &str) {
        let last_open = prose.rfind(THINK_OPEN);
        let last_close = prose.rfind(THINK_CLOSE);
        // A closing tag with no opening one shows that all before it was thinking.
        if last_close.is_some() && last_open.is_none() && !self.is_in_thinking {
            self.calls.clear();
        }
        if last_open.is_some() || last_close.is_some() {
            self.is_in_thinking = last_open > last_close;
        }
    }
}

pub(crate) fn find_calls(text: &str, names: &ToolNames) -> FoundCalls {
    let mut found = FoundCalls::default();
    let mut rest = text;
    let mut scan_budget = text.len() * SCANS_OF_TEXT_MAX;

    while let Some(brace) = rest.find('{') {
        let (before, candidate) = rest.split_at(brace);
        // Whatever follows a result that the model made up rests on that result.
        if !found.calls.is_empty() && before.contains(RESULT_MARKER) {
            break;
        }
        found.follow_thinking(before);

        let before_tag = before.trim_end().trim_end_matches("```json").trim_end().strip_suffix(CALL_OPEN);
        let prose_bytes = match Span::leading(candidate) {
            Ok(object) => {
                if !found.is_in_thinking
                    && let Some(call) = read_call(object.into(), before_tag.is_some(), names)
                {
                    found.calls.push(call);
                    found.prose += before_tag.unwrap_or(before);
                    rest = &candidate[object.text().len()..];
                    rest = rest.trim_start().strip_prefix(CALL_CLOSE).unwrap_or(rest);
                    continue;
                }
                object.text().len()
            }
            Err(fault) => {
                found.is_malformed |= starts_like_call(candidate, names);
                let scanned = if let Fault::Syntax(offset) = fault { offset } else { candidate.len() };
                scan_budget = scan_budget.saturating_sub(scanned);
                if scan_budget > 0 { "{".len() } else { candidate.ceil_char_boundary(scanned.max(1)) }
            }
        };
        found.prose += &rest[..brace + prose_bytes];
        rest = &rest[brace + prose_bytes..];
    }

    found.follow_thinking(rest);
    if !found.calls.is_empty() {
        rest = rest.split(RESULT_MARKER).next().unwrap_or_default();
    }
    found.prose += rest;
    found.is_malformed |= found.prose.lines().any(opens_a_call);
    found
}

/// Inside tags, any name is an attempt at a call. In prose, only the name of an offered tool is.
fn read_call(object: Raw<'_>, is_tagged: bool, names: &ToolNames) -> Option<Object> {
    let function = object.get("function");
    let object = if function.is_object() { function } else { object };
    let name = object.get("name").string().or(object.get("tool").string())?;
    if !is_tagged && !names.is_offered(&name) {
        return None;
    }

    let mut arguments = object.get("arguments").or(object.get("args")).or(object.get("input"));
    // Beside a description, `parameters` is the schema of a tool that is being talked about.
    if !object.get("description").exists() {
        arguments = arguments.or(object.get("parameters"));
    }
    let has_only_call_keys =
        object.members().all(|(key, _)| ["name", "tool", "arguments", "args"].contains(&key.as_str()));
    (arguments.exists() || has_only_call_keys).then(|| message::call("", &name, &arguments.string_or_json()))
}

/// Whether broken JSON starts as `{"name": "TOOL"`, with an offered tool.
fn starts_like_call(text: &str, names: &ToolNames) -> bool {
    let start = &text[..text.floor_char_boundary(CALL_START_BYTES)];
    let mut between_quotes = start.split('"').map(str::trim);
    let [brace, key, colon, name] = std::array::from_fn(|_| between_quotes.next().unwrap_or_default());
    brace == "{" && ["name", "tool"].contains(&key) && colon == ":" && names.is_offered(name)
}

fn opens_a_call(line: &str) -> bool {
    line.trim_start().starts_with(CALL_OPEN) || line.contains(&format!("{CALL_OPEN}{{"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(text: &str) -> FoundCalls {
        find_calls(text, &ToolNames::new(&[r#"{"function": {"name": "pay"}}"#.into()]))
    }

    fn called(text: &str) -> Vec<String> {
        find(text).calls.iter().map(|call| call.get("function").get("name").text()).collect()
    }

    #[test]
    fn a_tagged_call_is_taken_out_of_the_prose() {
        let found = find("Paying.\n<tool_call>\n{\"name\": \"pay\", \"arguments\": {\"cents\": 5}}\n</tool_call>");
        assert_eq!(found.prose, "Paying.\n");
        assert_eq!(found.calls[0].get("function").get("arguments").text(), r#"{"cents": 5}"#);
        assert!(!found.is_malformed);
    }

    #[test]
    fn only_tags_make_a_call_of_a_name_that_is_not_offered() {
        assert_eq!(called(r#"{"name": "Ada"} <tool_call>{"name": "Bob"} {"name": "pay"}"#), ["Bob", "pay"]);
        assert!(called(r#"{"name": "pay", "description": "Pays", "parameters": {}}"#).is_empty());
    }

    #[test]
    fn a_call_in_thinking_or_after_an_invented_result_does_not_count() {
        assert!(called(r#"<think>{"name": "pay"}</think> No."#).is_empty());
        assert!(called(r#"{"name": "pay"}</think> No."#).is_empty());
        assert_eq!(called(&format!(r#"{{"name": "pay"}} {RESULT_MARKER} ok {{"name": "pay"}}"#)), ["pay"]);
    }

    #[test]
    fn a_broken_call_is_malformed_and_other_broken_json_is_not() {
        assert!(find(r#"{"name": "pay", "arguments": {"cents": }"#).is_malformed);
        assert!(!find("fn main() { pay(); }").is_malformed);
    }
}
