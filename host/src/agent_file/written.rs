//! The agent file as people write it. An unknown key is an error, so a misspelt limit is never ignored.
//!
//! Serde's errors can include the names of these types and the order of their fields. A `Spanned` value is checked
//! after parsing, and keeps its position so that the error can name its line.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use indexmap::IndexMap;
use reseal_kernel::{Effect, Limit, Mode, Policy, Tool};
use serde::Deserialize;
use toml::{Spanned, Table, Value};

use crate::Builtin;

/// About 32 years. That is in effect no timeout, and can still be added to a clock without overflow.
const TIMEOUT_SECONDS_MAX: f64 = 1e9;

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
    /// A table, or a string of JSON.
    pub(super) output_schema: Option<Value>,
    pub(super) timeout_seconds: Option<Seconds>,
    pub(super) model: Option<WrittenModel>,
    pub(super) limits: BTreeMap<Limit, Spanned<Value>>,
    pub(super) tools: Vec<Spanned<WrittenTool>>,
    pub(super) mcp_servers: Option<PathBuf>,
    pub(super) mcp: IndexMap<String, WrittenServer>,
    pub(super) workspace: Option<WrittenWorkspace>,
    pub(super) sandbox: Option<WrittenSandbox>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenWorkspace {
    pub(super) folder: PathBuf,
    pub(super) snapshots: bool,
    pub(super) file_bytes: Option<u64>,
    pub(super) files: Option<u64>,
    pub(super) total_bytes: Option<u64>,
}

/// In a tool's own table, a key that is left out has its value from `[sandbox]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WrittenSandbox {
    pub(super) enabled: Option<bool>,
    pub(super) read: Option<Vec<PathBuf>>,
    pub(super) write: Option<Vec<PathBuf>>,
    pub(super) protect: Option<Vec<PathBuf>>,
    pub(super) network: Option<bool>,
    pub(super) env: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ProviderName {
    OpenAi,
    Responses,
    Anthropic,
    Gemini,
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
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    pub(super) stream: Option<bool>,
    pub(super) attachments: Option<bool>,
    pub(super) send_output_schema: Option<bool>,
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
pub(crate) struct WrittenPrice {
    pub(super) input: f64,
    pub(super) output: f64,
    pub(super) cache_read: Option<f64>,
    pub(super) cache_write: Option<f64>,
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
    pub(super) sandbox: Option<WrittenSandbox>,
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
    pub(super) transport: Option<Transport>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) timeout_seconds: Option<Seconds>,
    pub(super) effect: Option<Effect>,
    pub(super) effects: BTreeMap<String, Effect>,
    pub(super) ask: Vec<String>,
    pub(super) tools: Option<Vec<String>>,
    pub(super) sandbox: Option<WrittenSandbox>,
}

/// How an MCP server at a URL is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Transport {
    Http,
    Sse,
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
        // Serde's message ends with a list of the host's names, and the other names are added to it.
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
        match value.try_into::<Vec<String>>() {
            Ok(words) if words.first().is_some_and(|program| !program.is_empty()) => Ok(Self(words)),
            _ => Err(r#"a command gets no shell, so write it as a list of strings, such as ["./pay.sh", "--fast"]"#),
        }
    }
}

/// A timeout, written in seconds with or without a fraction.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Seconds(pub(super) Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        if seconds > 0.0 && seconds <= TIMEOUT_SECONDS_MAX {
            Ok(Self(Duration::from_secs_f64(seconds)))
        } else {
            Err("timeout_seconds must be above 0, and at most 1000000000")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_a_list_of_strings_that_starts_with_a_program() {
        assert_eq!(Words::try_from(Value::from(vec!["ls", ""])).unwrap().0, ["ls", ""]);
        assert!(Words::try_from(Value::from("ls -l")).is_err());
        assert!(Words::try_from(Value::from(vec![""])).is_err());
        assert!(Words::try_from(Value::Array(Vec::new())).is_err());
        assert!(Words::try_from(Value::Array(vec![Value::Integer(1)])).is_err());
    }

    #[test]
    fn a_timeout_is_positive_and_bounded() {
        assert_eq!(Seconds::try_from(0.5_f64).unwrap().0, Duration::from_millis(500));
        assert!(Seconds::try_from(TIMEOUT_SECONDS_MAX).is_ok());
        for seconds in [0.0, -1.0, TIMEOUT_SECONDS_MAX + 1.0, f64::NAN] {
            assert!(Seconds::try_from(seconds).is_err(), "{seconds}");
        }
    }

    #[test]
    fn a_builtin_belongs_to_the_host_or_to_the_rules() {
        let parse = |name: &str| BuiltinName::try_from(name.to_owned());
        assert_eq!(parse("grep").unwrap().of_host(), Some(Builtin::Grep));
        assert_eq!(parse("tasks").unwrap().of_rules(), Some("tasks"));

        let message = parse("gerp").unwrap_err();
        assert!(message.contains("`grep`"), "{message}");
        assert!(message.contains("`tasks`"), "{message}");
    }
}
