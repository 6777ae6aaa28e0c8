//! The text that the kernel shows a model.
//!
//! All of it is part of the rules and must never change: some is sealed into blocks, and the rest goes into
//! requests that a replay must reproduce. This module only formats. Its callers decide what is to be said.

use alloc::{format, string::String, vec::Vec};

use crate::{
    CallId, Child, Code, Effect, Halt, Limit, MediaType, Mode, Tool, builtin,
    json::{Fault, Quoted},
    schema::Violation,
    task::Task,
};

/// The text that starts a tool's result for a model without native tool calls. An answer may not imitate it.
pub const RESULT_MARKER: &str = "<tool_response>";

// Results and decisions.
pub(crate) const ERROR_PREFIX: &str = "Error: ";
/// What a model is told of a call that a person denied.
pub const DENIED: &str = "The user denied this call, so it did not run. Do not try it again unless asked.";
/// What comes between [`DENIED`] and the reason.
pub const DENIED_BECAUSE: &str = " Their reason: ";
pub(crate) const EDITED_BEFORE: &str = "The user changed the arguments to ";
pub(crate) const EDITED_AFTER: &str = " before the call ran.\n\n";
pub(crate) const CHECK_FAILED: &str =
    "Your answer did not pass the check. Mend what it reports, then answer again:\n\n";

// The output schema.
pub(crate) const OUTPUT_SCHEMA: &str =
    "Your final answer must be only JSON, with no other text and no code fence, and must fit this JSON Schema:\n";

// Memory.
pub(crate) const MEMORY_SHOWN: &str = "Your memory now holds:\n";
pub(crate) const PATCH_NOT_OBJECT: &str = "the patch must be an object whose keys are planes";

// Compaction.
pub(crate) const SUMMARY_WANTED: &str = "This conversation is near the limit of your context, and will be replaced by your summary of it. \
    Write that summary now, as text, and call no tool. Keep what was asked, what has been done and found, \
    the exact names and numbers that you will need, and what is left to do.";
pub(crate) const SUMMARY_AGAIN: &str = " Your last attempt was empty or cut off, so keep this one short.";
pub(crate) const LEFT_OUT: &str = "[Some messages are left out here, for lack of room.]";
pub(crate) const FILE_LEFT_OUT_START: &str = "\n[An attached file (";
pub(crate) const SUMMARY_SHOWN: &str = "The conversation so far was replaced by this summary of yours:\n";
pub(crate) const RECALL_MENTION: &str = "The recall tool searches all that came before.";
pub(crate) const INPUT_SHOWN: &str = "Go on from there with the user's latest message:\n";
pub(crate) const TASK_NOTE: &str = " | note: ";

// Local calls and children.
pub(crate) const TOO_MUCH_LOCAL_WORK: &str = "the calls before this one used up the work that one reply may take";
pub(crate) const NO_TASK: &str = "give a task, or a list of children with a task each";
pub(crate) const NO_SHARE: &str =
    "too little of model_calls_per_episode is left to share; do the work yourself, or spawn fewer children";
pub(crate) const CHILD_CANCELLED: &str = "it was cancelled";

/// The most foreign text that a message quotes, so that a huge name or key cannot make a huge correction.
const EXCERPT_BYTES: usize = 200;
/// The most names that a message lists, since an agent can have thousands of tools.
const LISTED_MAX: usize = 40;

