//! A scenario's file: the prompts that it answers, its calls, and what their results must look like.
//!
//! docs/scenarios.md describes the format. A plan's digest is a hash of its printed form, so any change to the printing
//! disables every scenario that people have enabled.

use std::{collections::BTreeSet, fmt, path::Path};

use indexmap::IndexMap;
use reseal_wire::json::{Quoted, Span};
use serde::{Deserialize, Serialize};

use super::{
    matcher::{Matcher, Mismatch, Pattern},
    template::Template,
    values::Values,
};
use crate::{Error, ErrorKind, Result, toml_file};

/// Enabled plans are read again at each step of an episode, so a file must stay small.
const FILE_BYTES_MAX: u64 = 1 << 20;
/// A digest keeps 128 bits of the hash.
const DIGEST_HEX_DIGITS: usize = 32;

/// A job that can be repeated without a model. It prints as its file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scenario {
    /// The only agent that it applies to, if there is one.
    pub(super) agent: Option<String>,
    pub(super) prompts: Vec<Template>,
    /// The final answer. Without it, the model writes one.
    pub(super) answer: Option<Template>,
    /// From a name to the values that it may capture.
    #[serde(default)]
    pub(super) patterns: IndexMap<String, Pattern>,
    pub(super) steps: Vec<Step>,
}

/// One call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub(super) tool: String,
    #[serde(default)]
    pub(super) arguments: IndexMap<String, Argument>,
    #[serde(default)]
    pub(super) result: Expected,
}

/// How to build one argument of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Argument {
    Constant(toml::Value),
    /// A constant that TOML cannot hold, as JSON text.
    Json(String),
    Text(Template),
    Number(Template),
    /// The captured value of this name, whatever its type.
    Value(String),
    Object(IndexMap<String, Argument>),
    List(Vec<Argument>),
    /// The model takes over here. The text is a note for the person who reviews the plan.
    Unknown(String),
}

/// What a result must look like, and which values are captured from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expected {
    /// If this is set, the result must be JSON, with no other key at any depth.
    pub(super) keys: Option<Vec<String>>,
    /// From a JSON Pointer to the values that are allowed there, as text.
    pub(super) expect: IndexMap<String, Vec<String>>,
    /// From a JSON Pointer to the name that captures its value. If the name already has a value, the two must be equal.
    pub(super) take: IndexMap<String, String>,
    /// The forms that a plain-text result may have.
    pub(super) text: Vec<Template>,
}

impl Scenario {
    /// Reads and checks a file.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (_, scenario): (_, Self) = toml_file::read(path, FILE_BYTES_MAX, ErrorKind::Scenario)?;
        scenario.check().map_err(|error| error.within(path.display()))?;
        Ok(scenario)
    }

    /// Checks what serde cannot, chiefly that each name is captured before it is used.
    fn check(&self) -> Result<()> {
        if self.prompts.is_empty() || self.steps.is_empty() {
            return Err(Error::new(ErrorKind::Scenario, "a scenario needs a prompt and a step")
                .with_hint("`reseal scenario make` writes one"));
        }
        let mut known: BTreeSet<&str> = self.prompts.iter().flat_map(Template::names).collect();
        for (number, step) in (1..).zip(&self.steps) {
            step.check(&known).map_err(|error| error.within(format!("step {number}")))?;
            known.extend(step.result.captured_names());
        }
        for name in self.answer.iter().flat_map(Template::names) {
            check_known(name, &known).map_err(|error| error.within("answer"))?;
        }
        for name in self.patterns.keys() {
            check_known(name, &known).map_err(|error| error.within("patterns"))?;
        }
        Ok(())
    }

    /// The prompts that it answers, with `{name}` for each value.
    pub(crate) fn prompts(&self) -> Vec<String> {
        self.prompts.iter().map(Template::to_string).collect()
    }

    /// The tool of each step.
    pub(crate) fn tools(&self) -> Vec<&str> {
        self.steps.iter().map(|step| step.tool.as_str()).collect()
    }

    /// The values in `prompt`, if it is one that this scenario answers.
    pub(super) fn match_prompt(&self, prompt: &str) -> Result<Values, Mismatch> {
        Matcher::new(&self.patterns).capture(&self.prompts, prompt, &Values::new())
    }

    /// A hash of what it does. Comments and layout do not count.
    pub(super) fn digest(&self) -> String {
        blake3::hash(self.to_string().as_bytes()).to_hex()[..DIGEST_HEX_DIGITS].into()
    }
}

impl Step {
    fn check(&self, known: &BTreeSet<&str>) -> Result<()> {
        for argument in self.arguments.values() {
            argument.check(known)?;
        }
        for pointer in self.result.expect.keys().chain(self.result.take.keys()) {
            if !pointer.is_empty() && !pointer.starts_with('/') {
                return Err(Error::new(ErrorKind::Scenario, format!("{pointer:?} is no JSON Pointer"))
                    .with_hint(format!("write one such as \"/{pointer}\"")));
            }
        }
        Ok(())
    }
}

