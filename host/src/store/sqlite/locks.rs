//! One file for each run. Its driver locks it alone, and whoever only asks shares it for a moment.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{Error, Lock, Result, store::busy};

const PATIENCE: Duration = Duration::from_secs(1);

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
    let (path, start) = (path_of(store, run), Instant::now());
    let open = || File::options().create(true).append(true).open(&path);
    let file = open().or_else(|_| fs::create_dir_all(store.join("locks")).and_then(|()| open()));
    let file = file.map_err(|cause| Error::io("open", &path, cause))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Box::new(LockedFile(file))),
            Err(TryLockError::WouldBlock) if is_taken(store, run) || start.elapsed() > PATIENCE => {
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
