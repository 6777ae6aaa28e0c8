//! Where a path really leads.

use std::path::{Component, Path, PathBuf};

/// The path with its links and `..` resolved, as it will be once its missing folders have been made.
pub(crate) fn real_path(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Some(real)
}

/// The one of `folders` from which what `path` leads to can be changed. The folders are real paths.
///
/// That is so if it ends inside the folder, and also if it only passes through a link there.
pub(crate) fn folder_controlling<'a>(path: &Path, folders: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let links = path.ancestors().filter(|ancestor| ancestor.is_symlink());
    let places: Vec<PathBuf> = links.filter_map(Path::parent).chain([path]).filter_map(real_path).collect();
    folders.iter().find(|folder| places.iter().any(|place| place.starts_with(folder)))
}
