use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rayon::prelude::*;
use serde::Serialize;

use crate::{
    AgentFile, Bundle, Error, ErrorKind, Export, Host, Result, Source, SqliteStore, atomic_file,
    cli::{
        app::{App, Overrides},
        junit::{self, Case, Problem},
        matching_flags::MatchingFlags,
    },
    console::{
        self, Exit,
        output::{self, counted, printable_line},
    },
    regression::{Criteria, Tester, Trial},
};

/// Check that an agent still behaves as it did in recorded runs
#[derive(clap::Args)]
#[command(after_help = "The agent gets the recorded inputs and tool results.\n\
    Its model is called, but no external tool runs.\n\n\
    Example:\n  reseal test tests/ --agent agent.toml --junit report.xml")]
pub(crate) struct Arguments {
    /// Runs, bundle files, or folders of bundles
    #[arg(value_name = "REF", required = true)]
    references: Vec<String>,
    /// The agent file. Its model is called
    #[arg(long, value_name = "FILE")]
    agent: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Compare the final answers too
    #[arg(long)]
    answer: bool,
    /// Let the calls that follow one input come in any order
    #[arg(long)]
    any_order: bool,
    #[command(flatten)]
    matching: MatchingFlags,
    /// Also write the results to this file, as JUnit's XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Replace each bundle that differs with today's run
    #[arg(long)]
    update: bool,
    /// How many tests run at once
    #[arg(long, value_name = "N", default_value = "8")]
    jobs: NonZeroUsize,
}

#[derive(Serialize)]
struct TestResult {
    #[serde(rename = "ref")]
    reference: String,
    ok: bool,
    /// A short diff.
    differences: Vec<String>,
    updated: bool,
    warnings: Vec<String>,
    /// Why it could not be run.
    #[serde(serialize_with = "as_kind_and_message")]
    error: Option<Error>,
    #[serde(skip)]
    time: Duration,
}

fn as_kind_and_message<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| console::error_json(error)["error"].take()).serialize(serializer)
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let references = expanded(&self.references)?;
        if let Some(run) = references.iter().find(|reference| self.update && !Path::new(reference).is_file()) {
            return Err(Error::new(ErrorKind::Usage, format!("--update replaces bundle files, and {run} is none"))
                .with_hint("export it first"));
        }
        if let Some(folder) = self.junit.as_deref().and_then(Path::parent) {
            std::fs::create_dir_all(folder).map_err(|cause| Error::io("make", folder, cause))?;
        }
        let criteria = Criteria {
            ignored: self.matching.ignored()?,
            compares_answers: self.answer,
            allows_any_order: self.any_order,
        };
        let file = AgentFile::read(&self.agent)?;
        let engine = app.service.engine()?;
        let agent = app.service.prepare(&file, &self.overrides.choices(), &engine)?;
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), cause))?;
        let host = Host::new(Arc::new(SqliteStore::open(scratch.path())?), engine);
        let tester = Tester { host, agent: &agent, criteria: Arc::new(criteria), runs_to_the_end: self.update };

        // These threads mostly wait for a model, so their number has nothing to do with the machine's cores.
        let threads = rayon::ThreadPoolBuilder::new().num_threads(self.jobs.get().min(references.len())).build();
        let threads = threads.map_err(|cause| Error::new(ErrorKind::Io, cause).with_hint("lower --jobs"))?;
        let test = |reference| self.test(app, &tester, reference);
        let results: Vec<TestResult> =
            threads.install(|| references.into_par_iter().with_max_len(1).map(test).collect());

        app.print(&results, in_words(&results))?;
        if let Some(report) = &self.junit {
            let cases: Vec<Case<'_>> = results.iter().map(TestResult::as_case).collect();
            atomic_file::write_text(report, &junit::report(file.name(), &cases))?;
        }
        let has_difference = results.iter().any(|result| !result.ok && result.error.is_none());
        let first_error = results.iter().find_map(|result| result.error.as_ref());
        Ok(if has_difference { Exit::BadRecord } else { first_error.map_or(Exit::Done, Exit::of) })
    }

    fn test(&self, app: &App, tester: &Tester<'_>, reference: String) -> TestResult {
        let start = Instant::now();
        let mut result = TestResult {
            reference,
            ok: false,
            differences: Vec::new(),
            updated: false,
            warnings: Vec::new(),
            error: None,
            time: Duration::ZERO,
        };
        result.error = self.fill_in(app, tester, &mut result).err();
        result.time = start.elapsed();
        result
    }

    fn fill_in(&self, app: &App, tester: &Tester<'_>, result: &mut TestResult) -> Result<()> {
        let recording = app.service.find(&result.reference)?;
        let Trial { differences, unrecorded, untested, update_obstacle, today } = tester.try_against(&recording)?;
        result.differences = differences;
        result.warnings = untested;
        let is_outdated = self.update && !result.differences.is_empty();
        if let Some(why) = update_obstacle.filter(|_| is_outdated) {
            result.warnings.push(format!("it was not updated: {why}"));
        } else if is_outdated {
            result.warnings.extend(unrecorded);
            if let Some(bundle) = recording.bundle() {
                result.warnings.extend(losses_on_update(bundle)?);
            }
            let file = Path::new(&result.reference);
            today.export_to(file, &Export::for_file(file))?;
            result.updated = true;
        }
        result.ok = result.differences.is_empty() || result.updated;
        Ok(())
    }
}

