//! The files that file tools may not touch, even inside an allowed folder.
//!
//! A store holds more than its database: its scenarios hold approvals, and its locks keep a write from running twice.

use std::path::{Path, PathBuf};

use super::Site;
use crate::{SqliteStore, engine, store::DEFAULT_FOLDER};

/// What a store keeps in its folder beside its database.
const STORE_ENTRIES: [&str; 4] = ["attempts", "locks", "reserve", "scenarios"];

/// The real paths of a host's own folders.
pub(super) struct OffLimits(Vec<PathBuf>);

impl OffLimits {
    pub(super) fn of(site: &Site) -> Self {
        // A compiled module is native code, which the next command would run.
        let folders = [site.scenarios.clone(), engine::cache_folder()].into_iter().flatten();
        Self(folders.filter_map(|folder| real_path(&folder)).collect())
    }

    /// Whether `way`, from the allowed folder whose real path is `allowed`, leads into any store.
    pub(super) fn covers(&self, allowed: &Path, way: &Path) -> bool {
        // Where a link leads out of the allowed folder, the folder's handle refuses it later.
        let Some(path) = real_path(&allowed.join(way)) else { return false };
        if SqliteStore::is_own_file(&path) || self.0.iter().any(|folder| path.starts_with(folder)) {
            return true;
        }
        path.ancestors().filter(|folder| is_store(folder)).any(|store| {
            let entry = path.strip_prefix(store).ok().and_then(|inside| inside.iter().next());
            let is_own_entry =
                entry.is_some_and(|entry| STORE_ENTRIES.iter().any(|own| entry.eq_ignore_ascii_case(own)));
            // An agent may have been given the very folder that its store is in. Then only the store's entries count.
            is_own_entry || !allowed.starts_with(store)
        })
    }
}

/// The default name counts before a store is made there, and for a store at a URL, which keeps its scenarios there.
fn is_store(folder: &Path) -> bool {
    SqliteStore::exists(folder) || folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case(DEFAULT_FOLDER))
}

/// The path with its links and `..` resolved, as it will be once its missing folders have been made.
fn real_path(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        if part == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Some(real)
}
