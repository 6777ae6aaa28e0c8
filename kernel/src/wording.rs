//! Every word that the kernel says to a model. These are part of rules version 1.

use alloc::{format, string::String, vec::Vec};

use crate::{
    CallId, Child, Code, Effect, Halt, Limit, Mode, Tool,
    activation::tasks::Task,
    definition::Definition,
    json::{Fault, Quoted},
    memory,
    persona::Offer,
    schema::Violation,
};

/// What starts a tool's result where a model has no native tools. An answer may not imitate it.
pub const RESULT_MARKER: &str = "<tool_response>";

pub(crate) const ERROR_PREFIX: &str = "Error: ";
pub(crate) const DENIED: &str = "The user denied this call, so it did not run. Do not try it again unless asked.";
pub(crate) const DENIED_BECAUSE: &str = " Their reason: ";
pub(crate) const EDITED: [&str; 2] = ["The user changed the arguments to ", " before the call ran.\n\n"];
pub(crate) const CHECK_FAILED: &str =
    "Your answer did not pass the check. Mend what it reports, then answer again:\n\n";
pub(crate) const MEMORY_SHOWN: &str = "Your memory now holds:\n";
pub(crate) const PATCH_NOT_OBJECT: &str = "the patch must be an object whose keys are planes";

pub(crate) const SUMMARY_WANTED: &str = "This conversation is near the limit of your context, and will be replaced by your summary of it. \
    Write that summary now, as text, and call no tool. Keep what was asked, what has been done and found, \
    the exact names and numbers that you will need, and what is left to do.";
pub(crate) const SUMMARY_AGAIN: &str = " Your last attempt was empty or cut off, so keep this one short.";
pub(crate) const LEFT_OUT: &str = "[Some messages are left out here, for lack of room.]";
pub(crate) const SUMMARY_SHOWN: &str = "The conversation so far was replaced by this summary of yours:\n";
pub(crate) const RECALL_MENTION: &str = "The recall tool searches all that came before.";
pub(crate) const INPUT_SHOWN: &str = "Go on from there with the user's latest message:\n";
pub(crate) const TASK_NOTE: &str = " | note: ";
pub(crate) const TOO_MUCH_LOCAL_WORK: &str = "the calls before this one used up the work that one reply may take";
pub(crate) const NO_TASK: &str = "give a task, or a list of children with a task each";
pub(crate) const NO_SHARE: &str =
    "too little of model_calls_per_episode is left to share; do the work yourself, or spawn fewer children";
pub(crate) const CHILD_CANCELLED: &str = "it was cancelled";

const EXCERPT_BYTES: usize = 200;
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
    }
}

/// The start of foreign text, so that a correction stays short.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(EXCERPT_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.collect();
    let listed: Vec<String> = names.iter().take(LISTED_MAX).map(|name| excerpt(name)).collect();
    let more = if names.len() > LISTED_MAX { format!(" and {} more", names.len() - LISTED_MAX) } else { String::new() };
    listed.join(", ") + &more
}

pub(crate) fn over_limit(limit: Limit, allowed: u64, found: u64) -> String {
    format!("{limit} allows {allowed}, and found {found}")
}

pub(crate) fn out_of_work(allowed: u64) -> String {
    format!("{} allows {allowed}, and checking them took more", Limit::SchemaWork)
}

pub(crate) fn unknown_tool(name: &str, offer: &Offer<'_>) -> (Code, String) {
    if offer.searchable().any(|(_, tool)| tool.name == name) {
        return (Code::HiddenTool, format!("{}", Quoted(name)));
    }
    let offered = list(offer.names());
    let way_out = if offered.is_empty() {
        "You have no tools, so answer in text".into()
    } else {
        format!("Call one of: {offered}")
    };
    (Code::UnknownTool, format!("there is no tool {}. {way_out}", Quoted(&excerpt(name))))
}

pub(crate) fn json_fault(fault: &Fault, depth_allowed: u64) -> (Code, String) {
    match fault {
        Fault::Syntax(offset) => (Code::BrokenJson, format!("not valid JSON (at byte {offset})")),
        Fault::DuplicateKey(key) => (Code::DuplicateKey, format!("{}", Quoted(&excerpt(key)))),
        Fault::TooDeep(depth) => (Code::OverLimit, over_limit(Limit::JsonDepth, depth_allowed, *depth)),
    }
}

