//! The names, descriptions and schemas of the built-in tools, which an agent opts into.
//!
//! A model sees this text, so it is part of rules version 1 and must never change.

use alloc::{format, string::String};

use crate::{Effect, Persona, Place, Tool};

pub(crate) const SEARCH: &str = "tool_search";
pub(crate) const TASKS: &str = "tasks";
pub(crate) const SPAWN: &str = "spawn";
pub(crate) const WAIT: &str = "wait";
pub(crate) const RECALL: &str = "recall";
/// The tool that patches memory. Unlike the others it is never stamped: it comes with an agent's planes.
pub(crate) const MEMORY_PATCH: &str = "memory_patch";

const ABOUT_SEARCH: &str = "Find more tools by keyword. Those that it finds can be called from then on.";
const ABOUT_RECALL: &str = "Search the whole of this conversation by keyword, the parts that were summarised too.";
const ABOUT_TASKS: &str = "Keep a list of your tasks. New ones are numbered and start as pending. \
    Mark one needs_user when only the user can move it.";
const ABOUT_WAIT: &str = "Wait until all your children have ended, and get their answers.";
const ABOUT_SPAWN: &str = "Start a child agent with `task`, or several with `children`. \
    They work side by side, on a share of your budget.";
const ABOUT_PERSONAS: &str = " A child takes the persona that you name, or else the default one. The personas:";

/// The parameters of `tool_search` and `recall`.
const QUERY: &str = r#"{"type":"object","properties":{"query":{"type":"string","minLength":1,"maxLength":1000},"limit":{"type":"integer","minimum":1,"maximum":20}},"required":["query"]}"#;
/// The parameters of `tasks`.
const TASK_CHANGES: &str = r#"{"type":"object","properties":{"add":{"type":"array","items":{"type":"string","minLength":1,"maxLength":500},"description":"The titles of new tasks."},"update":{"type":"array","items":{"type":"object","properties":{"id":{"type":"integer"},"status":{"enum":["pending","in_progress","done","needs_user"]},"note":{"type":"string","maxLength":500}},"required":["id"],"additionalProperties":false}}},"additionalProperties":false}"#;
/// The properties that describe one child. `spawn` takes them at the top level, and in each item of `children`.
const CHILD: &str = r#""task":{"type":"string","minLength":1,"description":"All that the child needs to know. It sees nothing of this conversation."},"persona":{"type":"string"},"mode":{"enum":["chat","task","auto"],"description":"No wider than yours, which is the default."}"#;

impl Tool {
    /// The names that [`Tool::builtin`] knows.
    pub const BUILTIN: &[&str] = &[SEARCH, TASKS, SPAWN, WAIT, RECALL];

    /// Returns the built-in tool with this name, which needs no binding. The description of `spawn` lists `personas`.
    ///
    /// The kernel runs all of them except `recall`, which the host answers from the run's chain.
    pub fn builtin(name: &str, personas: &[Persona]) -> Option<Self> {
        let (description, parameters): (String, String) = match name {
            SEARCH => (ABOUT_SEARCH.into(), QUERY.into()),
            RECALL => (ABOUT_RECALL.into(), QUERY.into()),
            TASKS => (ABOUT_TASKS.into(), TASK_CHANGES.into()),
            WAIT => (ABOUT_WAIT.into(), r#"{"type":"object","properties":{}}"#.into()),
            SPAWN => (about_spawn(personas), spawn_parameters()),
            _ => return None,
        };
        Some(Self { place: Place::Builtin, ..Self::new(name, &description, &parameters, Effect::Read) })
    }
}

fn about_spawn(personas: &[Persona]) -> String {
    let mut text = String::from(ABOUT_SPAWN);
    if !personas.is_empty() {
        text += ABOUT_PERSONAS;
    }
    for persona in personas {
        let separator = if persona.description.is_empty() { "" } else { ": " };
        text += &format!("\n- {}{separator}{}", persona.name, persona.description);
    }
    text
}

fn spawn_parameters() -> String {
    let child =
        format!(r#"{{"type":"object","properties":{{{CHILD}}},"required":["task"],"additionalProperties":false}}"#);
    let batch = format!(r#""children":{{"type":"array","items":{child}}}"#);
    format!(r#"{{"type":"object","properties":{{{CHILD},{batch}}},"additionalProperties":false}}"#)
}
