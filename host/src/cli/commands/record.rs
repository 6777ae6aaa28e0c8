use std::{
    ffi::OsString,
    fs::File,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Child, ExitStatus},
};

use indexmap::IndexMap;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::proxy::ProxyLimits;
use crate::{
    Error, ErrorKind, ProxySettings, Result,
    cli::{app::App, matching_flags::MatchingFlags, signals},
    console::{
        Exit,
        output::{self, counted},
    },
    recording::{CodingAgent, Job, Tally},
    runs::listed,
};

/// Run a program and record its model calls, or replay them to it
#[derive(clap::Args)]
#[command(after_help = "It exits with the program's status, or with 5 if a replay lacks an answer.\n\
    The program keeps stdout, so with --json the summary is the last line of stderr.\n\n\
    Example:\n  reseal record --name fix --snapshots -- claude -p \"Fix the tests\"\n  \
                        reseal record --replay fix -- claude -p \"Fix the tests\"")]
pub(crate) struct Arguments {
    /// The new run's name [default: from the program's]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    /// The base URL to forward every request to [default: the server that the program would have used]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Record the files of the current folder too
    #[arg(long)]
    snapshots: bool,
    /// Answer from this recording, and call no model. The program runs its own tools again
    #[arg(long, value_name = "REF")]
    replay: Option<String>,
    /// Forward what the replay lacks, and record the whole as a new run
    #[arg(long, requires = "replay")]
    record_missing: bool,
    #[command(flatten)]
    matching: MatchingFlags,
    /// The coding agent that the command starts [default: from the command's name]
    #[arg(long, value_name = "AGENT")]
    program: Option<CodingAgent>,
    /// Restore the recorded files into this new or empty folder, and keep it [default: a temporary one]
    #[arg(long, requires = "replay")]
    folder: Option<PathBuf>,
    /// Replay in the current folder, with no sandbox, even if the files were recorded
    #[arg(long, requires = "replay", conflicts_with = "folder")]
    here: bool,
    /// Replay in the restored folder with no sandbox
    #[arg(long, requires = "replay")]
    no_sandbox: bool,
    /// A path that the sandboxed program may read too. It may repeat
    #[arg(long = "read", value_name = "PATH", requires = "replay")]
    readable: Vec<PathBuf>,
    /// A variable that the sandboxed program is given although it looks secret. It may repeat
    #[arg(long = "env", value_name = "NAME", requires = "replay")]
    variables: Vec<String>,
    #[command(flatten)]
    limits: ProxyLimits,
    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<OsString>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let records = self.replay.is_none() || self.record_missing;
        if !records && (self.name.is_some() || self.upstream.is_some() || self.snapshots) {
            return Err(Error::new(ErrorKind::Usage, "--name, --upstream and --snapshots are for recording")
                .with_hint("drop them, or add --record-missing"));
        }
        // A bad pattern is reported before any store or folder is made.
        self.matching.ignored()?;
        let replayed = match self.replay {
            Some(reference) => Some((app.service.find(&reference)?, reference)),
            None => None,
        };
        let job = Job {
            command: self.command,
            agent: self.program,
            settings: ProxySettings { upstream: self.upstream, ..self.limits.settings("0", self.matching) },
            replayed,
            host: records.then(|| app.service.host()).transpose()?,
            name: self.name,
            takes_snapshots: self.snapshots,
            stays_here: self.here,
            folder: self.folder,
            has_sandbox: !self.no_sandbox,
            readable: self.readable,
            variables: self.variables,
        };
        let (status, tally) = job.run(&|notice| output::hint(notice), wait_for)?;
        print_summary(app, &tally)?;
        if !tally.misses.is_empty() {
            return Ok(Exit::BadRecord);
        }
        let code = status.code().or(status.signal().map(|signal| signals::SIGNAL_EXIT_BASE + signal));
        _ = app.passed_on_status.set(code.unwrap_or(Exit::Error as i32) as u8);
        Ok(Exit::Done)
    }
}

/// Passes signals on, and leaves it to the program whether they end it.
fn wait_for(mut child: Child) -> Result<ExitStatus> {
    let pid = Pid::from_child(&child);
    let has_terminal = File::open("/dev/tty").is_ok();
    let pass_on = move |received| {
        // A terminal sends these to the program itself, and agents take a second Ctrl-C to mean "quit".
        let is_from_keys = |signal: &Signal| has_terminal && [Signal::INT, Signal::QUIT].contains(signal);
        if let Some(signal) = Signal::from_named_raw(received).filter(|signal| !is_from_keys(signal)) {
            _ = kill_process(pid, signal);
        }
        true
    };
    // This does not reap the program, so its id cannot go to a stranger while signals are passed on.
    let exited = || waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    _ = signals::handled_by(pass_on, || rustix::io::retry_on_intr(exited));
    child.wait().map_err(|cause| Error::new(ErrorKind::Io, format!("the program's status cannot be read: {cause}")))
}

fn print_summary(app: &App, tally: &Tally) -> Result<()> {
    if app.json {
        output::hint(output::to_json(tally)?);
        return Ok(());
    }
    tally.warnings.iter().for_each(output::hint);
    if tally.replayed > 0 {
        output::hint(format!("Replayed {}.", counted(tally.replayed, "request")));
    }
    let mut steps_by_place: IndexMap<&String, Vec<String>> = IndexMap::new();
    for (reference, places) in &tally.inexact {
        for place in places {
            steps_by_place.entry(place).or_default().push(reference.clone());
        }
    }
    for (place, steps) in steps_by_place {
        output::hint(format!("An inexact match: {place} differs from {}.", listed(&steps, ", ")));
    }
    if tally.unasked > 0 && tally.misses.is_empty() {
        output::hint(format!("warning: the program did not ask for {}", counted(tally.unasked, "recorded answer")));
    }
    // After a miss, agents try other forms of the same request. Only the first says what changed.
    if let Some(first) = tally.misses.first() {
        output::hint(format!(
            "error: {} missed. The first was refused with: {first}",
            counted(tally.misses.len(), "request")
        ));
    }
    let Some(run) = &tally.run else { return Ok(()) };
    let invocation = app.service.invocation();
    output::hint(match tally.recorded + tally.replayed {
        0 if tally.warnings.is_empty() => format!(
            "warning: no request reached the proxy, so run {run} has none; the program may have its own base URL"
        ),
        _ => {
            format!("Recorded {} in run {run}. `{invocation} log {run}` shows it.", counted(tally.recorded, "request"))
        }
    });
    Ok(())
}
