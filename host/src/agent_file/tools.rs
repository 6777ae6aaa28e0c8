//! Pairs each tool that an agent file names with what runs it.

use std::{path::PathBuf, sync::Arc};

use reseal_kernel::{Block, Effect, Payload, Place, Tool};

use super::{
    AgentFile, invalid,
    spec::schema_text,
    written::{BuiltinName, WrittenTool},
};
use crate::{Builtin, Result, Runner, WasmTool, Workspace, engine::MODULE_BYTES_MAX, text_file};

/// A tool's descriptor, which is stamped, and its binding, which is not.
pub(super) struct BoundTool {
    pub(super) tool: Tool,
    /// `None` where a `drive` caller runs it.
    pub(super) runner: Option<Arc<dyn Runner>>,
    /// Describes, for a person, what the tool can access.
    pub(super) reach: String,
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
        let mut tools = Vec::new();
        for written in &self.written.tools {
            let place = || format!("{}, tool {:?}", self.line(written.span()), written.get_ref().name);
            tools.push(self.bind_tool(written.get_ref(), modules).map_err(|error| error.within(place()))?);
        }
        tools.extend(self.builtins()?);
        if with_mcp {
            let served = self.mcp_tools(&tools, warnings)?;
            tools.extend(served);
        }
        Ok(tools)
    }

    fn bind_tool(&self, written: &WrittenTool, modules: &mut Vec<Block>) -> Result<BoundTool> {
        let mut tool = descriptor(written)?;
        match (&written.command, &written.wasm) {
            (Some(_), Some(_)) => Err(invalid("it has both a command and a wasm module").with_hint("keep one")),
            (Some(words), None) => {
                let program = self.launcher().program(words.0.clone(), self.timeout(written.timeout_seconds));
                let reach = format!("the command {}, not sandboxed", command_line(&words.0));
                Ok(BoundTool { tool, runner: Some(Arc::new(program)), reach })
            }
            (None, Some(path)) => {
                let wasm = text_file::read_bytes(&self.folder().join(path), MODULE_BYTES_MAX)?;
                let (module, block) = Payload::new(&wasm, None);
                tool.place = Place::Module(module);
                modules.push(block);
                let runner = WasmTool::new(&wasm)?;
                let reach = format!("the module {}, with no files, network or clock", path.display());
                Ok(BoundTool { tool, runner: Some(Arc::new(runner)), reach })
            }
            (None, None) => Ok(BoundTool { tool, runner: None, reach: "whatever the `drive` caller runs".into() }),
        }
    }

    fn builtins(&self) -> Result<Vec<BoundTool>> {
        // The empty path stands for the agent file's own folder.
        let folders = self.written.folders.clone().unwrap_or_else(|| vec![PathBuf::new()]);
        let programs = &self.written.programs;
        let workspace = Workspace::open(self.launcher(), &folders, programs.clone(), self.timeout(None))?;
        let mut tools = Vec::new();
        for builtin in self.written.builtins.iter().filter_map(BuiltinName::of_host) {
            tools.push(BoundTool {
                tool: builtin.tool(programs.as_deref()),
                runner: Some(workspace.runner(builtin)),
                reach: self.builtin_reach(builtin, &folders),
            });
        }
        Ok(tools)
    }

    fn builtin_reach(&self, builtin: Builtin, folders: &[PathBuf]) -> String {
        match (builtin, &self.written.programs) {
            (Builtin::Shell, None) => "any command line, not sandboxed".into(),
            (Builtin::Shell, Some(programs)) => format!("the programs {}, not sandboxed", programs.join(", ")),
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
