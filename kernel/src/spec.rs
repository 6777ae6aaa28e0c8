//! The description of an agent, as plain values.
//!
//! A host fills in a [`Spec`], and the kernel *stamps* it: it writes the spec into blocks, as a definition. A spec says
//! nothing about how a host reaches a model or a tool. [`Spec::bind`] checks that a host's tools are the stamped ones.

use alloc::{format, string::String, vec::Vec};
use core::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, Limits, Outside, Payload, Persona, Policy, json};

/// What an agent may do without asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Only reads run.
    Chat,
    /// Reads run, and other calls need approval.
    #[default]
    Task,
    /// All calls run.
    Auto,
}

/// What a mode lets a call do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// It runs.
    Runs,
    /// It waits for a person.
    NeedsApproval,
    /// It never runs.
    Refused,
}

impl Mode {
    /// What this mode allows a tool with this effect. With `ask`, a call that would otherwise run needs approval.
    pub fn permission(self, effect: Effect, ask: bool) -> Permission {
        match self {
            Self::Chat if effect != Effect::Read => Permission::Refused,
            _ if ask => Permission::NeedsApproval,
            Self::Task if effect != Effect::Read => Permission::NeedsApproval,
            _ => Permission::Runs,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Chat => "chat",
            Self::Task => "task",
            Self::Auto => "auto",
        })
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "chat" => Ok(Self::Chat),
            "task" => Ok(Self::Task),
            "auto" => Ok(Self::Auto),
            _ => Err(Error::Definition(format!("there is no mode {name:?}; use chat, task or auto"))),
        }
    }
}

/// What running a tool does to the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// Nothing.
    Read,
    /// Something that is safe to repeat under the same key.
    Idempotent,
    /// Something that must not be repeated.
    #[default]
    Write,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Idempotent => "idempotent",
            Self::Write => "write",
        })
    }
}

/// Where a tool runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Place {
    /// In the host. Its result comes back as an event.
    #[default]
    External,
    /// Inside the activation, as a pure function registered with the kernel.
    Local,
    /// In the host, as this pure WebAssembly module, which a replay can run again.
    Module(Payload),
    /// A tool that the rules define: see [`Tool::builtin`]. A spec only needs to give its name.
    Builtin,
}

/// A tool as the model and the rules see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Tool {
    /// The name that the model calls.
    pub name: String,
    /// What the model is told about it.
    pub description: String,
    /// The JSON Schema of its arguments, as text, so that its key order is kept.
    pub parameters: String,
    /// What running it does.
    pub effect: Effect,
    /// Where it runs.
    pub place: Place,
    /// Whether every call needs approval, whatever the mode.
    pub ask: bool,
    /// Whether equal calls in one reply run once.
    pub deduplicate: bool,
    /// Whether it comes from an MCP server, which a persona may switch off.
    pub mcp: bool,
}

impl Default for Tool {
    fn default() -> Self {
        Self::new("", "", r#"{"type":"object","properties":{}}"#, Effect::Write)
    }
}

impl Tool {
    /// An external tool.
    pub fn new(name: &str, description: &str, parameters: &str, effect: Effect) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: parameters.into(),
            effect,
            place: Place::External,
            ask: false,
            deduplicate: true,
            mcp: false,
        }
    }

    /// Checks that `self`, as registered, is the `stamped` tool.
    pub(crate) fn bind(&self, stamped: &Self) -> Result<(), Error> {
        let fields = [
            ("description", self.description == stamped.description),
            ("schema (parameters)", json::minify(&self.parameters).is_ok_and(|text| text == stamped.parameters)),
            ("effect", self.effect == stamped.effect),
            ("place or module", self.place == stamped.place),
            ("ask", self.ask == stamped.ask),
            ("deduplicate", self.deduplicate == stamped.deduplicate),
        ];
        match fields.iter().find(|(_, equal)| !equal) {
            Some((field, _)) => Err(self.unbound(&format!("has changed: its {field} differs from the stamped one"))),
            None => Ok(()),
        }
    }

    /// An error that says why this tool does not match the stamped ones.
    pub(crate) fn unbound(&self, why: &str) -> Error {
        Error::Binding { tool: self.name.clone(), why: why.into() }
    }
}

/// One part of memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Plane {
    /// Its key in the memory object.
    pub name: String,
    /// Whether patches to it are refused.
    #[serde(default)]
    pub read_only: bool,
    /// The JSON object that it starts as.
    #[serde(default)]
    pub initial: Option<String>,
}

