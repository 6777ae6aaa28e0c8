//! The end of a child run, and what waits for it.
//!
//! The host runs each child as a chain of its own, and reports its last root. The parent checks that this checkpoint
//! names the start that `spawn` sealed, tells the model how the child ended, and takes back the unspent share. In a
//! copy of a run the children are unknown, because the original may be running them, so a person must resolve them.

use alloc::format;

use super::Activation;
use crate::{
    CallId, Checkpoint, Child, Cid, Code, Error, Limit, Note, Phase, Resolution, Spent, Stage, block::Salt,
    limits::add, wording,
};

impl Activation<'_> {
    pub(super) fn handle_child_end(&mut self, id: CallId, root: Cid) -> Result<(), Error> {
        let child = self.take_child(id, false)?;
        let last = self.blocks.get(root)?.checkpoint()?;
        // A child that is still at its step 1 has no origin yet.
        if last.origin.unwrap_or(root) != child.start {
            return Err(Error::Event(format!("{root} is not in the chain of child {id}")));
        }
        match (last.phase, last.halt, &last.turn) {
            (Phase::Finished, _, Some(turn)) => {
                let answer = self.cache.reply(turn.reply, self.blocks)?;
                self.note(None, Code::ChildFinished, Some((&answer.reply.text, answer.salt)));
                self.settle_share(&child, last.spent);
            }
            (_, Some(halt), _) if !has_work_out(&last) => {
                let why = wording::child_halted(halt);
                self.note(None, Code::ChildFailed, Some((&why, Salt::default())));
                self.settle_share(&child, last.spent);
            }
            // A cancelled episode keeps no counters, so all of its share stays spent.
            (Phase::Idle, ..) => self.note(None, Code::ChildFailed, Some((wording::CHILD_CANCELLED, Salt::default()))),
            _ => return Err(Error::OutOfTurn(format!("child {id} has not ended at {root}; finish or cancel it"))),
        }
        Ok(())
    }

    /// Replaces the share that was charged for `child` with what it really used.
    fn settle_share(&mut self, child: &Child, mut child_spent: Spent) {
        self.next.spent.unmetered |= child_spent.unmetered;
        let parent_counters = self.next.spent.shared_counters();
        for ((limit, spent), (_, used)) in parent_counters.into_iter().zip(child_spent.shared_counters()) {
            let share = child.share.get(&limit).copied().unwrap_or(0);
            *spent = add(spent.saturating_sub(share), *used);
        }
    }

    /// Takes a person's word on an unknown child. Nothing says what it used, so all of its share stays spent.
    pub(super) fn handle_resolve_child(&mut self, id: CallId, outcome: Resolution) -> Result<(), Error> {
        let child = self.take_child(id, true)?;
        let (code, body) = match outcome {
            Resolution::Done(answer) => (Code::ChildFinished, answer),
            Resolution::Failed(why) => (Code::ChildFailed, why),
            Resolution::Retry => {
                let position = self.next.children.partition_point(|other| other.id < id);
                self.next.children.insert(position, Child { unknown: false, ..child });
                return Ok(());
            }
        };
        self.definition.limits.admit(Limit::ResultBytes, body.content_bytes())?;
        self.next.emitted.push(Note { call: None, code, body: Some(body) });
        Ok(())
    }

    /// Removes the child that the event answers, which must be unknown or running as `expects_unknown` says.
    ///
    /// An answer from outside also starts a new activation.
    fn take_child(&mut self, id: CallId, expects_unknown: bool) -> Result<Child, Error> {
        self.start_activation();
        let position = self.next.children.iter().position(|child| child.id == id && child.unknown == expects_unknown);
        let why = match position {
            Some(position) => return Ok(self.next.children.remove(position)),
            None if expects_unknown => "is running, so there is nothing to resolve; cancel its own run to give it up",
            None => "is not running; the run's status lists its children",
        };
        Err(Error::OutOfTurn(format!("child {id} {why}")))
    }

    /// Once no child is left, answers every `wait` and accepts a final answer that was held back.
    pub(super) fn stop_waiting(&mut self) -> Result<(), Error> {
        if !self.next.children.is_empty() {
            return Ok(());
        }
        for call in self.open_calls() {
            if call.stage == Stage::Waiting {
                self.note(Some(call.index), Code::Waited, None);
                self.close_call(call.index, false)?;
            }
        }
        if self.next.phase == Phase::Children {
            self.accept_answer();
        }
        Ok(())
    }

    pub(super) fn expect_no_children(&self) -> Result<(), Error> {
        let Some(child) = self.next.children.first() else { return Ok(()) };
        Err(Error::OutOfTurn(format!("child {} has not ended; finish, resolve or cancel it first", child.id)))
    }
}

/// Whether a run has children or calls that may still be running. If so, even a halt has not ended it.
fn has_work_out(checkpoint: &Checkpoint) -> bool {
    let has_call_out = checkpoint.turn.as_ref().is_some_and(|turn| turn.open.iter().any(|call| call.stage.is_out()));
    has_call_out || !checkpoint.children.is_empty()
}