impl Argument {
    fn check(&self, known: &BTreeSet<&str>) -> Result<()> {
        match self {
            Self::Constant(value) => toml_file::to_json(value).map(drop),
            Self::Json(text) => Span::whole(text).map(drop).map_err(|fault| {
                Error::new(ErrorKind::Scenario, format!("a json argument is {fault}")).with_hint("fix it")
            }),
            Self::Text(template) | Self::Number(template) => {
                template.names().try_for_each(|name| check_known(name, known))
            }
            Self::Value(name) => check_known(name, known),
            Self::Object(members) => members.values().try_for_each(|member| member.check(known)),
            Self::List(items) => items.iter().try_for_each(|item| item.check(known)),
            Self::Unknown(_) => Ok(()),
        }
    }
}

impl Expected {
    fn captured_names(&self) -> impl Iterator<Item = &str> {
        self.take.values().map(String::as_str).chain(self.text.iter().flat_map(Template::names))
    }
}

fn check_known(name: &str, known: &BTreeSet<&str>) -> Result<()> {
    if known.contains(name) {
        return Ok(());
    }
    let hint = match toml_file::nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => "name it in a prompt, or take it from an earlier result".into(),
    };
    Err(Error::new(ErrorKind::Scenario, format!("there is no value named {name}")).with_hint(hint))
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(agent) = &self.agent {
            write_entry(f, "", "agent", agent)?;
        }
        write_entry(f, "", "prompts", &self.prompts)?;
        if let Some(answer) = &self.answer {
            write_entry(f, "", "answer", answer)?;
        }
        for (name, pattern) in &self.patterns {
            write_entry(f, "patterns.", name, pattern)?;
        }
        for step in &self.steps {
            write_step(f, step)?;
        }
        Ok(())
    }
}

fn write_step(f: &mut fmt::Formatter<'_>, step: &Step) -> fmt::Result {
    f.write_str("\n[[steps]]\n")?;
    write_entry(f, "", "tool", &step.tool)?;
    for (key, argument) in &step.arguments {
        write_entry(f, "arguments.", key, argument)?;
    }
    if let Some(keys) = &step.result.keys {
        write_entry(f, "result.", "keys", keys)?;
    }
    for (pointer, allowed) in &step.result.expect {
        write_entry(f, "result.expect.", pointer, allowed)?;
    }
    for (pointer, name) in &step.result.take {
        write_entry(f, "result.take.", pointer, name)?;
    }
    if !step.result.text.is_empty() {
        write_entry(f, "result.", "text", &step.result.text)?;
    }
    Ok(())
}

/// Writes one dotted key on one line. The TOML serializer would open a nested table for each argument instead.
fn write_entry(f: &mut fmt::Formatter<'_>, prefix: &str, key: &str, value: impl Serialize) -> fmt::Result {
    let value = toml::Value::try_from(value).map_err(|_| fmt::Error)?;
    writeln!(f, "{prefix}{} = {value}", toml_key(key))
}

fn toml_key(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_bare {
        return key.into();
    }
    // A JSON string is also a TOML string, except that TOML forbids an unescaped DEL.
    Quoted(key).to_string().replace('\x7f', "\\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A plan with one step, whose table ends with `rest`.
    fn plan(rest: &str) -> Scenario {
        toml::from_str(&format!("prompts = ['Refund {{order}}']\n[[steps]]\ntool = 'find'\n{rest}")).unwrap()
    }

    fn problem(rest: &str) -> String {
        plan(rest).check().unwrap_err().to_string()
    }

    #[test]
    fn a_name_is_known_only_after_the_step_that_captures_it() {
        let capture = "result.take.'/sum' = 'sum'\n";
        let usage = "arguments.cents = { value = 'sum' }\n";
        assert!(plan(&format!("{capture}[[steps]]\ntool = 'pay'\n{usage}")).check().is_ok());
        assert_eq!(
            problem(&format!("{capture}{usage}")),
            "step 1: there is no value named sum; name it in a prompt, or take it from an earlier result"
        );
    }

    #[test]
    fn a_misspelt_name_is_found_at_any_depth() {
        let nested = "arguments.a = { list = [{ object = { id = { text = '{ordr}' } } }] }";
        let error = plan(nested).check().unwrap_err();
        assert_eq!(error.reason(), "step 1: there is no value named ordr");
        assert_eq!(error.hint(), Some("did you mean order?"));
    }

    #[test]
    fn pointers_and_constants_must_be_valid() {
        assert_eq!(problem("result.take.sum = 'sum'"), r#"step 1: "sum" is no JSON Pointer; write one such as "/sum""#);
        assert!(plan("result.take.'' = 'whole'").check().is_ok());
        assert!(problem("arguments.a = { json = '[1,' }").starts_with("step 1: a json argument is "));
        assert!(problem("arguments.a = { constant = inf }").starts_with("step 1: JSON has no inf"));
    }

    #[test]
    fn the_digest_ignores_layout_and_survives_printing() {
        let dotted = plan("arguments.'a.b' = { number = '{order}' }");
        let nested = plan("# A comment.\n[steps.arguments.'a.b']\nnumber = \"{order}\"");
        let printed: Scenario = toml::from_str(&dotted.to_string()).unwrap();
        assert_eq!(nested.digest(), dotted.digest());
        assert_eq!(printed.digest(), dotted.digest());
        assert_ne!(plan("arguments.'a.b' = { text = '{order}' }").digest(), dotted.digest());
    }

    #[test]
    fn a_key_is_quoted_unless_toml_allows_it_bare() {
        assert_eq!(toml_key("order_id-2"), "order_id-2");
        assert_eq!(toml_key(""), r#""""#);
        assert_eq!(toml_key("/a\x7f"), r#""/a\u007f""#);
    }
}
