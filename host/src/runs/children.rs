//! Children as runs of their own: made from the roots that their parent computed, and driven side by side.

use std::{sync::mpsc, thread};

use reseal_kernel::{CallId, CallState, Cid, Event, State, Status};

use super::{
    Remarks,
    child_progress::{ChildObserver, Relay, deliver},
};
use crate::{Bindings, Cancellation, Error, ErrorKind, Head, Host, Observer, Result, Run, RunNotes, Stop, TotalUsage};

/// How much of its parent's name a child's name starts with. The rest of a name's length is for the child's own part.
const PARENT_NAME_BYTES_MAX: usize = 150;
/// Enough of a child's id to tell it from the child of an earlier run with the same name.
const ID_DIGITS_IN_NAME: usize = 8;

/// A child that has not ended, or a child of such a child.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Descendant {
    /// The ids that lead to it, such as `2.1/4.1`.
    pub path: String,
    /// Its run, which is made when its parent first waits for it.
    pub run: String,
    /// What it waits for.
    pub status: Status,
    /// Its write that is released and that no process has started.
    pub unclaimed: Option<CallId>,
    /// What it has used so far.
    pub usage: TotalUsage,
    /// The latest error since its last step.
    pub last_error: Option<String>,
}

/// A live child that is open.
struct Child {
    id: CallId,
    run: Run,
}

/// A child's name and id follow from its parent's, so a crash cannot make it twice.
pub(crate) fn child_name(parent: &Head, id: CallId) -> String {
    format!("{:.PARENT_NAME_BYTES_MAX$}.{id}-{:.ID_DIGITS_IN_NAME$}", parent.name, id.key(&parent.id))
}

fn child_head(parent: &Head, id: CallId, start: Cid) -> Head {
    let notes = RunNotes { parent: Some(parent.name.clone()), ..parent.notes.clone().for_another_run() };
    Head { name: child_name(parent, id), id: id.key(&parent.id), root: start, generation: 0, notes }
}

/// Whether the names allow that `run` is a descendant of `ancestor`. This reads no store.
pub(crate) fn may_be_ancestor(ancestor: &str, run: &str) -> bool {
    let prefix = &ancestor[..ancestor.floor_char_boundary(PARENT_NAME_BYTES_MAX)];
    run.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.'))
}

fn has_call_in(status: &Status, state: CallState) -> bool {
    status.calls.iter().any(|call| call.state == state)
}

impl Child {
    /// A child that comes to wait is unlocked, so that a person can decide while its siblings work.
    fn drive(&mut self, bindings: &Bindings, observer: &mut dyn Observer, cancellation: &Cancellation) -> Result<Stop> {
        self.run.lock_when_free(cancellation)?;
        let stop = drive_child(&self.id.to_string(), &mut self.run, bindings, observer, cancellation)?;
        if !self.has_ended() {
            self.run.unlock();
        }
        Ok(stop)
    }

    fn has_ended(&self) -> bool {
        let status = self.run.status();
        let has_released_call = has_call_in(status, CallState::Ready) || has_call_in(status, CallState::Unknown);
        matches!(status.state, State::Finished | State::Idle | State::Halted) && !has_released_call
    }
}

impl Host {
    /// The live children of the run `parent` at `status`, each followed by its own.
    pub fn descendants(&self, parent: &Head, status: &Status) -> Result<Vec<Descendant>> {
        let mut all = Vec::new();
        for &(id, start) in &status.children {
            let first_head = child_head(parent, id, start);
            let head = self.store.head(&first_head.name)?.unwrap_or(first_head);
            let child = self.snapshot_of(head.clone());
            let (status, usage) = (child.status()?, child.usage()?);
            let last_error =
                child.journal()?.map(|journal| journal.last_activity()).transpose()?.and_then(|it| it.last_error);
            let below = self.descendants(&head, &status)?;
            all.push(Descendant {
                path: id.to_string(),
                run: head.name,
                status,
                unclaimed: head.notes.unclaimed,
                usage,
                last_error,
            });
            for descendant in below {
                all.push(Descendant { path: format!("{id}/{}", descendant.path), ..descendant });
            }
        }
        Ok(all)
    }

    /// The heads of a run and of its live descendants. This is much cheaper than their statuses.
    pub(crate) fn family_heads(&self, top: Head) -> Result<Vec<Head>> {
        let mut family = Vec::new();
        let mut unread = vec![top];
        while let Some(head) = unread.pop() {
            for live in self.snapshot_of(head.clone()).checkpoint()?.children {
                unread.extend(self.store.head(&child_name(&head, live.id))?);
            }
            family.push(head);
        }
        Ok(family)
    }

    /// The parent of `child`, if it has not yet sealed the child's end.
    pub(crate) fn waiting_parent(&self, child: &Head) -> Result<Option<Head>> {
        let Some(parent_name) = &child.notes.parent else { return Ok(None) };
        let Some(parent) = self.store.head(parent_name)? else { return Ok(None) };
        let live_children = self.snapshot_of(parent.clone()).checkpoint()?.children;
        let is_live = live_children.iter().any(|live| live.id.key(&parent.id) == child.id);
        Ok(is_live.then_some(parent))
    }
}

impl Run {
    /// The run's live children, each followed by its own.
    pub fn descendants(&self) -> Result<Vec<Descendant>> {
        self.host.descendants(&self.head, &self.status)
    }

