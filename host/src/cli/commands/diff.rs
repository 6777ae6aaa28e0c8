use crate::{
    Result,
    cli::{app::App, files_text, step_text},
    console::{Exit, output},
};

/// Show where two runs part, and how they differ
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal diff monday monday-again")]
pub(crate) struct Arguments {
    /// The first run, bundle file or root
    #[arg(value_name = "REF")]
    left: String,
    /// The second
    #[arg(value_name = "REF")]
    right: String,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let diff = app.service.find(&self.left)?.diff(&app.service.find(&self.right)?)?;
        if app.json {
            return output::json(&diff).map(|()| Exit::Done);
        }
        let mut lines = vec![match diff.common_step.zip(diff.common_root) {
            Some((step, root)) if diff.equal => format!("They are the same: step {step}, root {root}."),
            Some((step, root)) => format!("They part after step {step}, root {root}."),
            None => "They share no step.".into(),
        }];
        for (title, changes) in [("definition", &diff.definition), ("memory", &diff.memory)] {
            if !changes.is_empty() {
                lines.push(format!("\n{title}:"));
            }
            lines.extend(changes.iter().map(|change| format!("  {change}")));
        }
        if !diff.files.is_empty() {
            lines.push("\nfiles:".into());
            lines.extend(files_text::change_lines(&diff.files, true));
        }
        for (name, entries) in [(&self.left, &diff.left), (&self.right, &diff.right)] {
            if !entries.is_empty() {
                lines.push(format!("\nonly in {name}:"));
            }
            lines.extend(entries.iter().map(|entry| step_text::in_words(entry, false)));
        }
        output::line(lines.join("\n")).map(|()| Exit::Done)
    }
}
