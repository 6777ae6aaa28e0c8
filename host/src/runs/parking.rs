//! Keeps a bounded number of runs open, however many a caller moves.
//!
//! An open run has an instance of the guest. Nearly all of it can be restored from the store, except the fact that this
//! process released a write, and so may start it. A run that is **parked** keeps only that fact.

use std::collections::HashMap;

use indexmap::IndexMap;
use reseal_kernel::{CallId, CallState, Cid, Effect, State, Status};

use crate::{Result, Run};

/// At about 200 KB for an instance, this many take about 50 MB.
const OPEN_RUNS_MAX: usize = 256;

/// A write that this process released, and where the run stood.
struct Parked {
    run_id: String,
    root: Cid,
    write: CallId,
}

/// The runs that one process is moving.
#[derive(Default)]
pub(crate) struct OpenRuns {
    /// The one that was used longest ago is first.
    open: IndexMap<String, Run>,
    parked: HashMap<String, Parked>,
}

impl OpenRuns {
    /// Takes a run out. If it is not open, `restore` opens it.
    pub(crate) fn take(&mut self, name: &str, restore: impl FnOnce() -> Result<Run>) -> Result<Run> {
        if let Some(run) = self.open.shift_remove(name) {
            return Ok(run);
        }
        let mut run = restore()?;
        if let Some(parked) = self.parked.remove(name) {
            run.unpark(&parked);
        }
        Ok(run)
    }

    /// Puts a run back, and parks another if there is no room.
    pub(crate) fn put(&mut self, run: Run) {
        self.open.insert(run.name().into(), run);
        if self.open.len() > OPEN_RUNS_MAX
            && let Some((name, oldest)) = self.open.shift_remove_index(0)
            && let Some(parked) = oldest.park()
        {
            self.parked.insert(name, parked);
        }
    }
}

impl Run {
    /// The write that this process may start. The kernel releases one at a time.
    pub(super) fn ready_write(&self) -> Option<CallId> {
        let mut ready = self.status.calls.iter().filter(|call| call.state == CallState::Ready);
        ready.find(|call| call.effect == Effect::Write).map(|call| call.id)
    }

    fn park(self) -> Option<Parked> {
        let write = self.ready_write().filter(|_| !self.in_doubt)?;
        Some(Parked { run_id: self.head.id, root: self.head.root, write })
    }

    /// If anyone has sealed a step since, such as a retry, the write is no longer this process's to start.
    fn unpark(&mut self, parked: &Parked) {
        if self.head.id == parked.run_id && self.head.root == parked.root {
            self.inherited_write = Some(parked.write);
            show_as_ready(&mut self.status, self.inherited_write);
        }
    }
}

/// Corrects the status from a restored guest, to which every released write is unknown.
pub(super) fn show_as_ready(status: &mut Status, write: Option<CallId>) {
    let mut unknown = status.calls.iter_mut().filter(|call| call.state == CallState::Unknown);
    let Some(call) = unknown.find(|call| Some(call.id) == write) else { return };
    call.state = CallState::Ready;
    if status.state == State::Unknown && status.calls.iter().all(|call| call.state != CallState::Unknown) {
        status.state = State::Tools;
    }
}