/// The words before and after a note's body.
pub(crate) fn frame(code: Code) -> [&'static str; 2] {
    match code {
        Code::LocalResult | Code::LocalError | Code::ToolsFound | Code::Summary => ["", ""],
        Code::Waited => ["No child is running.", ""],
        Code::ChildFinished => ["finished, and answered:\n", ""],
        Code::ChildFailed => ["ended without an answer: ", ""],
        Code::OpenTasks => ["You have open tasks: ", ""],
        Code::LiveChildren => ["You have children that have not ended: ", ""],
        Code::HiddenTool => {
            ["Nothing ran, since this tool is not visible yet: ", ". Find it with tool_search, then call it."]
        }
        Code::EmptySummary => ["The summary was empty or cut off.", ""],
        Code::DuplicateCall => {
            ["This call repeats call number ", " of the same reply, so it ran only once. Use that result."]
        }
        Code::ModeRefusal => [
            "This tool changes things, and chat mode allows only reading, so it did not run. Tell the user what you would do.",
            "",
        ],
        Code::OversizeResult => ["The tool ran, but its result was too large to keep: ", ". Ask for less."],
        Code::Exhausted => ["The tool ran out of fuel or memory. Give it a smaller task.", ""],
        Code::NotRun => ["This call was cancelled before it ran.", ""],
        Code::Abandoned => ["This call was cancelled while it may have been running. Its outcome is not known.", ""],
        Code::UnknownTool => ["Unknown tool, so nothing ran: ", "."],
        Code::BrokenJson => {
            ["The arguments are ", ", so nothing ran. Call the tool again with one complete JSON object."]
        }
        Code::DuplicateKey => {
            ["The arguments have a duplicate key, ", ", so nothing ran. Call the tool again with each key once."]
        }
        Code::OverLimit => {
            ["The arguments are too deep or too complex, so nothing ran: ", ". Call the tool again with simpler ones."]
        }
        Code::SchemaViolation => {
            ["The arguments do not fit the tool's schema, so nothing ran: ", ". Call the tool again with that mended."]
        }
        Code::BadPatch => ["The patch was refused, and memory is unchanged: ", ". Send a patch that mends this."],
        Code::CutOff => [
            "Your reply was cut off by the token limit, so nothing in it counts. Send it again, shorter, or in several steps.",
            "",
        ],
        Code::MalformedCall => {
            ["Your tool call was malformed, so nothing ran. Call the tool again with valid JSON arguments.", ""]
        }
        Code::EmptyAnswer => ["Your reply was empty. Give your answer as text, or call a tool.", ""],
        Code::ForgedResult => [
            "Your answer has a line that starts with <tool_response>, which only real tool results may. Call the tool, or answer without that line.",
            "",
        ],
        Code::OversizeReply => {
            ["Your last reply was too large, so it was dropped and nothing ran: ", ". Send a smaller one."]
        }
        Code::WrongAnswer => [
            "Your answer does not fit the output schema: ",
            ". Answer again with only JSON that fits it, with no other text and no code fence.",
        ],
    }
}

/// Returns the start of foreign text, with an ellipsis if any was cut off.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(EXCERPT_BYTES);
    let ellipsis = if end < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", &text[..end])
}

/// Lists the first names, separated by commas, and counts the rest.
fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.collect();
    let listed: Vec<String> = names.iter().take(LISTED_MAX).map(|name| excerpt(name)).collect();
    let mut text = listed.join(", ");
    if names.len() > LISTED_MAX {
        text += &format!(" and {} more", names.len() - LISTED_MAX);
    }
    text
}

pub(crate) fn over_limit(limit: Limit, allowed: u64, found: u64) -> String {
    format!("{limit} allows {allowed}, and found {found}")
}

pub(crate) fn out_of_work(allowed: u64) -> String {
    format!("{} allows {allowed}, and checking them took more", Limit::SchemaWork)
}

pub(crate) fn hidden_tool(name: &str) -> String {
    format!("{}", Quoted(name))
}

pub(crate) fn unknown_tool<'a>(name: &str, offered: impl Iterator<Item = &'a str>) -> String {
    let offered = list(offered);
    let advice = if offered.is_empty() {
        "You have no tools, so answer in text".into()
    } else {
        format!("Call one of: {offered}")
    };
    format!("there is no tool {}. {advice}", Quoted(&excerpt(name)))
}

