//! Converts between a [`Spec`], which holds an agent by value, and its stored [`Definition`].
//!
//! Stamping moves each text into a payload and writes out every default limit, so a run keeps its behaviour even if a
//! later release changes a default.

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec,
    vec::Vec,
};

use crate::{
    Block, Blocks, Cid, Error, Payload, Persona, Place, Plane, Policy, RULES, Spec, Tool, Visibility,
    definition::{
        Definition, StampedPersona, StampedPolicy, StampedTool, compile_output_schema, compile_schema, descriptor,
    },
    json::{self, Json},
    limits::JSON_DEPTH_MAX,
    memory::StampedPlane,
    offer::Offer,
};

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
        let mut stamper = Stamper::default();
        let mut tools = Vec::new();
        for tool in &self.tools {
            // Only the name of a built-in tool counts. Validation refuses an unknown one below.
            let builtin = if tool.place == Place::Builtin { Tool::builtin(&tool.name, &self.personas) } else { None };
            tools.push(stamper.tool(builtin.as_ref().unwrap_or(tool))?);
        }
        let mut planes = Vec::new();
        for plane in &self.planes {
            planes.push(stamper.plane(plane)?);
        }
        let name = stamper.put_unless_empty(&self.name);
        let prompt = stamper.put_unless_empty(&self.prompt);
        let model = stamper.put_unless_empty(&self.model);
        let mut personas = Vec::new();
        for persona in &self.personas {
            personas.push(stamper.persona(persona));
        }
        let mut policies = Vec::new();
        for policy in &self.policies {
            policies.push(StampedPolicy { text: stamper.put(&policy.text), tool: policy.tool.clone() });
        }
        let observed = self.observed.as_deref().map(|text| stamper.put(text));
        let output_schema = self.output_schema.as_deref().map(|text| stamper.output_schema(text)).transpose()?;

        let mut definition = Definition {
            rules: RULES,
            mode: self.mode,
            limits: self.limits.resolved(),
            name,
            prompt,
            model,
            tools,
            planes,
            price: self.price,
            check: self.check,
            erasable: self.erasable,
            observed,
            personas,
            persona: self.persona.clone(),
            default_persona: self.default_persona.clone(),
            policies,
            context_tokens: self.context_tokens,
            child: self.child,
            outside: self.outside.clone(),
            output_schema,
        };
        definition.rules = definition.rules_needed();
        definition.validate().map_err(Error::Definition)?;
        let block = Block::encode(&definition)?;
        let cid = block.cid();
        stamper.blocks.push(block);
        Ok(Defined { definition: cid, blocks: stamper.blocks, unchecked: stamper.unchecked })
    }

    /// Reads a definition back.
    pub fn load(definition: Cid, blocks: &Blocks) -> Result<Self, Error> {
        let stamped = Definition::load(definition, blocks)?;
        blocks.require(texts_of(&stamped).iter().map(Payload::cid))?;
        Ok(Self {
            name: load_text(stamped.name, blocks)?.unwrap_or_default(),
            prompt: load_text(stamped.prompt, blocks)?.unwrap_or_default(),
            model: load_text(stamped.model, blocks)?.unwrap_or_default(),
            mode: stamped.mode,
            tools: stamped.tools.iter().map(|tool| tool.load(blocks)).collect::<Result<_, _>>()?,
            planes: stamped.planes.iter().map(|plane| load_plane(plane, blocks)).collect::<Result<_, _>>()?,
            price: stamped.price,
            check: stamped.check,
            erasable: stamped.erasable,
            observed: load_text(stamped.observed, blocks)?,
            personas: stamped.personas.iter().map(|persona| load_persona(persona, blocks)).collect::<Result<_, _>>()?,
            policies: stamped.policies.iter().map(|policy| load_policy(policy, blocks)).collect::<Result<_, _>>()?,
            context_tokens: stamped.context_tokens,
            child: stamped.child,
            outside: stamped.outside,
            output_schema: load_text(stamped.output_schema, blocks)?,
            limits: stamped.limits,
            persona: stamped.persona,
            default_persona: stamped.default_persona,
        })
    }

    /// Whether the model is offered each of the tools, in their order.
    pub fn visibility(&self) -> Result<Vec<Visibility>, Error> {
        let defined = self.define()?;
        let mut blocks = Blocks::new();
        blocks.extend(defined.blocks);
        let definition = Definition::load(defined.definition, &blocks)?;

        let none_found = BTreeSet::new();
        let offer = Offer::new(&definition, &none_found);
        let mut visibility = vec![Visibility::Hidden; self.tools.len()];
        for (index, _) in offer.searchable() {
            visibility[index as usize] = Visibility::Searchable;
        }
        for (index, _) in offer.visible() {
            visibility[index as usize] = Visibility::Visible;
        }
        Ok(visibility)
    }
}

