use std::path::{Path, PathBuf};

use crate::{
    AgentFile, Error, ErrorKind, FuzzReport, Fuzzer, Result, RunNotes, Violation,
    cli::{
        app::App,
        driving::Overrides,
        output::{self, Exit},
    },
};

/// Ask whether any model can push an agent past its limits. No real model or tool is called
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal fuzz agent.toml --seed 7 --cases 1000")]
pub(crate) struct Arguments {
    /// The agent file. Its MCP servers are started, to list their tools
    agent: PathBuf,
    /// The same seed plays the same cases
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many runs to play
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    cases: u64,
    /// Play a failure that was saved
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "cases"])]
    reproduce: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let (file, engine) = (AgentFile::read(&self.agent)?, app.engine_for(&RunNotes::default())?);
        let spec = self.overrides.prepare(&file, &engine)?.stamp.spec;
        let fuzzer = Fuzzer::new(&spec, &engine);
        let report = match &self.reproduce {
            Some(path) => fuzzer.reproduce(&read_saved(path)?)?,
            None => fuzzer.run(self.seed, self.cases, &mut output::progress("cases played"))?,
        };
        if app.json {
            output::json(&report)?
        } else {
            output::line(in_words(&report))?
        }
        let Some(violation) = report.violations.first() else { return Ok(Exit::Done) };
        if self.reproduce.is_none() {
            let text = output::to_json(violation)?;
            let path =
                PathBuf::from(format!("fuzz-{}-{}.json", violation.kind, &blake3::hash(text.as_bytes()).to_hex()[..8]));
            std::fs::write(&path, text + "\n").map_err(|cause| Error::io("write", &path, cause))?;
            let mut words =
                vec!["reseal".into(), "fuzz".into(), self.agent.display().to_string(), format!("--mode={}", spec.mode)];
            words.extend(spec.persona.iter().flat_map(|persona| ["--persona".into(), persona.clone()]));
            words
                .extend(app.guest_file().into_iter().flat_map(|guest| ["--guest".into(), guest.display().to_string()]));
            let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
            output::hint(format!("Reproduce it with: {command} --reproduce {}", path.display()));
        }
        Ok(Exit::BadRecord)
    }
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
    lines.extend(
        (!report.engines_compared)
            .then(|| "The native kernel lacks this guest's tools, so it was not compared.".into()),
    );
    lines.extend(
        report.violations.iter().map(|violation| format!("VIOLATION ({}): {}", violation.kind, violation.message)),
    );
    lines.extend(report.violations.is_empty().then(|| "No violation.".into()));
    lines.join("\n")
}
