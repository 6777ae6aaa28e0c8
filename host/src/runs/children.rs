//! Children as runs of their own: made from the roots that their parent computed, and driven side by side.

use std::{sync::mpsc, thread};

use reseal_kernel::{CallId, CallState, Cid, Event, State, Status};

use crate::{Bindings, Error, ErrorKind, Extras, Head, Host, Observer, Progress, Result, Run, RunNotes, Snapshot};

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
}

/// A child's name and id follow from its parent's, so a crash cannot make it twice.
fn child_head(parent: &Head, id: CallId, start: Cid) -> Head {
    let key = id.key(&parent.id);
    let name = format!("{:.150}.{id}-{}", parent.name, &key[..8]);
    Head {
        name,
        id: key,
        root: start,
        generation: 0,
        notes: RunNotes { parent: Some(parent.name.clone()), ..parent.notes.clone() },
    }
}

fn has_ended(status: &Status) -> bool {
    let is_busy = status.calls.iter().any(|call| matches!(call.state, CallState::Ready | CallState::Unknown));
    matches!(status.state, State::Finished | State::Idle | State::Halted) && !is_busy
}

impl Host {
    /// The live children of the run `parent` at `status`, each followed by its own.
    pub fn descendants(&self, parent: &Head, status: &Status) -> Result<Vec<Descendant>> {
        let mut all = Vec::new();
        for &(id, start) in &status.children {
            let unborn = child_head(parent, id, start);
            let head = self.store.head(&unborn.name)?.unwrap_or(unborn);
            let status =
                Snapshot::new(self.store.clone(), self.engine.clone(), head.root).of_run(head.clone()).status()?;
            let below = self
                .descendants(&head, &status)?
                .into_iter()
                .map(|it| Descendant { path: format!("{id}/{}", it.path), ..it });
            all.extend([Descendant { path: id.to_string(), run: head.name, status }].into_iter().chain(below));
        }
        Ok(all)
    }

    /// The parent of `child`, if it has not yet sealed the child's end.
    pub(crate) fn waiting_parent(&self, child: &Head) -> Result<Option<Head>> {
        let Some(parent) = child.notes.parent.as_deref().map(|parent| self.store.head(parent)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let live = self.snapshot(&parent.name)?.checkpoint()?.children;
        Ok(live.iter().any(|it| it.id.key(&parent.id) == child.id).then_some(parent))
    }
}

/// Passes a child's progress to the thread that has the observer.
struct Relay(CallId, mpsc::Sender<String>);

impl Observer for Relay {
    fn progress(&mut self, progress: Progress<'_>) {
        _ = match progress {
            Progress::Notice(notice) => self.1.send(format!("child {}: {notice}", self.0)),
            Progress::Calling(call) => self.1.send(format!("child {}: → {} {}", self.0, call.id, call.name)),
            Progress::Failed(Some(call), _) => self.1.send(format!("child {}: ← {call} failed", self.0)),
            _ => Ok(()),
        };
    }
}

impl Run {
    /// The run's live children, each followed by its own.
    pub fn descendants(&self) -> Result<Vec<Descendant>> {
        self.host.descendants(&self.head, self.status())
    }

    /// Opens each live child, and makes the runs of those that have none yet.
    fn open_children(&mut self) -> Result<Vec<(CallId, Run)>> {
        self.lock()?;
        let open = |&(id, start): &(CallId, Cid)| {
            let head = child_head(&self.head, id, start);
            if self.host.store.head(&head.name)?.is_none_or(|stored| stored.id != head.id) {
                self.host.store.commit(&head, &mut std::iter::empty(), &Extras::default())?;
            }
            Ok((id, self.host.run(&head.name)?))
        };
        self.status().children.iter().map(open).collect()
    }

    /// Seals the children's ends once all have ended: in order, however they finished. Says whether it did.
    fn collect(&mut self, children: Vec<(CallId, Run)>) -> Result<bool> {
        if !children.iter().all(|(_, child)| has_ended(child.status())) {
            return Ok(false);
        }
        for (id, mut child) in children {
            // It halted with children of its own, whose answers nobody will read.
            if !child.status().children.is_empty() {
                child.cancel()?;
            }
            self.feed(Event::child(id, child.status().root), Vec::new())?;
        }
        Ok(true)
    }

    /// For a caller that drives children itself: makes their runs, and seals their ends once all have ended.
    pub fn tend_children(&mut self) -> Result<&Status> {
        if self.status().state == State::Children {
            let children = self.open_children()?;
            self.collect(children)?;
        }
        Ok(self.status())
    }

    pub(crate) fn cancel_children(&mut self) -> Result<()> {
        let mut statuses = self
            .descendants()?
            .into_iter()
            .map(|it| (it.run, it.status))
            .chain([(self.name().into(), self.status().clone())]);
        if let Some((run, _)) =
            statuses.find(|(_, status)| status.calls.iter().any(|call| call.state == CallState::Unknown))
        {
            return Err(Error::new(ErrorKind::OutOfTurn, format!("a call of run {run} may have had its effect"))
                .with_hint("resolve it first"));
        }
        let mut children = self.open_children()?;
        for (_, child) in children.iter_mut().filter(|(_, child)| !has_ended(child.status())) {
            child.cancel()?;
        }
        self.collect(children).map(drop)
    }

    /// Drives the children as far as they go, and says whether all have ended.
    pub(crate) fn drive_children(&mut self, bindings: &Bindings, observer: &mut dyn Observer) -> Result<bool> {
        let mut children = self.open_children()?;
        let drive = |id: CallId, child: &mut Run, observer: &mut dyn Observer| {
            let place = format!("child {id}, which `reseal cancel {}` gives up", child.name());
            child.drive(bindings, observer).map(drop).map_err(|error| error.within(place))
        };
        thread::scope(|scope| {
            let (sender, notices) = mpsc::channel();
            let mut threads = Vec::new();
            for (id, child) in &mut children {
                let mut relay = Relay(*id, sender.clone());
                threads.push(scope.spawn(move || drive(relay.0, child, &mut relay)));
            }
            drop(sender);
            notices.iter().for_each(|notice| observer.progress(Progress::Notice(&notice)));
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        // A person can be asked only one thing at a time.
        for (id, child) in children.iter_mut().filter(|(_, child)| !has_ended(child.status())) {
            drive(*id, child, observer)?;
        }
        self.collect(children)
    }
}
