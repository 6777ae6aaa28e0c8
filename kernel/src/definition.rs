//! The stamped form of an agent.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use crate::{
    Block, Blocks, COUNT_MAX, Cid, Effect, Error, Limit, Limits, Mode, Payload, Place, Plane, Policy, Price, Spec,
    Tool,
    codec::is_default,
    json::{self, Json, Quoted, Span},
    limits::JSON_DEPTH_MAX,
    memory::{self, Memory},
    persona::{StampedPersona, StampedPolicy},
    schema::Schema,
};

/// The version of the rules that this build stamps.
pub const RULES: u32 = 1;
const TOOLS_MAX: usize = 4096;
const PLANES_MAX: usize = 64;
const PERSONAS_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 128;
const DESCRIPTOR_BYTES_MAX: u64 = 1 << 20;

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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StampedTool {
    pub(crate) name: String,
    pub(crate) effect: Effect,
    /// The tool in OpenAI's form.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StampedPlane {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) read_only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) initial: Option<Payload>,
}

/// A definition that is ready to be stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Defined {
    /// The definition's CID.
    pub definition: Cid,
    /// The definition and its payloads.
    pub blocks: Vec<Block>,
    /// Schema keywords that will not be checked, each with its tool and the reason.
    pub unchecked: Vec<String>,
}

impl Spec {
    /// Stamps this agent.
    pub fn define(&self) -> Result<Defined, Error> {
        let (mut blocks, mut unchecked) = (Vec::new(), Vec::new());
        let mut put = |text: &str| {
            let (payload, block) = Payload::new(text.as_bytes(), None);
            blocks.push(block);
            payload
        };
        let mut tools = Vec::new();
        for tool in &self.tools {
            let builtin = (tool.place == Place::Builtin).then(|| Tool::builtin(&tool.name, &self.personas)).flatten();
            let tool = builtin.as_ref().unwrap_or(tool);
            let descriptor = put(&descriptor(tool)?);
            let schema = schema(&tool.name, &tool.parameters)?;
            unchecked.extend(schema.unchecked().iter().map(|keyword| format!("tool {:?}, {keyword}", tool.name)));
            let Tool { effect, place, ask, mcp, .. } = *tool;
            tools.push(StampedTool {
                name: tool.name.clone(),
                effect,
                descriptor,
                place,
                ask,
                without_deduplication: !tool.deduplicate,
                mcp,
            });
        }
        let mut planes = Vec::new();
        for plane in &self.planes {
            let initial = plane.initial.as_deref().map(|text| initial_plane(&plane.name, text)).transpose()?;
            let initial = initial.filter(|text| text != "{}").map(|text| put(&text));
            planes.push(StampedPlane { name: plane.name.clone(), read_only: plane.read_only, initial });
        }
        let [name, prompt, model] =
            [&self.name, &self.prompt, &self.model].map(|text| (!text.is_empty()).then(|| put(text)));
        let personas = self.personas.iter().map(|persona| persona.stamp(&mut put)).collect();
        let policies = self
            .policies
            .iter()
            .map(|policy| StampedPolicy { text: put(&policy.text), tool: policy.tool.clone() })
            .collect();
        let observed = self.observed.as_deref().map(put);
        let Self { mode, price, check, erasable, context_tokens, child, .. } = *self;
        let limits = self.limits.resolved();
        let definition = Definition {
            rules: RULES,
            mode,
            limits,
            name,
            prompt,
            model,
            tools,
            planes,
            price,
            check,
            erasable,
            observed,
            personas,
            persona: self.persona.clone(),
            default_persona: self.default_persona.clone(),
            policies,
            context_tokens,
            child,
        };
        definition.validate().map_err(Error::Definition)?;
        let block = Block::encode(&definition)?;
        let definition = block.cid();
        blocks.push(block);
        Ok(Defined { definition, blocks, unchecked })
    }

    /// Reads a definition back.
    pub fn load(definition: Cid, blocks: &Blocks) -> Result<Self, Error> {
        let stamped = Definition::load(definition, blocks)?;
        let personas = stamped.personas.iter().flat_map(|persona| [persona.description, persona.prompt]);
        let texts =
            [stamped.name, stamped.prompt, stamped.model, stamped.observed].into_iter().chain(personas).flatten();
        let texts = texts.chain(stamped.policies.iter().map(|policy| policy.text));
        let initials = stamped.planes.iter().filter_map(|plane| plane.initial);
        blocks.require(
            texts.chain(initials).chain(stamped.tools.iter().map(|tool| tool.descriptor)).map(|it| it.cid()),
        )?;
        let text =
            |payload: Option<Payload>| payload.map(|payload| blocks.text(&payload).map(String::from)).transpose();
        let plane = |it: &StampedPlane| {
            Ok(Plane { name: it.name.clone(), read_only: it.read_only, initial: text(it.initial)? })
        };
        let policy = |it: &StampedPolicy| Ok(Policy { text: blocks.text(&it.text)?.into(), tool: it.tool.clone() });
        Ok(Self {
            name: text(stamped.name)?.unwrap_or_default(),
            prompt: text(stamped.prompt)?.unwrap_or_default(),
            model: text(stamped.model)?.unwrap_or_default(),
            mode: stamped.mode,
            tools: stamped.tools.iter().map(|tool| tool.load(blocks)).collect::<Result<_, _>>()?,
            planes: stamped.planes.iter().map(plane).collect::<Result<_, Error>>()?,
            price: stamped.price,
            check: stamped.check,
            erasable: stamped.erasable,
            observed: text(stamped.observed)?,
            personas: stamped.personas.iter().map(|persona| persona.load(text)).collect::<Result<_, _>>()?,
            policies: stamped.policies.iter().map(policy).collect::<Result<_, Error>>()?,
            context_tokens: stamped.context_tokens,
            child: stamped.child,
            limits: stamped.limits,
            persona: stamped.persona,
            default_persona: stamped.default_persona,
        })
    }
}

