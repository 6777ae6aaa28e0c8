//! An agent file: what is stamped as a definition, and the bindings that are not.

mod mcp;
mod personas;
mod tools;
mod written;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use reseal_kernel::{COUNT_MAX, Limit, Mode, Plane, Price, Spec};
use toml::Value;
use tools::Bound;
use written::{ProviderName, Written, WrittenModel, WrittenPlane};

use crate::{
    Bindings, Endpoint, Engine, Error, ErrorKind, Host, Launcher, Provider, Result, Script, Stamp, Wire, net,
    secret::{ModelKey, SECRET_BYTES_MIN},
    toml_file,
};

const FILE_BYTES_MAX: u64 = 16 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// An agent file that has been read. Nothing has been started.
#[derive(Debug)]
pub struct AgentFile {
    path: PathBuf,
    text: String,
    written: Written,
}

/// What beats the file when a run starts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Choices {
    /// The mode.
    pub mode: Option<Mode>,
    /// The persona.
    pub persona: Option<String>,
}

/// An agent file whose tools are all known: its MCP servers have been asked.
pub struct Prepared<'a> {
    /// What a run stamps.
    pub stamp: Stamp,
    file: &'a AgentFile,
    tools: Vec<Bound>,
}

/// Reads a limit's value as people write it: a whole number, or for a cost an amount of its currency.
pub(crate) fn parse_amount(limit: Limit, text: &str) -> Result<u64> {
    let (amount, form) = match limit {
        Limit::CostPerEpisode => (text.parse().ok().and_then(millionths), "an amount of money, such as 0.50"),
        _ => (text.parse().ok(), "a whole number, 0 or more"),
    };
    amount.ok_or_else(|| {
        Error::new(ErrorKind::Definition, format!("{limit} cannot be {text}")).with_hint(format!("write {form}"))
    })
}

fn millionths(amount: f64) -> Option<u64> {
    Some((amount * 1e6).round()).filter(|scaled| (0.0..=COUNT_MAX as f64).contains(scaled)).map(|scaled| scaled as u64)
}

fn unfit(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::AgentFile, why)
}

fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<(String, T)> {
    toml_file::read(path, FILE_BYTES_MAX, ErrorKind::AgentFile)
}

impl Host {
    /// Like [`Host::hiding_key_of`], for an agent whose runs are not bound in this process.
    #[must_use]
    pub fn hiding_key_named_in(self, file: &AgentFile) -> Self {
        self.hiding_key(file.model_key())
    }
}

