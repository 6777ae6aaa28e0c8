//! `[sandbox]`: turns its tables into policies, and checks that the tools cannot change what governs them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    AgentFile, invalid,
    programs::{Programs, programs_of},
    written::{BuiltinName, WrittenSandbox},
};
use crate::{
    Builtin, Error, Launcher, Result, engine,
    real_path::{folder_controlling, real_path},
    sandbox::{Policy, Sandbox, expect_out_of_reach, expect_store_out_of_reach, has_mount_namespaces},
};

/// What a program can reach, as a manifest shows it.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Allowance {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    protect: Vec<PathBuf>,
    network: bool,
    env: Vec<String>,
    /// The same in words. It completes "it can …".
    #[serde(skip)]
    description: String,
}

/// Completes the description of a program, which has no allowance if it is not sandboxed.
pub(crate) fn confinement_in_words(allowance: Option<&Allowance>) -> String {
    allowance
        .map_or("not sandboxed".into(), |allowance| format!("in a sandbox, where it can {}", allowance.description))
}

/// Paths are named as they are written, so that a result does not depend on where the agent's folder is.
fn describe(table: &WrittenSandbox, has_workspace: bool) -> String {
    let names =
        |paths: &Option<Vec<PathBuf>>| paths.iter().flatten().map(|it| it.display().to_string()).collect::<Vec<_>>();
    let readable = [vec!["the system's programs".to_owned()], names(&table.read)].concat();
    let workspace = has_workspace.then(|| "the workspace".to_owned());
    let writable = [Vec::from_iter(workspace), names(&table.write), vec!["$TMPDIR".into()]].concat();
    let protected = names(&table.protect);
    let exception = if protected.is_empty() { String::new() } else { format!(" (but not {})", protected.join(", ")) };
    let network = if table.network == Some(true) { "use the network" } else { "reach no network" };
    let variables =
        table.env.iter().filter(|names| !names.is_empty()).map(|names| format!(" see {};", names.join(", ")));
    let variables: String = variables.collect();
    format!("read {}; write {}{exception};{variables} and {network}", readable.join(", "), writable.join(", "))
}

impl AgentFile {
    /// The table for a tool that may have its `own`. It is `None` if the tool is not sandboxed.
    fn sandbox_table(&self, own: Option<&WrittenSandbox>) -> Option<WrittenSandbox> {
        let common = self.written.sandbox.as_ref();
        let table = own.or(common)?.clone();
        let common = common.cloned().unwrap_or_default();
        (table.enabled != Some(false)).then(|| WrittenSandbox {
            enabled: None,
            read: table.read.or(common.read),
            write: table.write.or(common.write),
            protect: table.protect.or(common.protect),
            network: table.network.or(common.network),
            env: table.env.or(common.env),
        })
    }

    fn sandbox_tables(&self) -> Vec<WrittenSandbox> {
        let of_tools = self.written.tools.iter().map(|tool| tool.get_ref().sandbox.as_ref());
        let of_servers = self.written.mcp.values().map(|server| server.sandbox.as_ref());
        of_tools.chain(of_servers).chain([None]).filter_map(|own| self.sandbox_table(own)).collect()
    }

    /// The real paths of all that a sandboxed program or a file tool can write. It is empty if nothing is sandboxed.
    pub(super) fn writable_under_sandbox(&self) -> Vec<PathBuf> {
        let tables = self.sandbox_tables();
        if tables.is_empty() {
            return Vec::new();
        }
        let mut paths = Vec::from_iter(self.workspace());
        paths.extend(tables.iter().flat_map(|table| table.write.iter().flatten()).map(|path| self.locate(path)));
        let mut builtins = self.written.builtins.iter().filter_map(BuiltinName::of_host);
        if builtins.any(|builtin| matches!(builtin, Builtin::WriteFile | Builtin::EditFile)) {
            paths.extend(self.file_tool_folders().iter().map(|folder| self.folder().join(folder)));
        }
        paths.iter().filter_map(|path| real_path(path)).collect()
    }

    /// Refuses a sandbox that leaves the store, this file, or a file that it names within the tools' reach.
    pub(super) fn check_sandbox(&self, warnings: &mut Vec<String>) -> Result<()> {
        let writable = self.writable_under_sandbox();
        if writable.is_empty() {
            return Ok(());
        }
        let remedy = "move it out of that folder, or give the tools a folder beside it with folder in [workspace]";
        let written = &self.written;
        let named = [
            ("the folder of personas", written.personas.as_ref()),
            ("the list of MCP servers", written.mcp_servers.as_ref()),
            ("the model's script", written.model.as_ref().and_then(|model| model.script.as_ref())),
        ];
        let modules = written.tools.iter().map(|tool| ("a wasm tool", tool.get_ref().wasm.as_ref()));
        expect_out_of_reach("the agent file", &self.path, &writable, remedy)?;
        for (what, path) in named.into_iter().chain(modules).filter_map(|(what, path)| Some((what, path?))) {
            expect_out_of_reach(what, &self.folder().join(path), &writable, remedy)?;
        }
        expect_store_out_of_reach(&self.store_folder, &writable)?;
        let own_files =
            [("Reseal's compiled modules", engine::cache_folder()), ("Reseal", std::env::current_exe().ok())];
        for (what, path) in own_files.into_iter().filter_map(|(what, path)| Some((what, path?))) {
            expect_out_of_reach(what, &path, &writable, "let the tools write a smaller folder")?;
        }
        if self.written.folders.is_some() && self.workspace().is_none() {
            warnings.push(
                "folders applies only to the file tools; folder in [workspace] opens one to the sandbox too".into(),
            );
        }
        if !has_mount_namespaces() {
            warnings.push(
                "this system gives no mount namespace, so the sandbox cannot protect .git/hooks in a writable folder, \
                 nor the permissions and times of the store and other files outside"
                    .into(),
            );
        }
        Ok(())
    }

