//! Pairs each tool that an agent file names with what runs it.

use std::{path::PathBuf, sync::Arc};

use reseal_kernel::{Block, Effect, Payload, Place, Tool};

use super::{
    AgentFile, invalid,
    sandbox::{Allowance, confinement_in_words},
    spec::schema_text,
    written::{BuiltinName, Seconds, Words, WrittenSandbox, WrittenTool},
};
use crate::{
    Builtin, Program, Result, Runner, WasmTool, Workspace, engine::MODULE_BYTES_MAX, real_path::real_path, text_file,
};

/// A tool's descriptor, which is stamped, and its binding, which is not.
pub(super) struct BoundTool {
    pub(super) tool: Tool,
    /// `None` where a `drive` caller runs it.
    pub(super) runner: Option<Arc<dyn Runner>>,
    /// Describes, for a person, what the tool can access.
    pub(super) reach: String,
    pub(super) access: Access,
}

/// How the programs of a tool are confined.
#[derive(Clone)]
pub(crate) enum Access {
    /// It starts none on this machine.
    NoProgram,
    Sandboxed(Allowance),
    /// They can do whatever the user can.
    Everything,
}

impl From<Option<Allowance>> for Access {
    fn from(allowance: Option<Allowance>) -> Self {
        allowance.map_or(Self::Everything, Self::Sandboxed)
    }
}

impl Access {
    pub(crate) fn allowance(&self) -> Option<&Allowance> {
        if let Self::Sandboxed(allowance) = self { Some(allowance) } else { None }
    }
}

/// Quotes a command as a person would type it in a shell.
pub(super) fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
}

impl AgentFile {
    /// The file's `[[tools]]`, then the host's built-in tools, then those of the MCP servers.
    ///
    /// The block of each wasm module is added to `modules`, and what a person should know to `warnings`.
    pub(super) fn tools(
        &self,
        with_mcp: bool,
        modules: &mut Vec<Block>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<BoundTool>> {
        self.working_folder()?;
        self.check_sandbox(warnings)?;
        let mut tools = Vec::new();
        for written in &self.written.tools {
            let place = || format!("{}, tool {:?}", self.line(written.span()), written.get_ref().name);
            tools.push(self.bind_tool(written.get_ref(), modules, warnings).map_err(|error| error.within(place()))?);
        }
        tools.extend(self.builtins(warnings)?);
        if with_mcp {
            let served = self.mcp_tools(&tools, warnings)?;
            tools.extend(served);
        }
        Ok(tools)
    }

    /// The program that judges final answers, if there is one.
    pub(super) fn bind_check(&self, warnings: &mut Vec<String>) -> Result<Option<(Program, Access)>> {
        let bind = |words: &Words| self.bind_command(&words.0, None, None, warnings);
        self.written.check.as_ref().map(bind).transpose().map_err(|error| error.within("check"))
    }

    fn bind_command(
        &self,
        words: &[String],
        sandbox: Option<&WrittenSandbox>,
        timeout: Option<Seconds>,
        warnings: &mut Vec<String>,
    ) -> Result<(Program, Access)> {
        let words = self.anchored(words);
        let (launcher, allowance) = self.confine(self.workspace_launcher(), &words, sandbox, warnings)?;
        Ok((launcher.program(words, self.timeout(timeout)), allowance.into()))
    }

    fn bind_tool(
        &self,
        written: &WrittenTool,
        modules: &mut Vec<Block>,
        warnings: &mut Vec<String>,
    ) -> Result<BoundTool> {
        if written.sandbox.is_some() && written.command.is_none() {
            return Err(invalid("it has a sandbox, and no command to run in it").with_hint("remove its sandbox table"));
        }
        let mut tool = descriptor(written)?;
        match (&written.command, &written.wasm) {
            (Some(_), Some(_)) => Err(invalid("it has both a command and a wasm module").with_hint("keep one")),
            (Some(words), None) => {
                let (program, access) =
                    self.bind_command(&words.0, written.sandbox.as_ref(), written.timeout_seconds, warnings)?;
                let reach =
                    format!("the command {}, {}", command_line(&words.0), confinement_in_words(access.allowance()));
                Ok(BoundTool { tool, runner: Some(Arc::new(program)), reach, access })
            }
            (None, Some(path)) => {
                let wasm = text_file::read_bytes(&self.folder().join(path), MODULE_BYTES_MAX)?;
                let (module, block) = Payload::new(&wasm, None);
                tool.place = Place::Module(module);
                modules.push(block);
                let runner = WasmTool::new(&wasm)?;
                let reach = format!("the module {}, with no files, network or clock", path.display());
                Ok(BoundTool { tool, runner: Some(Arc::new(runner)), reach, access: Access::NoProgram })
            }
            (None, None) => {
                let reach = "whatever the `drive` caller runs".into();
                Ok(BoundTool { tool, runner: None, reach, access: Access::NoProgram })
            }
        }
    }

    /// The folders that the file tools may use. A relative one starts from the agent file's own.
    pub(super) fn file_tool_folders(&self) -> Vec<PathBuf> {
        match (&self.written.folders, self.workspace()) {
            (Some(folders), Some(_)) => folders.iter().filter_map(|folder| real_path(&self.locate(folder))).collect(),
            (Some(folders), None) => folders.clone(),
            (None, workspace) => vec![workspace.unwrap_or_default()],
        }
    }

    fn builtins(&self, warnings: &mut Vec<String>) -> Result<Vec<BoundTool>> {
        let folders = self.file_tool_folders();
        let programs = &self.written.programs;
        let (launcher, allowance) = self.confine(self.workspace_launcher(), &[], None, warnings)?;
        let workspace = Workspace::open(launcher, &folders, programs.clone(), self.timeout(None))?;
        let mut tools = Vec::new();
        for builtin in self.written.builtins.iter().filter_map(BuiltinName::of_host) {
            tools.push(BoundTool {
                tool: builtin.tool(programs.as_deref()),
                runner: Some(workspace.runner(builtin)),
                reach: self.builtin_reach(builtin, &folders, allowance.as_ref()),
                access: if builtin == Builtin::Shell { allowance.clone().into() } else { Access::NoProgram },
            });
        }
        Ok(tools)
    }

    fn builtin_reach(&self, builtin: Builtin, folders: &[PathBuf], allowance: Option<&Allowance>) -> String {
        let confinement = confinement_in_words(allowance);
        match (builtin, &self.written.programs) {
            (Builtin::Shell, None) => format!("any command line, {confinement}"),
            (Builtin::Shell, Some(programs)) => format!("the programs {}, {confinement}", programs.join(", ")),
            _ => {
                // Going through `components` drops the trailing slash that joining an empty path leaves.
                let show = |folder: &PathBuf| self.folder().join(folder).components().as_path().display().to_string();
                let shown: Vec<String> = folders.iter().map(show).collect();
                format!("files under {}", shown.join(", "))
            }
        }
    }
}

fn descriptor(written: &WrittenTool) -> Result<Tool> {
    // A wasm tool is pure. Any other may have an effect, unless the file says that it has none.
    let default_effect = if written.wasm.is_some() { Effect::Read } else { Effect::Write };
    let mut tool = Tool::default();
    tool.name = written.name.clone();
    tool.description = written.description.clone();
    tool.effect = written.effect.unwrap_or(default_effect);
    tool.ask = written.ask;
    tool.deduplicate = written.deduplicate.unwrap_or(true);
    if let Some(schema) = &written.parameters {
        tool.parameters = schema_text(schema)?;
    }
    Ok(tool)
}
