//! Reads an agent file, and separates what is stamped as a definition from the bindings, which are not.
//!
//! A new run takes three steps. [`AgentFile::read`] parses the file and starts nothing. [`AgentFile::prepare`] reads
//! the personas and wasm modules, and asks the MCP servers for their tools, which completes the spec. Then
//! [`Prepared::bindings_to_start`] binds the model. An existing run already has its spec, so it needs only `read` and
//! [`AgentFile::bindings_for`].

mod mcp;
mod personas;
mod prepared;
mod programs;
mod sandbox;
mod spec;
mod tools;
mod workspace;
mod written;

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use prepared::Prepared;
use reseal_kernel::{Mode, Spec};
pub(crate) use sandbox::confinement_in_words;
use spec::endpoint;
pub(crate) use spec::parse_amount;
pub(crate) use tools::Access;
use written::{ProviderName, Written, WrittenModel};
#[cfg(feature = "cli")]
pub(crate) use {spec::price, written::WrittenPrice};

use crate::{
    Bindings, Engine, Error, ErrorKind, Host, Launcher, Location, Model, Provider, Result, RunNotes, Stamp,
    secret::ModelKey, toml_file,
};

/// The largest agent file, persona or list of MCP servers. Each is read whole, so a wrong path could fill memory.
const FILE_BYTES_MAX: u64 = 16 << 20;
/// The documented default of `timeout_seconds`, for commands, checks and MCP calls.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// An agent file that has been read. Nothing has been started.
#[derive(Clone, Debug)]
pub struct AgentFile {
    path: PathBuf,
    text: Arc<str>,
    written: Arc<Written>,
    /// The store that a sandbox must keep out of reach.
    store_folder: PathBuf,
    /// The workspace of a fork, which takes the place of the one in `[workspace]`.
    fork_workspace: Option<PathBuf>,
}

/// Settings that override the file's when a run starts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Choices {
    /// The mode.
    pub mode: Option<Mode>,
    /// The persona.
    pub persona: Option<String>,
}

/// An error in an agent file, or in a file that it names.
fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::AgentFile, why)
}

fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<(String, T)> {
    toml_file::read(path, FILE_BYTES_MAX, ErrorKind::AgentFile)
}

impl Host {
    /// Like [`Host::hiding_key_of`], for an agent whose runs are not bound in this process.
    #[must_use]
    pub(crate) fn hiding_key_named_in(self, file: &AgentFile) -> Self {
        self.hiding_key(ModelKey::in_variables(file.secret_variables()))
    }
}

impl AgentFile {
    /// Reads and checks a file.
    pub fn read(path: &Path) -> Result<Self> {
        let (text, written): (String, _) = read_toml(path)?;
        if text.trim().is_empty() {
            return Err(invalid(format!("{} is empty", path.display()))
                .with_hint("`reseal init` writes an agent file to start from"));
        }
        let path = std::path::absolute(path).map_err(|cause| Error::io("find", path, cause))?;
        let store_folder = Location::or_default(None).local_folder().into();
        Ok(Self { path, text: text.into(), written: Arc::new(written), store_folder, fork_workspace: None })
    }

    /// The same agent, for a run with these notes in the store at `location`. By default that is the usual store.
    ///
    /// A sandbox then hides that store, and the tools of a fork work in its own folder.
    #[must_use]
    pub fn for_run(&self, location: &Location, notes: &RunNotes) -> Self {
        let fork_workspace = notes.folder.as_ref().filter(|folder| folder.is_own).map(|folder| folder.path.clone());
        Self { store_folder: location.local_folder().into(), fork_workspace, ..self.clone() }
    }

    /// The file's absolute path.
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

    /// Whether it may name an MCP server. Such a server can keep state, so unrelated runs must not share a connection.
    pub(crate) fn has_mcp_servers(&self) -> bool {
        self.written.mcp_servers.is_some() || !self.written.mcp.is_empty()
    }

