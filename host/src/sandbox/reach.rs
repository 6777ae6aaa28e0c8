//! Refuses a sandbox whose programs could change what governs them.

use std::path::{Path, PathBuf};

use crate::{
    Error, ErrorKind, Result,
    real_path::{folder_controlling, real_path},
    store::FORKS_FOLDER,
};

/// Fails if `path` can be changed from one of the `writable` folders. `what` names it, and `remedy` says what to move.
pub(crate) fn expect_out_of_reach(what: &str, path: &Path, writable: &[PathBuf], remedy: &str) -> Result<()> {
    let real = real_path(path).unwrap_or_else(|| path.into());
    let overlap = folder_controlling(path, writable).or(writable.iter().find(|folder| folder.starts_with(&real)));
    let Some(folder) = overlap else { return Ok(()) };
    let (path, folder) = (path.display(), folder.display());
    let reason = format!("the sandbox cannot protect {what}, {path}, since its tools can write {folder}");
    Err(Error::new(ErrorKind::Binding, reason).with_hint(remedy))
}

/// The same for a store. The folders of its forks are inside it, and are meant to be written.
pub(crate) fn expect_store_out_of_reach(store: &Path, writable: &[PathBuf]) -> Result<()> {
    let forks = real_path(&store.join(FORKS_FOLDER)).unwrap_or_default();
    let is_fork_workspace = |folder: &&PathBuf| folder.starts_with(&forks) && **folder != forks;
    let others: Vec<PathBuf> = writable.iter().filter(|folder| !is_fork_workspace(folder)).cloned().collect();
    let remedy = "move the store out with --store, or make the workspace a folder beside it";
    expect_out_of_reach("the store", &std::path::absolute(store).unwrap_or_default(), &others, remedy)
}
