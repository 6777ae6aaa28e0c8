//! Where `chat` keeps the lines that a person has typed.

use std::path::PathBuf;

/// The file, which need not exist. A relative folder is ignored, since it would put the file in the current one.
pub(crate) fn file() -> Option<PathBuf> {
    let absolute = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
    Some(state.join("reseal/history"))
}