    /// Opens each live child, and makes the runs of those that have none yet.
    fn open_children(&mut self) -> Result<Vec<Child>> {
        self.lock()?;
        let mut children = Vec::new();
        for &(id, start) in &self.status.children {
            let head = child_head(&self.head, id, start);
            if self.host.store.head(&head.name)?.is_none_or(|stored| stored.id != head.id) {
                let mut child = Run::restore(&self.host, head.clone(), None)?;
                child.is_stored = false;
                // Its parent has worked out its first steps, and its journal starts with those.
                child.journal_writer.steps = child.status.step + 1;
                child.commit()?;
            }
            children.push(Child { id, run: self.host.run(&head.name)? });
        }
        Ok(children)
    }

    /// Seals the children's ends once all have ended: in order, however they finished. Says whether it did.
    fn seal_ends(&mut self, children: Vec<Child>) -> Result<bool> {
        if !children.iter().all(Child::has_ended) {
            return Ok(false);
        }
        for Child { id, mut run } in children {
            // It halted with children of its own, whose answers nobody will read.
            if !run.status.children.is_empty() {
                run.cancel()?;
            }
            let remarks = Remarks { child: Some((run.head.notes.journal, run.usage()?)), ..Remarks::default() };
            self.with_remarks(remarks, |parent| parent.feed(Event::child(id, run.status.root), Vec::new()).map(drop))?;
        }
        Ok(true)
    }

    /// For a caller that drives children itself: makes their runs, and seals their ends once all have ended.
    pub fn tend_children(&mut self) -> Result<&Status> {
        if self.status.state == State::Children {
            let children = self.open_children()?;
            self.seal_ends(children)?;
        }
        Ok(&self.status)
    }

    pub(super) fn cancel_children(&mut self) -> Result<()> {
        // Nothing is cancelled unless everything can be.
        for descendant in self.descendants()? {
            expect_no_unknown_call(&descendant.run, &descendant.status)?;
        }
        expect_no_unknown_call(self.name(), &self.status)?;
        let mut children = self.open_children()?;
        for child in &mut children {
            if !child.has_ended() {
                child.run.cancel()?;
            }
        }
        self.seal_ends(children)?;
        Ok(())
    }

    /// Drives the children as far as they go. Gives `None` if all have ended, and their ends are sealed.
    pub(super) fn drive_children(
        &mut self,
        bindings: &Bindings,
        observer: &mut dyn Observer,
        cancellation: &Cancellation,
    ) -> Result<Option<Stop>> {
        let mut children = self.open_children()?;
        if let Some(stop) = drive_side_by_side(&mut children, bindings, observer, cancellation)? {
            return Ok(Some(stop));
        }
        // Those that are left need a person, who can be asked only one thing at a time.
        for child in children.iter_mut().filter(|child| !child.has_ended()) {
            let path = child.id.to_string();
            let mut observer = ChildObserver { path: &path, parent: observer };
            let stop = child.drive(bindings, &mut observer, cancellation)?;
            if stop != Stop::Waiting {
                return Ok(Some(stop));
            }
        }
        Ok(if self.seal_ends(children)? { None } else { Some(Stop::Waiting) })
    }

    /// Starts the writes that a person has approved in descendants, even if this run waits for something else first.
    pub(super) fn drive_children_with_unclaimed_writes(
        &mut self,
        bindings: &Bindings,
        observer: &mut dyn Observer,
        cancellation: &Cancellation,
    ) -> Result<Stop> {
        for Descendant { path, run, .. } in self.descendants()?.iter().filter(|child| child.unclaimed.is_some()) {
            let mut observer = ChildObserver { path, parent: observer };
            let stop = drive_child(path, &mut self.host.run(run)?, bindings, &mut observer, cancellation)?;
            if stop != Stop::Waiting {
                return Ok(stop);
            }
        }
        Ok(Stop::Waiting)
    }
}

fn expect_no_unknown_call(run: &str, status: &Status) -> Result<()> {
    if has_call_in(status, CallState::Unknown) {
        return Err(Error::new(ErrorKind::OutOfTurn, format!("a call of run {run} may have had its effect"))
            .with_hint("resolve it first"));
    }
    Ok(())
}

fn drive_child(
    path: &str,
    child: &mut Run,
    bindings: &Bindings,
    observer: &mut dyn Observer,
    cancellation: &Cancellation,
) -> Result<Stop> {
    child.drive_with(bindings, observer, cancellation).map_err(|error| {
        error
            .within(format!("child {path}"))
            .with_note(format!("`reseal cancel {}` gives up that child.", child.name()))
    })
}

/// Drives each child on a thread of its own. Says whether any was paused or cancelled.
fn drive_side_by_side(
    children: &mut [Child],
    bindings: &Bindings,
    observer: &mut dyn Observer,
    cancellation: &Cancellation,
) -> Result<Option<Stop>> {
    thread::scope(|scope| {
        let (sender, messages) = mpsc::channel();
        let mut threads = Vec::new();
        for child in children {
            let mut relay = Relay { child: child.id, parent: sender.clone() };
            threads.push(scope.spawn(move || child.drive(bindings, &mut relay, cancellation)));
        }
        drop(sender);
        deliver(messages, observer);

        let mut interruption = None;
        for thread in threads {
            let stop = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            if stop != Stop::Waiting {
                interruption = Some(stop);
            }
        }
        Ok(interruption)
    })
}
