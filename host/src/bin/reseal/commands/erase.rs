use reseal::{Result, Target, kernel::Cid};

use crate::{
    app::App,
    output::{self, Exit},
};

/// List the blocks that hold some text, and remove their bytes for good
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal erase monday --matching \"12 Mill Lane\" --yes")]
pub(crate) struct Arguments {
    /// The run's name
    run: String,
    /// One block to erase
    #[arg(required_unless_present = "matching", conflicts_with = "matching")]
    cid: Option<Cid>,
    /// The text, or a block's CID
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    matching: Option<String>,
    /// Erase them. Without this, nothing changes
    #[arg(long)]
    yes: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let text = self.matching.unwrap_or_default();
        let target = self.cid.or(text.parse().ok()).map_or(Target::Text(text), Target::Block);
        let host = app.host_of(&self.run)?;
        let plan = if self.yes { host.erase(&self.run, &target)? } else { host.plan_erasure(&self.run, &target)? };
        if app.json {
            let mut shown = serde_json::json!(plan);
            shown["erased"] = self.yes.into();
            output::json(&shown)?;
        } else {
            plan.blocks.iter().try_for_each(|it| {
                output::line(format!("{}  step {}, {}, {} bytes", it.cid, it.step, it.kind, it.bytes))
            })?;
        }
        let (count, runs) = (plan.blocks.len(), plan.runs.join(", "));
        output::hint(match self.yes {
            _ if count == 0 => format!("No block of run {} matches.", self.run),
            true => format!(
                "Erased {count} blocks, from {runs}. Bundles and backups that were made earlier still hold them."
            ),
            false => format!("Nothing has changed. --yes erases these {count} blocks, from {runs}."),
        });
        plan.obstacles.iter().for_each(|obstacle| output::hint(format!("warning: {obstacle}")));
        if !plan.also_in.is_empty() {
            output::hint(format!(
                "warning: other blocks hold the text too; erase it from {} as well",
                plan.also_in.join(", ")
            ));
        }
        Ok(Exit::Done)
    }
}
