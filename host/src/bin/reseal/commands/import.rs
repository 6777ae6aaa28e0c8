use std::path::PathBuf;

use reseal::{Bundle, Conversation, Fork, Result, Run, Trust};
use serde_json::Value;

use crate::{
    app::App,
    output::{self, Exit},
    report,
    standing::Standing,
};

/// Make runs from a bundle, from OpenAI conversations, or from an ATIF trajectory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal import conversations.jsonl")]
pub(crate) struct Arguments {
    /// A .car or .car.zst file, JSON Lines, or JSON
    file: PathBuf,
    /// The run's name, or the stem of the runs' names [default: from the file's]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let file_name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let unpacked = file_name.trim_end_matches(".zst");
        let stem = self.name.as_deref().unwrap_or(unpacked.rsplit_once('.').map_or(unpacked, |(stem, _)| stem));
        let (mut statuses, mut exit) = (Vec::<Value>::new(), Exit::Done);
        let mut note = |run: Run| {
            statuses.push(Standing::of(&run)?.json());
            if app.json { Ok(()) } else { report::moved(app, &run) }
        };
        if unpacked.ends_with(".car") || Bundle::is_in(&self.file) {
            let source = app.open_bundle(&self.file)?;
            source.verify(&Trust::for_copying(), &mut output::progress("steps replayed"))?.into_result()?;
            let (host, mut copy) = (app.host()?, Fork::default());
            app.note_guest(&mut copy.notes);
            note(host.fork(&source, &self.name.clone().map_or_else(|| host.free_name(stem), Ok)?, copy)?)?;
        } else {
            for (line, conversation) in Conversation::read_all(&self.file)? {
                let imported = conversation.and_then(|conversation| {
                    let host = app.host()?;
                    host.import_conversation(&conversation, &host.free_name(&format!("{stem:.150}-{line}"))?)
                });
                match imported {
                    Ok(run) => note(run)?,
                    Err(error) if matches!(error.kind(), "conversation" | "over_limit") => {
                        output::hint(format!("error: line {line} of {}: {error}", self.file.display()));
                        exit = Exit::Error;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if app.json {
            output::json(&statuses)?;
        }
        Ok(exit)
    }
}