pub(crate) fn json_fault(fault: &Fault, depth_allowed: u64) -> (Code, String) {
    match fault {
        Fault::Syntax(offset) => (Code::BrokenJson, format!("not valid JSON (at byte {offset})")),
        Fault::DuplicateKey(key) => (Code::DuplicateKey, format!("{}", Quoted(&excerpt(key)))),
        Fault::TooDeep(depth) => (Code::OverLimit, over_limit(Limit::JsonDepth, depth_allowed, *depth)),
    }
}

/// Describes a final answer that is not JSON.
pub(crate) fn answer_fault(fault: &Fault, depth_allowed: u64) -> String {
    match json_fault(fault, depth_allowed) {
        (Code::BrokenJson, why) => format!("it is {why}"),
        (Code::DuplicateKey, key) => format!("it has the key {key} twice"),
        (_, why) => why,
    }
}

/// Describes how a call's arguments break their schema.
pub(crate) fn arguments_violation(found: &Violation) -> String {
    violation("the arguments", found)
}

/// Describes how a final answer breaks the output schema.
pub(crate) fn answer_violation(found: &Violation) -> String {
    violation("the answer", found)
}

/// `whole` names the value that was checked.
fn violation(whole: &str, found: &Violation) -> String {
    let Violation { path, keyword, expected } = found;
    let place = if path.is_empty() { whole.into() } else { format!("the value at {path}") };
    match keyword.as_str() {
        "required" | "dependencies" | "dependentRequired" => {
            format!("the required property {} is missing from {place}", Quoted(expected))
        }
        "false" => format!("{place} must be left out, since the schema does not allow it"),
        "type" => format!("{place} must have the type {expected}"),
        "enum" => format!("{place} must be one of the enum {expected}"),
        _ if expected.is_empty() => format!("{place} must satisfy \"{keyword}\""),
        _ => format!("{place} must satisfy \"{keyword}\": {expected}"),
    }
}

pub(crate) fn plane_not_object(plane: &str) -> String {
    format!("plane {} must be an object, or null to empty it", Quoted(plane))
}

pub(crate) fn plane_read_only(plane: &str) -> String {
    format!("plane {} is read-only", Quoted(plane))
}

/// The result of a memory patch: the keys that it `changed`, and the unknown planes that it `skipped`.
pub(crate) fn patched<'a>(changed: &[String], skipped: &[&str], planes: impl Iterator<Item = &'a str>) -> String {
    let mut text = match changed {
        [] => "Memory is unchanged.".into(),
        _ => format!("Memory changed: {}.", list(changed.iter().map(String::as_str))),
    };
    if !skipped.is_empty() {
        let planes = list(planes);
        text += &format!(" Skipped unknown planes: {}. The planes are {planes}.", list(skipped.iter().copied()));
    }
    text
}

/// The marker that replaces the middle of a clipped text.
pub(crate) fn omitted(bytes: u64, total: u64) -> String {
    format!(
        "\n[… {bytes} of {total} bytes omitted; the whole result is stored. Ask for a smaller part to see more. …]\n"
    )
}

/// The marker that replaces a file.
pub(crate) fn file_left_out(media_type: MediaType) -> String {
    format!("{FILE_LEFT_OUT_START}{media_type}) is left out here, for lack of room.]")
}

