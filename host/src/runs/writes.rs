//! Who may start a write.
//!
//! The chain says that a write is released. It does not say whether anyone has started it. At most one process holds
//! the right to, and sees the write as `ready`. Every other sees it as `unknown`. There are three ways to hold that right:
//!
//! - The instance of the guest that sealed the release has it.
//! - A run that was parked takes it over from its earlier instance, in the same process.
//! - A process that released a write and will not start it says so in the same commit, as [`RunNotes::unclaimed`].
//!   Another then **claims** it, by a commit that removes the note. The store lets only one such commit succeed.
//!
//! In the last two cases the guest does not know, so `inherited_write` corrects its status.
//!
//! [`RunNotes::unclaimed`]: crate::RunNotes::unclaimed

use reseal_kernel::{Call, CallId, CallState, Effect, Event, State, Status};

use crate::{Error, ErrorKind, Result, Run};

impl Run {
    /// The write that this process may start. The kernel releases one at a time.
    pub(super) fn ready_write(&self) -> Option<CallId> {
        let mut ready = self.status.calls.iter().filter(|call| call.state == CallState::Ready);
        let write = ready.find(|call| call.effect == Effect::Write)?;
        Some(write.id).filter(|id| self.head.notes.unclaimed != Some(*id))
    }

    /// Runs `events`, and leaves any write that they release unclaimed.
    pub(crate) fn leaving_writes_unclaimed(&mut self, events: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.leaves_writes_unclaimed = true;
        let outcome = events(self);
        self.leaves_writes_unclaimed = false;
        // This guest has released the write, and would show it as ready.
        let is_ready = |call: &Call| Some(call.id) == self.head.notes.unclaimed && call.state == CallState::Ready;
        if self.status.calls.iter().any(is_ready) {
            self.reload()?;
        }
        outcome
    }

    /// Takes the right to start a write that is released and that no process has started, and shows it as ready.
    ///
    /// Of all processes that try, exactly one succeeds. No step is sealed, so the root stays as it is.
    pub fn claim(&mut self, call: CallId) -> Result<&Status> {
        self.lock()?;
        if self.head.notes.unclaimed != Some(call) {
            return Err(Error::new(ErrorKind::OutOfTurn, format!("call {call} is not an unclaimed write"))
                .with_hint("another process may have claimed it, so read the run's status again"));
        }
        self.head.notes.unclaimed = None;
        self.commit()?;
        self.inherit_write(call);
        assert_eq!(self.ready_write(), Some(call), "an unclaimed call must be a released write");
        Ok(&self.status)
    }

    /// Gives up the right to start `call`, which has not been started, so that another process can claim it.
    pub(super) fn leave_unclaimed(&mut self, call: CallId) -> Result<()> {
        self.lock()?;
        // The right may be gone already, if the head has moved.
        if self.ready_write() == Some(call) {
            self.head.notes.unclaimed = Some(call);
            self.commit()?;
            self.reload()?;
        }
        Ok(())
    }

    pub(super) fn inherit_write(&mut self, call: CallId) {
        assert_ne!(self.head.notes.unclaimed, Some(call), "a write must be claimed before it is ready");
        self.inherited_write = Some(call);
        show_as_ready(&mut self.status, self.inherited_write);
    }

    /// Drops what is known of a write that `event` answers. Adoption gives up every write, whoever released it.
    pub(super) fn forget_write_settled_by(&mut self, event: &Event) {
        let is_settled = |write: Option<CallId>| *event == Event::Adopt || event.call() == write;
        if is_settled(self.inherited_write) {
            self.inherited_write = None;
        }
        if is_settled(self.head.notes.unclaimed) {
            self.head.notes.unclaimed = None;
        }
    }
}

/// Corrects the status from a restored guest, to which every released write is unknown.
pub(crate) fn show_as_ready(status: &mut Status, write: Option<CallId>) {
    let mut unknown = status.calls.iter_mut().filter(|call| call.state == CallState::Unknown);
    let Some(call) = unknown.find(|call| Some(call.id) == write) else { return };
    call.state = CallState::Ready;
    if status.state == State::Unknown && status.calls.iter().all(|call| call.state != CallState::Unknown) {
        status.state = State::Tools;
    }
}
