//! The built-in tools, as the model sees them and as they are dispatched.

use std::{path::PathBuf, sync::Arc, time::Duration};

use reseal_kernel::{Call, Effect, Tool};
use serde::Deserialize;

use super::{Launcher, Outcome, Runner, Site, attempt::Marker, files::Folders};
use crate::{Result, json::Raw};

/// A tool that comes with Reseal. Each is opt-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Builtin {
    /// Reads a file, or some of its lines.
    ReadFile,
    /// Lists a folder.
    ListDirectory,
    /// Searches files for a regular expression.
    Grep,
    /// Makes or replaces a file.
    WriteFile,
    /// Replaces one passage of a file.
    EditFile,
    /// Runs a command line. It is not sandboxed.
    Shell,
}

impl Builtin {
    /// The tool. `programs` are those that `shell` is narrowed to.
    pub fn tool(self, programs: Option<&[String]>) -> Tool {
        const PATH: &str = r#""path":{"type":"string","description":"Relative to the working folder."}"#;
        let tool = |name: &str, effect: Effect, description: &str, properties: &str, required: &str| {
            let schema = format!(
                r#"{{"type":"object","properties":{{{properties}}},"required":[{required}],"additionalProperties":false}}"#
            );
            Tool::new(name, description, &schema, effect)
        };
        match self {
            Self::ReadFile => {
                let lines = r#""offset":{"type":"integer","minimum":1,"description":"The first line."},"limit":{"type":"integer","minimum":1,"description":"How many lines."}"#;
                tool(
                    "read_file",
                    Effect::Read,
                    "Read a text file, or some of its lines.",
                    &format!("{PATH},{lines}"),
                    r#""path""#,
                )
            }
            Self::ListDirectory => {
                tool("list_directory", Effect::Read, "List a folder. The names of folders end in a slash.", PATH, "")
            }
            Self::Grep => {
                let about = "Find the lines that match a regular expression, in a file or under a folder. Hidden files are skipped.";
                tool("grep", Effect::Read, about, &format!(r#""pattern":{{"type":"string"}},{PATH}"#), r#""pattern""#)
            }
            Self::WriteFile => {
                let properties = format!(r#"{PATH},"content":{{"type":"string"}}"#);
                tool(
                    "write_file",
                    Effect::Write,
                    "Make a file, or replace all of it.",
                    &properties,
                    r#""path","content""#,
                )
            }
            Self::EditFile => {
                let properties =
                    format!(r#"{PATH},"old_text":{{"type":"string","minLength":1}},"new_text":{{"type":"string"}}"#);
                let about = "Replace old_text, which must occur exactly once in the file, with new_text.";
                tool("edit_file", Effect::Write, about, &properties, r#""path","old_text","new_text""#)
            }
            Self::Shell => {
                let about = programs.map_or("Run a command line with sh.".into(), |programs| {
                    format!(
                        "Run one of these programs, with no shell, so no pipes, wildcards or variables: {}.",
                        programs.join(", ")
                    )
                });
                tool("shell", Effect::Write, &about, r#""command":{"type":"string"}"#, r#""command""#)
            }
        }
    }
}

/// What the built-in tools may reach.
pub struct Workspace {
    folders: Folders,
    launcher: Launcher,
    programs: Option<Vec<String>>,
    timeout: Duration,
}

impl Workspace {
    /// File tools stay inside `folders`. `shell` runs only `programs`, if any are listed, for at most `timeout`.
    pub fn open(
        launcher: Launcher,
        folders: &[PathBuf],
        programs: Option<Vec<String>>,
        timeout: Duration,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { folders: Folders::open(launcher.folder(), folders)?, launcher, programs, timeout }))
    }

    /// What runs `builtin` here.
    pub fn runner(self: &Arc<Self>, builtin: Builtin) -> Arc<dyn Runner> {
        Arc::new((self.clone(), builtin))
    }

    fn shell(&self, line: String, key: &str, bytes_max: u64, marker: Option<&Marker>) -> Outcome {
        let words = match (&self.programs, shlex::split(&line)) {
            (None, _) => vec!["sh".into(), "-c".into(), line],
            (Some(programs), Some(words)) if words.first().is_some_and(|first| programs.contains(first)) => words,
            (Some(programs), Some(_)) => {
                return Err(format!("that program is not allowed; use one of: {}", programs.join(", "))).into();
            }
            (Some(_), None) => return Err("the command has a quote that is not closed".into()).into(),
        };
        match self.launcher.program(words, self.timeout).execute("", key, bytes_max, marker) {
            Ok(exit) if exit.code == 0 => Outcome::Done(exit.report()),
            Ok(exit) => Outcome::Failed(exit.report()),
            Err(outcome) => outcome,
        }
    }
}

impl Runner for (Arc<Workspace>, Builtin) {
    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.run_at(call, bytes_max, &Site::default())
    }

    fn run_at(&self, call: &Call, bytes_max: u64, site: &Site) -> Outcome {
        let (folders, arguments) = (self.0.folders.avoiding(site), Raw::parse(&call.arguments));
        let (text, count) = (|key: &str| arguments.get(key).text(), |key: &str| arguments.get(key).count());
        let path = text("path");
        let done = match self.1 {
            Builtin::Shell => {
                return site.marking(call, |marker| self.0.shell(text("command"), &call.key, bytes_max, marker));
            }
            Builtin::ReadFile => folders.read(&path, count("offset"), count("limit"), bytes_max),
            Builtin::ListDirectory => folders.list(&path),
            Builtin::Grep => folders.grep(&path, &text("pattern")),
            Builtin::WriteFile => folders.write(&path, &text("content")),
            Builtin::EditFile => folders.edit(&path, &text("old_text"), &text("new_text")),
        };
        done.map_err(|cause| format!("{}: {cause}", if path.is_empty() { "." } else { &path })).into()
    }
}