impl AgentFile {
    /// Reads and checks a file.
    pub fn read(path: &Path) -> Result<Self> {
        let (text, written): (String, _) = read_toml(path)?;
        if text.trim().is_empty() {
            return Err(unfit(format!(
                "{} is empty; `reseal init` writes an agent file to start from",
                path.display()
            )));
        }
        let path = std::path::absolute(path).map_err(|cause| Error::io("find", path, cause))?;
        Ok(Self { path, text, written })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The agent's name, which may be empty.
    pub fn name(&self) -> &str {
        &self.written.name
    }

    /// Whether it names a model. Without one, only `drive` can move its runs.
    pub(crate) fn has_model(&self) -> bool {
        self.model().is_some()
    }

    fn model(&self) -> Option<&WrittenModel> {
        self.written.model.as_ref().filter(|model| model.provider.is_some())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn line(&self, span: std::ops::Range<usize>) -> String {
        format!("line {}", toml_file::line_at(&self.text, span.start))
    }

    /// The model's key, if the file says which variable holds it and that is set. No model need be reachable.
    fn model_key(&self) -> ModelKey {
        let Some(model) = &self.written.model else { return ModelKey::default() };
        let endpoint = endpoint(model).ok().flatten();
        let variable = model.api_key_env.as_deref().or(endpoint.as_ref().and_then(Endpoint::key_variable));
        let key = variable.and_then(|variable| std::env::var(variable).ok());
        ModelKey::new(key.as_deref().map(str::trim).filter(|key| key.len() >= SECRET_BYTES_MIN))
    }

    fn launcher(&self) -> Launcher {
        let key = self.written.model.as_ref().and_then(|model| model.api_key_env.as_deref());
        key.into_iter().fold(Launcher::new(self.folder()), Launcher::hiding)
    }

    fn timeout(&self, own: Option<written::Seconds>) -> Duration {
        own.or(self.written.timeout_seconds).map_or(DEFAULT_TIMEOUT, |seconds| seconds.0)
    }

    /// Works out the agent, with the tools of its MCP servers and those that `engine` has compiled in.
    pub fn prepare(&self, choices: &Choices, engine: &Engine) -> Result<Prepared<'_>> {
        let prepare = || {
            let mut stamp = Stamp::from(self.spec(choices)?);
            self.stamp_personas(choices.persona.as_deref(), &mut stamp.spec)?;
            let tools = self.tools(personas::needs_mcp(&stamp.spec), &mut stamp.modules)?;
            stamp.spec.tools.splice(..0, tools.iter().map(|bound| bound.tool.clone()).chain(engine.local_tools()?));
            self.check_tool_names(&stamp.spec)?;
            Ok(Prepared { stamp, file: self, tools })
        };
        prepare().map_err(|error: Error| error.within(self.path.display()))
    }

    /// The bindings for a run that stamped `spec`. No persona file is read.
    pub fn bindings_for(&self, spec: &Spec) -> Result<Bindings> {
        let tools = self
            .tools(personas::needs_mcp(spec), &mut Vec::new())
            .map_err(|error| error.within(self.path.display()))?;
        Prepared { stamp: Stamp::default(), file: self, tools }.bindings()
    }

    /// Whether the file's prompt or model is not what `spec` stamped.
    pub(crate) fn differs_from(&self, spec: &Spec) -> bool {
        self.spec(&Choices::default())
            .is_ok_and(|own| own.prompt != spec.prompt || (!spec.model.is_empty() && own.model != spec.model))
    }

    /// Whether the size of the context is left for the model's server to say.
    #[doc(hidden)]
    pub fn asks_for_context(&self) -> bool {
        self.written
            .model
            .as_ref()
            .is_some_and(|model| model.provider == Some(ProviderName::Ollama) && model.context_tokens.is_none())
    }

    fn spec(&self, choices: &Choices) -> Result<Spec> {
        let written = &self.written;
        let mut spec = Spec::new(&written.prompt);
        (spec.name, spec.mode) = (written.name.clone(), choices.mode.unwrap_or(written.mode));
        (spec.check, spec.erasable) = (written.check.is_some(), written.erasable);
        if let Some(memory) = &written.memory {
            spec.planes = planes(memory.get_ref()).map_err(|error| error.within(self.line(memory.span())))?;
        }
        for (&limit, value) in &written.limits {
            let amount = parse_amount(limit, &value.get_ref().to_string())
                .map_err(|error| error.within(self.line(value.span())))?;
            spec.limits.set(limit, amount);
        }
        spec.policies = written.policies.clone();
        if let Some(model) = &written.model {
            spec.context_tokens = model.context_tokens.map(u64::from);
            spec.model = endpoint(model)?.map(|endpoint| endpoint.stamp()).unwrap_or_default();
            let price = |amount: f64| {
                millionths(amount).ok_or_else(|| unfit(format!("{amount} is no price; write one that is 0 or more")))
            };
            spec.price = model
                .price
                .as_ref()
                .map(|it| Ok::<_, Error>(Price::new(price(it.input)?, price(it.output)?)))
                .transpose()?;
        }
        Ok(spec)
    }
}

fn planes(memory: &Value) -> Result<Vec<Plane>> {
    let plane = |name: &str, settings: &Value| {
        let written: WrittenPlane = settings
            .clone()
            .try_into()
            .map_err(|error| unfit(format!("plane {name:?}: {}", toml_file::explained(&error))))?;
        let mut plane = Plane::new(name);
        (plane.read_only, plane.initial) =
            (written.read_only, written.initial.map(|table| toml_file::to_json(&table.into())).transpose()?);
        Ok(plane)
    };
    match memory {
        Value::Boolean(on) => Ok(if *on { Plane::defaults() } else { Vec::new() }),
        Value::Table(planes) => planes.iter().map(|(name, settings)| plane(name, settings)).collect(),
        _ => Err(unfit("memory is true, false, or a table with a table for each plane")),
    }
}

/// `None` for a script, which stamps no model.
fn endpoint(model: &WrittenModel) -> Result<Option<Endpoint>> {
    let wire = match model.provider {
        Some(ProviderName::OpenAi) => Wire::OpenAi,
        Some(ProviderName::Anthropic) => Wire::Anthropic,
        Some(ProviderName::Ollama) => Wire::Ollama,
        Some(ProviderName::Script) => return Ok(None),
        None if model.name.is_none() && model.base_url.is_none() && model.script.is_none() => return Ok(None),
        None => return Err(unfit("[model] has no provider; add one of openai, anthropic, ollama and script")),
    };
    let mut endpoint =
        Endpoint::new(wire, model.name.as_ref().ok_or_else(|| unfit("[model] has no name; add the model's name"))?);
    endpoint.parameters = toml_file::to_json(&model.parameters.clone().into())?;
    (endpoint.base_url, endpoint.api_key_env) = (model.base_url.clone(), model.api_key_env.clone());
    (endpoint.stream, endpoint.native_tools) = (model.stream.unwrap_or(true), model.native_tools);
    endpoint.context_tokens = model.context_tokens.map(u64::from);
    endpoint.timeout = model.timeout_seconds.map_or(endpoint.timeout, |seconds| seconds.0);
    Ok(Some(endpoint))
}

impl Prepared<'_> {
    /// The model, the tools and the check, ready to drive a run.
    pub fn bindings(&self) -> Result<Bindings> {
        let (file, unbound) = (self.file, |why: &str| Error::new(ErrorKind::Binding, why));
        let bind = || {
            let model = file.model().ok_or_else(|| {
                unbound("there is no [model] with a provider; add one, or supply replies with `reseal drive`")
            })?;
            let mut bindings = match (endpoint(model)?, &model.script) {
                (Some(endpoint), _) => Bindings::new(Provider::new(endpoint)?),
                (None, Some(script)) => Bindings::new(Script::read(&file.folder().join(script))?),
                (None, None) => return Err(unbound("[model] has no script; name a file of replies")),
            };
            for Bound { tool, runner, .. } in &self.tools {
                let missing = || {
                    unbound(&format!(
                        "tool {:?} has no command; add one, or run it yourself with `reseal drive`",
                        tool.name
                    ))
                };
                bindings = bindings.runner(tool.clone(), runner.clone().ok_or_else(missing)?);
            }
            if let Some(check) = &file.written.check {
                let program = file.launcher().program(check.0.clone(), file.timeout(None));
                bindings = bindings.check(move |answer| program.judge(answer));
            }
            Ok(bindings)
        };
        bind().map_err(|error| error.within(file.path.display()))
    }

    /// The same for a new run. If the model's server can say how large its context is, that is stamped.
    pub fn bindings_to_start(&mut self) -> Result<Bindings> {
        let bindings = self.bindings()?;
        self.stamp.spec.context_tokens = self.stamp.spec.context_tokens.or_else(|| bindings.context_tokens());
        Ok(bindings)
    }

    /// What a tool reaches, in words.
    pub(crate) fn reach(&self, tool: &str) -> &str {
        self.tools.iter().find(|bound| bound.tool.name == tool).map_or("only the run itself", |bound| &bound.reach)
    }

    /// Where the conversation is sent, in words that hold no secret.
    pub(crate) fn model_reach(&self) -> Result<String> {
        Ok(match self.file.model().map(endpoint).transpose()? {
            Some(Some(endpoint)) => net::public_url(&endpoint.base()?),
            Some(None) => "only its script".into(),
            None => "whatever the `drive` caller asks".into(),
        })
    }

    /// The command that judges final answers.
    pub(crate) fn check(&self) -> Option<&[String]> {
        self.file.written.check.as_ref().map(|words| &words.0[..])
    }
}