/// The `memory_patch` tool, for memory with these writable planes that holds at most `bytes_max`.
pub(crate) fn memory_tool(writable: &[&str], bytes_max: u64) -> Tool {
    let description = format!(
        "Edit your memory, which outlasts this conversation's window. The arguments are a JSON Merge Patch over \
         its planes ({}): objects merge, null deletes a key, and arrays are replaced. It holds at most {} bytes.",
        list(writable.iter().copied()),
        bytes_max,
    );
    let properties: Vec<String> =
        writable.iter().map(|name| format!(r#"{}:{{"type":"object"}}"#, Quoted(name))).collect();
    let parameters = format!(r#"{{"type":"object","properties":{{{}}}}}"#, properties.join(","));
    Tool::new(builtin::MEMORY_PATCH, &description, &parameters, Effect::Read)
}

/// Describes each item, and separates the descriptions with commas.
fn joined<T>(items: &[T], describe: impl Fn(&T) -> String) -> String {
    items.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// One line of a search's result.
pub(crate) fn found_tool(tool: &Tool) -> String {
    let first_line = tool.description.trim_ascii().lines().next().unwrap_or_default();
    format!("\n- {}: {}", tool.name, excerpt(first_line))
}

/// A search's result, from lines that [`found_tool`] made.
pub(crate) fn found_tools<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let listed: String = lines.collect();
    if listed.is_empty() {
        "No other tool matches. Try other words.".into()
    } else {
        format!("You can now call these tools:{listed}")
    }
}

fn task_state(task: &Task) -> String {
    format!("{} ({})", task.id, task.status.name())
}

pub(crate) fn task_list(tasks: &[Task]) -> String {
    if tasks.is_empty() { "You have no tasks.".into() } else { format!("Tasks: {}.", joined(tasks, task_state)) }
}

pub(crate) fn unknown_task(tasks: &[Task]) -> String {
    let ids = joined(tasks, |task| format!("{}", task.id));
    format!("an id names no task, so nothing changed. The ids are: {ids}")
}

pub(crate) fn task_heading(task: &Task, is_first: bool) -> String {
    let heading = if is_first { "Your tasks:" } else { "" };
    format!("{heading}\n{}: ", task_state(task))
}

/// The arguments of a `tasks` call that gives all of `tasks` this status.
fn task_update(tasks: &[Task], status: &str) -> String {
    let updates = joined(tasks, |task| format!(r#"{{"id":{},"status":"{status}"}}"#, task.id));
    format!(r#"{{"update":[{updates}]}}"#)
}

pub(crate) fn open_tasks(open: &[Task]) -> String {
    let states = joined(open, task_state);
    let done = task_update(open, "done");
    let stuck = task_update(open, "needs_user");
    format!(
        "{states}. Carry on with them. Call tasks with {done} for those that are done, or {stuck} for those that only the user can move."
    )
}

fn child_states(children: &[Child]) -> String {
    joined(children, |child| format!("{} (running)", child.id))
}

pub(crate) fn running(children: &[Child]) -> String {
    format!("Your children: {}.", child_states(children))
}

pub(crate) fn spawned(children: &[Child]) -> String {
    format!("Started: {}.", child_states(children))
}

pub(crate) fn live_children(children: &[Child], can_wait: bool) -> String {
    let advice = if can_wait { "Call wait for their answers" } else { "Your answer is held until they end" };
    format!("{}. {advice}.", child_states(children))
}

/// The start of the report on a child that has ended.
pub(crate) fn child_heading(id: Option<CallId>, is_first: bool) -> String {
    let separator = if is_first { "" } else { "\n\n" };
    let id = id.map(|id| format!("{id}")).unwrap_or_default();
    format!("{separator}Child {id} ")
}

pub(crate) fn child_halted(halt: Halt) -> String {
    format!("it halted at {}", halt.reason())
}

pub(crate) fn unknown_persona<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known = list(known);
    let lead_in = if known.is_empty() { "" } else { ", or one of: " };
    format!("there is no persona {}; name none for the default{lead_in}{known}", Quoted(&excerpt(name)))
}

pub(crate) fn wider_mode(mode: Mode) -> String {
    format!("a child's mode cannot be wider than yours, which is {mode}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_ends_on_a_character_boundary() {
        let fits = "a".repeat(EXCERPT_BYTES);
        assert_eq!(excerpt(&fits), fits);

        // The two bytes of the last character straddle the limit.
        let start = "a".repeat(EXCERPT_BYTES - 1);
        assert_eq!(excerpt(&format!("{start}é")), format!("{start}…"));
    }

    #[test]
    fn a_long_list_counts_the_names_that_it_leaves_out() {
        assert!(list(core::iter::repeat_n("a", LISTED_MAX)).ends_with("a, a"));
        assert!(list(core::iter::repeat_n("a", LISTED_MAX + 2)).ends_with("a, a and 2 more"));
    }
}
