//! Decides which files the file tools may not touch, even inside an allowed folder.
//!
//! A store holds more than its database: its scenarios hold approvals, and its locks keep a write from running twice.

use std::path::{Path, PathBuf};

use super::Site;
use crate::{SqliteStore, engine, file_tree::INDEX_FOLDER, real_path::real_path, store::DEFAULT_FOLDER};

/// What a store keeps in its folder beside its database.
const STORE_ENTRIES: [&str; 5] = ["attempts", INDEX_FOLDER, "locks", "reserve", "scenarios"];

/// The real paths of a host's own folders.
pub(super) struct OffLimits(Vec<PathBuf>);

impl OffLimits {
    pub(super) fn of(site: &Site) -> Self {
        // A compiled module is native code, which the next command would run.
        let folders = [site.scenarios.clone(), engine::cache_folder()].into_iter().flatten();
        Self(folders.filter_map(|folder| real_path(&folder)).collect())
    }

    /// Whether `relative` leads into any store or any of the host's folders. It starts from the allowed folder whose
    /// real path is `allowed`.
    pub(super) fn covers(&self, allowed: &Path, relative: &Path) -> bool {
        // If a link leads out of the allowed folder, the folder's handle refuses it later.
        let Some(path) = real_path(&allowed.join(relative)) else { return false };
        if SqliteStore::is_own_file(&path) || self.0.iter().any(|folder| path.starts_with(folder)) {
            return true;
        }
        let mut stores = path.ancestors().filter(|folder| is_store(folder));
        // An agent may have been given the store's folder, or one inside it. Then only the store's own entries are off
        // limits. Otherwise the whole folder is.
        stores.any(|store| is_in_store_entry(&path, store) || !allowed.starts_with(store))
    }
}

/// Whether `path` is one of the [`STORE_ENTRIES`] of `store`, or is inside one. Some file systems ignore letter case.
fn is_in_store_entry(path: &Path, store: &Path) -> bool {
    let Ok(inside) = path.strip_prefix(store) else { return false };
    let Some(entry) = inside.iter().next() else { return false };
    STORE_ENTRIES.iter().any(|name| entry.eq_ignore_ascii_case(name))
}

/// Whether `folder` holds a store, or has the default name for one. The name counts because a store may be made there
/// later, and because a store at a URL keeps its scenarios there.
fn is_store(folder: &Path) -> bool {
    SqliteStore::exists(folder) || folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case(DEFAULT_FOLDER))
}
