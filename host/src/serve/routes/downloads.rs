//! A run as a file: its bundle, or the page that shows it.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
    sync::Arc,
};

use axum::{
    body::Body,
    extract::State,
    http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE},
    response::IntoResponse,
};
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use super::extract::{MayRead, Query, RunName};
use crate::{
    Error, Export, Result, Snapshot,
    serve::{Server, refusal::HttpResult},
};

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DownloadQuery {
    #[serde(default)]
    audit: bool,
}

pub(super) async fn bundle(
    State(server): State<Arc<Server>>,
    _: MayRead,
    RunName(run): RunName,
    Query(DownloadQuery { audit }): Query<DownloadQuery>,
) -> HttpResult {
    let write = move |run: &Snapshot, out: &mut dyn Write| run.export(out, &Export { audit, ..Export::default() });
    download(&server, run, ("car", "application/vnd.ipld.car"), write).await
}

pub(super) async fn page(
    State(server): State<Arc<Server>>,
    _: MayRead,
    RunName(run): RunName,
    Query(DownloadQuery { audit }): Query<DownloadQuery>,
) -> HttpResult {
    let title = run.clone();
    let write = move |run: &Snapshot, out: &mut dyn Write| {
        let page = if audit { run.to_audit_html(&title)? } else { run.to_html(&title)? };
        out.write_all(page.as_bytes()).map_err(unwritable)
    };
    download(&server, run, ("html", "text/html; charset=utf-8"), write).await
}

fn unwritable(cause: io::Error) -> Error {
    Error::io("write a temporary file in", &std::env::temp_dir(), cause)
}

/// The content goes to a file with no name first. So an error comes before any of it, and a slow client holds no thread.
async fn download(
    server: &Arc<Server>,
    run: String,
    (extension, media_type): (&str, &str),
    write: impl FnOnce(&Snapshot, &mut dyn Write) -> Result<()> + Send + 'static,
) -> HttpResult {
    // This is sent only if the run exists, and a run's name has no character that needs an escape.
    let disposition = format!(r#"attachment; filename="{run}.{extension}""#);
    let prepare = move |server: &Arc<Server>| -> Result<(File, u64)> {
        let snapshot = server.snapshot(&run)?;
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, tempfile::tempfile().map_err(unwritable)?);
        write(&snapshot, &mut out)?;
        let mut file = out.into_inner().map_err(|failure| unwritable(failure.into_error()))?;
        let length = file.stream_position().map_err(unwritable)?;
        file.rewind().map_err(unwritable)?;
        Ok((file, length))
    };
    let (file, length) = server.blocking_in_bulk(prepare).await?;
    let headers =
        [(CONTENT_TYPE, media_type.into()), (CONTENT_LENGTH, length.to_string()), (CONTENT_DISPOSITION, disposition)];
    let content = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
    Ok((headers, Body::from_stream(content)).into_response())
}