pub(crate) fn violation(Violation { path, keyword, expected }: &Violation) -> String {
    let place = if path.is_empty() { "the arguments".into() } else { format!("the value at {path}") };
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

pub(crate) fn patched(changed: &[String], skipped: &[&str], definition: &Definition) -> String {
    let mut text = match changed {
        [] => "Memory is unchanged.".into(),
        _ => format!("Memory changed: {}.", list(changed.iter().map(String::as_str))),
    };
    if !skipped.is_empty() {
        let planes = list(definition.planes.iter().map(|plane| plane.name.as_str()));
        text += &format!(" Skipped unknown planes: {}. The planes are {planes}.", list(skipped.iter().copied()));
    }
    text
}

pub(crate) fn omitted(bytes: u64, total: u64) -> String {
    format!(
        "\n[… {bytes} of {total} bytes omitted; the whole result is stored. Ask for a smaller part to see more. …]\n"
    )
}

pub(crate) fn memory_tool(definition: &Definition) -> Tool {
    let writable = || definition.planes.iter().filter(|plane| !plane.read_only).map(|plane| plane.name.as_str());
    let properties: Vec<String> = writable().map(|name| format!(r#"{}:{{"type":"object"}}"#, Quoted(name))).collect();
    let description = format!(
        "Edit your memory, which outlasts this conversation's window. The arguments are a JSON Merge Patch over \
         its planes ({}): objects merge, null deletes a key, and arrays are replaced. It holds at most {} bytes.",
        list(writable()),
        crate::context::Room::of(definition).memory,
    );
    Tool::new(
        memory::TOOL,
        &description,
        &format!(r#"{{"type":"object","properties":{{{}}}}}"#, properties.join(",")),
        Effect::Read,
    )
}

fn joined<T>(items: &[T], word: impl Fn(&T) -> String) -> String {
    items.iter().map(word).collect::<Vec<_>>().join(", ")
}

pub(crate) fn found_tool(tool: &Tool) -> String {
    format!("\n- {}: {}", tool.name, excerpt(tool.description.trim_ascii().lines().next().unwrap_or_default()))
}

pub(crate) fn found_tools<'a>(tools: impl Iterator<Item = &'a str>) -> String {
    match tools.collect::<String>() {
        none if none.is_empty() => "No other tool matches. Try other words.".into(),
        listed => format!("You can now call these tools:{listed}"),
    }
}

fn task_state(task: &Task) -> String {
    format!("{} ({})", task.id, task.status.name())
}

pub(crate) fn task_list(tasks: &[Task]) -> String {
    if tasks.is_empty() { "You have no tasks.".into() } else { format!("Tasks: {}.", joined(tasks, task_state)) }
}

pub(crate) fn unknown_task(tasks: &[Task]) -> String {
    format!("an id names no task, so nothing changed. The ids are: {}", joined(tasks, |task| format!("{}", task.id)))
}

pub(crate) fn task_heading(task: &Task, is_first: bool) -> String {
    format!("{}\n{}: ", if is_first { "Your tasks:" } else { "" }, task_state(task))
}

pub(crate) fn open_tasks(open: &[Task]) -> String {
    let call = |status: &str| {
        format!(r#"{{"update":[{}]}}"#, joined(open, |task| format!(r#"{{"id":{},"status":"{status}"}}"#, task.id)))
    };
    let [states, done, stuck] = [joined(open, task_state), call("done"), call("needs_user")];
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
    let way_out = if can_wait { "Call wait for their answers" } else { "Your answer is held until they end" };
    format!("{}. {way_out}.", child_states(children))
}

pub(crate) fn child(id: Option<CallId>, is_first: bool) -> String {
    format!("{}Child {} ", if is_first { "" } else { "\n\n" }, id.map(|id| format!("{id}")).unwrap_or_default())
}

pub(crate) fn child_halted(halt: Halt) -> String {
    format!("it halted at {}", halt.reason())
}

pub(crate) fn unknown_persona(name: &str, definition: &Definition) -> String {
    let known = list(definition.personas.iter().map(|persona| persona.name.as_str()));
    format!(
        "there is no persona {}; name none for the default{}{known}",
        Quoted(&excerpt(name)),
        if known.is_empty() { "" } else { ", or one of: " }
    )
}

pub(crate) fn wider_mode(mode: Mode) -> String {
    format!("a child's mode cannot be wider than yours, which is {mode}")
}