    fn model(&self) -> Option<&WrittenModel> {
        self.written.model.as_ref().filter(|model| model.provider.is_some())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Names the line on which `span` starts, for an error.
    fn line(&self, span: std::ops::Range<usize>) -> String {
        format!("line {}", toml_file::line_at(&self.text, span.start))
    }

    /// The environment variables that hold the model's secrets, with that of its key first. This contacts no server.
    fn secret_variables(&self) -> Vec<String> {
        let Some(model) = &self.written.model else { return Vec::new() };
        match endpoint(model) {
            Ok(Some(endpoint)) => endpoint.secret_variables().map(String::from).collect(),
            _ => model.api_key_env.iter().cloned().collect(),
        }
    }

    /// The environment variable that holds the model's key.
    pub(crate) fn key_variable(&self) -> Option<String> {
        self.secret_variables().into_iter().next()
    }

    /// Starts programs in `folder`, and hides the model's secrets from them.
    fn launcher_in(&self, folder: &Path) -> Launcher {
        self.secret_variables().iter().fold(Launcher::new(folder), |launcher, variable| launcher.hiding(variable))
    }

    /// The timeout of a tool or a server: its own, or else the file's, or else the default.
    fn timeout(&self, own: Option<written::Seconds>) -> Duration {
        own.or(self.written.timeout_seconds).map_or(DEFAULT_TIMEOUT, |seconds| seconds.0)
    }

    /// Works out the agent, with the tools of its MCP servers and those that `engine` has compiled in.
    pub fn prepare(&self, choices: &Choices, engine: &Engine) -> Result<Prepared<'_>> {
        self.resolve(choices, engine).map_err(|error| error.within(self.path.display()))
    }

    fn resolve(&self, choices: &Choices, engine: &Engine) -> Result<Prepared<'_>> {
        let mut stamp = Stamp::from(self.spec(choices)?);
        self.stamp_personas(choices.persona.as_deref(), &mut stamp.spec)?;
        let mut warnings = Vec::new();
        let tools = self.tools(personas::needs_mcp(&stamp.spec), &mut stamp.modules, &mut warnings)?;

        // The order is stamped: the file's tools, then the guest's, then those that come with the rules.
        let mut descriptors: Vec<_> = tools.iter().map(|bound| bound.tool.clone()).collect();
        descriptors.extend(engine.local_tools()?);
        descriptors.append(&mut stamp.spec.tools);
        stamp.spec.tools = descriptors;

        self.check_tool_names(&stamp.spec)?;
        let check = self.bind_check(&mut warnings)?;
        Ok(Prepared { stamp, file: Cow::Borrowed(self), tools, check, warnings })
    }

    /// The bindings for a run that stamped `spec`. No persona file is read.
    pub fn bindings_for(&self, spec: &Spec) -> Result<Bindings> {
        let in_file = |error: Error| error.within(self.path.display());
        let mut warnings = Vec::new();
        let tools = self.tools(personas::needs_mcp(spec), &mut Vec::new(), &mut warnings).map_err(in_file)?;
        let check = self.bind_check(&mut warnings).map_err(in_file)?;
        Prepared { stamp: Stamp::default(), file: Cow::Borrowed(self), tools, check, warnings }.bindings()
    }

    /// Whether the file's prompt or model is not what `spec` stamped.
    pub(crate) fn differs_from(&self, spec: &Spec) -> bool {
        let Ok(current) = self.spec(&Choices::default()) else { return false };
        // A run that stamped no model takes whichever the file names.
        current.prompt != spec.prompt || (!spec.model.is_empty() && current.model != spec.model)
    }

    /// The size of the context of another model at the file's server, if the file leaves that for the server to say.
    pub(crate) fn context_tokens_of(&self, model_name: &str) -> Result<Option<u64>> {
        let Some(model) = self.model().filter(|_| self.asks_for_context()) else { return Ok(None) };
        let Some(mut endpoint) = endpoint(model)? else { return Ok(None) };
        endpoint.name = model_name.into();
        Ok(Provider::new(endpoint)?.context_tokens())
    }

    /// Whether the size of the context is left for the model's server to say.
    #[doc(hidden)]
    pub fn asks_for_context(&self) -> bool {
        let Some(model) = &self.written.model else { return false };
        model.provider == Some(ProviderName::Ollama) && model.context_tokens.is_none()
    }
}
