//! Starts programs with no shell, and with none of the providers' keys.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::secret::without_passwords;

/// A tool that prints its environment would otherwise put one of these in the chain.
const KEY_VARIABLES: &[&str] = &[
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OLLAMA_API_KEY",
    "OPENROUTER_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
];

/// Where programs start, and what they must not see.
#[derive(Clone, Debug)]
pub struct Launcher {
    folder: PathBuf,
    hidden: Vec<String>,
}

impl Launcher {
    /// Starts programs in `folder`, without the well-known providers' keys.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), hidden: KEY_VARIABLES.iter().map(|name| name.to_string()).collect() }
    }

    /// Hides one more environment variable.
    #[must_use]
    pub fn hiding(mut self, variable: &str) -> Self {
        self.hidden.push(variable.into());
        self
    }

    pub(crate) fn within(mut self, folder: &str) -> Self {
        self.folder.push(folder);
        self
    }

    pub(super) fn folder(&self) -> &Path {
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
        command
    }
}
