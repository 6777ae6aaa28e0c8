//! The stored form of an agent, and the checks that it must pass.
//!
//! A definition is validated when it is stamped, and again whenever it is loaded, because its block may come from
//! anywhere. A field with its default value is not stored, so adding an optional field changes no existing CID.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use crate::{
    Block, Blocks, COUNT_MAX, Cid, Effect, Error, Limit, Limits, Mode, Outside, Payload, Permission, Phase, Place,
    Price, Tool, builtin,
    codec::is_default,
    json::{self, Json, Quoted, Span},
    limits::JSON_DEPTH_MAX,
    memory::{Memory, StampedPlane},
    persona::allows_memory,
    schema::Schema,
};

/// The latest version of the rules that this build knows. A definition is stamped with the lowest that it needs.
pub const RULES: u32 = 2;

// Names are stored inline, and every restore decodes the whole definition, so their number and length are bounded.
const TOOLS_MAX: usize = 4096;
const PLANES_MAX: usize = 64;
const PERSONAS_MAX: usize = 256;
pub(crate) const NAME_BYTES_MAX: usize = 128;
/// Bounds the work of parsing a tool's descriptor and compiling its schema.
const DESCRIPTOR_BYTES_MAX: u64 = 1 << 20;

/// The stored form of a [`Spec`](crate::Spec), which documents the fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Definition {
    pub(crate) rules: u32,
    pub(crate) mode: Mode,
    pub(crate) limits: Limits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) name: Option<Payload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) prompt: Option<Payload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) model: Option<Payload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tools: Vec<StampedTool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) planes: Vec<StampedPlane>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) price: Option<Price>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) check: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) erasable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) observed: Option<Payload>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) personas: Vec<StampedPersona>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) persona: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) default_persona: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) policies: Vec<StampedPolicy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) context_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) child: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) outside: Option<Outside>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) output_schema: Option<Payload>,
}

/// The stored form of a [`Tool`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StampedTool {
    pub(crate) name: String,
    pub(crate) effect: Effect,
    /// The name, description and parameters in OpenAI's form, ready to be spliced into a request.
    pub(crate) descriptor: Payload,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) place: Place,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) ask: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) without_deduplication: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) mcp: bool,
}

/// The stored form of a [`Persona`](crate::Persona). Its switches are negated, so that their defaults are not stored.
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
    pub(crate) tools: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) without_mcp: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) without_memory: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StampedPolicy {
    pub(crate) text: Payload,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tool: Option<String>,
}

/// The one field that a definition has in every rules version.
#[derive(Deserialize)]
struct Version {
    rules: u64,
}

/// Refuses a definition with a later rules version than this build's, even if the rest of it cannot be decoded.
pub fn check_rules(definition: &Block) -> Result<(), Error> {
    match definition.peek() {
        Ok(Version { rules }) if rules > RULES.into() => {
            Err(Error::Newer(format!("definition {} has rules version {rules}", definition.cid())))
        }
        _ => Ok(()),
    }
}

impl Definition {
    pub(crate) fn load(cid: Cid, blocks: &Blocks) -> Result<Self, Error> {
        let block = blocks.get(cid)?;
        check_rules(block)?;
        let definition = block.decode_if::<Self, Version>()?;
        definition.validate().map_err(|why| Error::damaged(cid, why))?;
        Ok(definition)
    }

    /// The lowest rules version that has every feature in use, so that older releases can read what they understand.
    pub(crate) fn rules_needed(&self) -> u32 {
        let has_cache_prices = self.price.is_some_and(Price::has_cache_prices);
        if self.outside.is_some() || self.output_schema.is_some() || has_cache_prices { 2 } else { 1 }
    }

    /// What a run waits for at step 0.
    pub(crate) fn first_phase(&self) -> Phase {
        match (&self.observed, &self.outside) {
            (Some(_), _) => Phase::Observed,
            (None, Some(_)) => Phase::Program,
            (None, None) => Phase::Idle,
        }
    }

