//! Where a program runs: in the current folder, or for a replay in a restored copy of the recorded one.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use reseal_kernel::Event;

use super::{
    Job,
    agents::{self, CodingAgent},
    circumstances::Circumstances,
};
use crate::{
    Error, Result, Snapshot,
    runs::listed,
    sandbox::{Policy, Sandbox, programs_on_path},
    secret::without_passwords,
    tools::KEY_VARIABLES,
};

/// A variable whose name has one of these is kept out of the sandbox.
const SECRET_NAME_MARKS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "COOKIE"];
/// A variable whose name starts with one of these leads to a folder that the sandbox replaces.
const FOLDER_VARIABLES: [&str; 8] =
    ["HOME", "TMPDIR", "PWD", "OLDPWD", "XDG_", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME"];

pub(super) struct Place {
    pub(super) folder: PathBuf,
    /// The program, as it is started.
    pub(super) program: PathBuf,
    pub(super) sandbox: Option<Sandbox>,
}

/// The step that has the files as the program found them, if they were recorded.
pub(super) fn first_snapshot(recording: &Snapshot) -> Result<Option<Snapshot>> {
    if recording.checkpoint()?.step == 0 {
        return Ok(None);
    }
    let first = recording.at(1)?;
    Ok(matches!(first.checkpoint()?.event, Event::Snapshot { .. }).then_some(first))
}

impl Place {
    pub(super) fn current(job: &Job) -> Result<Self> {
        let folder = env::current_dir().map_err(|cause| Error::io("find", Path::new("the current folder"), cause))?;
        Ok(Self { folder, program: job.command[0].clone().into(), sandbox: None })
    }

    /// Writes the files of `snapshot` into the job's folder, or else into a new one in `scratch`.
    pub(super) fn restored(
        job: &Job,
        snapshot: &Snapshot,
        recorded: &Circumstances,
        scratch: &Path,
        notify: &dyn Fn(String),
    ) -> Result<Self> {
        let current = Self::current(job)?;
        let name = Path::new(&recorded.folder).file_name().unwrap_or("work".as_ref());
        let folder = job.folder.clone().unwrap_or_else(|| scratch.join("copy").join(name));
        let left_out: Vec<String> = snapshot.check_out(&folder)?.left_out.into_iter().map(|file| file.path).collect();
        if !left_out.is_empty() {
            notify(format!("warning: the copy lacks what was left out or erased: {}", listed(&left_out, ", ")));
        }
        let folder = folder.canonicalize().map_err(|cause| Error::io("find", &folder, cause))?;
        if recorded.is_repository && !make_repository(&folder) {
            notify("warning: `git init` failed in the copy, so the program will not find a repository there".into());
        }
        // A path such as `.venv/bin/python` leads to something that git ignores, and so the copy lacks.
        let is_path = current.program.components().count() > 1;
        let is_in_copy = folder.join(&current.program).exists();
        let program = match (is_path, is_in_copy) {
            (false, _) => current.program,
            (true, true) => folder.join(current.program),
            (true, false) => current.folder.join(current.program),
        };
        Ok(Self { folder, program, sandbox: None })
    }

    /// Lets the program write only in its folder, and connect only to the proxy's port.
    pub(super) fn confine(&mut self, job: &Job, agent: Option<CodingAgent>, port: u16) -> Result<()> {
        let mut programs = vec![self.program.clone()];
        programs.extend(programs_on_path(&self.program.to_string_lossy()).find(|file| file.is_file()));
        // A script that is named by its absolute path.
        programs.extend(job.command[1..].iter().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file()));
        let mut readable: Vec<PathBuf> = programs.iter().filter_map(|program| packages_around(program)).collect();
        for path in &job.readable {
            readable.push(path.canonicalize().map_err(|cause| Error::io("find", path, cause))?);
        }
        let variables = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        // A replay that also records sends its misses to a real model, so the program needs its keys.
        let needs_keys = job.host.is_some();
        let is_passed = |(name, value): &(String, OsString)| {
            job.variables.contains(name)
                || (needs_keys && KEY_VARIABLES.contains(&name.as_str()))
                || is_harmless(name, value)
        };
        let policy = Policy {
            readable,
            writable: vec![self.folder.clone()],
            untrusted: vec![self.folder.clone()],
            programs,
            open_port: Some(port),
            variables: variables.filter(is_passed).map(|(name, _)| name).collect(),
            ..Policy::default()
        };
        let sandbox = Sandbox::new(policy).map_err(|error| {
            error.with_hint("it needs Linux 6.12 or later, with Landlock; --no-sandbox runs the program without it")
        })?;
        for setting @ (_, folder, name) in agent.map(CodingAgent::settings).unwrap_or_default() {
            if let Some(own) = agents::path_of(setting).filter(|own| own.is_file()) {
                let copy = sandbox.home().join(folder).join(name);
                let copied = copy.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(&own, &copy));
                copied.map_err(|cause| Error::io("copy", &own, cause))?;
            }
        }
        self.sandbox = Some(sandbox);
        Ok(())
    }

    pub(super) fn home(&self) -> PathBuf {
        self.sandbox.as_ref().map(Sandbox::home).or_else(env::home_dir).unwrap_or_default()
    }

    pub(super) fn temporary_folder(&self) -> PathBuf {
        self.sandbox.as_ref().map_or_else(env::temp_dir, Sandbox::temporary_folder)
    }
}

fn is_harmless(name: &str, value: &OsString) -> bool {
    let value = value.to_string_lossy();
    let is_secret =
        SECRET_NAME_MARKS.iter().any(|mark| name.to_uppercase().contains(mark)) || without_passwords(&value) != value;
    !is_secret
        && !FOLDER_VARIABLES.iter().any(|start| name == *start || (start.ends_with('_') && name.starts_with(start)))
}

/// The folder of Node's packages that a program is in, since it loads its neighbours.
fn packages_around(program: &Path) -> Option<PathBuf> {
    let program = program.canonicalize().ok()?;
    program.ancestors().filter(|folder| folder.ends_with("node_modules")).last().map(Into::into)
}

/// Agents say in their prompts whether they are in a repository, and Codex does not start outside one.
fn make_repository(folder: &Path) -> bool {
    let mut git = Command::new("git");
    git.args(["init", "--quiet", "--template="]).arg(folder).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    git.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}
