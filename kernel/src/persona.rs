//! Personas and policies, which choose the prompt and the tools that a model is offered.
//!
//! Neither changes which calls need approval.

use alloc::{collections::BTreeSet, string::String};

use serde::{Deserialize, Serialize};

/// A base prompt, and the tools that are offered with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Persona {
    /// The name by which it is chosen.
    pub name: String,
    /// A name for display, by which it can be chosen too.
    pub title: String,
    /// What a parent is told about it.
    pub description: String,
    /// The prompt, in place of the agent's.
    pub prompt: String,
    /// The tools that are visible from the start. `None` is all of them.
    pub tools: Option<BTreeSet<String>>,
    /// Whether tools from MCP servers can be used.
    pub mcp: bool,
    /// Whether memory can be used. An empty set of `tools` also turns memory off.
    pub memory: bool,
}

impl Default for Persona {
    fn default() -> Self {
        Self {
            name: String::new(),
            title: String::new(),
            description: String::new(),
            prompt: String::new(),
            tools: None,
            mcp: true,
            memory: true,
        }
    }
}

/// A section of the prompt that is added to the base prompt of every persona.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// The text of the section.
    pub text: String,
    /// The tool that must be visible for it to appear.
    #[serde(default)]
    pub tool: Option<String>,
}

impl Persona {
    /// Whether it leaves memory on.
    pub fn has_memory(&self) -> bool {
        allows_memory(self.memory, self.tools.as_ref())
    }
}

/// Whether a persona with these settings has memory. One that lists no tools at all does not get `memory_patch` either.
pub(crate) fn allows_memory(is_enabled: bool, tools: Option<&BTreeSet<String>>) -> bool {
    is_enabled && !tools.is_some_and(BTreeSet::is_empty)
}