    pub(crate) fn persona_in_force(&self) -> Option<&StampedPersona> {
        self.personas.iter().find(|persona| Some(&persona.name) == self.persona.as_ref())
    }

    /// The prompt of the persona in force, or the agent's own if there is no persona.
    pub(crate) fn base_prompt(&self) -> Option<Payload> {
        self.persona_in_force().map_or(self.prompt, |persona| persona.prompt)
    }

    /// Whether the model can see and patch memory.
    pub(crate) fn has_memory(&self) -> bool {
        if self.planes.is_empty() {
            return false;
        }
        self.persona_in_force().is_none_or(|persona| allows_memory(!persona.without_memory, persona.tools.as_ref()))
    }

    /// Whether a call to `tool` runs, needs approval or is refused.
    pub(crate) fn permission(&self, tool: &StampedTool) -> Permission {
        self.mode.permission(tool.effect, tool.ask)
    }

    /// Returns the reason if the definition is invalid. The caller chooses the kind of error.
    pub(crate) fn validate(&self) -> Result<(), String> {
        self.limits.validate()?;
        if self.rules == 0 {
            return Err("there is no rules version 0".into());
        }
        if self.rules < self.rules_needed() {
            return Err(format!("it needs rules version {}, and has {}", self.rules_needed(), self.rules));
        }
        if let Some(outside) = &self.outside {
            self.validate_outside(outside)?;
        }
        if self.limits.get(Limit::CostPerEpisode).is_some() && self.price.is_none() {
            return Err("cost_per_episode needs the model's price; set one, or drop the budget".into());
        }
        if self.price.is_some_and(|price| price.highest() > COUNT_MAX) {
            return Err("the price is too large".into());
        }
        let memory_tool = (!self.planes.is_empty()).then_some(builtin::MEMORY_PATCH);
        validate_names("tool", TOOLS_MAX, self.tools.iter().map(|tool| tool.name.as_str()).chain(memory_tool))?;
        validate_names("plane", PLANES_MAX, self.planes.iter().map(|plane| plane.name.as_str()))?;
        validate_names("persona", PERSONAS_MAX, self.personas.iter().map(|persona| persona.name.as_str()))?;
        for name in [&self.persona, &self.default_persona].into_iter().flatten() {
            if !self.personas.iter().any(|persona| persona.name == *name) {
                return Err(format!("there is no persona {name:?} among those of the agent"));
            }
        }
        if self.context_tokens.is_some_and(|tokens| !(1..=COUNT_MAX).contains(&tokens)) {
            return Err(format!("context_tokens must be from 1 to {COUNT_MAX}"));
        }
        let memory_bytes = Memory::initial(&self.planes).size();
        self.limits.admit(Limit::MemoryBytes, memory_bytes).map_err(|error| error.to_string())?;
        self.tools.iter().try_for_each(StampedTool::validate)
    }

    /// Refuses the settings that would have no effect, because the program builds the prompt and owns the loop.
    fn validate_outside(&self, outside: &Outside) -> Result<(), String> {
        let settings = [
            ("prompt", self.prompt.is_some()),
            ("tools", !self.tools.is_empty()),
            ("planes", !self.planes.is_empty()),
            ("check", self.check),
            ("observed", self.observed.is_some()),
            ("personas", !self.personas.is_empty()),
            ("policies", !self.policies.is_empty()),
            ("context_tokens", self.context_tokens.is_some()),
            ("child", self.child),
            ("output_schema", self.output_schema.is_some()),
        ];
        if let Some((setting, _)) = settings.iter().find(|(_, is_set)| *is_set) {
            return Err(format!("an outside loop can have no {setting}, since its program owns the loop; clear that"));
        }
        validate_names("tool", TOOLS_MAX, outside.ask.iter().map(String::as_str))?;
        validate_names("tool", TOOLS_MAX, outside.effects.keys().map(String::as_str))
    }
}

impl StampedTool {
    pub(crate) fn is_builtin(&self, name: &str) -> bool {
        self.place == Place::Builtin && self.name == name
    }

