//! Timed processes, scratch folders, and the floors of a durable step.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::FileExt,
    path::Path,
    process::{Command, Stdio},
};

use rusqlite::Connection;
use tempfile::TempDir;

use crate::Result;
pub(crate) use crate::clock::{median, timed};

pub(crate) fn median_of(tries: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(median((0..tries).map(|_| measure()).collect::<Result<_>>()?))
}

/// The system's temporary folder may be in RAM, where a sync costs nothing.
pub(crate) fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(".")?)
}

/// The `reseal` binary that was built beside this one.
pub(crate) fn binary() -> Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("reseal"))
}

/// The microseconds from a process's start to its exit, which must have this status.
pub(crate) fn timed_process(command: &mut Command, status: i32) -> Result<f64> {
    timed(|| {
        let output = command.stdin(Stdio::null()).stdout(Stdio::null()).output()?;
        let complaint = || String::from_utf8_lossy(&output.stderr).into();
        (output.status.code() == Some(status)).then_some(()).ok_or_else(complaint)
    })
}

/// A database in which each commit is one row, as durable as the store's.
pub(crate) struct Floor(Connection);

impl Floor {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let connection = Connection::open(folder.join("floor.sqlite"))?;
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (body TEXT)")?;
        Ok(Self(connection))
    }

    pub(crate) fn step(&self, bodies: [&str; 2]) -> Result<f64> {
        timed(|| {
            let mut insert = self.0.prepare_cached("INSERT INTO events VALUES (?)")?;
            Ok(bodies.iter().try_for_each(|body| insert.execute([body]).map(drop))?)
        })
    }
}

/// A file whose blocks exist already, so that a write and its sync change nothing else. No durable commit is quicker.
pub(crate) struct PlainFile(File);

impl PlainFile {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let mut file = File::create(folder.join("plain"))?;
        file.write_all(&[0; 4096])?;
        file.sync_all()?;
        Ok(Self(file))
    }

    pub(crate) fn step(&self, bodies: [&str; 2]) -> Result<f64> {
        timed(|| {
            for body in bodies {
                self.0.write_all_at(body.as_bytes(), 0)?;
                self.0.sync_data()?;
            }
            Ok(())
        })
    }
}

/// The size of a store that has been closed: its database, and the reserve beside it.
pub(crate) fn store_bytes(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in folder.read_dir()? {
        let metadata = entry?.metadata()?;
        bytes += if metadata.is_file() { metadata.len() } else { 0 };
    }
    Ok(bytes)
}
