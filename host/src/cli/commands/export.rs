use std::{io::Write, path::PathBuf};

use crate::{
    Error, ErrorKind, Export, Result, Snapshot,
    cli::app::App,
    console::{Exit, output},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A bundle, which can be verified and replayed. It is compressed if the file's name ends in .zst
    Car,
    /// One line of {"messages", "tools"}
    Openai,
    /// An ATIF trajectory
    Atif,
}

/// Write a run to one file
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
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Add the guest that sealed the run
    #[arg(long)]
    with_guest: bool,
    /// Hold only what the head needs to continue: the model's window
    #[arg(long)]
    head_only: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        if self.format != Format::Car && (self.with_guest || self.head_only) {
            return Err(Error::new(ErrorKind::Usage, "--with-guest and --head-only are for bundles")
                .with_hint("drop them, or drop --format"));
        }
        if self.format == Format::Car && self.output.extension().is_some_and(|it| it == "json" || it == "jsonl") {
            output::hint("warning: a bundle is not JSON; --format openai and --format atif are");
        }
        let snapshot = app.service.find(&self.reference)?;
        let options = Export {
            compressed: self.output.extension().is_some_and(|it| it == "zst"),
            head_only: self.head_only,
            guest: self.with_guest.then(|| sealing_guest(&snapshot)).transpose()?,
            ..Export::default()
        };
        let is_pipe_or_device = self.output.metadata().is_ok_and(|metadata| !metadata.is_file());
        let may_reach_a_terminal = output::names_stdout(&self.output) || is_pipe_or_device;
        let write = |out: &mut dyn Write| {
            let text = match self.format {
                Format::Car => return snapshot.export(out, &options),
                Format::Openai => snapshot.to_openai()?,
                Format::Atif => snapshot.to_atif()?,
            };
            // The JSON means the same either way, but only the exact text imports to the same root.
            let text = if may_reach_a_terminal { output::printable_json(&text) } else { text };
            writeln!(out, "{text}").map_err(|cause| Error::io("write", &self.output, cause))
        };
        output::to_file(app.json, &self.output, snapshot.root(), write)
    }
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