    fn validate(&self) -> Result<(), String> {
        let name = &self.name;
        let size = self.descriptor.content_bytes();
        if size > DESCRIPTOR_BYTES_MAX {
            return Err(format!(
                "tool {name:?} takes {size} bytes to describe, and at most {DESCRIPTOR_BYTES_MAX} fit"
            ));
        }
        if self.place == Place::Builtin && !Tool::BUILTIN.contains(&name.as_str()) {
            return Err(format!("there is no built-in tool {name:?}; they are {}", Tool::BUILTIN.join(", ")));
        }
        if self.place != Place::External && (self.effect != Effect::Read || self.ask) {
            return Err(format!("tool {name:?} is pure, so its effect must be \"read\" and it cannot ask"));
        }
        Ok(())
    }

    /// Reads the tool back from its descriptor.
    pub(crate) fn load(&self, blocks: &Blocks) -> Result<Tool, Error> {
        let text = blocks.text(&self.descriptor)?;
        self.parse_descriptor(text)
            .ok_or_else(|| Error::damaged(self.descriptor.cid(), format!("it does not describe tool {:?}", self.name)))
    }

    fn parse_descriptor(&self, text: &str) -> Option<Tool> {
        let [function] = Span::whole(text).ok()?.fields(["function"])?;
        let [description, parameters] = function?.fields(["description", "parameters"])?;
        let mut tool = Tool::new(&self.name, &description?.string()?, parameters?.text, self.effect);
        tool.place = self.place;
        tool.ask = self.ask;
        tool.deduplicate = !self.without_deduplication;
        tool.mcp = self.mcp;
        // The model is shown the stored text, so that text must say exactly what was read from it.
        (descriptor(&tool).ok()? == text).then_some(tool)
    }

    /// Compiles the schema of the tool's parameters.
    pub(crate) fn schema(&self, blocks: &Blocks) -> Result<Schema, Error> {
        compile_schema(&self.name, &self.load(blocks)?.parameters)
    }
}

/// Writes a tool in OpenAI's form. The schema keeps its key order.
pub(crate) fn descriptor(tool: &Tool) -> Result<String, Error> {
    let parameters = json::minify(&tool.parameters).map_err(|fault| bad_schema(&tool.name, fault))?;
    let name = Quoted(&tool.name);
    let description = Quoted(&tool.description);
    Ok(format!(
        r#"{{"type":"function","function":{{"name":{name},"description":{description},"parameters":{parameters}}}}}"#
    ))
}

fn bad_schema(tool: &str, why: impl core::fmt::Display) -> Error {
    Error::Definition(format!("the parameters of tool {tool:?} are no JSON Schema: {why}"))
}

pub(crate) fn compile_schema(tool: &str, text: &str) -> Result<Schema, Error> {
    compile(text).map_err(|why| bad_schema(tool, why))
}

pub(crate) fn compile_output_schema(text: &str) -> Result<Schema, Error> {
    compile(text).map_err(|why| Error::Definition(format!("output_schema is no JSON Schema: {why}")))
}

fn compile(text: &str) -> Result<Schema, String> {
    if text.len() as u64 > DESCRIPTOR_BYTES_MAX {
        return Err("the schema is larger than 1 MiB".into());
    }
    match Json::parse(text, JSON_DEPTH_MAX).map_err(|fault| fault.to_string())? {
        document @ (Json::Object(_) | Json::Bool(_)) => Ok(Schema::compile(&document)),
        _ => Err("a schema is an object".into()),
    }
}

/// Checks that the names are well formed and unique, and that there are at most `most` of them.
fn validate_names<'a>(what: &str, most: usize, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in names {
        validate_name(what, name)?;
        if !seen.insert(name) {
            return Err(format!("there is more than one {what} named {name:?}; rename one"));
        }
    }
    if seen.len() > most {
        return Err(format!("there are {} {what}s, and at most {most} fit", seen.len()));
    }
    Ok(())
}

pub(crate) fn validate_name(what: &str, name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains(char::is_control) {
        return Err(format!("{what} {name:?} needs a name of 1 to {NAME_BYTES_MAX} bytes with no control characters"));
    }
    Ok(())
}
