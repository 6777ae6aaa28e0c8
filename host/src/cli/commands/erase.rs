use reseal_kernel::Cid;

use crate::{
    Decider, EraseMatch, EraseTarget, Host, Result,
    cli::{app::App, history},
    console::{Exit, output},
    runs::{Search, listed},
};

/// Find a text in a run, and permanently remove the payloads that hold it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal erase monday --matching \"12 Mill Lane\" --yes")]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub(crate) struct Arguments {
    /// The run's name
    run: String,
    /// Erase each payload that holds this text, or that has this CID
    #[arg(long, value_name = "TEXT", group = "target", allow_hyphen_values = true)]
    matching: Option<String>,
    /// One payload to erase
    #[arg(group = "target")]
    cid: Option<Cid>,
    /// Erase them. Without this, nothing changes
    #[arg(long)]
    yes: bool,
    /// Who erases, for the journal [default: the system's user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the journal
    #[arg(long, visible_alias = "reason", value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let text = self.matching.unwrap_or_default();
        let target = self.cid.or(text.parse().ok()).map_or(EraseTarget::Text(text), EraseTarget::Block);
        let decider =
            Decider { by: self.by.or_else(|| Decider::system_user().by), comment: self.comment, signing: None };
        let host = app.service.host_of(&self.run)?.with_decider(decider);
        let work = if self.yes { Host::erase } else { Host::plan_erasure };
        let mut plan = output::slow("searching", || work(&host, &self.run, &target))?;
        if let (EraseTarget::Text(text), Some(history)) = (&target, history::file()) {
            plan.out_of_reach.extend(Search::new(text).note_on_file("chat history", &history));
        }
        let was_pending = plan.pending;
        plan.pending &= !self.yes;
        if app.json {
            let mut shown = serde_json::json!(plan);
            let erased: Vec<Cid> = if self.yes { plan.matches.iter().map(|found| found.cid).collect() } else { vec![] };
            shown["erased"] = serde_json::json!(erased);
            output::json(&shown)?;
        } else {
            for EraseMatch { cid, step, kind, bytes, derived, .. } in &plan.matches {
                let remark = if *derived {
                    ", which holds a part of it, another form of it, or a file that it names"
                } else {
                    ""
                };
                output::line(format!("{cid}  step {step}, {kind}, {bytes} bytes{remark}"))?;
            }
        }
        let count = output::counted(plan.matches.len(), "payload");
        let runs = listed(&plan.runs, ", ");
        output::hint(match self.yes {
            _ if plan.matches.is_empty() => format!("No payload of run {} matches.", self.run),
            true => format!("Erased {count}, from {runs}. Bundles and backups that were made earlier still hold them."),
            false => format!("Nothing has changed. --yes erases {count}, from {runs}."),
        });
        if was_pending && self.yes {
            output::hint("An earlier erasure had been cut short, and is now finished.");
        }
        app.service.warn_of_pending_erasure()?;
        if !plan.obstacles.is_empty() {
            output::hint(format!("warning: {}", listed(&plan.obstacles, "\nwarning: ")));
        }
        for place in &plan.out_of_reach {
            output::hint(format!("warning: {place}"));
        }
        if !plan.also_in.is_empty() {
            output::hint(format!(
                "warning: other payloads hold the text too; erase it from {} as well",
                listed(&plan.also_in, ", ")
            ));
        }
        Ok(Exit::Done)
    }
}
