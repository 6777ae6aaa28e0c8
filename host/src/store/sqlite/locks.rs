//! The locks on runs: one file for each run, locked with `flock`.
//!
//! A driver takes the exclusive lock, which the system releases when its process ends. A process that only asks whether
//! a run is being driven takes the shared lock for a moment. A driver that meets such a shared lock tries again.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{Error, Lock, Result, store::busy};

/// A shared lock is held for microseconds, unless its process has been suspended.
const SHARED_LOCK_PATIENCE: Duration = Duration::from_secs(1);

struct LockedFile(File);

impl Drop for LockedFile {
    /// Closing is not enough: a child that another thread is starting may still share the file.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// Hashed, since a file system may fold the case of names.
fn path_of(store: &Path, run: &str) -> PathBuf {
    store.join("locks").join(&blake3::hash(run.as_bytes()).to_hex()[..32])
}

pub(super) fn take(store: &Path, run: &str) -> Result<Lock> {
    let path = path_of(store, run);
    let open = || File::options().create(true).append(true).open(&path);
    let make_folder_and_open = || {
        fs::create_dir_all(store.join("locks"))?;
        open()
    };
    let file = open().or_else(|_| make_folder_and_open()).map_err(|cause| Error::io("open", &path, cause))?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Box::new(LockedFile(file))),
            Err(TryLockError::WouldBlock) if is_taken(store, run) || start.elapsed() > SHARED_LOCK_PATIENCE => {
                return Err(busy(run));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, cause)),
        }
    }
}

pub(super) fn is_taken(store: &Path, run: &str) -> bool {
    let file = File::open(path_of(store, run)).map(LockedFile);
    file.is_ok_and(|file| matches!(file.0.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
