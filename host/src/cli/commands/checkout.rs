use std::path::PathBuf;

use crate::{
    Result,
    cli::{app::App, files_text},
    console::{
        Exit,
        output::{self, printable_line},
    },
};

/// Write a run's workspace to a folder, as it was at any step
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal checkout monday@5 before-the-fix")]
pub(crate) struct Arguments {
    /// A run, a bundle file or a root, with an optional @STEP
    #[arg(value_name = "REF")]
    reference: String,
    /// A new or empty folder
    folder: PathBuf,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let snapshot = app.service.find(&self.reference)?;
        let written = output::slow("writing", || snapshot.check_out(&self.folder))?;
        if app.json {
            return output::json(&written).map(|()| Exit::Done);
        }
        let mut lines = vec![format!("Wrote {} to {}.", output::counted(written.files, "file"), self.folder.display())];
        lines.extend(files_text::change_lines(&written.left_out, true));
        output::line(lines.join("\n"))?;
        for link in &written.outward_links {
            output::hint(format!("warning: {} is a link that leads out of the folder", printable_line(link)));
        }
        Ok(Exit::Done)
    }
}
