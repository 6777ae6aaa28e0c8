//! Where a store is: a folder, or a URL.

use std::{
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{SqliteStore, Store};
use crate::{Error, ErrorKind, Result, secret::without_passwords};

/// The store's folder, where none is named.
pub(crate) const DEFAULT_FOLDER: &str = ".reseal";
/// Inside a store's folder, this holds the working folders of forks.
pub(crate) const FORKS_FOLDER: &str = "forks";

/// A folder, or a `postgres://` URL. It prints without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Location(PathBuf);

impl Location {
    /// A folder's path, or a URL.
    pub fn new(place: impl Into<PathBuf>) -> Self {
        Self(place.into())
    }

    /// What was given, else `RESEAL_STORE`, else `.reseal`.
    pub fn or_default(given: Option<&OsStr>) -> Self {
        let from_environment = || std::env::var_os("RESEAL_STORE").filter(|value| !value.is_empty());
        let named = given.map(OsStr::to_owned).or_else(from_environment);
        Self::new(named.unwrap_or(DEFAULT_FOLDER.into()))
    }

    /// The scheme and the whole URL, unless this is a folder.
    fn url(&self) -> Option<(&str, &str)> {
        let url = self.0.to_str()?;
        let (scheme, _) = url.split_once("://")?;
        Some((scheme, url))
    }

    /// A mistyped URL must not become a folder, with a password in its name.
    fn looks_like_database(&self) -> bool {
        self.0.to_str().is_some_and(|path| path.starts_with("postgres:") || path.contains("password="))
    }

    /// The folder, unless this is a URL.
    pub fn folder(&self) -> Option<&Path> {
        self.url().is_none().then_some(&self.0)
    }

    /// The folder for what is kept on this machine: the store's own, or for a URL the default one.
    pub(crate) fn local_folder(&self) -> &Path {
        self.folder().unwrap_or(Path::new(DEFAULT_FOLDER))
    }

    /// Whether there is a store to open. A URL is taken to have one.
    pub fn exists(&self) -> bool {
        self.folder().is_none_or(SqliteStore::exists)
    }

    /// Opens the store, and makes it if there is none.
    pub fn open(&self) -> Result<Arc<dyn Store>> {
        match self.url() {
            None if self.looks_like_database() => Err(Error::new(ErrorKind::Store, "the store looks like a database")
                .with_hint("write postgres://USER:PASSWORD@HOST:PORT/DATABASE")),
            None => Ok(Arc::new(SqliteStore::open(&self.0)?)),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", url)) => Ok(Arc::new(super::PostgresStore::open(url)?)),
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => {
                Err(Error::new(ErrorKind::Store, "this build has no PostgreSQL store")
                    .with_hint("install Reseal with `--features postgres`"))
            }
            Some((scheme, _)) => Err(Error::new(ErrorKind::Store, format!("there is no store for {scheme}:// URLs"))
                .with_hint("name a folder, or a postgres:// URL")),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_passwords(&self.0.to_string_lossy()))
    }
}