impl Plane {
    /// An empty plane that the model may patch.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), read_only: false, initial: None }
    }

    /// The default planes: `intents`, `strategy` and `tactics`.
    pub fn defaults() -> Vec<Self> {
        ["intents", "strategy", "tactics"].map(Self::new).into()
    }
}

/// The cost of a million tokens, in millionths of a currency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For tokens that the model reads.
    pub input: u64,
    /// For tokens that it writes.
    pub output: u64,
    /// For tokens that are read from the provider's cache. Left out, they cost as much as any other input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<u64>,
    /// For tokens that are written to that cache. Left out, they cost as much as any other input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<u64>,
}

impl Price {
    /// A price of `input` for a million tokens read, and `output` for a million tokens written.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }

    /// Whether cached tokens have a price of their own.
    pub(crate) fn has_cache_prices(self) -> bool {
        self.cache_read.is_some() || self.cache_write.is_some()
    }

    /// The highest of its prices.
    pub(crate) fn highest(self) -> u64 {
        [self.cache_read, self.cache_write].into_iter().flatten().fold(self.input.max(self.output), u64::max)
    }
}

/// Everything about an agent that is stamped when a run starts. It holds no binding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spec {
    /// The agent's name, for people.
    pub name: String,
    /// The system prompt.
    pub prompt: String,
    /// The model's name and parameters, as JSON text that only hosts read.
    pub model: String,
    /// What runs without asking.
    pub mode: Mode,
    /// Limits and budgets.
    pub limits: Limits,
    /// The tools, in the order that the model sees them.
    pub tools: Vec<Tool>,
    /// The planes of memory. With none, memory is off.
    pub planes: Vec<Plane>,
    /// What tokens cost.
    pub price: Option<Price>,
    /// Whether a final answer waits for a check's verdict.
    pub check: bool,
    /// Whether hosts salt this run's payloads, so that an erased one cannot be guessed.
    pub erasable: bool,
    /// Set for someone else's conversation, which is only observed: the JSON object that held its
    /// messages, with `messages` empty.
    pub observed: Option<String>,
    /// The personas that this run, or a child of it, can have.
    pub personas: Vec<Persona>,
    /// The name of the persona in force. Without one, the agent has its own prompt and all its tools.
    pub persona: Option<String>,
    /// The persona that a child takes when its parent names none.
    pub default_persona: Option<String>,
    /// Sections that are added to the prompt under every persona.
    pub policies: Vec<Policy>,
    /// The size of the model's context, in tokens. Setting it turns compaction on.
    pub context_tokens: Option<u64>,
    /// Whether a parent made this definition, for a run of one episode.
    pub child: bool,
    /// Set for an outside loop, whose program owns the prompt and the loop. See [`Spec::outside`](Self::outside()).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside: Option<Outside>,
    /// A JSON Schema, as text. If there is one, a final answer must be JSON that fits it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<String>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            name: String::new(),
            prompt: String::new(),
            model: String::new(),
            mode: Mode::Task,
            limits: Limits::default(),
            tools: Vec::new(),
            planes: Plane::defaults(),
            price: None,
            check: false,
            erasable: false,
            observed: None,
            personas: Vec::new(),
            persona: None,
            default_persona: None,
            policies: Vec::new(),
            context_tokens: None,
            child: false,
            outside: None,
            output_schema: None,
        }
    }
}

impl Spec {
    /// An agent with this prompt, memory on, no other tools, and the default limits.
    pub fn new(prompt: &str) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    /// An outside loop in which every call runs, apart from those of the tools that `outside` says to ask about.
    pub fn outside(outside: Outside) -> Self {
        Self { mode: Mode::Auto, planes: Vec::new(), outside: Some(outside), ..Self::default() }
    }

    /// The persona in force.
    pub fn persona_in_force(&self) -> Option<&Persona> {
        self.personas.iter().find(|persona| Some(&persona.name) == self.persona.as_ref())
    }

    /// Checks that `registered` are exactly these tools, in any order. Built-in tools need no registration.
    pub fn bind(&self, registered: &[Tool]) -> Result<(), Error> {
        for stamped in self.tools.iter().filter(|tool| tool.place != Place::Builtin) {
            let Some(tool) = registered.iter().find(|tool| tool.name == stamped.name) else {
                return Err(stamped.unbound("is missing: the run stamped it, but it is not registered"));
            };
            tool.bind(stamped)?;
        }
        match registered.iter().find(|tool| self.tools.iter().all(|stamped| stamped.name != tool.name)) {
            Some(extra) => Err(extra.unbound("is extra: it is registered, but the run did not stamp it")),
            None => Ok(()),
        }
    }
}
