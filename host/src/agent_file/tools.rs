//! The tools that an agent file names, each with what runs it.

use std::{path::PathBuf, sync::Arc};

use reseal_kernel::{Block, Effect, Payload, Place, Tool};
use toml::Value;

use super::{
    AgentFile, unfit,
    written::{BuiltinName, WrittenTool},
};
use crate::{Builtin, Result, Runner, WasmTool, Workspace, engine::MODULE_BYTES_MAX, text_file, toml_file::to_json};

pub(super) struct Bound {
    pub(super) tool: Tool,
    /// `None` where a `drive` caller runs it.
    pub(super) runner: Option<Arc<dyn Runner>>,
    pub(super) reach: String,
}

pub(super) fn command_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| format!("{words:?}"))
}

impl AgentFile {
    pub(super) fn tools(&self, with_mcp: bool, modules: &mut Vec<Block>) -> Result<Vec<Bound>> {
        let mut tools = Vec::new();
        for written in &self.written.tools {
            let place = || format!("{}, tool {:?}", self.line(written.span()), written.get_ref().name);
            tools.push(self.tool(written.get_ref(), modules).map_err(|error| error.within(place()))?);
        }
        tools.extend(self.builtins()?);
        let served = if with_mcp { self.mcp_tools(&tools)? } else { Vec::new() };
        Ok(tools.into_iter().chain(served).collect())
    }

    fn tool(&self, written: &WrittenTool, modules: &mut Vec<Block>) -> Result<Bound> {
        let mut tool = Tool::default();
        (tool.name, tool.description) = (written.name.clone(), written.description.clone());
        (tool.ask, tool.deduplicate) = (written.ask, written.deduplicate.unwrap_or(true));
        tool.effect = written.effect.unwrap_or(if written.wasm.is_some() { Effect::Read } else { Effect::Write });
        tool.parameters = match &written.parameters {
            Some(Value::String(json)) => json.clone(),
            Some(schema) => to_json(schema)?,
            None => tool.parameters,
        };
        let (runner, reach): (Option<Arc<dyn Runner>>, _) = match (&written.command, &written.wasm) {
            (Some(_), Some(_)) => return Err(unfit("it has both a command and a wasm module; keep one")),
            (Some(words), None) => {
                let program = self.launcher().program(words.0.clone(), self.timeout(written.timeout_seconds));
                (Some(Arc::new(program)), format!("the command {}, not sandboxed", command_line(&words.0)))
            }
            (None, Some(path)) => {
                let wasm = text_file::read_bytes(&self.folder().join(path), MODULE_BYTES_MAX)?;
                let (module, block) = Payload::new(&wasm, None);
                tool.place = Place::Module(module);
                modules.push(block);
                (
                    Some(Arc::new(WasmTool::new(&wasm)?)),
                    format!("the module {}, with no files, network or clock", path.display()),
                )
            }
            (None, None) => (None, "whatever the `drive` caller runs".into()),
        };
        Ok(Bound { tool, runner, reach })
    }

    fn builtins(&self) -> Result<Vec<Bound>> {
        let (folders, programs) =
            (self.written.folders.clone().unwrap_or(vec![PathBuf::new()]), &self.written.programs);
        let workspace = Workspace::open(self.launcher(), &folders, programs.clone(), self.timeout(None))?;
        let shown = |folder: &PathBuf| self.folder().join(folder).components().as_path().display().to_string();
        let reach = |builtin: Builtin| match (builtin, programs) {
            (Builtin::Shell, None) => "any command line, not sandboxed".into(),
            (Builtin::Shell, Some(programs)) => format!("the programs {}, not sandboxed", programs.join(", ")),
            _ => format!("files under {}", folders.iter().map(shown).collect::<Vec<_>>().join(", ")),
        };
        let bind = |builtin: Builtin| Bound {
            tool: builtin.tool(programs.as_deref()),
            runner: Some(workspace.runner(builtin)),
            reach: reach(builtin),
        };
        Ok(self.written.builtins.iter().filter_map(BuiltinName::of_host).map(bind).collect())
    }
}
