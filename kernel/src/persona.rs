//! Personas and policies: what a definition offers the model. None of it changes what needs approval.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{
    Blocks, Error, Limit, Part, Payload, Place, Spec,
    builtin::{SEARCH, SPAWN, WAIT},
    codec::is_default,
    definition::{Definition, StampedTool},
    gather::Gather,
    memory,
};

/// A base prompt, and what is offered with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Persona {
    /// What it is chosen by.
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
    /// Whether memory can be. With no tools it cannot.
    pub memory: bool,
}

impl Default for Persona {
    fn default() -> Self {
        let (name, title, description, prompt) = Default::default();
        Self { name, title, description, prompt, tools: None, mcp: true, memory: true }
    }
}

/// A section of the prompt that rides on top of every persona.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// Its words.
    pub text: String,
    /// The tool that must be visible for it to appear.
    #[serde(default)]
    pub tool: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StampedPersona {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) title: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) description: Option<Payload>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) prompt: Option<Payload>,
    #[serde(skip_serializing_if = "is_default")]
    tools: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "is_default")]
    without_mcp: bool,
    #[serde(skip_serializing_if = "is_default")]
    without_memory: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StampedPolicy {
    pub(crate) text: Payload,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tool: Option<String>,
}

impl Persona {
    /// Whether it leaves memory on.
    pub fn has_memory(&self) -> bool {
        leaves_memory(self.memory, self.tools.as_ref())
    }

    pub(crate) fn stamp(&self, put: &mut impl FnMut(&str) -> Payload) -> StampedPersona {
        let [description, prompt] = [&self.description, &self.prompt].map(|text| (!text.is_empty()).then(|| put(text)));
        let Self { name, title, tools, mcp, memory, .. } = self.clone();
        StampedPersona { name, title, description, prompt, tools, without_mcp: !mcp, without_memory: !memory }
    }
}

fn leaves_memory(switch: bool, tools: Option<&BTreeSet<String>>) -> bool {
    switch && !tools.is_some_and(BTreeSet::is_empty)
}

impl StampedPersona {
    pub(crate) fn load(
        &self,
        text: impl Fn(Option<Payload>) -> Result<Option<String>, Error>,
    ) -> Result<Persona, Error> {
        let (description, prompt) =
            (text(self.description)?.unwrap_or_default(), text(self.prompt)?.unwrap_or_default());
        let Self { name, title, tools, without_mcp, without_memory, .. } = self.clone();
        Ok(Persona { name, title, description, prompt, tools, mcp: !without_mcp, memory: !without_memory })
    }
}

/// Whether a model is offered a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// It is, from the start.
    Visible,
    /// It is, once a search has found it.
    Searchable,
    /// It is not, though a child may be.
    Hidden,
}

impl Spec {
    /// Whether the model is offered each of the tools, in their order.
    pub fn visibility(&self) -> Result<Vec<Visibility>, Error> {
        let (defined, mut blocks, none) = (self.define()?, Blocks::new(), BTreeSet::new());
        blocks.extend(defined.blocks);
        let definition = Definition::load(defined.definition, &blocks)?;
        let (offer, mut all) = (definition.offer(&none), alloc::vec![Visibility::Hidden; self.tools.len()]);
        offer.searchable().for_each(|(at, _)| all[at as usize] = Visibility::Searchable);
        offer.visible().for_each(|(at, _)| all[at as usize] = Visibility::Visible);
        Ok(all)
    }
}

impl Definition {
    pub(crate) fn validate_personas(&self) -> Result<(), String> {
        let mut chosen = [&self.persona, &self.default_persona].into_iter().flatten();
        let unknown = chosen.find(|name| self.personas.iter().all(|persona| persona.name != **name));
        unknown.map_or(Ok(()), |name| Err(format!("there is no persona {name:?} among those of the agent")))
    }

    fn in_force(&self) -> Option<&StampedPersona> {
        self.personas.iter().find(|persona| Some(&persona.name) == self.persona.as_ref())
    }

    pub(crate) fn base_prompt(&self) -> Option<Payload> {
        self.in_force().map_or(self.prompt, |persona| persona.prompt)
    }

    pub(crate) fn has_memory(&self) -> bool {
        !self.planes.is_empty() && self.in_force().is_none_or(|it| leaves_memory(!it.without_memory, it.tools.as_ref()))
    }

    /// What is offered once the tools at `found` have been discovered.
    pub(crate) fn offer<'a>(&'a self, found: &'a BTreeSet<u32>) -> Offer<'a> {
        Offer { definition: self, persona: self.in_force(), found }
    }
}

pub(crate) struct Offer<'a> {
    definition: &'a Definition,
    persona: Option<&'a StampedPersona>,
    found: &'a BTreeSet<u32>,
}

impl<'a> Offer<'a> {
    fn is_usable(&self, tool: &StampedTool) -> bool {
        let is_too_deep =
            (tool.is_builtin(SPAWN) || tool.is_builtin(WAIT)) && self.definition.limits.allowed(Limit::ChildDepth) == 0;
        !(is_too_deep || tool.mcp && self.persona.is_some_and(|persona| persona.without_mcp))
    }

    fn is_listed(&self, tool: &StampedTool) -> bool {
        self.persona.and_then(|persona| persona.tools.as_ref()).is_none_or(|tools| tools.contains(&tool.name))
    }

    fn indexed(&self) -> impl Iterator<Item = (u32, &'a StampedTool)> {
        (0..).zip(&self.definition.tools).filter(|(_, tool)| self.is_usable(tool))
    }

    /// The stamped tools that the model sees, each with its place in the definition.
    pub(crate) fn visible(&self) -> impl Iterator<Item = (u32, &'a StampedTool)> {
        self.indexed().filter(|(index, tool)| self.is_listed(tool) || self.found.contains(index))
    }

    /// The tools that only a search reveals, found or not. Without `tool_search` the set is closed.
    pub(crate) fn searchable(&self) -> impl Iterator<Item = (u32, &'a StampedTool)> {
        let is_open = self.indexed().any(|(_, tool)| tool.is_builtin(SEARCH) && self.is_listed(tool));
        self.indexed().filter(move |(_, tool)| is_open && !self.is_listed(tool))
    }

    pub(crate) fn shows_builtin(&self, name: &str) -> bool {
        self.visible().any(|(_, tool)| tool.is_builtin(name))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.visible().map(|(_, tool)| tool.name.as_str()).chain(self.definition.has_memory().then_some(memory::TOOL))
    }

    /// The system prompt: the base prompt, then the policies that apply.
    pub(crate) fn system(&self) -> Vec<Part> {
        let names: BTreeSet<&str> =
            if self.definition.policies.is_empty() { BTreeSet::new() } else { self.names().gather() };
        let policies = self
            .definition
            .policies
            .iter()
            .filter(|policy| policy.tool.as_deref().is_none_or(|tool| names.contains(tool)));
        let sections = self.definition.base_prompt().into_iter().chain(policies.map(|policy| policy.text));
        sections.flat_map(|section| ["\n\n".into(), Part::whole(section)]).skip(1).collect()
    }
}

impl StampedTool {
    pub(crate) fn is_builtin(&self, name: &str) -> bool {
        self.place == Place::Builtin && self.name == name
    }
}