impl TestResult {
    fn as_case(&self) -> Case<'_> {
        let problem = match &self.error {
            Some(error) => {
                Some(Problem { element: "error", message: error.reason(), details: output::in_words(error) })
            }
            None if self.ok => None,
            None => Some(Problem {
                element: "failure",
                message: "the agent behaves differently",
                details: self.differences.join("\n"),
            }),
        };
        Case { name: &self.reference, time: self.time, problem }
    }

    fn verdict(&self) -> &'static str {
        match self {
            Self { error: Some(_), .. } => "ERROR",
            Self { updated: true, .. } => "updated",
            Self { ok: true, .. } => "ok",
            Self { ok: false, .. } => "FAILED",
        }
    }
}

/// A warning for each thing that a bundle has and its replacement will lack.
fn losses_on_update(bundle: &Bundle) -> Result<Vec<String>> {
    let heads = bundle.heads();
    let mut warnings = Vec::new();
    if !bundle.signatures(heads.key())?.is_empty() {
        warnings.push("it was signed, and the new bundle is not".into());
    }
    if !bundle.timestamps_of(heads).is_empty() {
        warnings.push("it was timestamped, and the new bundle is not".into());
    }
    if heads.journal.is_some() {
        warnings.push("it had a journal, and the new bundle has none".into());
    }
    Ok(warnings)
}

/// Replaces each folder with the bundles in it, at any depth.
fn expanded(references: &[String]) -> Result<Vec<String>> {
    let mut all = indexmap::IndexSet::new();
    for reference in references {
        if !Path::new(reference).is_dir() {
            all.insert(reference.clone());
            continue;
        }
        let mut bundles = Vec::new();
        for entry in ignore::WalkBuilder::new(reference).standard_filters(false).hidden(true).follow_links(true).build()
        {
            let entry = entry.map_err(|cause| Error::new(ErrorKind::Io, cause).with_hint("check the folder"))?;
            let path = entry.path().to_string_lossy();
            if path.to_lowercase().trim_end_matches(".zst").ends_with(".car") {
                bundles.push(path.into_owned());
            }
        }
        if bundles.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the folder {reference} has no .car or .car.zst file"),
            )
            .with_hint("put one there with `reseal export`"));
        }
        bundles.sort();
        all.extend(bundles);
    }
    Ok(all.into_iter().collect())
}

/// Details are indented, so that none can pose as a verdict.
fn in_words(results: &[TestResult]) -> String {
    let mut lines = Vec::new();
    for result in results {
        lines.push(format!("{:<8}{}", result.verdict(), printable_line(&result.reference)));
        let warnings = result.warnings.iter().map(|warning| format!("warning: {warning}"));
        let details =
            result.differences.iter().cloned().chain(warnings).chain(result.error.iter().map(output::in_words));
        lines.extend(details.map(|detail| format!("        {}", printable_line(&detail))));
    }
    let count = |verdict: &str| results.iter().filter(|result| result.verdict() == verdict).count();
    let mut totals = format!("{}: {} passed, {} failed", counted(results.len(), "test"), count("ok"), count("FAILED"));
    for (verdict, words) in [("updated", "updated"), ("ERROR", "could not be run")] {
        totals.extend((count(verdict) > 0).then(|| format!(", {} {words}", count(verdict))));
    }
    lines.push(totals + ".");
    lines.join("\n")
}
