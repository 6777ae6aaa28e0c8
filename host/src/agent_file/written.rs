//! The agent file as people write it. An unknown key is an error, so a misspelt limit is never ignored.

use std::{collections::BTreeMap, path::PathBuf};

use indexmap::IndexMap;
use reseal_kernel::{Effect, Limit, Mode, Policy, Tool};
use serde::Deserialize;
use toml::{Spanned, Table, Value};

use crate::Builtin;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    pub(super) name: String,
    pub(super) prompt: String,
    pub(super) mode: Mode,
    /// A switch, or a table of planes.
    pub(super) memory: Option<Spanned<Value>>,
    pub(super) erasable: bool,
    pub(super) personas: Option<PathBuf>,
    pub(super) persona: Option<String>,
    pub(super) policies: Vec<Policy>,
    pub(super) builtins: Vec<BuiltinName>,
    pub(super) folders: Option<Vec<PathBuf>>,
    pub(super) programs: Option<Vec<String>>,
    pub(super) check: Option<Words>,
    pub(super) timeout_seconds: Option<Seconds>,
    pub(super) model: Option<WrittenModel>,
    pub(super) limits: BTreeMap<Limit, Spanned<Value>>,
    pub(super) tools: Vec<Spanned<WrittenTool>>,
    pub(super) mcp_servers: Option<PathBuf>,
    pub(super) mcp: IndexMap<String, WrittenServer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ProviderName {
    OpenAi,
    Anthropic,
    Ollama,
    Script,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenModel {
    /// Left out where a `drive` caller is the model.
    pub(super) provider: Option<ProviderName>,
    pub(super) name: Option<String>,
    pub(super) base_url: Option<String>,
    pub(super) api_key_env: Option<String>,
    pub(super) stream: Option<bool>,
    pub(super) native_tools: Option<bool>,
    pub(super) context_tokens: Option<std::num::NonZeroU64>,
    pub(super) price: Option<WrittenPrice>,
    pub(super) script: Option<PathBuf>,
    pub(super) timeout_seconds: Option<Seconds>,
    #[serde(default)]
    pub(super) parameters: Table,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenPrice {
    pub(super) input: f64,
    pub(super) output: f64,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenTool {
    pub(super) name: String,
    #[serde(default)]
    pub(super) description: String,
    pub(super) effect: Option<Effect>,
    pub(super) command: Option<Words>,
    pub(super) wasm: Option<PathBuf>,
    /// A table, or a string of JSON.
    pub(super) parameters: Option<Value>,
    pub(super) timeout_seconds: Option<Seconds>,
    #[serde(default)]
    pub(super) ask: bool,
    pub(super) deduplicate: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenServer {
    /// A list, or a program with `args` as in `mcpServers`.
    pub(super) command: Option<Value>,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) cwd: Option<String>,
    pub(super) url: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) timeout_seconds: Option<Seconds>,
    pub(super) effect: Option<Effect>,
    pub(super) effects: BTreeMap<String, Effect>,
    pub(super) ask: Vec<String>,
    pub(super) tools: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenPlane {
    pub(super) read_only: bool,
    pub(super) initial: Option<Table>,
}

/// A built-in tool of the host, or one that comes with the rules.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum BuiltinName {
    Host(Builtin),
    Rules(String),
}

impl TryFrom<String> for BuiltinName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if Tool::BUILTIN.contains(&name.as_str()) {
            return Ok(Self::Rules(name));
        }
        let unknown = |error: toml::de::Error| format!("{}, `{}`", error.message().trim(), Tool::BUILTIN.join("`, `"));
        Value::from(name).try_into().map(Self::Host).map_err(unknown)
    }
}

impl BuiltinName {
    pub(super) fn of_host(&self) -> Option<Builtin> {
        if let Self::Host(builtin) = self { Some(*builtin) } else { None }
    }

    pub(super) fn of_rules(&self) -> Option<&str> {
        if let Self::Rules(name) = self { Some(name) } else { None }
    }
}

/// A program and its arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Words(pub(super) Vec<String>);

impl TryFrom<Value> for Words {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let words = value
            .try_into::<Vec<String>>()
            .ok()
            .filter(|words| words.first().is_some_and(|program| !program.is_empty()));
        words
            .map(Self)
            .ok_or(r#"a command gets no shell, so write it as a list of strings, such as ["./pay.sh", "--fast"]"#)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub(super) std::time::Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let fits = seconds > 0.0 && seconds <= 1e9;
        fits.then(|| Self(std::time::Duration::from_secs_f64(seconds)))
            .ok_or("timeout_seconds must be above 0, and at most 1000000000")
    }
}
