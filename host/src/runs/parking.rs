//! Keeps a bounded number of runs open, however many a caller moves.
//!
//! An open run has an instance of the guest. Nearly all of it can be restored from the store, except the fact that this
//! process released a write, and so may start it. A run that is **parked** keeps only that fact.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;
use reseal_kernel::{CallId, Cid};

use crate::{Result, Run};

/// At about 200 KB for an instance, this many take about 50 MB.
const OPEN_RUNS_MAX: usize = 256;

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
    /// The one that was used longest ago is first.
    open: IndexMap<String, Run>,
    parked: HashMap<String, Parked>,
}

impl OpenRuns {
    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a run out. If it is not open, `restore` opens it.
    pub(crate) fn take(&self, name: &str, restore: impl FnOnce() -> Result<Run>) -> Result<Run> {
        if let Some(run) = self.idle().open.shift_remove(name) {
            return Ok(run);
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
        idle.open.insert(run.name().into(), run);
        if idle.open.len() > OPEN_RUNS_MAX
            && let Some((name, oldest)) = idle.open.shift_remove_index(0)
            && let Some(parked) = oldest.park()
        {
            idle.parked.insert(name, parked);
        }
    }
}

impl Run {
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
