//! Starts programs with no shell, and with none of the providers' keys.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use super::output::add_on_new_line;
use crate::{sandbox::Sandbox, secret::without_passwords};

/// A tool that prints its environment would otherwise put one of these in the chain.
pub(crate) const KEY_VARIABLES: &[&str] = &[
    "OPENAI_API_KEY",
    "CODEX_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OLLAMA_API_KEY",
    "OPENROUTER_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
];

/// The secrets of `reseal serve`. With its token, a tool could approve its own calls.
const SERVER_VARIABLES: [&str; 3] = ["RESEAL_SERVE_TOKEN", "RESEAL_WEBHOOK_URL", "RESEAL_WEBHOOK_SECRET"];

/// Where programs start, and what they must not see.
#[derive(Clone, Debug)]
pub struct Launcher {
    folder: PathBuf,
    hidden: Vec<String>,
    /// Whether git must not look above the folder for a repository.
    is_apart_from_git: bool,
    sandbox: Option<Arc<Sandbox>>,
}

impl Launcher {
    /// Starts programs in `folder`, without the well-known providers' keys.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let hidden = KEY_VARIABLES.iter().chain(&SERVER_VARIABLES).map(|name| name.to_string()).collect();
        Self { folder: folder.into(), hidden, is_apart_from_git: false, sandbox: None }
    }

    /// Hides one more environment variable.
    #[must_use]
    pub fn hiding(mut self, variable: &str) -> Self {
        self.hidden.push(variable.into());
        self
    }

    /// A fork's folder has no `.git`, and may lie inside a person's repository, which its commands must leave alone.
    pub(crate) fn apart_from_git(self) -> Self {
        Self { is_apart_from_git: true, ..self }
    }

    pub(crate) fn confined_by(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(Arc::new(sandbox)), ..self }
    }

    /// If programs are confined, what they may not write inside a writable folder, apart from git's hooks.
    pub(super) fn read_only(&self) -> Option<Vec<PathBuf>> {
        self.sandbox.as_ref().map(|sandbox| sandbox.read_only().to_vec())
    }

    pub(super) fn sandbox_description(&self) -> Option<String> {
        self.sandbox.as_ref().map(|sandbox| format!("It can {}.", sandbox.description()))
    }

    pub(super) fn is_confined(&self) -> bool {
        self.sandbox.is_some()
    }

    /// A result, followed by the sandbox's notes on what its program did. `output` is where a denial would show.
    pub(super) fn with_notes_on(&self, output: &[u8], mut result: Vec<u8>) -> Vec<u8> {
        for note in self.sandbox.iter().flat_map(|sandbox| sandbox.notes_on(output)) {
            add_on_new_line(&mut result, note.as_bytes());
        }
        result
    }

    /// The same, for a result that holds all of its program's output.
    pub(super) fn with_sandbox_notes(&self, result: Vec<u8>) -> Vec<u8> {
        if self.is_confined() { self.with_notes_on(&result, result.clone()) } else { result }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// A command with its streams piped. A relative path with a slash starts from the folder.
    pub(super) fn command(&self, words: &[String]) -> Command {
        let program = words.first().map_or("", String::as_str);
        let mut command = Command::new(if program.contains('/') { self.folder.join(program) } else { program.into() });
        command.args(words.iter().skip(1)).current_dir(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in &self.hidden {
            command.env_remove(variable);
        }
        let store_has_password = std::env::var("RESEAL_STORE").is_ok_and(|store| without_passwords(&store) != store);
        if store_has_password {
            command.env_remove("RESEAL_STORE");
        }
        if let Some(sandbox) = &self.sandbox {
            sandbox.confine(&mut command, &self.folder);
        }
        if let Some(above) = self.folder.parent().filter(|_| self.is_apart_from_git) {
            command.env("GIT_CEILING_DIRECTORIES", above);
        }
        command
    }
}
