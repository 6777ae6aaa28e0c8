//! Describes the built-in tools to the model, and dispatches their calls.
//!
//! The names, descriptions and schemas are stamped into definitions, so changing one byte of them changes roots.

use std::{path::PathBuf, sync::Arc, time::Duration};

use reseal_kernel::{Call, Effect, Tool};
use reseal_wire::json::{self, Quoted, Raw};
use serde::Deserialize;

use super::{Launcher, Outcome, Runner, Site, attempt::Marker, command::Exit, files::Folders, output::add_on_new_line};
use crate::Result;

/// A tool that comes with Reseal. Each is opt-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Builtin {
    /// Reads a text file or some of its lines, or an image or a PDF.
    ReadFile,
    /// Lists a folder.
    ListDirectory,
    /// Searches files for a regular expression.
    Grep,
    /// Makes or replaces a file.
    WriteFile,
    /// Replaces one passage of a file.
    EditFile,
    /// Runs a command line. It is sandboxed only if an agent file has `[sandbox]`.
    Shell,
}

impl Builtin {
    /// The tool's descriptor. `programs` are those that `shell` is restricted to.
    pub fn tool(self, programs: Option<&[String]>) -> Tool {
        const PATH: &str = r#""path":{"type":"string","description":"Relative to the working folder."}"#;
        const OFFSET: &str = r#""offset":{"type":"integer","minimum":1,"description":"The first line."}"#;
        const LIMIT: &str = r#""limit":{"type":"integer","minimum":1,"description":"How many lines."}"#;
        const PATTERN: &str = r#""pattern":{"type":"string"}"#;
        const CONTENT: &str = r#""content":{"type":"string"}"#;
        const OLD_TEXT: &str = r#""old_text":{"type":"string","minLength":1}"#;
        const NEW_TEXT: &str = r#""new_text":{"type":"string"}"#;
        const COMMAND: &str = r#""command":{"type":"string"}"#;

        match self {
            Self::ReadFile => {
                let description = "Read a text file, or some of its lines.";
                let schema = object_schema(&[PATH, OFFSET, LIMIT], &["path"]);
                Tool::new("read_file", description, &schema, Effect::Read)
            }
            Self::ListDirectory => {
                let description = "List a folder. The names of folders end in a slash.";
                let schema = object_schema(&[PATH], &[]);
                Tool::new("list_directory", description, &schema, Effect::Read)
            }
            Self::Grep => {
                let description = "Find the lines that match a regular expression, in a file or under a folder. \
                                   Hidden files are skipped.";
                let schema = object_schema(&[PATTERN, PATH], &["pattern"]);
                Tool::new("grep", description, &schema, Effect::Read)
            }
            Self::WriteFile => {
                let description = "Make a file, or replace all of it.";
                let schema = object_schema(&[PATH, CONTENT], &["path", "content"]);
                Tool::new("write_file", description, &schema, Effect::Write)
            }
            Self::EditFile => {
                let description = "Replace old_text, which must occur exactly once in the file, with new_text.";
                let schema = object_schema(&[PATH, OLD_TEXT, NEW_TEXT], &["path", "old_text", "new_text"]);
                Tool::new("edit_file", description, &schema, Effect::Write)
            }
            Self::Shell => {
                let description = match programs {
                    None => "Run a command line with sh.".to_owned(),
                    Some(programs) => format!(
                        "Run one of these programs, with no shell, so no pipes, wildcards or variables: {}.",
                        programs.join(", ")
                    ),
                };
                let schema = object_schema(&[COMMAND], &["command"]);
                Tool::new("shell", &description, &schema, Effect::Write)
            }
        }
    }
}

/// The schema of an object that has only these `properties`, each of which is written as `"name":{…}`.
fn object_schema(properties: &[&str], required: &[&str]) -> String {
    let properties = properties.join(",");
    let required = json::list(required.iter().copied().map(Quoted));
    format!(r#"{{"type":"object","properties":{{{properties}}},"required":{required},"additionalProperties":false}}"#)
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
        let folders = Folders::open(launcher.folder(), folders, launcher.read_only())?;
        Ok(Arc::new(Self { folders, launcher, programs, timeout }))
    }

    /// What runs `builtin` here.
    pub fn runner(self: &Arc<Self>, builtin: Builtin) -> Arc<dyn Runner> {
        Arc::new((self.clone(), builtin))
    }

    fn shell(&self, line: String, call: &Call, bytes_max: u64, marker: Option<&Marker>, site: &Site) -> Outcome {
        let words = match shell_words(line, self.programs.as_deref()) {
            Ok(words) => words,
            Err(why) => return Outcome::Failed(why.into()),
        };
        match self.launcher.program(words, self.timeout).execute(
            "",
            &call.key,
            bytes_max,
            marker,
            &site.cancellation_of(call),
        ) {
            Ok(exit) if exit.code == 0 => Outcome::Done(self.launcher.with_sandbox_notes(shell_report(&exit))),
            Ok(exit) => Outcome::Failed(self.launcher.with_sandbox_notes(shell_report(&exit))),
            Err(outcome) => outcome,
        }
    }
}

