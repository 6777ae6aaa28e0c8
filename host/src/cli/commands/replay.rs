use std::path::{Path, PathBuf};

use reseal_guest_abi::Divergence;
use reseal_kernel::LocalTools;
use serde_json::{json, value::RawValue};

use crate::{
    AgentFile, Change, Engine, Error, ErrorKind, GuestChoice, Replay, Result, Snapshot, Trust,
    cli::app::{App, Overrides},
    console::{Exit, output},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum EngineName {
    /// The guest in wasmtime
    Wasm,
    /// The same kernel, compiled into this program
    Native,
}

/// Recompute a run from its recorded events, with no model and no external tool
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal replay monday.car --agent agent.toml")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// What runs the kernel
    #[arg(long, value_enum, default_value = "wasm")]
    engine: EngineName,
    /// Fail unless this is the agent under which the latest reply was given
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Accept a bundle's claim that blocks were erased
    #[arg(long)]
    allow_erased: bool,
    #[command(flatten)]
    overrides: Overrides,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        if self.engine == EngineName::Native && *app.service.guest() != GuestChoice::Remembered {
            return Err(
                Error::new(ErrorKind::Usage, "a guest runs only in wasm").with_hint("drop --guest or --engine native")
            );
        }
        let mut snapshot = app.service.find(&self.reference)?;
        if self.engine == EngineName::Native {
            snapshot = snapshot.with_engine(Engine::native(LocalTools::new()));
        }
        let trust = Trust { allow_erased: self.allow_erased, ..Trust::default() };
        let replay = snapshot.replay(&trust, &mut output::progress("steps replayed"))?;
        let mut divergence = replay.divergence.clone();
        if let (None, Some(path)) = (&divergence, &self.agent) {
            let step = step_of_latest_tried_definition(&snapshot, &replay)?;
            divergence = self.compare(app, &snapshot.at(step)?, path, step)?;
        }
        if let Some(divergence) = divergence {
            output::hint(format!("error: {divergence}"));
            if app.json {
                output::json(&divergence)?;
            }
            return Ok(Exit::BadRecord);
        }
        if !replay.unchecked.is_empty() {
            output::hint(format!(
                "note: {} could only be hash-checked; `reseal verify` says which",
                output::counted(replay.unchecked.len(), "step")
            ));
        }
        app.print(
            &json!({"root": snapshot.root(), "steps": replay.steps}),
            format!("Steps {} to {} replay to {}", replay.first, replay.steps, snapshot.root()),
        )?;
        Ok(Exit::Done)
    }

    /// Shows how the agent file differs from the definition that was stamped at `step`.
    fn compare(&self, app: &App, snapshot: &Snapshot, path: &Path, step: u64) -> Result<Option<Divergence>> {
        let file = AgentFile::read(path)?;
        let recorded = snapshot.spec()?;
        let mut written = app.service.prepare(&file, &self.overrides.choices(), snapshot.engine())?.stamp.spec;
        if file.asks_for_context() {
            written.context_tokens = recorded.context_tokens;
        }
        let changes = Change::between_agents(&recorded, &written);
        for change in &changes {
            output::hint(format!("{} has changed {change}", path.display()));
        }
        Ok(changes.first().map(|change| {
            let [recorded, replayed] =
                [&change.from, &change.to].map(|value| value.as_deref().map_or("null", RawValue::get).into());
            Divergence { step, field: format!("definition{}", change.pointer.replace('/', ".")), recorded, replayed }
        }))
    }
}

/// The step that stamped the definition of the latest reply. An amendment that no reply follows has not been tried.
fn step_of_latest_tried_definition(snapshot: &Snapshot, replay: &Replay) -> Result<u64> {
    let replies = snapshot.checkpoint()?.replies;
    let mut step = replay.first;
    for &amended in &replay.amendments {
        if replies == 0 || snapshot.at(amended)?.checkpoint()?.replies < replies {
            step = amended;
        }
    }
    Ok(step)
}
