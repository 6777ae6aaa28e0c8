use std::{
    io::Write,
    path::{Path, PathBuf},
};

use crate::{
    Error, ErrorKind, Export, Result, Snapshot,
    cli::app::App,
    console::{Exit, output},
    record::otlp::Spans,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A bundle, which can be verified and replayed. It is compressed if the file's name ends in .zst
    Car,
    /// One line of {"messages", "tools"}
    Openai,
    /// An ATIF trajectory
    Atif,
    /// OpenTelemetry spans, as OTLP protobuf
    Otlp,
}

/// Write a run to one file: a bundle, a conversation or trace spans
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal export monday -o monday.car.zst")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// What to write
    #[arg(long, value_enum, default_value = "car")]
    format: Format,
    /// The file, or - for stdout
    #[arg(short, long, value_name = "FILE", required_unless_present = "endpoint")]
    output: Option<PathBuf>,
    /// Add the journal: when each step was sealed, and who decided
    #[arg(long)]
    audit: bool,
    /// Leave out each payload that holds this text. The root and the store stay as they are. It may repeat
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    redact: Vec<String>,
    /// Post the spans to this OTLP/HTTP collector, with the headers in $OTEL_EXPORTER_OTLP_HEADERS
    #[arg(long, value_name = "URL", conflicts_with = "output")]
    endpoint: Option<String>,
    /// Put messages, arguments, results, errors and names into the spans
    #[arg(long)]
    content: bool,
    /// Add the guest that sealed the run
    #[arg(long)]
    with_guest: bool,
    /// Hold only what the head needs to continue: the model's window
    #[arg(long)]
    head_only: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        self.check_flags()?;
        let mut snapshot = app.service.find(&self.reference)?;
        for text in &self.redact {
            snapshot = redacted(&snapshot, text, self.format)?;
        }
        let spans = || {
            let spans = Spans::of(&snapshot, self.content)?;
            spans.warnings().for_each(|warning| output::hint(format!("warning: {warning}")));
            Ok::<_, Error>(spans)
        };
        let Some(file) = &self.output else {
            let count = output::slow("sending", || spans()?.post(self.endpoint.as_deref().unwrap_or_default()))?;
            match app.json {
                true => output::json(&serde_json::json!({"spans": count, "root": snapshot.root()}))?,
                false => output::hint(format!("Sent {}.", output::counted(count, "span"))),
            }
            return Ok(Exit::Done);
        };
        if self.format == Format::Car {
            self.warn_about_bundle(&snapshot, file)?;
        }
        let options = Export {
            head_only: self.head_only,
            guest: self.with_guest.then(|| sealing_guest(&snapshot)).transpose()?,
            audit: self.audit,
            ..Export::for_file(file)
        };
        let is_pipe_or_device = file.metadata().is_ok_and(|metadata| !metadata.is_file());
        let may_reach_a_terminal = output::names_stdout(file) || is_pipe_or_device;
        // The JSON means the same either way, but only the exact text imports to the same root.
        let line = |text: String| {
            (if may_reach_a_terminal { output::printable_json(&text) } else { text } + "\n").into_bytes()
        };
        let write = |out: &mut dyn Write| {
            let bytes = match self.format {
                Format::Car => return snapshot.export(out, &options),
                Format::Openai => line(snapshot.to_openai()?),
                Format::Atif => line(snapshot.to_atif()?),
                Format::Otlp => spans()?.into_protobuf(),
            };
            out.write_all(&bytes).map_err(|cause| Error::io("write", file, cause))
        };
        output::to_file(app.json, file, snapshot.root(), write)
    }

    fn check_flags(&self) -> Result<()> {
        if self.format != Format::Car && (self.with_guest || self.head_only || self.audit) {
            return Err(Error::new(ErrorKind::Usage, "--audit, --with-guest and --head-only are for bundles")
                .with_hint("drop them, or drop --format"));
        }
        if self.format != Format::Otlp && (self.endpoint.is_some() || self.content) {
            return Err(
                Error::new(ErrorKind::Usage, "--endpoint and --content are for spans").with_hint("add --format otlp")
            );
        }
        Ok(())
    }

    fn warn_about_bundle(&self, snapshot: &Snapshot, file: &Path) -> Result<()> {
        if file.extension().is_some_and(|it| it == "json" || it == "jsonl") {
            output::hint("warning: a bundle is not JSON; --format openai and --format atif are");
        }
        if !self.audit && snapshot.bundle().is_none() {
            return Ok(());
        }
        let is_signed = |key| snapshot.source().signatures(key).map(|signatures| !signatures.is_empty());
        match (snapshot.heads()?.journal, self.audit) {
            (None, true) => output::hint("warning: it has no journal, since release 1 or a plain bundle is its source"),
            (Some(_), false) => {
                output::hint("note: the journal and all that covers it are left out; --audit keeps them")
            }
            (Some(journal), true) if is_signed(snapshot.root())? && !is_signed(journal)? => {
                output::hint("warning: its signature does not cover this journal, and is left out; sign the bundle");
            }
            _ => {}
        }
        Ok(())
    }
}

/// Leaves a text out, and says what came of that. The text itself is not repeated.
fn redacted(snapshot: &Snapshot, text: &str, format: Format) -> Result<Snapshot> {
    let redaction = output::slow("searching", || snapshot.redact(text))?;
    output::hint(match redaction.matches.len() {
        0 => "warning: no payload holds a text that you gave, so nothing is left out for it".into(),
        count => format!("Left out {}.", output::counted(count, "payload")),
    });
    // Only a bundle has the CIDs of payloads.
    if format == Format::Car && !redaction.unsalted.is_empty() {
        output::hint(format!(
            "warning: {} had no salt, so whoever can guess the whole of one can confirm the guess from its CID; \
             erasable = true in the agent file salts those of new runs",
            output::counted(redaction.unsalted.len(), "payload")
        ));
    }
    redaction.out_of_reach.iter().for_each(|place| output::hint(format!("warning: {place}")));
    Ok(redaction.snapshot)
}

fn sealing_guest(snapshot: &Snapshot) -> Result<Vec<u8>> {
    if let Some(carried) = snapshot.bundle().map(|bundle| bundle.guest()).transpose()?.flatten() {
        return Ok(carried);
    }
    match snapshot.head().and_then(|head| head.notes.guest) {
        Some(sealer) if Some(sealer) != snapshot.engine().guest_cid() => {
            Err(Error::new(ErrorKind::Guest, format!("the run was sealed by guest {sealer}, which is not this one"))
                .with_hint("pass that with --guest FILE"))
        }
        _ => Ok(snapshot.engine().guest().unwrap_or_default().into()),
    }
}
