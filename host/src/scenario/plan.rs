//! A scenario's file: the prompts that it answers, its calls, and what their results must look like.

use std::{collections::BTreeSet, fmt, path::Path};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::template::{Pattern, Template};
use crate::{
    Error, ErrorKind, Result,
    json::{Quoted, Span},
    toml_file,
};

const FILE_BYTES_MAX: u64 = 1 << 20;

/// A job that can be done again with no model. It prints as its file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scenario {
    pub(super) agent: Option<String>,
    pub(super) prompts: Vec<Template>,
    pub(super) answer: Option<Template>,
    #[serde(default)]
    pub(super) patterns: IndexMap<String, Pattern>,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub(super) tool: String,
    #[serde(default)]
    pub(super) arguments: IndexMap<String, Argument>,
    #[serde(default)]
    pub(super) result: Expected,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Argument {
    Constant(toml::Value),
    /// A constant that TOML cannot hold, as JSON text.
    Json(String),
    Text(Template),
    Number(Template),
    /// A value as it was taken, whatever its type.
    Value(String),
    Object(IndexMap<String, Argument>),
    List(Vec<Argument>),
    /// The model takes over here. The text is a note.
    Unknown(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expected {
    /// The result is JSON, with no other key at any depth.
    pub(super) keys: Option<Vec<String>>,
    /// From a JSON Pointer to what may be there, as text.
    pub(super) expect: IndexMap<String, Vec<String>>,
    /// From a JSON Pointer to a name. A name that has a value already must get the same.
    pub(super) take: IndexMap<String, String>,
    /// The forms that a plain text may have.
    pub(super) text: Vec<Template>,
}

impl Argument {
    /// This and every argument inside it.
    fn with_inner(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match self {
            Self::Object(members) => members.values().collect(),
            Self::List(items) => items.iter().collect(),
            _ => Vec::new(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::with_inner)).collect()
    }
}

fn unfit(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Scenario, why)
}

fn expect_known<'a>(mut names: impl Iterator<Item = &'a str>, known: &BTreeSet<&str>) -> Result<()> {
    let Some(name) = names.find(|name| !known.contains(name)) else { return Ok(()) };
    let next = toml_file::nearest(name, known.iter().copied())
        .map_or("name it in a prompt, or take it from an earlier result".into(), |it| format!("did you mean {it}?"));
    Err(unfit(format!("there is no value named {name}; {next}")))
}

impl Step {
    fn check<'a>(&'a self, known: &mut BTreeSet<&'a str>) -> Result<()> {
        for argument in self.arguments.values().flat_map(Argument::with_inner) {
            match argument {
                Argument::Text(template) | Argument::Number(template) => expect_known(template.names(), known)?,
                Argument::Value(name) => expect_known([name.as_str()].into_iter(), known)?,
                Argument::Constant(value) => drop(toml_file::to_json(value)?),
                Argument::Json(text) if let Err(fault) = Span::whole(text) => {
                    return Err(unfit(format!("a json argument is {fault}; mend it")));
                }
                _ => {}
            }
        }
        let Expected { expect, take, text, .. } = &self.result;
        if let Some(pointer) = expect.keys().chain(take.keys()).find(|it| !it.is_empty() && !it.starts_with('/')) {
            return Err(unfit(format!("{pointer:?} is no JSON Pointer; write one such as \"/{pointer}\"")));
        }
        known.extend(take.values().map(String::as_str).chain(text.iter().flat_map(Template::names)));
        Ok(())
    }
}

impl Scenario {
    /// Reads and checks a file.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (_, scenario): (_, Self) = toml_file::read(path, FILE_BYTES_MAX, ErrorKind::Scenario)?;
        scenario.check().map_err(|error| error.within(path.display()))?;
        Ok(scenario)
    }

    fn check(&self) -> Result<()> {
        if self.prompts.is_empty() || self.steps.is_empty() {
            return Err(unfit("a scenario needs a prompt and a step; `reseal scenario make` writes one"));
        }
        let mut known = self.prompts.iter().flat_map(Template::names).collect();
        for (number, step) in (1..).zip(&self.steps) {
            step.check(&mut known).map_err(|error| error.within(format!("step {number}")))?;
        }
        expect_known(self.answer.iter().flat_map(Template::names), &known).map_err(|error| error.within("answer"))?;
        expect_known(self.patterns.keys().map(String::as_str), &known).map_err(|error| error.within("patterns"))
    }

    /// The prompts that it answers, with `{name}` for each value.
    pub(crate) fn prompts(&self) -> Vec<String> {
        self.prompts.iter().map(Template::to_string).collect()
    }

    /// The tool of each step.
    pub(crate) fn tools(&self) -> Vec<&str> {
        self.steps.iter().map(|step| step.tool.as_str()).collect()
    }

    /// A hash of what it does. Comments and layout do not count.
    pub(super) fn digest(&self) -> String {
        blake3::hash(self.to_string().as_bytes()).to_hex()[..32].into()
    }
}

/// Writes one key on one line, where serde would nest a table for each argument.
fn entry(f: &mut fmt::Formatter<'_>, prefix: &str, key: &str, value: impl Serialize) -> fmt::Result {
    let is_bare = !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    let key = if is_bare { key.into() } else { Quoted(key).to_string().replace('\x7f', "\\u007f") };
    writeln!(f, "{prefix}{key} = {}", toml::Value::try_from(value).map_err(|_| fmt::Error)?)
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.iter().try_for_each(|agent| entry(f, "", "agent", agent))?;
        entry(f, "", "prompts", &self.prompts)?;
        self.answer.iter().try_for_each(|answer| entry(f, "", "answer", answer))?;
        self.patterns.iter().try_for_each(|(name, pattern)| entry(f, "patterns.", name, pattern))?;
        for Step { tool, arguments, result } in &self.steps {
            f.write_str("\n[[steps]]\n")?;
            entry(f, "", "tool", tool)?;
            arguments.iter().try_for_each(|(key, argument)| entry(f, "arguments.", key, argument))?;
            result.keys.iter().try_for_each(|keys| entry(f, "result.", "keys", keys))?;
            result.expect.iter().try_for_each(|(pointer, texts)| entry(f, "result.expect.", pointer, texts))?;
            result.take.iter().try_for_each(|(pointer, name)| entry(f, "result.take.", pointer, name))?;
            if !result.text.is_empty() {
                entry(f, "result.", "text", &result.text)?;
            }
        }
        Ok(())
    }
}
