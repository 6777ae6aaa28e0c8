//! The tools and the system prompt that a model is offered.
//!
//! A stamped tool is *usable* unless the persona switches its MCP server off, or it concerns children and the run may
//! have none. A usable tool is *visible* if the persona lists it or a search has found it. The usable tools that the
//! persona does not list are *searchable*, provided that it lists `tool_search`.

use alloc::{collections::BTreeSet, vec, vec::Vec};

use crate::{
    Limit, Part,
    builtin::{MEMORY_PATCH, SEARCH, SPAWN, WAIT},
    definition::{Definition, StampedPersona, StampedTool},
    gather::Gather,
    part, wording,
};

/// Whether a model is offered a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// The tool is offered from the start.
    Visible,
    /// The tool is offered once a search has found it.
    Searchable,
    /// The tool is not offered, though it may be offered to a child.
    Hidden,
}

/// What a definition offers the model at one step.
pub(crate) struct Offer<'a> {
    definition: &'a Definition,
    persona: Option<&'a StampedPersona>,
    found: &'a BTreeSet<u32>,
}

impl<'a> Offer<'a> {
    /// `found` holds the indices of the tools that searches have revealed.
    pub(crate) fn new(definition: &'a Definition, found: &'a BTreeSet<u32>) -> Self {
        Self { definition, persona: definition.persona_in_force(), found }
    }

    fn is_usable(&self, tool: &StampedTool) -> bool {
        let concerns_children = tool.is_builtin(SPAWN) || tool.is_builtin(WAIT);
        let is_too_deep = concerns_children && self.definition.limits.allowed(Limit::ChildDepth) == 0;
        let is_switched_off = tool.mcp && self.persona.is_some_and(|persona| persona.without_mcp);
        !(is_too_deep || is_switched_off)
    }

    fn is_listed(&self, tool: &StampedTool) -> bool {
        let listed = self.persona.and_then(|persona| persona.tools.as_ref());
        listed.is_none_or(|names| names.contains(&tool.name))
    }

    fn usable(&self) -> impl Iterator<Item = (u32, &'a StampedTool)> {
        (0..).zip(&self.definition.tools).filter(|(_, tool)| self.is_usable(tool))
    }

    /// The stamped tools that the model sees, each with its index in the definition.
    pub(crate) fn visible(&self) -> impl Iterator<Item = (u32, &'a StampedTool)> {
        self.usable().filter(|(index, tool)| self.is_listed(tool) || self.found.contains(index))
    }

    /// The tools that only a search can reveal, including those that one already has.
    pub(crate) fn searchable(&self) -> impl Iterator<Item = (u32, &'a StampedTool)> {
        let can_search = self.usable().any(|(_, tool)| tool.is_builtin(SEARCH) && self.is_listed(tool));
        self.usable().filter(move |(_, tool)| can_search && !self.is_listed(tool))
    }

    pub(crate) fn shows_builtin(&self, name: &str) -> bool {
        self.visible().any(|(_, tool)| tool.is_builtin(name))
    }

    /// The names of all the tools that the model can call, including `memory_patch`.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> {
        let memory_tool = self.definition.has_memory().then_some(MEMORY_PATCH);
        self.visible().map(|(_, tool)| tool.name.as_str()).chain(memory_tool)
    }

    /// The system prompt: the base prompt, then the policies that apply, then the output schema.
    pub(crate) fn system_prompt(&self) -> Vec<Part> {
        let policies = &self.definition.policies;
        // Only policies need the names, so an agent without any skips the work.
        let names: BTreeSet<&str> = if policies.is_empty() { BTreeSet::new() } else { self.names().gather() };
        let mut sections = Vec::from_iter(self.definition.base_prompt());
        for policy in policies {
            if policy.tool.as_deref().is_none_or(|tool| names.contains(tool)) {
                sections.push(policy.text);
            }
        }
        let stamped_sections = sections.into_iter().map(|section| vec![Part::whole(section)]);
        let output_section =
            self.definition.output_schema.map(|schema| vec![Part::from(wording::OUTPUT_SCHEMA), Part::whole(schema)]);
        part::paragraphs(stamped_sections.chain(output_section))
    }
}