/// Collects the payloads and the warnings that stamping produces.
#[derive(Default)]
struct Stamper {
    blocks: Vec<Block>,
    unchecked: Vec<String>,
}

impl Stamper {
    fn put(&mut self, text: &str) -> Payload {
        let (payload, block) = Payload::new(text.as_bytes(), None);
        self.blocks.push(block);
        payload
    }

    fn put_unless_empty(&mut self, text: &str) -> Option<Payload> {
        if text.is_empty() { None } else { Some(self.put(text)) }
    }

    fn tool(&mut self, tool: &Tool) -> Result<StampedTool, Error> {
        let descriptor = self.put(&descriptor(tool)?);
        let schema = compile_schema(&tool.name, &tool.parameters)?;
        for keyword in schema.unchecked() {
            self.unchecked.push(format!("tool {:?}, {keyword}", tool.name));
        }
        Ok(StampedTool {
            name: tool.name.clone(),
            effect: tool.effect,
            descriptor,
            place: tool.place,
            ask: tool.ask,
            without_deduplication: !tool.deduplicate,
            mcp: tool.mcp,
        })
    }

    fn output_schema(&mut self, text: &str) -> Result<Payload, Error> {
        for keyword in compile_output_schema(text)?.unchecked() {
            self.unchecked.push(format!("output_schema, {keyword}"));
        }
        // Spaces would give equal schemas different roots. The keys keep their order, which guides a model.
        let minified = json::minify(text).map_err(|fault| Error::Definition(format!("output_schema is {fault}")))?;
        Ok(self.put(&minified))
    }

    fn plane(&mut self, plane: &Plane) -> Result<StampedPlane, Error> {
        let mut initial = None;
        if let Some(text) = &plane.initial {
            let Ok(object @ Json::Object(_)) = Json::parse(text, JSON_DEPTH_MAX) else {
                return Err(Error::Definition(format!("plane {:?} must start as a JSON object", plane.name)));
            };
            // Memory holds canonical JSON, and has no payload for an empty plane.
            let canonical = object.to_string();
            if canonical != "{}" {
                initial = Some(self.put(&canonical));
            }
        }
        Ok(StampedPlane { name: plane.name.clone(), read_only: plane.read_only, initial })
    }

    fn persona(&mut self, persona: &Persona) -> StampedPersona {
        StampedPersona {
            name: persona.name.clone(),
            title: persona.title.clone(),
            description: self.put_unless_empty(&persona.description),
            prompt: self.put_unless_empty(&persona.prompt),
            tools: persona.tools.clone(),
            without_mcp: !persona.mcp,
            without_memory: !persona.memory,
        }
    }
}

/// Every payload that [`Spec::load`] reads.
fn texts_of(definition: &Definition) -> Vec<Payload> {
    let mut texts = Vec::new();
    texts.extend([definition.name, definition.prompt, definition.model, definition.observed].into_iter().flatten());
    texts.extend(definition.output_schema);
    for persona in &definition.personas {
        texts.extend(persona.description);
        texts.extend(persona.prompt);
    }
    texts.extend(definition.policies.iter().map(|policy| policy.text));
    texts.extend(definition.planes.iter().filter_map(|plane| plane.initial));
    texts.extend(definition.tools.iter().map(|tool| tool.descriptor));
    texts
}

fn load_text(payload: Option<Payload>, blocks: &Blocks) -> Result<Option<String>, Error> {
    match payload {
        Some(payload) => Ok(Some(blocks.text(&payload)?.into())),
        None => Ok(None),
    }
}

fn load_plane(plane: &StampedPlane, blocks: &Blocks) -> Result<Plane, Error> {
    Ok(Plane { name: plane.name.clone(), read_only: plane.read_only, initial: load_text(plane.initial, blocks)? })
}

fn load_persona(persona: &StampedPersona, blocks: &Blocks) -> Result<Persona, Error> {
    Ok(Persona {
        name: persona.name.clone(),
        title: persona.title.clone(),
        description: load_text(persona.description, blocks)?.unwrap_or_default(),
        prompt: load_text(persona.prompt, blocks)?.unwrap_or_default(),
        tools: persona.tools.clone(),
        mcp: !persona.without_mcp,
        memory: !persona.without_memory,
    })
}

fn load_policy(policy: &StampedPolicy, blocks: &Blocks) -> Result<Policy, Error> {
    Ok(Policy { text: blocks.text(&policy.text)?.into(), tool: policy.tool.clone() })
}