/// What the command printed, and what a model could not tell from that.
fn shell_report(exit: &Exit) -> Vec<u8> {
    let mut report = exit.report();
    if str::from_utf8(&report).is_err() {
        add_on_new_line(
            &mut report,
            "[Some of this output is not UTF-8, and those bytes show as \u{fffd}.]".as_bytes(),
        );
    }
    if exit.left_processes {
        add_on_new_line(&mut report, b"[The jobs that this command left in the background were ended with it.]");
    }
    report
}

/// The program and the arguments that run `line`. With a list of `programs` no shell is used, since a shell could start
/// any other program.
fn shell_words(line: String, programs: Option<&[String]>) -> Result<Vec<String>, String> {
    let Some(programs) = programs else { return Ok(vec!["sh".into(), "-c".into(), line]) };
    let Some(words) = shlex::split(&line) else { return Err("the command has a quote that is not closed".into()) };
    if !words.first().is_some_and(|program| programs.contains(program)) {
        return Err(format!("that program is not allowed; use one of: {}", programs.join(", ")));
    }
    Ok(words)
}

impl Runner for (Arc<Workspace>, Builtin) {
    fn sandbox(&self) -> Option<String> {
        let (workspace, builtin) = self;
        workspace.launcher.sandbox_description().filter(|_| matches!(builtin, Builtin::Shell))
    }

    fn run(&self, call: &Call, bytes_max: u64) -> Outcome {
        self.run_at(call, bytes_max, &Site::default())
    }

    fn run_at(&self, call: &Call, bytes_max: u64, site: &Site) -> Outcome {
        let (workspace, builtin) = self;
        let files = workspace.folders.avoiding(site);
        let arguments = Raw::parse(&call.arguments);
        let text = |key: &str| arguments.get(key).text();
        let count = |key: &str| arguments.get(key).count();
        let path = text("path");
        let done = |text: String| Outcome::Done(text.into());
        let result = match builtin {
            Builtin::Shell => {
                return site.marking(call, |marker| workspace.shell(text("command"), call, bytes_max, marker, site));
            }
            Builtin::ReadFile => files.read(&path, count("offset"), count("limit"), bytes_max),
            Builtin::ListDirectory => files.list(&path).map(done),
            Builtin::Grep => files.grep(&path, &text("pattern")).map(done),
            Builtin::WriteFile => files.write(&path, &text("content")).map(done),
            Builtin::EditFile => files.edit(&path, &text("old_text"), &text("new_text")).map(done),
        };
        let shown_path = if path.is_empty() { "." } else { path.as_str() };
        result.unwrap_or_else(|cause| Outcome::failed(format!("{shown_path}: {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_has_no_spaces_and_keeps_its_order() {
        assert_eq!(
            object_schema(&[r#""b":{}"#, r#""a":{}"#], &["b", "a"]),
            r#"{"type":"object","properties":{"b":{},"a":{}},"required":["b","a"],"additionalProperties":false}"#
        );
    }

    #[test]
    fn a_list_of_programs_replaces_the_shell() {
        assert_eq!(shell_words("ls | wc".into(), None).unwrap(), ["sh", "-c", "ls | wc"]);

        let programs = ["ls".to_owned()];
        let restricted = |line: &str| shell_words(line.into(), Some(&programs[..]));
        assert_eq!(restricted("ls 'a b' | wc").unwrap(), ["ls", "a b", "|", "wc"]);
        assert_eq!(restricted("wc").unwrap_err(), "that program is not allowed; use one of: ls");
        assert_eq!(restricted("").unwrap_err(), "that program is not allowed; use one of: ls");
        assert_eq!(restricted("ls 'a").unwrap_err(), "the command has a quote that is not closed");
    }
}