    /// Confines the launcher of a command, if its `own` table or `[sandbox]` asks for that.
    pub(super) fn confine(
        &self,
        launcher: Launcher,
        words: &[String],
        own: Option<&WrittenSandbox>,
        warnings: &mut Vec<String>,
    ) -> Result<(Launcher, Option<Allowance>)> {
        let untrusted = self.writable_under_sandbox();
        let Programs { fixed, changeable } = programs_of(words, launcher.folder(), &untrusted, self.workspace())?;
        let Some(table) = self.sandbox_table(own) else {
            if let Some(file) = changeable.first() {
                let remedy = "move it out of that folder, or let this command run in the sandbox";
                expect_out_of_reach("what an unsandboxed command runs", file, &untrusted, remedy)?;
            }
            if !words.is_empty() && folder_controlling(launcher.folder(), &untrusted).is_some() {
                warnings
                    .push(format!("{} is not sandboxed, and may run code that the tools put in its folder", words[0]));
            }
            return Ok((launcher, None));
        };
        warnings.extend(
            changeable.iter().map(|file| format!("a command runs {}, which the tools can change", file.display())),
        );
        check_names(&table)?;
        let workspace = Vec::from_iter(self.workspace());

        for path in table.write.iter().flatten().map(|path| self.locate(path)) {
            if !path.exists() && folder_controlling(&path, &workspace).is_none() {
                fs::create_dir_all(&path).map_err(|cause| Error::io("make", &path, cause))?;
            }
        }
        let mut write = workspace.clone();
        write.extend(self.listed_paths(table.write.as_deref(), &workspace, &untrusted)?);
        let allowance = Allowance {
            read: self.listed_paths(table.read.as_deref(), &write, &untrusted)?,
            protect: self.listed_paths(table.protect.as_deref(), &[], &untrusted)?,
            write,
            network: table.network == Some(true),
            env: table.env.clone().unwrap_or_default(),
            description: describe(&table, !workspace.is_empty()),
        };
        let policy = Policy {
            open_port: None,
            readable: allowance.read.clone(),
            writable: allowance.write.clone(),
            read_only: allowance.protect.clone(),
            hidden: [&self.store_folder, &self.path].into_iter().filter_map(|path| real_path(path)).collect(),
            programs: fixed,
            untrusted,
            has_network: allowance.network,
            variables: allowance.env.clone(),
            description: allowance.description.clone(),
        };
        Ok((launcher.confined_by(Sandbox::new(policy)?), Some(allowance)))
    }

    /// The real paths of a list, without those that are inside a folder that is `granted` already.
    fn listed_paths(
        &self,
        written: Option<&[PathBuf]>,
        granted: &[PathBuf],
        untrusted: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let mut real_paths = Vec::new();
        for path in written.unwrap_or_default().iter().map(|path| self.locate(path)) {
            // A tool could point such a link anywhere, and the next start would grant that.
            let is_untrusted_link = |link: &&Path| {
                link.is_symlink() && link.parent().and_then(|it| folder_controlling(it, untrusted)).is_some()
            };
            if let Some(link) = path.ancestors().find(is_untrusted_link) {
                return Err(invalid(format!("[sandbox] names {}, a link that the tools can change", link.display()))
                    .with_hint("name the place that it should lead to"));
            }
            // A fork has only the recorded files, and so may lack one that the original has.
            let is_absent_from_fork =
                !path.exists() && self.fork_workspace.as_ref().is_some_and(|it| path.starts_with(it));
            if folder_controlling(&path, granted).is_none() && !is_absent_from_fork {
                real_paths
                    .push(path.canonicalize().map_err(|cause| Error::io("find", &path, cause).within("[sandbox]"))?);
            }
        }
        Ok(real_paths)
    }
}

/// A pattern would silently match nothing, or be made as a folder.
fn check_names(table: &WrittenSandbox) -> Result<()> {
    if let Some(name) = table.env.iter().flatten().find(|name| name.is_empty() || name.contains(['=', '*'])) {
        return Err(invalid(format!("env in [sandbox] has {name:?}")).with_hint("list the whole name of each variable"));
    }
    let mut paths = [&table.read, &table.write, &table.protect].into_iter().flatten().flatten();
    match paths.find(|path| path.to_string_lossy().contains('*')) {
        Some(path) => {
            Err(invalid(format!("[sandbox] has the pattern {path:?}")).with_hint("list files and folders by name"))
        }
        None => Ok(()),
    }
}
