//! Runs a program behind a proxy of its own, to record it or to replay it.

mod agents;
mod circumstances;
mod place;
mod pointing;
mod tally;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::{Arc, Mutex, PoisonError},
};

pub(crate) use agents::CodingAgent;
use circumstances::Circumstances;
use place::Place;
use pointing::{DUMMY_KEY, GEMINI_HOME_VARIABLE, Pointing, Target};
pub(crate) use tally::Tally;

use crate::{
    Cancellation, Error, ErrorKind, Host, Proxy, ProxySettings, Result, RunNotes, Snapshot, SnapshotLimits,
    WorkingFolder,
    ignored::Ignored,
    proxy::{ProgramProxy, ProgramRecorder, Report, Upstream, Upstreams},
    relocation::Relocation,
    secret::ModelKey,
    tools::KEY_VARIABLES,
};

/// What to run, and how.
pub(crate) struct Job {
    /// The program and its arguments. It is not empty.
    pub(crate) command: Vec<OsString>,
    /// The agent that it is, where its name does not say.
    pub(crate) agent: Option<CodingAgent>,
    pub(crate) settings: ProxySettings,
    /// The store to record into. Without one, no model is called.
    pub(crate) host: Option<Host>,
    pub(crate) name: Option<String>,
    pub(crate) takes_snapshots: bool,
    /// The recording to answer from, with what the person called it.
    pub(crate) replayed: Option<(Snapshot, String)>,
    /// Whether a replay runs in the current folder even if its files were recorded.
    pub(crate) stays_here: bool,
    /// Where a replay's files go. By default that is a temporary folder.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) has_sandbox: bool,
    /// Extra paths that a sandboxed program may read.
    pub(crate) readable: Vec<PathBuf>,
    /// The variables that a sandboxed program is given although they look secret.
    pub(crate) variables: Vec<String>,
}

