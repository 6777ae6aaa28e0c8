//! Keeps room on the disk for `rm` and `gc`, which people need most when it is full.
//!
//! SQLite must write to its write-ahead log (WAL) even to delete. Two things leave it room:
//!
//! - A commit is refused shortly before the disk is full. So the WAL can always be moved into the database and reused.
//! - Other programs can fill the disk too. For that case the store holds a small file, the **reserve**, which it deletes
//!   when it needs the room, and makes again when it can.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rusqlite::Connection;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::connections::DATABASE_FILE;
use crate::{Error, ErrorKind, Result};

const RESERVE_FILE: &str = "reserve";
/// 32 KiB for the WAL's index, and the rest for a WAL of about 20 pages.
const RESERVE_BYTES_MIN: u64 = 128 << 10;
/// Deleting a block logs about one page for each 450 that it frees, and one block can be most of a store.
const STORE_BYTES_PER_RESERVED_BYTE: u64 = 256;
/// A recording often has a store of its own. Below this size, the reserve would be a large part of that.
const SMALL_RECORDING_BYTES: u64 = 8 * RESERVE_BYTES_MIN;
/// SQLite's cache. The rest of a transaction is in the WAL before it commits.
const UNLOGGED_BYTES_MAX: u64 = 2 << 20;
/// With this much free, beyond what a commit adds, its exact needs are not worth working out.
const PLENTY_BYTES: u64 = 1 << 30;
/// With less free than this, steps are stored loose, and nothing is packed.
const AMPLE_BYTES: u64 = 64 << 20;
/// While the log of steps is in use, the reserve grows by this much. `gc` must unload that log before it can delete.
const LOG_RESERVE_BYTES: u64 = 768 << 10;
/// A smaller log can be unloaded within the least reserve.
const SMALL_LOG_BYTES: usize = 32 << 10;

/// How many bytes were free at some moment.
#[derive(Clone, Copy)]
pub(super) struct Room(u64);

impl Room {
    pub(super) fn is_ample(self) -> bool {
        self.0 >= AMPLE_BYTES
    }
}

/// The disk that a store is on.
#[derive(Debug)]
pub(super) struct Space {
    folder: PathBuf,
    /// Whether this process has written to the store, or deleted the reserve. A reader leaves the folder as it is.
    owes_reserve: AtomicBool,
    /// Whether this process has enlarged the reserve for its log.
    has_log_reserve: AtomicBool,
}

impl Space {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), owes_reserve: false.into(), has_log_reserve: false.into() }
    }

    fn size_of(&self, file: &str) -> u64 {
        fs::metadata(self.folder.join(file)).map_or(0, |metadata| metadata.len())
    }

    fn reserve_bytes(&self) -> u64 {
        RESERVE_BYTES_MIN + self.size_of(DATABASE_FILE) / STORE_BYTES_PER_RESERVED_BYTE
    }

    /// A file system that does not say is taken to have room.
    fn free_bytes(&self) -> u64 {
        let Some(disk) = statvfs(&self.folder).ok().filter(|disk| disk.f_blocks > 0) else { return u64::MAX };
        // Some blocks are kept for root. Most disks have enough without them, which saves asking who this is.
        let available = disk.f_bavail.saturating_mul(disk.f_frsize);
        let may_use_all = available < PLENTY_BYTES && rustix::process::geteuid().is_root();
        if may_use_all { disk.f_bfree.saturating_mul(disk.f_frsize) } else { available }
    }

    pub(super) fn room(&self) -> Room {
        Room(self.free_bytes())
    }

    /// Refuses to commit the open transaction, which adds `added_bytes`, if that would leave no room for a clean-up.
    pub(super) fn admit(&self, transaction: &Connection, Room(free): Room, added_bytes: u64) -> Result<()> {
        if free < PLENTY_BYTES + added_bytes {
            let sizes = "SELECT page_count * page_size, freelist_count
                FROM pragma_page_count, pragma_page_size, pragma_freelist_count";
            let (size, free_pages) =
                transaction.prepare_cached(sizes)?.query_row([], |row| <(i64, i64)>::try_from(row))?;
            let growth_of_database = (size as u64).saturating_sub(self.size_of(DATABASE_FILE));
            // In a store that cannot shrink in place, free pages are all that `gc` can give.
            let fits_in_free_pages = growth_of_database == 0 && free_pages > 0;
            let needed = growth_of_database + added_bytes.min(UNLOGGED_BYTES_MAX) + self.reserve_bytes();
            if free < needed && !fits_in_free_pages {
                let hint = "free some space there, or with `reseal rm` and `reseal gc`, then resume";
                return Err(Error::new(ErrorKind::Store, "the store's disk is full").with_hint(hint));
            }
        }
        Ok(())
    }

    /// Makes the reserve, unless this process has done so, or the commit is a recording's and the store is small.
    pub(super) fn keep_reserve(&self, is_for_recording: bool) {
        let is_worth_it = || !is_for_recording || self.size_of(DATABASE_FILE) >= SMALL_RECORDING_BYTES;
        if !self.owes_reserve.load(Relaxed) && is_worth_it() {
            self.owes_reserve.store(true, Relaxed);
            self.make_reserve(self.reserve_bytes());
        }
    }

    /// Enlarges the reserve when the log is more than small. Another process may shrink it again, so where room is short
    /// this checks each time.
    pub(super) fn reserve_for_log(&self, Room(free): Room, log_bytes: usize) {
        let is_needed = log_bytes > SMALL_LOG_BYTES && self.owes_reserve.load(Relaxed);
        if is_needed && (!self.has_log_reserve.swap(true, Relaxed) || free < PLENTY_BYTES) {
            self.make_reserve(self.reserve_bytes() + LOG_RESERVE_BYTES);
        }
    }

    /// Gives back what the log needed, once this process has removed it.
    pub(super) fn release_log_reserve(&self) {
        if self.size_of(RESERVE_FILE) > self.reserve_bytes()
            && let Ok(file) = File::options().write(true).open(self.folder.join(RESERVE_FILE))
        {
            _ = file.set_len(self.reserve_bytes());
        }
    }

    /// Deletes the reserve if the disk is full.
    pub(super) fn make_room(&self) {
        let needed = self.reserve_bytes().max(self.size_of(RESERVE_FILE));
        if self.free_bytes() < needed && fs::remove_file(self.folder.join(RESERVE_FILE)).is_ok() {
            self.owes_reserve.store(true, Relaxed);
        }
    }

    /// Whether the disk may lack the room for a second copy of the database, in its WAL.
    pub(super) fn is_tight(&self) -> bool {
        self.free_bytes() < self.size_of(DATABASE_FILE) + self.reserve_bytes()
    }

    /// If this fails, the store works as before, and a later process tries again.
    fn make_reserve(&self, bytes: u64) {
        let wanted = bytes.min(self.size_of(RESERVE_FILE).saturating_add(self.free_bytes()));
        if self.size_of(RESERVE_FILE) < wanted
            && let Ok(file) = File::options().create(true).append(true).open(self.folder.join(RESERVE_FILE))
        {
            _ = fallocate(file, FallocateFlags::empty(), 0, wanted);
        }
    }
}

impl Drop for Space {
    /// The store may have grown, or have closed its WAL and so given back the room that it took.
    fn drop(&mut self) {
        if *self.owes_reserve.get_mut() {
            self.make_reserve(self.reserve_bytes());
        }
    }
}
