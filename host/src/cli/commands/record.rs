use std::{
    ffi::OsString,
    fs::File,
    num::NonZeroU32,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Child, ExitStatus},
    time::Duration,
};

use indexmap::IndexMap;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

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
    #[arg(long, alias = "snapshot")]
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
    /// The largest request
    #[arg(long, value_name = "N", default_value_t = ProxySettings::BODY_BYTES)]
    body_bytes: u64,
    /// How long the upstream may send no more of a reply. Keep-alives do not count
    #[arg(long, value_name = "N", default_value = "600")]
    timeout_seconds: NonZeroU32,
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
        self.matching.ignored()?;
        let settings = ProxySettings {
            upstream: self.upstream,
            body_bytes: self.body_bytes,
            timeout: Duration::from_secs(self.timeout_seconds.get().into()),
            ignore_fields: self.matching.ignore_fields,
            ignore_texts: self.matching.ignore_texts,
            ..ProxySettings::new("0")
        };
        let job = Job {
            command: self.command,
            agent: self.program,
            settings,
            replayed: self
                .replay
                .map(|reference| Ok::<_, Error>((app.service.find(&reference)?, reference)))
                .transpose()?,
            host: records.then(|| app.service.host()).transpose()?,
            name: self.name,
            takes_snapshots: self.snapshots,
            record_missing: self.record_missing,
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
        _ = Signal::from_named_raw(received)
            .filter(|signal| !is_from_keys(signal))
            .map(|signal| kill_process(pid, signal));
        true
    };
    // This does not reap the program, so its id cannot go to a stranger while signals are passed on.
    let exited = || waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
    _ = signals::handled_by(pass_on, || rustix::io::retry_on_intr(exited));
    child.wait().map_err(|cause| Error::new(ErrorKind::Io, format!("the program's status cannot be read: {cause}")))
}

fn print_summary(app: &App, tally: &Tally) -> Result<()> {
    if app.json {
        eprintln!("{}", serde_json::json!(tally));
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