impl Job {
    /// Runs the program to its end. `notify` gets the notices from before its start, and `wait` gets its process.
    pub(crate) fn run(
        &self,
        notify: &dyn Fn(String),
        wait: impl FnOnce(Child) -> Result<ExitStatus>,
    ) -> Result<(ExitStatus, Tally)> {
        let scratch = tempfile::Builder::new().prefix("reseal-record-").tempdir();
        let scratch = scratch.map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), cause))?;
        let listener = self.settings.bind()?;
        let port = listener.local_addr().map_err(|cause| Error::new(ErrorKind::Proxy, cause))?.port();

        let recorded =
            self.replayed.as_ref().map(|(recording, _)| Circumstances::of(recording)).transpose()?.unwrap_or_default();
        let agent = self.agent.or_else(|| CodingAgent::in_command(&self.command)).or(recorded.agent);
        let (place, has_snapshots) = self.choose_place(&recorded, agent, port, scratch.path(), notify)?;
        let now = Circumstances {
            agent,
            ignore_fields: [&recorded.ignore_fields[..], &self.settings.ignore_fields].concat(),
            ignore_texts: [&recorded.ignore_texts[..], &self.settings.ignore_texts].concat(),
            ..Circumstances::of_place(&place)
        };
        let moves = now.moves_since(&recorded);
        let ignored = now.ignored()?.with_moved_folders(&moves);
        let mut command = self.command_in(&place, &recorded, agent, port, scratch.path())?;

        let live = self.host.as_ref().map(|host| self.start_run(host, &now, has_snapshots, &ignored)).transpose()?;
        let (name, live) = live.unzip();
        let recorder = live.as_ref().map(|(_, recorder)| recorder.clone());
        let relocation = Relocation::new(moves);
        let program =
            ProgramProxy { replayed: self.replayed.clone(), live, ignored, relocation, key: keys_to_redact() };

        let tally = Arc::new(Mutex::new(Tally { run: name.clone(), ..Tally::default() }));
        let counted = tally.clone();
        let count = move |report| counted.lock().unwrap_or_else(PoisonError::into_inner).add(report);
        let started = Proxy::for_program(listener, &self.settings, program, count).and_then(|proxy| {
            self.expect_recorded(&proxy)?;
            if let Some(recorder) = &recorder {
                for warning in recorder.take_snapshot()? {
                    notify(format!("warning: {warning}"));
                }
            }
            let child = command.spawn().map_err(|cause| cannot_start(&place.program, cause))?;
            Ok((proxy, child))
        });
        if let (Err(_), Some(host), Some(name)) = (&started, &self.host, &name) {
            // The program never ran, so the run is removed and its name stays free.
            _ = host.store.remove(name);
        }
        let (proxy, child) = started?;

        let recorded_count = proxy.recorded();
        let status = serve_while(proxy, || wait(child))?;
        let mut tally = std::mem::take(&mut *tally.lock().unwrap_or_else(PoisonError::into_inner));
        tally.unasked = recorded_count - tally.replayed;
        if let Some(recorder) = recorder {
            let warnings =
                recorder.take_snapshot().unwrap_or_else(|error| vec![format!("the last snapshot failed: {error}")]);
            for warning in warnings {
                tally.add(Report::Notice(format!("warning: {warning}")));
            }
        }
        Ok((status, tally))
    }

    /// Gives the place in which the program runs, and whether its files are to be recorded.
    fn choose_place(
        &self,
        recorded: &Circumstances,
        agent: Option<CodingAgent>,
        port: u16,
        scratch: &Path,
        notify: &dyn Fn(String),
    ) -> Result<(Place, bool)> {
        let Some((recording, name)) = &self.replayed else { return Ok((Place::current(self)?, self.takes_snapshots)) };
        let snapshot = place::first_snapshot(recording)?;
        let has_snapshots = self.takes_snapshots || snapshot.is_some();
        let Some(snapshot) = snapshot.filter(|_| !self.stays_here) else {
            if self.folder.is_some() {
                return Err(Error::new(ErrorKind::NotFound, format!("{name} has no files to put in a folder"))
                    .with_hint("record with --snapshots, or drop --folder"));
            }
            notify("The program runs its own tools again, in this folder and with no sandbox.".into());
            return Ok((Place::current(self)?, has_snapshots));
        };
        let mut place = Place::restored(self, &snapshot, recorded, scratch, notify)?;
        if self.has_sandbox {
            place.confine(self, agent, port)?;
        }
        let confinement = if self.has_sandbox { "inside the sandbox" } else { "with no sandbox" };
        let lifetime = if self.folder.is_some() { "" } else { " It is deleted afterwards; --folder keeps it." };
        notify(format!(
            "The program runs its own tools again, {confinement}, in a restored copy of its folder: {}.{lifetime}",
            place.folder.display()
        ));
        Ok((place, has_snapshots))
    }

    fn command_in(
        &self,
        place: &Place,
        recorded: &Circumstances,
        agent: Option<CodingAgent>,
        port: u16,
        scratch: &Path,
    ) -> Result<Command> {
        let arguments = &self.command[1..];
        let is_confined = place.sandbox.is_some();
        let moved_home = std::env::var_os(GEMINI_HOME_VARIABLE).filter(|_| !is_confined).map(PathBuf::from);
        let target = Target {
            origin: &format!("http://127.0.0.1:{port}"),
            takes_any_provider: self.host.is_none() || self.settings.upstream.is_some(),
            home: &moved_home.unwrap_or_else(|| place.home()),
            scratch: &if is_confined { place.temporary_folder() } else { scratch.to_owned() },
            folder: &place.folder,
        };
        let mut pointing = Pointing::at(&target, agent, arguments)?;
        if self.host.is_none() {
            pointing.use_dummy_keys(&recorded.key_variables);
        }

        let mut command = Command::new(&place.program);
        // A launcher's own `--` comes before the agent's arguments, so the last one counts.
        let (options, rest) =
            arguments.split_at(arguments.iter().rposition(|word| word == "--").unwrap_or(arguments.len()));
        // A script that wraps the agent may take no arguments of the agent's.
        let is_direct = CodingAgent::in_command(&self.command).is_some() || self.agent.is_some();
        command.args(options).args(pointing.arguments.iter().filter(|_| is_direct)).args(rest);
        command.current_dir(&place.folder);
        if let Some(sandbox) = &place.sandbox {
            sandbox.confine(&mut command, &place.folder);
        }
        command.env("PWD", &place.folder);
        for (name, value) in pointing.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }

    /// Gives the new run's name, and what the proxy needs to record into it.
    fn start_run(
        &self,
        host: &Host,
        now: &Circumstances,
        has_snapshots: bool,
        ignored: &Ignored,
    ) -> Result<(String, (Upstreams, Arc<ProgramRecorder>))> {
        let servers = match &self.settings.upstream {
            Some(url) => vec![(None, Upstream::at_base(url)?)],
            None => pointing::usual_upstreams(now.agent, &self.command[1..])?,
        };
        let program_name = Path::new(&self.command[0]).file_stem().unwrap_or_default().to_string_lossy();
        let name = self.name.clone().map_or_else(|| host.fresh_name(&program_name), Ok)?;
        let folder = has_snapshots.then(|| WorkingFolder::new(&now.folder, Some(SnapshotLimits::default())));
        // This keeps a file that holds a key out of the snapshots.
        let host = host.clone().hiding_key(ModelKey::in_variables(KEY_VARIABLES.iter().map(|name| name.to_string())));
        let run = host.start_with(
            &name,
            &now.to_stamp(),
            RunNotes { folder, conversation: Some(String::new()), ..RunNotes::default() },
            None,
        )?;
        let recorder = Arc::new(ProgramRecorder::new(run, ignored.clone()));
        Ok((name, (Upstreams { servers, timeout: self.settings.timeout }, recorder)))
    }

    fn expect_recorded(&self, proxy: &Proxy) -> Result<()> {
        match &self.replayed {
            Some((_, name)) if proxy.recorded() == 0 => {
                Err(Error::new(ErrorKind::NotFound, format!("{name} holds no recorded request"))
                    .with_hint("name what `reseal record` or `reseal proxy` made"))
            }
            _ => Ok(()),
        }
    }
}

/// Every API key that the program may have, real or dummy.
fn keys_to_redact() -> ModelKey {
    let mut keys: Vec<String> = KEY_VARIABLES.iter().filter_map(|name| std::env::var(name).ok()).collect();
    keys.push(DUMMY_KEY.into());
    ModelKey::new(keys.iter().map(|key| key.trim()))
}

fn cannot_start(program: &Path, cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot start {}: {cause}", program.display()))
        .with_hint("check the command after `--`")
}

fn serve_while<T>(proxy: Proxy, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let stop = Cancellation::new();
    std::thread::scope(|scope| {
        let serving = scope.spawn(|| proxy.serve_until(&stop));
        let outcome = work();
        stop.cancel();
        serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        outcome
    })
}
