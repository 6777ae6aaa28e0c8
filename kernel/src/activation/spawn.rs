//! The `spawn` tool, which starts child runs.
//!
//! A child's definition is its parent's, with a persona, a mode that is no wider, and a share of the budgets. The
//! parent seals steps 0 and 1 of the child's chain itself, so it knows the root from which the child must continue. The
//! share counts as spent at once, and `children` returns what is left of it when the child ends.

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    vec::Vec,
};

use super::{Activation, LocalOutcome};
use crate::{
    Agent, Block, CallId, Child, Cid, Code, Error, Event, Limit, Mode, Spent, block::Salt, builtin,
    definition::Definition, json::Json, limits::add, wording,
};

/// What a child is given of each budget that is on.
type Share = BTreeMap<Limit, u64>;

impl Spent {
    /// The budgets that a parent shares with its children, each with its counter.
    pub(super) fn shared_counters(&mut self) -> [(Limit, &mut u64); 4] {
        [
            (Limit::ModelCallsPerEpisode, &mut self.model),
            (Limit::ExternalCallsPerEpisode, &mut self.external),
            (Limit::TokensPerEpisode, &mut self.tokens),
            (Limit::CostPerEpisode, &mut self.cost),
        ]
    }
}

impl Activation<'_> {
    /// Starts all the children that a call asks for, or none.
    pub(super) fn spawn(&mut self, arguments: &Json, calls_in_reply: u32, salt: Salt) -> Result<LocalOutcome, Error> {
        let requests = child_requests(arguments);
        let total = add(self.next.spent.children, requests.len() as u64);
        let children_max = self.definition.limits.allowed(Limit::Children);
        if total > children_max {
            return Ok((Code::LocalError, wording::over_limit(Limit::Children, children_max, total)));
        }
        if requests.is_empty() {
            return Ok((Code::LocalError, wording::NO_TASK.into()));
        }

        // Check every request before starting any child.
        let share = self.share_per_child(requests.len() as u64);
        let mut definitions = Vec::new();
        for request in &requests {
            match self.child_definition(request, &share) {
                Ok(definition) => definitions.push(definition),
                Err(why) => return Ok((Code::LocalError, why)),
            }
        }

        let step = self.turn_mut()?.step;
        let first_new = self.next.children.len();
        for (request, definition) in requests.into_iter().zip(definitions) {
            let id = self.next_child_id(step, calls_in_reply);
            let task = text_field(request, "task").unwrap_or_default();
            let start = self.start_child(definition, task, salt)?;
            self.next.children.push(Child { id, start, share: share.clone(), unknown: false });
            for (limit, spent) in self.next.spent.shared_counters() {
                *spent = add(*spent, share.get(&limit).copied().unwrap_or(0));
            }
        }
        self.next.spent.children = total;
        Ok((Code::LocalResult, wording::spawned(&self.next.children[first_new..])))
    }

    /// Children are numbered after the calls of the reply at `step`, so that an id never names both a call and a child.
    fn next_child_id(&self, step: u64, calls_in_reply: u32) -> CallId {
        let siblings = self.next.children.iter().filter(|child| child.id.step == step);
        let index = match siblings.map(|child| child.id.index).max() {
            Some(last) => last.saturating_add(1),
            None => calls_in_reply,
        };
        CallId { step, index }
    }

    /// Divides what is left of each budget equally among these children, the parent, and the reply's later spawns.
    fn share_per_child(&self, child_count: u64) -> Share {
        // The call under way is still open, and its part is the parent's.
        let mut parts = child_count;
        for call in self.next.turn.iter().flat_map(|turn| &turn.open) {
            if call.stamped_tool(&self.definition).is_some_and(|tool| tool.is_builtin(builtin::SPAWN)) {
                parts += 1;
            }
        }
        let mut share = Share::new();
        let mut counters = self.next.spent;
        for (limit, spent) in counters.shared_counters() {
            if self.definition.limits.get(limit).is_some() {
                let left = self.allowed(limit).saturating_sub(*spent);
                share.insert(limit, left / parts);
            }
        }
        share
    }

    /// The definition of the child that `request` describes. The error is text for the model.
    fn child_definition(&self, request: &Json, share: &Share) -> Result<Definition, String> {
        let parent: &Definition = &self.definition;
        let persona = match text_field(request, "persona") {
            Some(name) => Some(find_persona(parent, name)?),
            None => parent.default_persona.clone(),
        };
        let mode: Mode = text_field(request, "mode").and_then(|mode| mode.parse().ok()).unwrap_or(parent.mode);
        // Modes are declared from the narrowest to the widest.
        if mode as u8 > parent.mode as u8 {
            return Err(wording::wider_mode(parent.mode));
        }
        if share.get(&Limit::ModelCallsPerEpisode) == Some(&0) {
            return Err(wording::NO_SHARE.into());
        }
        let task = text_field(request, "task").unwrap_or_default();
        parent.limits.admit(Limit::InputBytes, task.len() as u64).map_err(|error| error.to_string())?;

        // The check and the output schema are for the answer that the user gets, and a child answers its parent.
        let mut child = Definition { persona, mode, check: false, output_schema: None, child: true, ..parent.clone() };
        child.rules = child.rules_needed();
        child.limits.set(Limit::ChildDepth, parent.limits.allowed(Limit::ChildDepth).saturating_sub(1));
        for (limit, amount) in share {
            child.limits.set(*limit, *amount);
        }
        Ok(child)
    }

    /// Seals a child's definition as its step 0 and its task as step 1, and returns the root of step 1.
    fn start_child(&mut self, definition: Definition, task: &str, salt: Salt) -> Result<Cid, Error> {
        let definition_block = Block::encode(&definition)?;
        let (text, task_block) = salt.derive(task);
        let (mut child, step_0) = Agent::begin(definition_block.cid(), definition, self.local_tools.clone())?;
        let step_1 = child.feed(Event::input(text).with_workspace(self.next.workspace), self.blocks)?;

        self.new_blocks.push(definition_block);
        self.new_blocks.push(task_block);
        self.new_blocks.extend(step_0.blocks);
        self.new_blocks.extend(step_1.blocks);
        Ok(step_1.root)
    }
}

/// The objects that each describe a child: the arguments themselves if they have a `task`, then those in `children`.
fn child_requests(arguments: &Json) -> Vec<&Json> {
    let mut requests = Vec::new();
    if arguments.get("task").is_some() {
        requests.push(arguments);
    }
    for request in arguments.get("children").and_then(Json::as_array).unwrap_or_default() {
        requests.push(request);
    }
    requests
}

/// A string member of `request`. An empty one counts as absent.
fn text_field<'a>(request: &'a Json, key: &str) -> Option<&'a str> {
    request.get(key).and_then(Json::as_str).filter(|text| !text.is_empty())
}

/// The name of the persona that has `wanted` as its name, or else as its title, ignoring ASCII case.
fn find_persona(definition: &Definition, wanted: &str) -> Result<String, String> {
    let personas = &definition.personas;
    let by_name = personas.iter().find(|persona| persona.name.eq_ignore_ascii_case(wanted.trim_ascii()));
    let by_title = personas.iter().find(|persona| persona.title.eq_ignore_ascii_case(wanted.trim_ascii()));
    match by_name.or(by_title) {
        Some(persona) => Ok(persona.name.clone()),
        None => Err(wording::unknown_persona(wanted, personas.iter().map(|persona| persona.name.as_str()))),
    }
}
