use std::path::{Path, PathBuf};

use reseal_kernel::Spec;

use crate::{
    AgentFile, Error, ErrorKind, FuzzReport, Fuzzer, GuestChoice, Result, Violation,
    cli::app::{App, Overrides},
    console::{Exit, output},
};

/// Check whether any model could push an agent past its limits
#[derive(clap::Args)]
#[command(after_help = "No real model or tool is called.\n\n\
    Example:\n  reseal fuzz agent.toml --seed 7 --cases 1000")]
pub(crate) struct Arguments {
    /// The agent file. Its MCP servers are started, to list their tools
    #[arg(required_unless_present = "run")]
    agent: Option<PathBuf>,
    /// Fuzz the definition of this run or bundle instead, as for a durable program, which has no agent file
    #[arg(long, value_name = "REF", conflicts_with_all = ["agent", "mode", "persona"])]
    run: Option<String>,
    /// The same seed plays the same cases
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many runs to play
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    cases: u64,
    /// Play a failure that was saved
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "cases"])]
    reproduce: Option<PathBuf>,
    /// Write each event and its outcome to this file, for the Lean model. The format may change in any release
    #[arg(long, value_name = "FILE", conflicts_with = "reproduce", hide = true)]
    trace: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let engine = app.service.engine()?;
        let spec = match &self.agent {
            Some(path) => app.service.prepare(&AgentFile::read(path)?, &self.overrides.choices(), &engine)?.stamp.spec,
            None => spec_of_run(app, self.run.as_deref().unwrap_or_default())?,
        };
        let mut fuzzer = Fuzzer::new(&spec, &engine);
        if let Some(path) = &self.trace {
            fuzzer.trace_to(path)?;
        }
        let report = match &self.reproduce {
            Some(path) => fuzzer.reproduce(&read_saved(path)?)?,
            None => fuzzer.run(self.seed, self.cases, &mut output::progress("cases played"))?,
        };
        app.print(&report, in_words(&report))?;
        let Some(violation) = report.violations.first() else { return Ok(Exit::Done) };
        if self.reproduce.is_none() {
            let saved = save(violation)?;
            let command = self.command_to_repeat(app, &spec);
            output::hint(format!("Reproduce it with: {command} --reproduce {}", saved.display()));
        }
        Ok(Exit::BadRecord)
    }

    /// The command line for the same agent, with every choice that the environment could change written out.
    fn command_to_repeat(&self, app: &App, spec: &Spec) -> String {
        let mut words = vec!["fuzz".to_owned()];
        words.extend(self.run.iter().map(|reference| format!("--run={reference}")));
        if let Some(agent) = &self.agent {
            words.extend([agent.display().to_string(), format!("--mode={}", spec.mode)]);
            if let Some(persona) = &spec.persona {
                words.extend(["--persona".into(), persona.clone()]);
            }
        }
        if let GuestChoice::File(guest) = app.service.guest() {
            words.extend(["--guest".into(), guest.display().to_string()]);
        }
        let program = if self.run.is_some() { app.service.invocation() } else { "reseal" };
        format!("{program} {}", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
    }
}

fn spec_of_run(app: &App, reference: &str) -> Result<Spec> {
    let spec = app.service.find(reference)?.spec()?;
    if spec.observed.is_some() || spec.child {
        return Err(Error::new(ErrorKind::Definition, "an observed conversation or a child has no limits of its own")
            .with_hint("fuzz an agent file, or the child's parent"));
    }
    Ok(spec)
}

/// The file is named after its content, so that one failure never overwrites another.
fn save(violation: &Violation) -> Result<PathBuf> {
    let text = output::to_json(violation)?;
    let hash = blake3::hash(text.as_bytes()).to_hex();
    let path = PathBuf::from(format!("fuzz-{}-{hash:.8}.json", violation.kind));
    std::fs::write(&path, text + "\n").map_err(|cause| Error::io("write", &path, cause))?;
    Ok(path)
}

fn read_saved(path: &Path) -> Result<Violation> {
    let file = std::fs::File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    serde_json::from_reader(std::io::BufReader::new(file)).map_err(|cause| {
        Error::new(ErrorKind::Fuzz, format!("{} is no saved failure ({cause})", path.display()))
            .with_hint("name a file that `reseal fuzz` wrote")
    })
}

fn in_words(report: &FuzzReport) -> String {
    let reached: Vec<&str> = report.limits_reached.iter().map(|limit| limit.name()).collect();
    let mut lines = vec![
        format!("{} cases, {} events, of which {} were refused", report.cases, report.events, report.refused),
        format!("reached: {}", reached.join(", ")),
    ];
    lines.extend(report.limits_unreached.iter().map(|(limit, why)| format!("not reached: {limit}, since {why}")));
    lines.push(format!(
        "worst call into the guest: {} fuel, {} bytes of memory",
        report.worst.fuel, report.worst.memory_bytes
    ));
    if !report.engines_compared {
        lines.push("The native kernel lacks this guest's tools, so it was not compared.".into());
    }
    for violation in &report.violations {
        lines.push(format!("VIOLATION ({}): {}", violation.kind, violation.message));
    }
    if report.violations.is_empty() {
        lines.push("No violation.".into());
    }
    lines.join("\n")
}