/// The one field that a definition has under all rules.
#[derive(Deserialize)]
struct Version {
    rules: u64,
}

/// Refuses a definition whose rules are later than this build's, whatever else they have changed in it.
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

    fn validate(&self) -> Result<(), String> {
        self.limits.validate()?;
        if self.rules == 0 {
            return Err("there is no rules version 0".into());
        }
        if self.limits.get(Limit::CostPerEpisode).is_some() && self.price.is_none() {
            return Err("cost_per_episode needs the model's price; set one, or drop the budget".into());
        }
        if self.price.is_some_and(|price| price.input.max(price.output) > COUNT_MAX) {
            return Err("the price is too large".into());
        }
        let memory_tool = (!self.planes.is_empty()).then_some(memory::TOOL);
        unique_names("tool", TOOLS_MAX, self.tools.iter().map(|tool| tool.name.as_str()).chain(memory_tool))?;
        unique_names("plane", PLANES_MAX, self.planes.iter().map(|plane| plane.name.as_str()))?;
        unique_names("persona", PERSONAS_MAX, self.personas.iter().map(|persona| persona.name.as_str()))?;
        self.validate_personas()?;
        if self.context_tokens.is_some_and(|tokens| !(1..=COUNT_MAX).contains(&tokens)) {
            return Err(format!("context_tokens must be from 1 to {COUNT_MAX}"));
        }
        self.limits.admit(Limit::MemoryBytes, Memory::initial(self).size()).map_err(|error| error.to_string())?;
        self.tools.iter().try_for_each(StampedTool::validate)
    }
}

impl StampedTool {
    fn validate(&self) -> Result<(), String> {
        let (name, size) = (&self.name, self.descriptor.content_bytes());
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

    pub(crate) fn load(&self, blocks: &Blocks) -> Result<Tool, Error> {
        let text = blocks.text(&self.descriptor)?;
        let read = || {
            let [function] = Span::whole(text).ok()?.fields(["function"])?;
            let [description, parameters] = function?.fields(["description", "parameters"])?;
            let tool = Tool::new(&self.name, &description?.string()?, parameters?.text, self.effect);
            let tool = Tool {
                place: self.place,
                ask: self.ask,
                deduplicate: !self.without_deduplication,
                mcp: self.mcp,
                ..tool
            };
            (descriptor(&tool).ok()? == text).then_some(tool)
        };
        read()
            .ok_or_else(|| Error::damaged(self.descriptor.cid(), format!("it does not describe tool {:?}", self.name)))
    }

    pub(crate) fn schema(&self, blocks: &Blocks) -> Result<Schema, Error> {
        schema(&self.name, &self.load(blocks)?.parameters)
    }
}

pub(crate) fn descriptor(tool: &Tool) -> Result<String, Error> {
    let parameters = json::minify(&tool.parameters).map_err(|fault| bad_schema(&tool.name, fault))?;
    let (name, description) = (Quoted(&tool.name), Quoted(&tool.description));
    Ok(format!(
        r#"{{"type":"function","function":{{"name":{name},"description":{description},"parameters":{parameters}}}}}"#
    ))
}

fn bad_schema(tool: &str, why: impl core::fmt::Display) -> Error {
    Error::Definition(format!("the parameters of tool {tool:?} are no JSON Schema: {why}"))
}

fn schema(tool: &str, text: &str) -> Result<Schema, Error> {
    if text.len() as u64 > DESCRIPTOR_BYTES_MAX {
        return Err(bad_schema(tool, "they are larger than 1 MiB"));
    }
    match Json::parse(text, JSON_DEPTH_MAX).map_err(|fault| bad_schema(tool, fault))? {
        document @ (Json::Object(_) | Json::Bool(_)) => Ok(Schema::compile(&document)),
        _ => Err(bad_schema(tool, "a schema is an object")),
    }
}

fn initial_plane(name: &str, text: &str) -> Result<String, Error> {
    match Json::parse(text, JSON_DEPTH_MAX) {
        Ok(plane @ Json::Object(_)) => Ok(plane.to_string()),
        _ => Err(Error::Definition(format!("plane {name:?} must start as a JSON object"))),
    }
}

fn unique_names<'a>(what: &str, most: usize, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in names {
        if name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains(char::is_control) {
            return Err(format!(
                "{what} {name:?} needs a name of 1 to {NAME_BYTES_MAX} bytes with no control characters"
            ));
        }
        if !seen.insert(name) {
            return Err(format!("there is more than one {what} named {name:?}; rename one"));
        }
    }
    if seen.len() > most { Err(format!("there are {} {what}s, and at most {most} fit", seen.len())) } else { Ok(()) }
}
