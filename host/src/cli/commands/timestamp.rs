use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{
    Bundle, Error, ErrorKind, Result, Timestamp, TimestampQuery, Trust,
    cli::app::App,
    console::{Exit, output},
    record::journal::rfc3339,
};

/// Add an RFC 3161 timestamp to a bundle, to prove that it existed by then
#[derive(clap::Args)]
#[command(after_help = "Example:\n  reseal timestamp monday.car --url https://tsa.example.com/")]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub(crate) struct Arguments {
    /// A bundle file
    bundle: PathBuf,
    /// Ask the authority at this URL. It is sent only a hash
    #[arg(long, group = "action")]
    url: Option<String>,
    /// Only write the query to this file, to be taken to an authority
    #[arg(long, value_name = "FILE", group = "action")]
    request: Option<PathBuf>,
    /// Add the authority's reply from this file
    #[arg(long, value_name = "FILE", group = "action")]
    attach: Option<PathBuf>,
    /// Only write the bundle's earliest token to this file, for `openssl ts -verify -token_in`
    #[arg(long, value_name = "FILE", group = "action")]
    extract: Option<PathBuf>,
    /// Only print the text that its timestamps and signatures cover
    #[arg(long, group = "action")]
    statement: bool,
}

impl Arguments {
    pub(super) fn run(self, app: &App) -> Result<Exit> {
        let bundle = Bundle::open(&self.bundle).map_err(|error| match self.bundle.exists() {
            true => error.within(self.bundle.display()),
            false => error.with_hint("name a bundle file; `reseal export RUN --audit` makes one"),
        })?;
        let heads = bundle.heads();
        let write = |file: &Path, bytes: &[u8]| {
            output::to_file(app.json, file, heads.root, |out| {
                out.write_all(bytes).map_err(|cause| Error::io("write", file, cause))
            })
        };
        if self.statement {
            app.print_statement(&heads.statement())?;
            return Ok(Exit::Done);
        }
        if let Some(file) = &self.extract {
            return write(file, earliest_of(&bundle)?.as_der());
        }

        let snapshot = bundle.snapshot(&app.service.engine()?);
        snapshot.verify(&Trust::for_copying(), &mut output::progress("steps replayed"))?.into_result()?;
        let query = TimestampQuery::new(heads)?;
        let timestamp = match (&self.request, &self.attach) {
            (Some(file), _) => return write(file, &query.to_der()?),
            (None, Some(reply)) => Timestamp::read(reply)?,
            (None, None) => output::slow("waiting", || query.send(&self.url.unwrap_or_default()))?,
        };
        bundle.add_timestamp(&timestamp)?;
        let time = rfc3339(timestamp.time()?);
        app.print(
            &json!({"root": heads.root, "journal": heads.journal, "time": time}),
            format!("Timestamped {} at {time}. `verify --timestamp-ca FILE` checks who says so.", heads.root),
        )?;
        Ok(Exit::Done)
    }
}

fn earliest_of(bundle: &Bundle) -> Result<Timestamp> {
    let earliest = bundle.timestamps()?.into_iter().min_by_key(|timestamp| timestamp.time().ok());
    earliest
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "the bundle has no timestamp").with_hint("add one with --url"))
}
