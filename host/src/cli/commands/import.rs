use std::path::PathBuf;

use serde_json::Value;

use crate::{
    Bundle, Conversation, ErrorKind, Fork, Result, Run, Trust,
    cli::{
        app::App,
        output::{self, Exit},
        report,
        standing::Standing,
    },
};

const BAD_LINES_NAMED: usize = 10;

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
        let mut statuses = Vec::<Value>::new();
        let mut note = |run: Run| {
            statuses.push(Standing::of(&run)?.json());
            if app.json { Ok(()) } else { report::moved(app, &run) }
        };
        let exit = match unpacked.ends_with(".car") || Bundle::is_in(&self.file) {
            true => note(self.bundle(app, stem)?).map(|()| Exit::Done)?,
            false => self.conversations(app, stem, &mut note)?,
        };
        if app.json {
            output::json(&statuses)?;
        }
        Ok(exit)
    }

    fn bundle(&self, app: &App, stem: &str) -> Result<Run> {
        let source = app.open_bundle(&self.file)?;
        source.verify(&Trust::for_copying(), &mut output::progress("steps replayed"))?.into_result()?;
        let (host, mut copy) = (app.host()?, Fork::default());
        app.note_guest(&mut copy.notes);
        host.fork(&source, &self.name.clone().map_or_else(|| host.free_name(stem), Ok)?, copy)
    }

    fn conversations(&self, app: &App, stem: &str, note: &mut dyn FnMut(Run) -> Result<()>) -> Result<Exit> {
        let conversations = Conversation::read_all(&self.file)?;
        let place = |line: usize| format!("line {line} of {}", self.file.display());
        // This is some other kind of file, and one error says that best.
        if let [(line, Err(error)), others @ ..] = &conversations[..]
            && others.len() >= BAD_LINES_NAMED
            && others.iter().all(|(_, conversation)| conversation.is_err())
        {
            return Err(error.clone().within(place(*line)).with_note("No other line is a conversation either."));
        }
        let (count, mut progress, mut exit) = (conversations.len(), output::progress("conversations read"), Exit::Done);
        for (done, (line, conversation)) in (0..).zip(conversations) {
            progress(done, count as u64);
            let imported = conversation.and_then(|conversation| {
                let host = app.host()?;
                host.import_conversation(&conversation, &host.free_name(&format!("{stem:.150}-{line}"))?)
            });
            match imported {
                Ok(run) => note(run)?,
                Err(error) if matches!(error.typed_kind(), ErrorKind::Conversation | ErrorKind::OverLimit) => {
                    output::hint(format!("error: {}", error.within(place(line))));
                    exit = Exit::Error;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(exit)
    }
}
