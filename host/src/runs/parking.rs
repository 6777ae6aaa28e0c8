//! Keeps a bounded number of runs open, however many a caller moves.
//!
//! An open run has an instance of the guest. Nearly all of it can be restored from the store, except the fact that this
//! process released a write, and so may start it. A run that is **parked** keeps only that fact.
//!
//! A run that is being driven can give up its guest in the same way, while it waits for its model or a tool.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;
use reseal_kernel::{CallId, Cid};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Result, Run, engine::Kernel, runtime};

/// At about 200 KB for an instance, this many take about 50 MB.
const OPEN_RUNS_MAX: usize = 256;

/// Runs take turns at the store's writer, so more than this would only wait there, each with its guest.
const SEALING_RUNS_MAX: usize = 32;

/// Limits how many runs restore their guests and seal at once, as when a thousand replies arrive together.
#[derive(Clone)]
pub(crate) struct GuestSlots(Arc<Semaphore>);

pub(super) type GuestSlot = OwnedSemaphorePermit;

impl Default for GuestSlots {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(SEALING_RUNS_MAX)))
    }
}

/// A write that this process released, and where the run stood.
struct Parked {
    run_id: String,
    root: Cid,
    write: CallId,
}

/// The runs that one process is moving. Threads may share it, if no two work on the same run at once.
#[derive(Default)]
pub(crate) struct OpenRuns(Mutex<Idle>);

/// The runs that no thread is using.
#[derive(Default)]
struct Idle {
    /// The one that was used longest ago is first. Taking one out shifts those after it, so they are boxed.
    open: IndexMap<String, Box<Run>>,
    parked: HashMap<String, Parked>,
}

impl OpenRuns {
    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a run out. If it is not open, `restore` opens it.
    pub(crate) fn take(&self, name: &str, restore: impl FnOnce() -> Result<Run>) -> Result<Run> {
        if let Some(run) = self.idle().open.shift_remove(name) {
            return Ok(*run);
        }
        let mut run = restore()?;
        if let Some(parked) = self.idle().parked.remove(name) {
            run.unpark(&parked);
        }
        Ok(run)
    }

    /// Puts a run back, and parks another if there is no room.
    pub(crate) fn put(&self, run: Run) {
        // An outside loop is moved by its program's session, which has an instance of its own.
        if run.spec().outside.is_some() {
            return;
        }
        let mut idle = self.idle();
        idle.open.insert(run.name().into(), Box::new(run));
        if idle.open.len() > OPEN_RUNS_MAX
            && let Some((name, oldest)) = idle.open.shift_remove_index(0)
            && let Some(parked) = oldest.park()
        {
            idle.parked.insert(name, parked);
        }
    }
}

impl Run {
    /// Runs `wait`, which must not use the guest. If the host has [`GuestSlots`], the guest is given up meanwhile, and
    /// the caller gets a slot to hold until it has sealed what it waited for.
    pub(super) fn without_guest<T>(&mut self, wait: impl FnOnce(&mut Self) -> T) -> (T, Option<GuestSlot>) {
        let Some(GuestSlots(slots)) = self.host.guest_slots.clone() else { return (wait(self), None) };
        self.inherited_write = self.ready_write();
        self.kernel = Kernel::new(&self.host.engine);
        let outcome = wait(self);
        let slot = runtime::block_on(slots.acquire_owned()).ok();
        if self.kernel.restore(self.head.root, &self.staged).is_err() {
            // The next event then restores the whole run, or says why it cannot.
            self.in_doubt = true;
        }
        (outcome, slot)
    }

    fn park(self) -> Option<Parked> {
        let write = self.ready_write().filter(|_| !self.in_doubt)?;
        Some(Parked { run_id: self.head.id, root: self.head.root, write })
    }

    /// If anyone has sealed a step since, such as a retry, the write is no longer this process's to start.
    fn unpark(&mut self, parked: &Parked) {
        if self.head.id == parked.run_id && self.head.root == parked.root {
            self.inherit_write(parked.write);
        }
    }
}
